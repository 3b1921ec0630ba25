//! Input that recurs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::RunOptions;
use crate::{Content, Every, RunId, Timestamp};

/// Input that a session gives itself at set times.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Schedule {
    /// Its name, unique in the session.
    pub name: Arc<str>,
    /// When it fires.
    pub every: Every,
    /// The agent that takes the input.
    pub agent: Arc<str>,
    /// The input.
    pub input: Content,
    /// The options of each run.
    pub options: RunOptions,
    /// Whether a config file declares it, and so removes it too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_declared: bool,
}

/// A schedule, and how far it has got.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ScheduleState {
    /// The schedule.
    pub schedule: Arc<Schedule>,
    /// When it is next due. A pattern that matches no later time has none.
    pub next: Option<Timestamp>,
    /// The last tick that started a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last: Option<Tick>,
}

impl ScheduleState {
    /// The schedule as a summary lists it. The caller's roles and data stay in the journal alone.
    pub(crate) fn for_summary(&self) -> Self {
        let mut state = self.clone();
        if state.schedule.options.data.is_some() || !state.schedule.options.roles.is_empty() {
            let options = &mut Arc::make_mut(&mut state.schedule).options;
            (options.roles, options.data) = (Vec::new(), None);
        }
        state
    }
}

/// One firing of a schedule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Tick {
    /// When it fired.
    pub at: Timestamp,
    /// The run that it started.
    pub run: RunId,
}
