//! Marks by which trees are found without reading them.

use serde::{Deserialize, Serialize};

use crate::{RunId, SessionId, Timestamp, TraceId};

const MINUTE: u64 = 60_000_000;
/// The lengths of the periods that a settlement is labelled with, in microseconds: from some two years down to half an
/// hour. A search for the latest skips each empty period with one look.
pub(crate) const SETTLEMENT_PERIODS: [u64; 4] = [MINUTE << 20, MINUTE << 15, MINUTE << 10, MINUTE << 5];

/// Says that something is to be found in a tree. A store keeps a set of these for each tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label {
    /// What is to be found.
    pub key: LabelKey,
    /// Where in the journal. It goes when that part is cut, and with 0 it lasts as long as the tree.
    pub position: u64,
}

/// A hash of what a [`Label`] says, tenant included. It holds no name, and has one size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct LabelKey(pub [u8; 16]);

impl LabelKey {
    fn of(kind: &str, tenant: &str, subject: impl Serialize) -> Self {
        let digest = ring::digest::digest(
            &ring::digest::SHA256,
            serde_json::json!([kind, tenant, subject]).to_string().as_bytes(),
        );
        Self(digest.as_ref().first_chunk().copied().unwrap_or_default())
    }

    /// The start of a stretch of the journal in which this run has entries.
    pub(crate) fn run(session: &SessionId, run: RunId) -> Self {
        Self::of("run", session.tenant(), run)
    }

    /// A tree in which this user has had a run.
    pub(crate) fn user(tenant: &str, user: &str) -> Self {
        Self::of("user", tenant, user)
    }

    /// The start of a run that sent a message under this trace, or that one set off.
    pub(crate) fn trace(tenant: &str, trace: TraceId) -> Self {
        Self::of("trace", tenant, trace)
    }

    /// One message of this exchange.
    pub(crate) fn exchange(tenant: &str, exchange: RunId) -> Self {
        Self::of("exchange", tenant, exchange)
    }

    /// The one message with which this exchange opened a new one.
    pub(crate) fn renewal(tenant: &str, exchange: RunId) -> Self {
        Self::of("renewal", tenant, exchange)
    }

    /// A tree that `sender` has sent to, on behalf of `user`.
    pub(crate) fn contact(sender: &SessionId, user: Option<&str>) -> Self {
        Self::of("contact", sender.tenant(), (sender, user))
    }

    /// A tree that has had a schedule of this name, or with `None`, of any.
    pub(crate) fn schedule(tenant: &str, name: Option<&str>) -> Self {
        Self::of("schedule", tenant, name)
    }

    /// The end of a call's wait for a person, in the period of this length that holds `at`.
    pub(crate) fn settlement(tenant: &str, period: u64, at: Timestamp) -> Self {
        Self::of("settlement", tenant, (period, at.0 / period))
    }

    pub(crate) fn at(self, position: u64) -> Label {
        Label { key: self, position }
    }
}
