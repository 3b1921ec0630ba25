//! What anyone may ask of a tree.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{CallResult, Decision, Replacement, RunRequest, Schedule, Signal};
use crate::{CallId, Content, MemberId, Outcome, RunId, SessionId};

/// A request in a tree's inbox. Only the tree's owner writes its journal; everyone else posts one of these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum InboxMessage {
    /// Run this, now or when the runs before it have ended.
    Start {
        /// What to run.
        request: Arc<RunRequest>,
    },
    /// Approve or deny a call. A store takes only the one that settles the call.
    Decide {
        /// The call.
        call: CallId,
        /// The root run that the call must belong to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
        /// The decision.
        #[serde(flatten)]
        decision: Decision,
    },
    /// Give a call the result that it waits for. A store takes only the one that settles the call.
    Resolve {
        /// The call.
        call: CallId,
        /// The root run that the call must belong to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
        /// The result.
        result: Box<CallResult>,
    },
    /// End a wait for this signal, now or later.
    Signal(Signal),
    /// Another agent's answer to an ask.
    Answer {
        /// The run that was asked for.
        run: RunId,
        /// How it ended.
        outcome: Outcome,
    },
    /// Stop a run.
    Cancel {
        /// The run, or `None` for every run asked for before this message.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
        /// Only runs that this session asked for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sender: Option<SessionId>,
    },
    /// Stop one worker. Its parent is told, and carries on.
    CancelWorker {
        /// The worker's session.
        member: MemberId,
    },
    /// Add input to a run in progress.
    Steer {
        /// The input.
        input: Content,
        /// The session that it is for.
        #[serde(default, skip_serializing_if = "MemberId::is_root")]
        member: MemberId,
        /// The root run that must be in progress.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
    },
    /// Set or remove a schedule.
    Schedule {
        /// Its name.
        name: Arc<str>,
        /// The schedule, or `None` to remove it.
        schedule: Option<Arc<Schedule>>,
    },
    /// Does nothing. It is posted so that the store remembers its key.
    KeyOnly,
    /// Stands for a message that the store can no longer read.
    Unreadable,
    /// Carry on with a run that an outside fault ended or that is blocked, if it is still the latest. A tree that was
    /// set aside as damaged is read again.
    Reopen {
        /// The run, or `None` only to read the tree again.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
    },
    /// Cancel every run, and replace the root's history.
    Replace {
        /// The new history.
        replacement: Arc<Replacement>,
    },
}

impl InboxMessage {
    /// Whether the tree keeps it for later, rather than in the queue for its next run.
    pub(crate) fn is_kept(&self) -> bool {
        matches!(self, Self::Signal(_)) || matches!(self, Self::Start { request } if request.not_before.is_some())
    }
}
