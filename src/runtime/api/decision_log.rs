//! The record of what people were asked, and of who decided what.

use std::ops::ControlFlow;

use serde::Serialize;

use super::{Runtime, Session};
use crate::journal::Event;
use crate::runtime::shared::reading::{labelled, search_entries};
use crate::store::{Head, LabelKey, SETTLEMENT_PERIODS};
use crate::view::{CallHolds, HeldCall};
use crate::{CallId, Error, SessionId, Timestamp};

/// A request to a person whose wait has ended, with its session.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SettledCall {
    /// The session.
    pub head: Head,
    /// The request, and what became of it.
    pub held: HeldCall,
    /// When the journal recorded that. The record is in this order.
    pub recorded: Timestamp,
}

impl Session {
    /// Each time that this call has waited for a person, the oldest first, with what became of it.
    pub async fn held_calls(&self, call: CallId) -> Result<Vec<HeldCall>, Error> {
        self.head().await?;
        let (mut holds, mut is_step) = (CallHolds::default(), false);
        let search = search_entries(&*self.node.store, &self.id, call.position.saturating_sub(1), |entry| {
            holds.push(call, entry);
            // Only a workflow's step can be opened again, and not once another run has begun.
            is_step |= entry.position == call.position && matches!(entry.event, Event::StepOpened(_));
            let is_done = !is_step && entry.event.result().is_some_and(|(ended, _)| ended == call);
            let is_next_run = matches!(entry.event, Event::RunStarted { parent_call: None, .. });
            if is_done || is_next_run { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        search.await?;
        Ok(holds.0)
    }
}

impl Runtime {
    /// The approvals and questions of this handle's tenant that were settled before `before`, the latest first. There
    /// are at least `limit` unless these are the last, and the next page is that before the last one's `recorded`.
    ///
    /// The record is read from the journals, so deleting a session removes its part.
    pub async fn settled_calls(&self, before: Timestamp, limit: usize) -> Result<Vec<SettledCall>, Error> {
        // Another node's clock may be ahead of this one's.
        let mut end = before.0.min(self.node.now().0.saturating_add(SETTLEMENT_PERIODS[2]));
        let mut found = Vec::<SettledCall>::new();
        while found.len() < limit
            && let Some((start, places)) = self.last_settlements(end).await?
        {
            let mut ends = Vec::new();
            for (session, position) in places {
                let entry = self.node.store.read(&session, position.saturating_sub(1), 1).await;
                // A damaged session has an entry of its own among the stopped ones.
                let entry =
                    entry.or_else(|error| if error.is_transient() { Err(error) } else { Ok(Vec::new()) })?.pop();
                let entry = entry.filter(|entry| entry.position == position && entry.at < before);
                ends.extend(entry.and_then(|entry| Some((entry.at, session, entry.event.call()?))));
            }
            ends.sort_unstable_by(|one, other| other.cmp(one));
            for (recorded, session, call) in ends {
                // Calls that were settled at one moment stay on one page.
                if found.len() >= limit && found.last().is_some_and(|last| last.recorded > recorded) {
                    break;
                }
                found.extend(self.settled_call(session, call, recorded).await?);
            }
            end = start;
        }
        Ok(found)
    }

    /// The start of the last of the shortest periods before `end` in which anything was settled, with those places.
    async fn last_settlements(&self, mut end: u64) -> Result<Option<(u64, Vec<(SessionId, u64)>)>, Error> {
        let (store, tenant) = (&*self.node.store, self.node.tenant().map_or("", |tenant| tenant));
        'search: while let Some(last) = end.checked_sub(1) {
            for period in SETTLEMENT_PERIODS {
                end = last - last % period;
                if store.labelled(LabelKey::settlement(tenant, period, Timestamp(last)), None, 1).await?.is_empty() {
                    continue 'search;
                }
            }
            let [.., shortest] = SETTLEMENT_PERIODS;
            let key = LabelKey::settlement(tenant, shortest, Timestamp(last));
            return Ok(Some((end, labelled(store, key, usize::MAX).await?)));
        }
        Ok(None)
    }

    async fn settled_call(
        &self,
        id: SessionId,
        call: CallId,
        recorded: Timestamp,
    ) -> Result<Option<SettledCall>, Error> {
        let session = self.session(id);
        let (head, holds) = match async { Ok((session.head().await?, session.held_calls(call).await?)) }.await {
            Err(Error::UnknownSession(_) | Error::Store(crate::store::StoreError::Damaged(_))) => return Ok(None),
            other => other?,
        };
        let is_meant = |held: &HeldCall| held.settled.as_ref().is_some_and(|settled| settled.at <= recorded);
        let held = holds.iter().rfind(|held| is_meant(held)).or(holds.iter().find(|held| held.settled.is_some()));
        Ok(held.cloned().map(|held| SettledCall { head, held, recorded }))
    }
}
