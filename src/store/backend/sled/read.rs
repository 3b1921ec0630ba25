//! Reading trees from their keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::database::SledDatabase;
use super::keys::{HEADER, INBOX, LABEL, LEDGER, POSTED, POSTED_IN_FORMAT_1, SETTING, TreeHeader, key, span};
use super::packing::JOURNAL;
use crate::journal::{Entry, TreeSummary};
use crate::store::support::index::{self, Key, number_in};
use crate::store::support::record::{self, Page};
use crate::store::{Archive, Head, Label, LabelKey, NodeId, Posted, StoreError, TreeRecord, UsageKey, UsageQuery};
use crate::{RunId, SessionId, Timestamp, Usage};

/// A row of the ledger as it is stored.
#[derive(serde::Serialize, serde::Deserialize)]
pub(super) struct LedgerRow {
    pub(super) tenant: Arc<str>,
    pub(super) time: Timestamp,
    pub(super) user: Arc<str>,
    pub(super) agent: Arc<str>,
    pub(super) model: Arc<str>,
    /// In the order of [`Usage::to_counts`].
    pub(super) counts: [u64; 8],
}

impl SledDatabase {
    pub(super) fn value(&self, key: Key) -> Result<Option<Vec<u8>>, StoreError> {
        // A value's pieces are numbered in four bytes.
        let end = [key.as_slice(), &[0xff; 4]].concat();
        Ok(self.values(key, end).next().transpose()?.map(|(_, value)| value))
    }

    /// The tree's header, brought up to its last commit.
    fn header(&self, session: &SessionId) -> Result<Option<TreeHeader<TreeSummary>>, StoreError> {
        let Some(bytes) = self.value(key(HEADER, session.key(), &[]))? else { return Ok(None) };
        let mut header = record::parse(&bytes).or_else(|fault| self.header_from_keys(session, &fault))?;
        let (start, end) = span(JOURNAL, session.key());
        let offset = start.len();
        if let Some(last) = self.keys(start, end).next_back().transpose()? {
            header.position = header.position.max(number_in(&last, offset)?);
            header.updated = header.updated.max(Timestamp(number_in(&last, offset + 8)?));
        }
        record::date_pending(&mut header.summary, header.updated);
        Ok(Some(header))
    }

    /// What the other keys say of a tree whose header cannot be read.
    fn header_from_keys(&self, session: &SessionId, fault: &str) -> Result<TreeHeader<TreeSummary>, StoreError> {
        let by_age = self.index_keys_of(session)?.into_iter().find(|key| key.starts_with(b"a"));
        let created = Timestamp(by_age.map_or(Ok(0), |key| number_in(&key, 1))?);
        let messages = self.messages(session)?;
        let (unread, posted) = (messages.len() as u64, messages.last().map_or(0, |(number, _)| *number));
        let mut summary = TreeSummary::new("".into());
        summary.set_aside(format_args!("in session {session:?}, its summary {fault}"));
        let (position, cut, last_posted, holder, user, is_owned) = Default::default();
        Ok(TreeHeader {
            created,
            updated: created,
            position,
            unread,
            posted,
            last_posted,
            holder,
            summary,
            cut,
            user,
            is_owned,
        })
    }

    /// A tree's keys in the indexes, found the slow way.
    pub(super) fn index_keys_of(&self, session: &SessionId) -> Result<Vec<Key>, StoreError> {
        let keys = b"abdhinpsuw".iter().flat_map(|kind| self.keys(vec![*kind], vec![kind + 1]));
        let is_its = |key: &sled::IVec| index::session_of(key) == Some(session.key().as_bytes());
        keys.filter(|key| key.as_ref().map_or(true, is_its)).map(|key| Ok(key?.to_vec())).collect()
    }

    pub(super) fn head(&self, session: &SessionId) -> Result<Option<Head>, StoreError> {
        Ok(self.header(session)?.map(|header| head_of(session, header)))
    }

    fn messages(&self, session: &SessionId) -> Result<Vec<(u64, Vec<u8>)>, StoreError> {
        let (start, end) = span(INBOX, session.key());
        let offset = start.len();
        self.values(start, end)
            .map(|pair| pair.and_then(|(key, value)| Ok((number_in(&key, offset)?, value))))
            .collect()
    }

    pub(super) fn load(&self, session: &SessionId) -> Result<Option<TreeRecord>, StoreError> {
        let Some(header) = self.header(session)? else { return Ok(None) };
        let TreeHeader { posted, holder, is_owned, unread, .. } = header;
        let messages = if unread == 0 { Vec::new() } else { self.messages(session)? };
        Ok(Some(TreeRecord { holder, ..record::tree(head_of(session, header), posted, is_owned, &messages) }))
    }

    pub(super) fn entries(&self, session: &SessionId, after: u64, limit: usize) -> Result<Vec<Arc<Entry>>, StoreError> {
        let (cut, position) = self.header(session)?.map_or((0, 0), |header| (header.cut, header.position));
        let mut page = Page::new(session, after, limit, cut, position);
        let (_, end) = span(JOURNAL, session.key());
        let mut records = self.values(key(JOURNAL, session.key(), &[page.reached.saturating_add(1)]), end);
        while !page.is_full()
            && let Some((_, record)) = records.next().transpose()?
        {
            page.add(&record)?;
        }
        page.finish()
    }

    pub(super) fn posted(&self, session: &SessionId, name: u64) -> Result<Option<RunId>, StoreError> {
        match self.value(key(POSTED, session.key(), &[name]))? {
            Some(bytes) => Ok(Some(record::decode::<Posted>(&bytes, session, "key")?.run)),
            None => Ok(self.contains(&key(POSTED_IN_FORMAT_1, session.key(), &[name]))?.then_some(RunId(name))),
        }
    }

    pub(super) fn all_posted(&self, session: &SessionId) -> Result<Vec<Posted>, StoreError> {
        let ((start, end), (old_start, old_end)) =
            (span(POSTED, session.key()), span(POSTED_IN_FORMAT_1, session.key()));
        let offset = start.len();
        let old = self
            .keys(old_start, old_end)
            .map(|key| number_in(&key?, offset).map(|key| Posted { key, run: RunId(key), at: Timestamp::LATEST }));
        self.values(start, end).map(|pair| record::decode(&pair?.1, session, "key")).chain(old).collect()
    }

    pub(super) fn labels(&self, session: &SessionId) -> Result<Vec<Label>, StoreError> {
        let (start, end) = span(LABEL, session.key());
        let offset = start.len();
        let label =
            |key: &[u8]| Ok(LabelKey(key.last_chunk().copied().unwrap_or_default()).at(number_in(key, offset)?));
        self.keys(start, end).map(|key| label(&key?)).collect()
    }

    pub(super) fn usage(&self, query: &UsageQuery) -> Result<BTreeMap<UsageKey, Usage>, StoreError> {
        let (start, end) = match &query.tenant {
            Some(tenant) => (key(LEDGER, tenant, &[query.from.unwrap_or_default().0]), span(LEDGER, tenant).1),
            None => (vec![LEDGER], vec![LEDGER + 1]),
        };
        let mut failure = Ok(());
        let rows = self.values(start, end).map_while(|pair| {
            let row = pair.and_then(|(_, bytes)| decode_shared::<LedgerRow>(&bytes));
            let LedgerRow { tenant, time, user, agent, model, counts } =
                row.map_err(|error| failure = Err(error)).ok()?;
            Some((UsageKey::new(tenant, time, user, agent, model), Usage::from_counts(counts)))
        });
        let groups = query.group(rows);
        failure.map(|()| groups)
    }

    pub(super) fn setting(&self, name: &str) -> Result<Option<String>, StoreError> {
        let found = self.value(key(SETTING, name, &[]))?;
        found.map(|bytes| Ok(decode_shared::<(String, String)>(&bytes)?.1)).transpose()
    }

    pub(super) fn settings(&self) -> Result<BTreeMap<String, String>, StoreError> {
        self.values(vec![SETTING], vec![SETTING + 1]).map(|value| decode_shared(&value?.1)).collect()
    }

    pub(super) fn export(
        &self,
        session: &SessionId,
        is_alive: impl Fn(NodeId) -> bool,
    ) -> Result<Option<Archive>, StoreError> {
        let Some(tree) = self.load(session)? else { return Ok(None) };
        let in_use = tree.holder().is_some_and(is_alive);
        let entries = record::all_pages(|after| self.entries(session, after, usize::MAX))?;
        Ok(Some(tree.archive(session, entries, self.all_posted(session)?, self.labels(session)?, in_use)))
    }
}

fn head_of(session: &SessionId, header: TreeHeader<TreeSummary>) -> Head {
    let TreeHeader { created, updated, position, cut, user, unread, last_posted, summary, .. } = header;
    Head { session: session.clone(), created, updated, position, cut, user, unread, last_posted, summary }
}

/// Reads a record that belongs to no tree.
pub(super) fn decode_shared<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> Result<T, StoreError> {
    record::parse(bytes).map_err(|fault| StoreError::Damaged(format!("a setting or a row of the ledger {fault}")))
}
