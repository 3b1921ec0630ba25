//! Taking sessions from one store to another.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Archive, NodeId, Query, Store, StoreError, Write, next_heads};
use crate::store::{UsageBy, UsageQuery};
use crate::{SessionId, Usage};

/// Trees are imported together, for one sync, until they number this many or hold this many bytes.
const TREES_PER_IMPORT: usize = 200;
const BYTES_PER_IMPORT: usize = 8 << 20;

/// What [`copy`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// How many sessions were copied.
    pub copied: u64,
    /// How many the target already had, as they are or further along.
    pub present: u64,
    /// Sessions that were left out because a live process is working on them.
    pub in_use: Vec<SessionId>,
    /// Sessions that were left out because the target has something else under their id.
    pub different: Vec<SessionId>,
    /// Sessions that are damaged, each with its fault. One is copied all the same if its whole journal can be read.
    pub damaged: BTreeMap<SessionId, String>,
    /// Settings that were left out because the target has another value for them.
    pub different_settings: Vec<String>,
}

impl Copied {
    /// Whether the target now has all that the source has.
    pub fn is_complete(&self) -> bool {
        self.in_use.is_empty()
            && self.damaged.is_empty()
            && self.different.is_empty()
            && self.different_settings.is_empty()
    }
}

/// Copies every session and setting, and the ledger, of `from` into `to`, where unfinished runs can then carry on.
///
/// Each session arrives whole or not at all, and nothing in `to` is overwritten, so a copy that failed or was dropped
/// can simply be repeated. `from` is not changed. Stop using it first, or both stores will carry on the same runs.
pub async fn copy(from: &dyn Store, to: &dyn Store) -> Result<Copied, StoreError> {
    copy_trees(from, to, |archive| !archive.in_use).await
}

/// Copies the trees that `is_free`, and lists the others as in use.
pub(crate) async fn copy_trees(
    from: &dyn Store,
    to: &dyn Store,
    is_free: fn(&Archive) -> bool,
) -> Result<Copied, StoreError> {
    let mut report = Copied::default();
    // First, because a node on the target may pick up a session as soon as it arrives.
    copy_settings(from, to, &mut report).await?;

    copy_ledger(from, to).await?;
    let mut query = Query { limit: TREES_PER_IMPORT, ..Query::default() };
    while let heads @ [_, ..] = &next_heads(from, &mut query).await?[..] {
        let (mut archives, mut bytes) = (Vec::new(), 0);
        for head in heads {
            match export(from, &head.session, &mut report).await? {
                Some(archive) if !is_free(&archive) => report.in_use.push(archive.head.session),
                Some(archive) => {
                    bytes += archive.entries.iter().map(|entry| entry.event.weight()).sum::<usize>();
                    bytes += archive.inbox.iter().map(|item| item.message.weight()).sum::<usize>();
                    archives.push(archive);
                }
                None => {}
            }
            if bytes >= BYTES_PER_IMPORT {
                import(to, std::mem::take(&mut archives), &mut report).await?;
                bytes = 0;
            }
        }
        import(to, archives, &mut report).await?;
    }
    Ok(report)
}

/// The tree, if it is there and can be read. Damage is noted in `report`.
async fn export(from: &dyn Store, session: &SessionId, report: &mut Copied) -> Result<Option<Archive>, StoreError> {
    let exported = from.export(session).await;
    let (archive, damage) = match exported.and_then(|found| found.iter().try_for_each(Archive::check).map(|()| found)) {
        Err(StoreError::Damaged(damage)) => (None, Some(damage)),
        Err(error) => return Err(error),
        Ok(found) => {
            let damage = found.as_ref().and_then(|archive| Some(archive.head.summary.damage()?.message.clone()));
            (found, damage)
        }
    };
    report.damaged.extend(damage.map(|damage| (session.clone(), damage)));
    Ok(archive)
}

async fn copy_settings(from: &dyn Store, to: &dyn Store, report: &mut Copied) -> Result<(), StoreError> {
    let existing = to.settings().await?;
    let mut writes = Vec::new();
    for (key, value) in from.settings().await? {
        match existing.get(&key) {
            None => writes.push(Write::Set { key, value: Some(value) }),
            Some(other) if *other != value => report.different_settings.push(key),
            Some(_) => {}
        }
    }
    to.write(NodeId(rand::random()), Arc::from(writes)).await.map(drop)
}

/// Adds what the target lacks of each row, so that a repeat adds nothing.
async fn copy_ledger(from: &dyn Store, to: &dyn Store) -> Result<(), StoreError> {
    let by = vec![UsageBy::Tenant, UsageBy::Hour, UsageBy::User, UsageBy::Agent, UsageBy::Model];
    let query = UsageQuery { by, ..UsageQuery::default() };
    let existing = to.usage(&query).await?;
    let lacking = from.usage(&query).await?.into_iter().filter_map(|(key, usage)| {
        let (ours, theirs) = (usage.to_counts(), existing.get(&key).copied().unwrap_or_default().to_counts());
        let rest = Usage::from_counts(std::array::from_fn(|column| ours[column].saturating_sub(theirs[column])));
        (!rest.is_zero()).then_some(Write::Spend(key, rest))
    });
    to.write(NodeId(rand::random()), lacking.collect()).await.map(drop)
}

async fn import(to: &dyn Store, archives: Vec<Archive>, report: &mut Copied) -> Result<(), StoreError> {
    let added = to.import(archives.clone()).await?;
    for (archive, added) in archives.into_iter().zip(added) {
        if added {
            report.copied += 1;
            continue;
        }
        match to.export(&archive.head.session).await {
            Ok(Some(theirs)) if continues(&theirs, &archive) => report.present += 1,
            Ok(_) | Err(StoreError::Damaged(_)) => report.different.push(archive.head.session),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Whether `theirs` is `ours`, or what became of it.
fn continues(theirs: &Archive, ours: &Archive) -> bool {
    theirs.head.created == ours.head.created
        && ours
            .entries
            .iter()
            .filter(|entry| entry.position > theirs.head.cut)
            .eq(theirs.entries.iter().filter(|entry| entry.position <= ours.head.position))
        && theirs.posted >= ours.posted
        && ours.inbox.iter().all(|mail| theirs.inbox.iter().all(|other| other.number != mail.number || other == mail))
}
