//! What anyone may ask of a tree.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Replacement, RunRequest};
use crate::{CallId, Content, RunId};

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
    /// Approve or deny a call. It is ignored unless the call is pending.
    Decide {
        /// The call.
        call: CallId,
        /// Whether it may run.
        approved: bool,
        /// What the model is told of a denial.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Stop a run.
    Cancel {
        /// The run, or `None` for every run asked for before this message.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run: Option<RunId>,
    },
    /// Add input to the current run.
    Steer {
        /// The input.
        input: Content,
    },
    /// Carry on with a run that an outside fault ended, if it is still the latest.
    Reopen {
        /// The run.
        run: RunId,
    },
    /// Cancel every run, and replace the root's history.
    Replace {
        /// The new history.
        replacement: Arc<Replacement>,
    },
}
