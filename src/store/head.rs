//! What is known of a tree without reading its journal.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::journal::TreeSummary;
use crate::{RunId, SessionId, Status, Timestamp};

/// A tree's entry in the store's index.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Head {
    /// The root session.
    pub session: SessionId,
    /// When its first message was posted.
    pub created: Timestamp,
    /// When it was last posted or committed to.
    pub updated: Timestamp,
    /// The position of its last entry, or 0.
    pub position: u64,
    /// The entries up to this position have been cut.
    #[serde(default)]
    pub cut: u64,
    /// The user that it belongs to.
    #[serde(default)]
    pub user: Option<Arc<str>>,
    /// How many messages wait in its inbox.
    #[serde(rename = "mail")]
    pub unread: u64,
    /// The run of the last [`InboxMessage::Start`](crate::journal::InboxMessage::Start) that was posted.
    pub last_posted: Option<RunId>,
    /// What its owner last said of it.
    #[serde(flatten)]
    pub summary: TreeSummary,
}

impl Head {
    /// Whether its runs would go on if it had an owner.
    pub fn has_work(&self) -> bool {
        self.needs_owner() && (self.unread > 0 || !self.summary.only_notifies)
    }

    /// Whether an owner would have something to do, if only to call a webhook.
    pub fn needs_owner(&self) -> bool {
        self.summary.has_work(self.unread > 0)
    }
}

/// Which heads to list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Query {
    /// Only those with this status.
    pub status: Option<Status>,
    /// Only those with a pending call, whatever their status.
    pub pending: bool,
    /// Only those with a [problem](TreeSummary::problem).
    pub problem: bool,
    /// Only those of this tenant. The default one has an empty name.
    pub tenant: Option<Arc<str>>,
    /// Only those that belong to this user.
    pub user: Option<Arc<str>>,
    /// Only those of this agent.
    pub agent: Option<Arc<str>>,
    /// Only instances, or only other sessions.
    pub instances: Option<bool>,
    /// Only those created at this time or later.
    pub created_from: Option<Timestamp>,
    /// Only those created before this time.
    pub created_before: Option<Timestamp>,
    /// Only those last updated before this time.
    pub updated_before: Option<Timestamp>,
    /// Only those that come after this `created` and `session` in the listing: the last of the page before.
    pub after: Option<(Timestamp, SessionId)>,
    /// The most to return.
    pub limit: usize,
}

impl Query {
    /// Whether `head` is one to list.
    pub fn matches(&self, head: &Head) -> bool {
        (head.created, head.session.key()) < self.bound()
            && self.status.is_none_or(|status| status == head.summary.status)
            && (!self.pending || !head.summary.pending.is_empty())
            && (!self.problem || head.summary.problem.is_some())
            && self.tenant.as_deref().is_none_or(|tenant| tenant == head.session.tenant())
            && (self.user.is_none() || self.user == head.user)
            && self.agent.as_ref().is_none_or(|agent| *agent == head.summary.agent)
            && self.instances.is_none_or(|wanted| wanted == head.session.instance().is_some())
            && self.created_from.is_none_or(|time| time <= head.created)
            && self.updated_before.is_none_or(|time| head.updated < time)
    }

    pub(crate) fn narrowest(&self) -> Narrowest<'_> {
        let rare = self.status.filter(|status| *status != Status::Completed);
        [
            self.problem.then_some(Narrowest::Problem),
            self.user.as_deref().map(Narrowest::User),
            self.pending.then_some(Narrowest::Pending),
            rare.map(Narrowest::Status),
            self.agent.as_deref().filter(|_| self.instances == Some(true)).map(Narrowest::Instances),
            self.tenant.as_deref().filter(|tenant| !tenant.is_empty()).map(Narrowest::Tenant),
            self.status.map(Narrowest::Status),
        ]
        .into_iter()
        .flatten()
        .next()
        .unwrap_or(Narrowest::Age)
    }

    /// The creation time and session that every match sorts below.
    pub(crate) fn bound(&self) -> (Timestamp, &str) {
        // No tree was updated before it was created.
        let age = (self.updated_before.into_iter().chain(self.created_before).min().unwrap_or(Timestamp(u64::MAX)), "");
        self.after.as_ref().map_or(age, |(created, session)| age.min((*created, session.key())))
    }
}

/// The index that is likely to hold the fewest trees besides those that a query wants.
pub(crate) enum Narrowest<'a> {
    Problem,
    User(&'a str),
    Pending,
    Status(Status),
    Instances(&'a str),
    Tenant(&'a str),
    Age,
}

impl Default for Query {
    fn default() -> Self {
        let (status, pending, problem, tenant, user, agent, instances) = Default::default();
        let (created_from, created_before, updated_before, after) = Default::default();
        Self {
            status,
            pending,
            problem,
            tenant,
            user,
            agent,
            instances,
            created_from,
            created_before,
            updated_before,
            after,
            limit: 100,
        }
    }
}
