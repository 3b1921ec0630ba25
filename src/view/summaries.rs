//! Sessions, schedules and usage as listings show them.

use std::sync::Arc;

use serde::Serialize;

use crate::journal::ScheduleState;
use crate::store::{Head, UsageBy, UsageKey};
use crate::types::time::rfc3339;
use crate::{Every, Failure, Pending, RunId, SessionId, Status, Timestamp, Usage};

/// What a session is doing, as its entry in the store's index says.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct SessionSummary {
    /// The session.
    pub session: SessionId,
    /// Its tenant. The default one has an empty name.
    pub tenant: Arc<str>,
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
    fn from(Head { session, created, updated, user, unread, last_posted, summary, .. }: Head) -> Self {
        // Input that no process has taken yet is the latest run.
        let next = last_posted.filter(|run| unread > 0 && summary.status.is_finished() && Some(*run) != summary.run);
        Self {
            instance: session.instance().map(|(_, name)| name),
            usage: summary.total_usage(),
            tenant: session.tenant().into(),
            session,
            agent: summary.agent,
            speaker: summary.speaker,
            user,
            run_id: next.or(summary.run),
            status: next.filter(|_| summary.problem.is_none()).map_or(summary.status, |_| Status::Running),
            title: summary.title,
            created,
            updated,
            pending: summary.pending,
            signals: summary.signals,
            asking: summary.asking.into_iter().map(|ask| ask.session).collect(),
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
        let (last, last_run_id) = last.map(|tick| (tick.at, tick.run)).unzip();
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

/// What one tenant, user, agent or model has used, or what was used in one day or hour.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct UsageRow {
    /// The name, the date in UTC, or the start of the hour. It is empty for the default tenant, for runs with no user,
    /// and for tool calls among models.
    pub key: String,
    /// A user's tenant, unless that is the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<Arc<str>>,
    /// The day or hour, where rows are kept apart by that as well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Timestamp>,
    /// The sum.
    pub usage: Usage,
}

impl UsageRow {
    pub(crate) fn new(by: UsageBy, group: UsageKey, usage: Usage) -> Self {
        let start = || humantime::format_rfc3339_seconds(group.time.min(Timestamp::LATEST).into()).to_string();
        let key = match by {
            UsageBy::Tenant => group.tenant.to_string(),
            UsageBy::User => group.user.to_string(),
            UsageBy::Agent => group.agent.to_string(),
            UsageBy::Model => group.model.to_string(),
            UsageBy::Day => start().split('T').take(1).collect(),
            UsageBy::Hour => start(),
        };
        let time = Some(group.time).filter(|time| time.0 > 0 && !matches!(by, UsageBy::Day | UsageBy::Hour));
        Self { key, time, tenant: Some(group.tenant).filter(|tenant| by == UsageBy::User && !tenant.is_empty()), usage }
    }
}
