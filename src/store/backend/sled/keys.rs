//! Trees as keys and values. The keys of `index` live beside these:
//!
//! | Key | Value |
//! |---|---|
//! | `t` session | the tree's [`TreeHeader`] |
//! | `j` session position updated | the entries of the commits that end at that position |
//! | `m` session number | a message |
//! | `k` session key | the run and time of a post |
//! | `o` session key | none: in format 1, a post whose run had the key as its id |
//! | `r` session position label | none: the tree has that label |
//! | `c` tenant hour user agent model | a row of the ledger |
//! | `v` name | a setting |

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::store::support::index::{END, Key, end_of};
use crate::store::{Label, Lease, NodeId, UsageKey};
use crate::{RunId, SessionId, Timestamp};

pub(super) const HEADER: u8 = b't';
pub(super) const INBOX: u8 = b'm';
pub(super) const POSTED: u8 = b'k';
pub(super) const POSTED_IN_FORMAT_1: u8 = b'o';
pub(super) const LABEL: u8 = b'r';
pub(super) const LEDGER: u8 = b'c';
pub(super) const SETTING: u8 = b'v';

/// A commit that only appends leaves this alone, so the last journal key may have a later position and time.
#[derive(Serialize, Deserialize)]
pub(super) struct TreeHeader<S> {
    pub(super) created: Timestamp,
    pub(super) updated: Timestamp,
    pub(super) position: u64,
    #[serde(rename = "mail")]
    pub(super) unread: u64,
    pub(super) posted: u64,
    pub(super) last_posted: Option<RunId>,
    #[serde(rename = "owner")]
    pub(super) holder: Option<(NodeId, Lease)>,
    #[serde(rename = "standing")]
    pub(super) summary: S,
    #[serde(default)]
    pub(super) cut: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) user: Option<Arc<str>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_owned: bool,
}

pub(super) fn key(kind: u8, name: &str, numbers: &[u64]) -> Key {
    let mut key = Vec::with_capacity(name.len() + 18);
    key.push(kind);
    key.extend(name.as_bytes());
    key.push(END);
    numbers.iter().for_each(|number| key.extend(number.to_be_bytes()));
    key
}

/// The bounds of all keys of one kind and name.
pub(super) fn span(kind: u8, name: &str) -> (Key, Key) {
    let start = key(kind, name, &[]);
    let end = end_of(&start);
    (start, end)
}

pub(super) fn label_of_tree(session: &SessionId, label: Label) -> Key {
    [key(LABEL, session.key(), &[label.position]).as_slice(), &label.key.0].concat()
}

pub(super) fn ledger_key(UsageKey { tenant, time, user, agent, model }: &UsageKey) -> Key {
    let names = [user.as_bytes(), agent.as_bytes(), model.as_bytes(), &[]].join(&END);
    [key(LEDGER, tenant, &[time.0]), names].concat()
}
