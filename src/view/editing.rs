//! The changes to a trace that all events are made of.

use std::sync::Arc;

use super::{Finding, FindingKind, Mark, Step, StepKind, StepStatus, Trace};
use crate::Usage;
use crate::journal::Entry;
use crate::text::shorten;

const EXCERPT_BYTES: usize = 240;

impl Trace {
    /// Adds a running step below `parent`, under the entry's span.
    pub(super) fn add(&mut self, entry: &Entry, parent: usize, kind: StepKind, name: Arc<str>) -> &mut Step {
        let (number, above) = (self.steps.len() + 1, &self.steps[parent - 1]);
        self.steps.push(Step {
            number,
            parent: Some(parent),
            depth: above.depth + 1,
            run: above.run,
            session: None,
            trace: above.trace,
            span: entry.span,
            kind,
            agent: self
                .open
                .runs
                .get(&entry.member)
                .filter(|run| run.step == parent)
                .map_or(&above.agent, |run| &run.speaker)
                .clone(),
            name,
            call: None,
            turn: None,
            sent_to: None,
            sent_from: None,
            start: entry.at,
            end: None,
            status: StepStatus::Running,
            usage: Usage::default(),
            retries: Vec::new(),
            restarts: Vec::new(),
            interventions: Vec::new(),
            input: String::new(),
            output: String::new(),
            opened: entry.position,
            closed: None,
        });
        self.edit(number)
    }

    pub(super) fn edit(&mut self, number: usize) -> &mut Step {
        self.changed.push(number);
        &mut self.steps[number - 1]
    }

    pub(super) fn close(&mut self, entry: &Entry, number: usize, status: StepStatus, output: &str) {
        let step = self.edit(number);
        (step.end, step.closed, step.status) = (Some(entry.at), Some(entry.position), status);
        step.output = excerpt(output);
    }

    pub(super) fn charge(&mut self, number: usize, usage: Usage) {
        let mut next = Some(number);
        while let Some(number) = next {
            let step = self.edit(number);
            step.usage += usage;
            next = step.parent;
        }
    }

    pub(super) fn note(&mut self, number: usize, kind: FindingKind, what: &str, detail: &str) {
        let Step { agent, run, .. } = &self.steps[number - 1];
        let message = format!("{agent} {what}{}{}", if detail.is_empty() { "" } else { ": " }, excerpt(detail));
        self.findings.push(Finding { step: number, run: *run, kind, severity: kind.severity(), message });
    }
}

/// The start of `text`, on one line.
pub(super) fn excerpt(text: &str) -> String {
    shorten(text.trim(), EXCERPT_BYTES).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub(super) fn mark(entry: &Entry, reason: &str) -> Mark {
    Mark { at: entry.at, reason: excerpt(reason) }
}
