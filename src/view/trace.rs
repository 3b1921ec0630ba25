//! A tree's journal as numbered steps.

use std::borrow::Borrow;

use serde::Serialize;

use super::open::Open;
use super::{Finding, Step};
use crate::journal::Entry;
use crate::{RunId, SessionId, Usage};

/// Every step of a tree, across all its agents, with the findings about them.
///
/// In JSON it is `{"position", "steps", "findings"}`, with times in microseconds since the Unix epoch.
#[derive(Debug, Clone, Default, Serialize, schemars::JsonSchema)]
pub struct Trace {
    pub(super) position: u64,
    pub(super) steps: Vec<Step>,
    pub(super) findings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) forked_from: Option<SessionId>,
    #[serde(skip)]
    pub(super) open: Open,
    #[serde(skip)]
    pub(super) changed: Vec<usize>,
}

impl Trace {
    /// The trace of `entries`, which begin with a tree's first entry or with the start of a root run.
    pub fn of(entries: &[impl Borrow<Entry>]) -> Self {
        let mut trace = Self::default();
        for entry in entries {
            trace.push(entry.borrow());
        }
        trace
    }

    /// Takes in the next entry, and returns the numbers of the steps that it added or changed, in rising order.
    /// An entry that has been seen is ignored.
    pub fn push(&mut self, entry: &Entry) -> &[usize] {
        self.changed.clear();
        if entry.position > self.position {
            self.position = entry.position;
            self.fold(entry);
            self.changed.sort_unstable();
            self.changed.dedup();
        }
        &self.changed
    }

    /// The position of the last entry that was taken in.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The session that this one is a fork of, if it is one.
    pub fn forked_from(&self) -> Option<&SessionId> {
        self.forked_from.as_ref()
    }

    /// The steps, by number.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// The step of that number.
    pub fn step(&self, number: usize) -> Option<&Step> {
        self.steps.get(number.checked_sub(1)?)
    }

    /// The steps in reading order: each is followed by those below it.
    pub fn in_tree_order(&self) -> Vec<&Step> {
        let mut children = vec![Vec::new(); self.steps.len() + 1];
        for step in self.steps.iter().rev() {
            children[step.parent.unwrap_or(0)].push(step);
        }
        let (mut ordered, mut stack) = (Vec::with_capacity(self.steps.len()), std::mem::take(&mut children[0]));
        while let Some(step) = stack.pop() {
            ordered.push(step);
            stack.append(&mut children[step.number]);
        }
        ordered
    }

    /// What went wrong, in the order that it happened.
    pub fn findings(&self) -> &[Finding] {
        &self.findings
    }

    /// What all its runs have used.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        self.steps.iter().filter(|step| step.parent.is_none()).for_each(|run| usage += run.usage);
        usage
    }

    /// The root run that began last.
    pub fn latest_run(&self) -> Option<RunId> {
        self.steps.last().map(|step| step.run)
    }
}
