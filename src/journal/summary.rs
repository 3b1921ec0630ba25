//! The summary of a tree that is stored beside its journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ScheduleState;
use crate::{Failure, FailureKind, Pending, RunId, SessionId, Status, Timestamp, Usage};

/// The newest kind of tree that this version can carry on. A later version that adds a kind of event raises it, and
/// marks the trees that hold one, so that older nodes leave those alone and go on with the rest.
pub(crate) const READER: u32 = 2;

/// Where a tree stands. Its owner writes this whenever it changes, so that small answers need no journal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreeSummary {
    /// The agent of the current, next or last run. Only a node that knows it can carry the tree on.
    pub agent: Arc<str>,
    /// The agent that the conversation has been handed off to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speaker: Option<Arc<str>>,
    /// That run.
    pub run: Option<RunId>,
    /// Its status. A tree that has had no run counts as completed.
    pub status: Status,
    /// The start of the first input.
    pub title: String,
    /// Calls that wait for a person.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pending: Vec<Pending>,
    /// What keeps the tree from going on until an operator acts: a deploy, a crash loop or damage.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<Box<Failure>>,
    /// When a run or a schedule next has something to do unasked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake_at: Option<Timestamp>,
    /// When a message that the outside has not taken is next tried.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub notify_at: Option<Timestamp>,
    /// Whether a call has started a job elsewhere, which a cancel would stop.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_jobs: bool,
    /// Whether its owner has work in hand though no run is running, such as messages to deliver.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_busy: bool,
    /// Whether that work is only to notify the outside, which changes nothing about its runs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_notifies: bool,
    /// The names of the signals that it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signals: Vec<Arc<str>>,
    /// The runs of other sessions whose answers it waits for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asking: Vec<OpenAsk>,
    /// Its schedules, without their callers' roles and data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedules: Vec<ScheduleState>,
    /// Runs and steering in the journal that wait their turn.
    pub queued: u64,
    /// Signals and input for later that it keeps.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub kept: u64,
    /// The size of what is queued and kept, in bytes.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub waiting_bytes: u64,
    /// What that run had used when this was written.
    pub usage: Usage,
    /// What the runs before it used.
    #[serde(default, skip_serializing_if = "Usage::is_zero")]
    pub earlier_usage: Usage,
    /// The entries after this position are enough to carry the tree on.
    pub fold_after: u64,
    /// The oldest version of the reader that can carry the tree on.
    #[serde(default)]
    pub reader: u32,
}

/// A run of another session whose answer a tree waits for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OpenAsk {
    /// The session that was asked, in the same tenant.
    pub session: SessionId,
    /// The run that answers.
    pub run: RunId,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl TreeSummary {
    /// A tree of `agent` that has had no run.
    pub fn new(agent: Arc<str>) -> Self {
        Self {
            agent,
            speaker: None,
            run: None,
            status: Status::Completed,
            title: String::new(),
            pending: Vec::new(),
            problem: None,
            wake_at: None,
            notify_at: None,
            has_jobs: false,
            is_busy: false,
            only_notifies: false,
            signals: Vec::new(),
            asking: Vec::new(),
            schedules: Vec::new(),
            queued: 0,
            kept: 0,
            waiting_bytes: 0,
            usage: Usage::default(),
            earlier_usage: Usage::default(),
            fold_after: 0,
            reader: READER,
        }
    }

    pub(crate) fn has_work(&self, has_unread: bool) -> bool {
        (has_unread || self.is_busy || self.status == Status::Running) && self.damage().is_none()
    }

    /// When the tree next needs an owner unasked.
    pub fn due_at(&self) -> Option<Timestamp> {
        self.wake_at.into_iter().chain(self.notify_at).min()
    }

    /// Whether its runs stay as they are until a message or a deadline comes, given whether it has an actor.
    pub(crate) fn is_at_rest(&self, has_actor: bool) -> bool {
        self.only_notifies || !(self.is_busy || has_actor)
    }

    /// What the whole session has used.
    pub fn total_usage(&self) -> Usage {
        let mut total = self.earlier_usage;
        total += self.usage;
        total
    }

    /// Why the tree has been set aside, if it has.
    pub fn damage(&self) -> Option<&Failure> {
        self.problem.as_deref().filter(|problem| problem.kind == FailureKind::Damaged)
    }

    /// Marks the tree as damaged, so that nothing tries to carry it on.
    pub(crate) fn set_aside(&mut self, why: impl std::fmt::Display) {
        self.problem = Some(Box::new(Failure::new(FailureKind::Damaged, why)));
        (self.status, self.wake_at, self.is_busy) = (Status::Failed, None, false);
        (self.notify_at, self.only_notifies) = (None, false);
        self.pending.clear();
    }
}
