//! What has been used, apart from the sessions that used it.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Timestamp, Usage};

pub(crate) const HOUR: u64 = 3_600_000_000;
pub(crate) const DAY: u64 = 24 * HOUR;

/// Names one row of the ledger. Where rows are grouped, the other fields are left empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct UsageKey {
    /// The tenant.
    pub tenant: Arc<str>,
    /// The start of the hour, or of the day in UTC.
    pub time: Timestamp,
    /// The user, or nothing if the run named none.
    pub user: Arc<str>,
    /// The agent.
    pub agent: Arc<str>,
    /// The model, as `provider:model`, or nothing for tool calls.
    pub model: Arc<str>,
}

impl UsageKey {
    /// The row for something that was used at `at`.
    pub fn new(tenant: Arc<str>, at: Timestamp, user: Arc<str>, agent: Arc<str>, model: Arc<str>) -> Self {
        // Databases limit the size of a key.
        let short = |name: Arc<str>| if name.len() > 256 { name[..name.floor_char_boundary(256)].into() } else { name };
        Self {
            tenant,
            time: Timestamp(at.0 - at.0 % HOUR),
            user: short(user),
            agent: short(agent),
            model: short(model),
        }
    }
}

/// What usage can be grouped by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the field of that name in `UsageKey`")]
pub enum UsageBy {
    Tenant,
    User,
    Agent,
    Model,
    Day,
    Hour,
}

/// Which usage to add up. The ledger counts by the hour, and an hour counts if it begins in the range.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct UsageQuery {
    /// Only that of this tenant.
    pub tenant: Option<Arc<str>>,
    /// Only that of this user.
    pub user: Option<Arc<str>>,
    /// Only from this time on.
    pub from: Option<Timestamp>,
    /// Only before this time.
    pub to: Option<Timestamp>,
    /// What to keep apart. With nothing, there is at most one row.
    pub by: Vec<UsageBy>,
}

impl UsageQuery {
    /// The answer to the query, given rows of the ledger that include all that match.
    pub fn group(&self, rows: impl IntoIterator<Item = (UsageKey, Usage)>) -> BTreeMap<UsageKey, Usage> {
        let mut groups = BTreeMap::<_, Usage>::new();
        for (key, usage) in rows.into_iter().filter(|(key, _)| self.matches(key)) {
            let kept = |by, name| if self.by.contains(&by) { name } else { Arc::default() };
            let group = UsageKey {
                tenant: kept(UsageBy::Tenant, key.tenant),
                time: self.period().map_or(Timestamp(0), |period| Timestamp(key.time.0 - key.time.0 % period)),
                user: kept(UsageBy::User, key.user),
                agent: kept(UsageBy::Agent, key.agent),
                model: kept(UsageBy::Model, key.model),
            };
            *groups.entry(group).or_default() += usage;
        }
        groups
    }

    /// The length of the stretches of time that are kept apart, in microseconds.
    pub(crate) fn period(&self) -> Option<u64> {
        [(UsageBy::Hour, HOUR), (UsageBy::Day, DAY)]
            .into_iter()
            .find(|(by, _)| self.by.contains(by))
            .map(|(_, length)| length)
    }

    fn matches(&self, key: &UsageKey) -> bool {
        self.tenant.as_ref().is_none_or(|tenant| *tenant == key.tenant)
            && self.user.as_ref().is_none_or(|user| *user == key.user)
            && self.from.is_none_or(|from| from <= key.time)
            && self.to.is_none_or(|to| key.time < to)
    }
}
