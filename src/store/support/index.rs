//! The indexes of stores that are an ordered set of byte strings, and the queries on them.
//!
//! | Key | Trees |
//! |---|---|
//! | `a` created session | all |
//! | `s` status created session | all |
//! | `p` created session | with a pending call |
//! | `b` created session | with a problem |
//! | `n` tenant created session | of a tenant other than the default one |
//! | `u` user created session | with a user |
//! | `i` agent created session | instances |
//! | `w` holder agent created session | that need an owner |
//! | `d` agent due session | that will need one |
//! | `l` label session position | with that label |
//! | `h` node has-mail session | held |

use std::sync::Arc;

use crate::store::head::Narrowest;
use crate::store::{Head, Label, LabelKey, NodeId, Query, StoreError, TreeRecord};
use crate::{SessionId, Status, Timestamp};

pub(crate) type Key = Vec<u8>;

/// The facts of a tree that it is indexed by.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Facets {
    created: Timestamp,
    status: Status,
    pending: bool,
    problem: bool,
    agent: Arc<str>,
    user: Option<Arc<str>>,
    due: Option<Timestamp>,
    holder: Option<NodeId>,
    work: bool,
    mail: bool,
}

impl Facets {
    pub(crate) fn of(tree: &TreeRecord) -> Self {
        Self {
            created: tree.created,
            status: tree.summary.status,
            pending: !tree.summary.pending.is_empty(),
            agent: tree.summary.agent.clone(),
            problem: tree.summary.problem.is_some(),
            user: tree.user.clone(),
            due: tree.due(),
            holder: tree.holder(),
            work: tree.needs_owner(),
            mail: !tree.inbox.is_empty(),
        }
    }

    fn keys(&self, session: &SessionId) -> [Option<Key>; 10] {
        let (tenant, is_instance, session) = (session.tenant(), session.instance().is_some(), session.key().as_bytes());
        let dated = |prefix: &[u8]| [prefix, &self.created.0.to_be_bytes(), session].concat();
        [
            Some(dated(b"a")),
            Some(dated(&status_prefix(self.status))),
            self.pending.then(|| dated(b"p")),
            self.problem.then(|| dated(b"b")),
            (!tenant.is_empty()).then(|| dated(&named(b'n', tenant))),
            self.user.as_ref().map(|user| dated(&named(b'u', user))),
            is_instance.then(|| dated(&named(b'i', &self.agent))),
            self.due.map(|due| [&named(b'd', &self.agent), &due.0.to_be_bytes()[..], session].concat()),
            self.work.then(|| dated(&work_prefix(self.holder, &self.agent))),
            self.holder.map(|node| [&held_prefix(node, self.mail), session].concat()),
        ]
    }
}

/// Calls `edit` with each key to remove (`false`) or add (`true`) as a tree goes from `before` to `after`.
pub(crate) fn update(
    session: &SessionId,
    before: Option<&Facets>,
    after: Option<&Facets>,
    mut edit: impl FnMut(Key, bool),
) {
    if before == after {
        return;
    }
    let keys = |facets: Option<&Facets>| facets.map(|facets| facets.keys(session)).unwrap_or_default();
    for (old, new) in keys(before).into_iter().zip(keys(after)).filter(|(old, new)| old != new) {
        old.into_iter().for_each(|key| edit(key, false));
        new.into_iter().for_each(|key| edit(key, true));
    }
}

/// The session that an index key ends with.
#[cfg(feature = "sled")]
pub(crate) fn session_of(key: &[u8]) -> Option<&[u8]> {
    let after_name = |from: usize| Some(from + key.get(from..)?.iter().position(|byte| *byte == END)? + 1);
    let number_at = match key.first()? {
        b'a' | b'b' | b'p' => 1,
        b'h' => 2,
        b's' => Status::ALL.map(status_prefix).iter().find(|prefix| key.starts_with(prefix))?.len(),
        b'w' => after_name(10)?,
        _ => after_name(1)?,
    };
    key.get(number_at + 8..)
}

fn named(kind: u8, name: &str) -> Key {
    [&[kind], name.as_bytes(), &[END]].concat()
}

pub(crate) fn label_key(session: &SessionId, Label { key, position }: Label) -> Key {
    // No session has a zero byte, so this ends its name and keeps the order of names.
    [b"l".as_slice(), &key.0, session.key().as_bytes(), &[0], &position.to_be_bytes()].concat()
}

fn status_prefix(status: Status) -> Key {
    [b"s", status.as_str().as_bytes()].concat()
}

fn holder_prefix(holder: Option<NodeId>) -> Key {
    [&[b'w', u8::from(holder.is_some())][..], &holder.map_or(0, |node| node.0).to_be_bytes()].concat()
}

fn work_prefix(holder: Option<NodeId>, agent: &str) -> Key {
    [&holder_prefix(holder), agent.as_bytes(), &[END]].concat()
}

fn held_prefix(node: NodeId, mail: bool) -> Key {
    [b"h".as_slice(), &node.0.to_be_bytes(), &[u8::from(mail)]].concat()
}

/// UTF-8 never has this byte, so it ends a name, and sorts after any.
pub(crate) const END: u8 = 0xff;

/// A key above all that begin with `prefix` and go on with at most a number and text.
pub(crate) fn end_of(prefix: &[u8]) -> Key {
    [prefix, &[END; 9]].concat()
}

fn session_in(key: &[u8], offset: usize) -> Result<SessionId, StoreError> {
    let text = key.get(offset..).and_then(|bytes| str::from_utf8(bytes).ok());
    text.map(SessionId::from_key).ok_or_else(malformed)
}

pub(crate) fn number_in(key: &[u8], offset: usize) -> Result<u64, StoreError> {
    key.get(offset..).and_then(<[u8]>::first_chunk).map(|bytes| u64::from_be_bytes(*bytes)).ok_or_else(malformed)
}

fn malformed() -> StoreError {
    StoreError::Damaged("an index does not match the sessions".into())
}

/// A store's index keys, with the queries that they answer.
pub(crate) trait KeyIndex {
    /// The keys from `start` up to, but not including, `end`.
    fn keys(&self, start: Key, end: Key) -> impl DoubleEndedIterator<Item = Result<impl AsRef<[u8]>, StoreError>>;

    fn head(&self, session: &SessionId) -> Result<Option<Head>, StoreError>;

    fn is_alive(&self, node: NodeId) -> bool;

    fn list(&self, query: &Query) -> Result<Vec<Head>, StoreError> {
        let prefix = match query.narrowest() {
            Narrowest::Problem => b"b".to_vec(),
            Narrowest::User(user) => named(b'u', user),
            Narrowest::Pending => b"p".to_vec(),
            Narrowest::Status(status) => status_prefix(status),
            Narrowest::Instances(agent) => named(b'i', agent),
            Narrowest::Tenant(tenant) => named(b'n', tenant),
            Narrowest::Age => b"a".to_vec(),
        };
        let (created, session) = query.bound();
        let end = [&prefix, &created.0.to_be_bytes()[..], session.as_bytes()].concat();

        let mut heads = Vec::new();
        let start = [&prefix, &query.created_from.unwrap_or_default().0.to_be_bytes()[..]].concat();
        for key in self.keys(start.min(end.clone()), end).rev() {
            if heads.len() >= query.limit {
                break;
            }
            let head = self.head(&session_in(key?.as_ref(), prefix.len() + 8)?)?.ok_or_else(malformed)?;
            heads.extend(Some(head).filter(|head| query.matches(head)));
        }
        Ok(heads)
    }

    fn runnable(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<SessionId>, StoreError> {
        // Hop from holder to holder, so that the trees of live nodes are never visited.
        let mut holders = vec![None];
        let mut next = Some(0);
        while let Some(from) = next {
            let Some(key) = self.keys(holder_prefix(Some(NodeId(from))), b"x".to_vec()).next() else { break };
            let node = NodeId(number_in(key?.as_ref(), 2)?);
            if !self.is_alive(node) {
                holders.push(Some(node));
            }
            next = node.0.checked_add(1);
        }

        let mut found = Vec::new();
        for prefix in holders.iter().flat_map(|holder| agents.iter().map(|agent| work_prefix(*holder, agent))) {
            for key in self.keys(prefix.clone(), end_of(&prefix)).take(limit) {
                let key = key?;
                found.push((number_in(key.as_ref(), prefix.len())?, session_in(key.as_ref(), prefix.len() + 8)?));
            }
        }
        Ok(oldest(found, limit))
    }

    fn due(&self, agents: &[Arc<str>], limit: usize) -> Result<Vec<(Timestamp, SessionId)>, StoreError> {
        let mut found = Vec::new();
        for prefix in agents.iter().map(|agent| named(b'd', agent)) {
            for key in self.keys(prefix.clone(), end_of(&prefix)).take(limit) {
                let key = key?;
                found.push((
                    Timestamp(number_in(key.as_ref(), prefix.len())?),
                    session_in(key.as_ref(), prefix.len() + 8)?,
                ));
            }
        }
        Ok(earliest(found, limit))
    }

    fn labelled(
        &self,
        key: LabelKey,
        after: Option<&(SessionId, u64)>,
        limit: usize,
    ) -> Result<Vec<(SessionId, u64)>, StoreError> {
        let prefix = [b"l".as_slice(), &key.0].concat();
        let start = after.map_or(prefix.clone(), |(session, position)| label_key(session, key.at(position + 1)));
        let read = |key: &[u8]| {
            let name_end = key.len().saturating_sub(9);
            Ok((session_in(&key[..name_end], prefix.len())?, number_in(key, name_end + 1)?))
        };
        self.keys(start, end_of(&prefix)).take(limit).map(|key| read(key?.as_ref())).collect()
    }

    fn held(&self, node: NodeId, only_unread: bool) -> Result<Vec<SessionId>, StoreError> {
        let start = held_prefix(node, only_unread);
        let offset = start.len();
        self.keys(start, end_of(&held_prefix(node, true))).map(|key| session_in(key?.as_ref(), offset)).collect()
    }
}

/// The first `limit` of these sessions by time of creation, so that no agent's trees starve another's.
pub(crate) fn oldest(found: Vec<(u64, SessionId)>, limit: usize) -> Vec<SessionId> {
    earliest(found, limit).into_iter().map(|(_, session)| session).collect()
}

pub(crate) fn earliest<T: Ord>(mut found: Vec<T>, limit: usize) -> Vec<T> {
    found.sort_unstable();
    found.dedup();
    found.truncate(limit);
    found
}
