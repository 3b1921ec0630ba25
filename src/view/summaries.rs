//! Sessions and schedules as listings show them.

use std::sync::Arc;

use serde::Serialize;

use crate::journal::ScheduleState;
use crate::store::Head;
use crate::types::time::rfc3339;
use crate::{Every, Failure, Pending, RunId, SessionId, Status, Timestamp, Usage};

/// What a session is doing, as its entry in the store's index says.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct SessionSummary {
    /// The session.
    pub session: SessionId,
    /// The agent that takes its input.
    pub agent: Arc<str>,
    /// The agent that the conversation has been handed off to.
    pub speaker: Option<Arc<str>>,
    /// Its name, if it is an instance.
    pub instance: Option<String>,
    /// The user that it belongs to.
    pub user: Option<Arc<str>>,
    /// Its latest run.
    pub run_id: Option<RunId>,
    /// The status of that run.
    pub status: Status,
    /// The start of the first input.
    pub title: String,
    /// When it was made.
    pub created: Timestamp,
    /// When it last changed.
    pub updated: Timestamp,
    /// What all its runs had used when the latest last paused or ended.
    pub usage: Usage,
    /// Calls that wait for a person.
    pub pending: Vec<Pending>,
    /// The names of the signals that it waits for.
    pub signals: Vec<Arc<str>>,
    /// The sessions whose answers it waits for.
    pub asking: Vec<SessionId>,
    /// How many inputs wait their turn.
    pub queued: u64,
    /// When it next has something to do by itself.
    #[serde(with = "rfc3339")]
    #[schemars(with = "Option<String>")]
    pub wake_at: Option<Timestamp>,
    /// What keeps it from going on until an operator acts: a deploy, a crash loop or damage.
    pub problem: Option<Failure>,
}

impl From<Head> for SessionSummary {
    fn from(Head { session, created, updated, user, summary, .. }: Head) -> Self {
        Self {
            instance: session.instance().map(|(_, name)| name),
            usage: summary.total_usage(),
            session,
            agent: summary.agent,
            speaker: summary.speaker,
            user,
            run_id: summary.run,
            status: summary.status,
            title: summary.title,
            created,
            updated,
            pending: summary.pending,
            signals: summary.signals,
            asking: summary.asking.into_iter().map(|(session, _)| session).collect(),
            queued: summary.queued,
            wake_at: summary.wake_at,
            problem: summary.problem.map(|problem| *problem),
        }
    }
}

/// A schedule, with its next and last firing.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ScheduleSummary {
    /// Its name.
    pub name: Arc<str>,
    /// The agent that takes the input.
    pub agent: Arc<str>,
    /// The name of that agent's instance.
    pub instance: Option<String>,
    /// The user that its runs work for.
    pub user: Option<Arc<str>>,
    /// The instance's session.
    pub session: SessionId,
    /// The input.
    pub input: Arc<str>,
    /// Its interval, such as `5m`, unless it has a `cron` pattern.
    pub every: Option<String>,
    /// Its cron pattern.
    pub cron: Option<String>,
    /// The time zone of that pattern.
    pub timezone: Option<String>,
    /// Whether a config file declares it.
    pub declared: bool,
    /// When it is next due.
    #[serde(with = "rfc3339")]
    #[schemars(with = "Option<String>")]
    pub next: Option<Timestamp>,
    /// When it last fired.
    #[serde(with = "rfc3339")]
    #[schemars(with = "Option<String>")]
    pub last: Option<Timestamp>,
    /// The run that it started then.
    pub last_run_id: Option<RunId>,
}

impl From<(SessionId, ScheduleState)> for ScheduleSummary {
    fn from((session, ScheduleState { schedule, next, last }): (SessionId, ScheduleState)) -> Self {
        let (every, cron, timezone) = match schedule.every.clone() {
            Every::Interval(interval) => (Some(humantime::format_duration(interval).to_string()), None, None),
            Every::Cron { pattern, timezone } => (None, Some(pattern), Some(timezone)),
        };
        let (last, last_run_id) = last.unzip();
        Self {
            name: schedule.name.clone(),
            agent: schedule.agent.clone(),
            instance: session.instance().map(|(_, name)| name),
            user: schedule.options.user.clone(),
            session,
            input: schedule.input.text.clone(),
            every,
            cron,
            timezone,
            declared: schedule.is_declared,
            next,
            last,
            last_run_id,
        }
    }
}
