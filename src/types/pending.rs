//! Calls that need a person.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::arguments::{ArgumentFields, Arguments};
use super::time::rfc3339;
use crate::{CallId, Caller, Timestamp};

/// Among approvers, it stands for the session's user.
const OWNER: &str = "owner";

/// A call that waits for a person's decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Pending {
    /// What it waits for.
    #[serde(default)]
    pub kind: PendingKind,
    /// The id to approve or deny.
    pub call: CallId,
    /// The agent that asks.
    pub agent: Arc<str>,
    /// The agents from the root down to that one.
    pub path: Vec<Arc<str>>,
    /// The tool.
    pub tool: Arc<str>,
    /// The arguments that an approval covers.
    #[serde(flatten, serialize_with = "ArgumentFields::write", deserialize_with = "ArgumentFields::read")]
    #[schemars(with = "ArgumentFields<Value>")]
    pub arguments: Arguments,
    /// Why it needs approval.
    pub reason: String,
    /// Whether the same write was interrupted earlier, so that approving this one may repeat it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_repeat: bool,
    /// What the call would do, such as a diff.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// When it began to wait.
    #[serde(default, with = "rfc3339")]
    #[schemars(with = "String")]
    pub requested_at: Timestamp,
    /// When it stops waiting, if it ever does.
    #[serde(default, with = "rfc3339")]
    #[schemars(with = "Option<String>")]
    pub expires_at: Option<Timestamp>,
    /// The roles that may decide or answer, where the tool names any. `owner` is the session's user.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Arc<str>>,
    /// The JSON Schema that changed arguments, or a result, must match. A step without one cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema: Option<Arc<Value>>,
}

impl Pending {
    /// The roles that may decide or answer. Unless the tool names any, `approver` decides and `owner` answers.
    pub fn deciding_roles(&self) -> Vec<&str> {
        match self.kind {
            _ if !self.approvers.is_empty() => self.approvers.iter().map(|role| &**role).collect(),
            PendingKind::Approval => vec!["approver"],
            PendingKind::Result => vec![OWNER],
        }
    }

    /// Whether `caller` has one of those roles, in a session of their tenant that belongs to `owner`.
    pub fn is_for(&self, caller: &Caller, owner: Option<&str>) -> bool {
        self.deciding_roles().into_iter().any(|role| match role {
            OWNER => owner.is_some() && owner == caller.user.as_deref(),
            role => caller.has_role(role),
        })
    }
}

/// What a pending call waits for.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PendingKind {
    /// To be approved or denied.
    #[default]
    Approval,
    /// To be given its result, such as the answer to a question.
    Result,
}

/// Why a call takes no decision or result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Settlement {
    /// It has been approved.
    Approved,
    /// It has been denied.
    Denied,
    /// It has been given its result.
    Answered,
    /// Its time ran out.
    Expired,
    /// Its run was stopped.
    Cancelled,
    /// The call of that id belongs to another run than the one that was named.
    OtherRun,
    /// It has asked again since the request that was named.
    OtherRequest,
    /// It waits for a result and was sent a decision, or the reverse.
    OtherKind,
    /// No call of that id has waited.
    NeverPending,
}

impl fmt::Display for Settlement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Approved => "it has already been approved, so it runs or has run",
            Self::Denied => "it has already been denied, and did not run",
            Self::Answered => "it has already been given its result",
            Self::Expired => "it expired, and did not run",
            Self::Cancelled => "its run was stopped first, and it did not run",
            Self::OtherRun => "it belongs to another run than the one that you named",
            Self::OtherRequest => "it has asked again since the request that you named",
            Self::OtherKind => "a call that needs approval takes a decision, and a question takes an answer",
            Self::NeverPending => "no call of that id has waited for anyone",
        })
    }
}
