//! Waiting for one run, whoever owns its tree.

use std::sync::Arc;

use super::Session;
use crate::runtime::shared::reports::report_on;
use crate::runtime::shared::store_retry::Backoff;
use crate::runtime::shared::watchers::{Waiter, Watchers};
use crate::store::StoreError;
use crate::{Error, Report, RunId, Status, Timestamp};

/// What is needed to follow one run.
#[derive(Clone)]
pub(crate) struct Watch {
    pub(crate) session: Session,
    pub(crate) watchers: Watchers,
    pub(crate) waiter: Arc<Waiter>,
    /// The run's entries all come after this position.
    pub(crate) starts_after: u64,
    /// An end before this position is not the last word, since the run has been reopened since or is about to be.
    pub(crate) ends_from: u64,
    /// Whether the run was new when the handle was made, so that any news of it will wake its waiter.
    pub(crate) is_new: bool,
}

/// How far a run must have come for a wait to be over. Its end always counts.
#[derive(Clone, Copy)]
pub(super) enum Until {
    Parked,
    Waiting,
    End,
}

impl Until {
    fn is_met_by(self, status: Status) -> bool {
        matches!((self, status), (Self::Parked, Status::Sleeping) | (Self::Parked | Self::Waiting, Status::Waiting))
    }
}

/// A tree's creation, run and queue, and its position if it is at rest. A queue can change and keep its length.
type QueueMark = (Timestamp, Option<RunId>, u64, u64, Option<u64>);

impl Watch {
    pub(super) async fn until(&self, until: Until) -> Result<Report, Error> {
        let (mut folded_at, mut backoff) = (None, Backoff::default());
        loop {
            let woken = self.waiter.notify.notified();
            let delivered = self.waiter.report.lock().as_deref().cloned();
            if let Some(report) = delivered {
                return Ok(report);
            }
            if !self.is_new || self.waiter.was_woken() {
                match Box::pin(self.look(until, &mut folded_at)).await {
                    Ok(Some(report)) => return Ok(report),
                    Ok(None) => self.session.node.check_alive(&self.watchers)?,
                    Err(Error::Store(error)) if error.is_transient() && !self.session.node.stopped.is_cancelled() => {
                        folded_at = None;
                        Box::pin(backoff.wait()).await;
                        continue;
                    }
                    Err(error) => return Err(error),
                }
            }
            woken.await;
        }
    }

    /// The report, if the store shows the run to have come that far. `folded_at` is from when the journal was last
    /// read, so that a queued run is not looked for after each commit of the one ahead.
    async fn look(&self, until: Until, folded_at: &mut Option<QueueMark>) -> Result<Option<Report>, Error> {
        // An actor here has yet to say whether today's code and the time change anything.
        let is_active = self.watchers.is_owned();
        let (head, run, node) = (self.session.head().await?, self.waiter.run, &self.session.node);
        let summary = &head.summary;
        if let Some(damage) = summary.damage() {
            return Err(StoreError::Damaged(damage.message.clone()).into());
        }
        let is_still = head.unread == 0 && head.position >= self.ends_from;
        let is_parked = is_still && summary.is_at_rest(is_active) && until.is_met_by(summary.status);
        let at_rest = (summary.is_at_rest(false) && head.unread == 0).then_some(head.position);
        let has_moved =
            folded_at.replace((head.created, summary.run, summary.queued, summary.kept, at_rest)) != *folded_at;
        if !is_parked && if summary.run == Some(run) { !is_still || !summary.status.is_finished() } else { !has_moved }
        {
            return Ok(None);
        }
        Ok(match report_on(&*node.store, &head, run, node.now()).await? {
            None if head.unread == 0 => return Err(Error::UnknownRun(head.session, run)),
            Some(report) if report.status.is_finished() => Some(report),
            Some(report) if summary.run == Some(run) => {
                Some(report).filter(|report| is_parked && until.is_met_by(report.status))
            }
            // It is input for later.
            Some(report) if report.status == Status::Sleeping => {
                Some(report).filter(|_| until.is_met_by(Status::Sleeping))
            }
            // It is queued behind a run that is parked, so the same things hold it up.
            Some(report) if is_parked => Some(Report {
                status: summary.status,
                wake_at: summary.wake_at,
                pending: head.summary.pending,
                ..report
            }),
            Some(_) => None,
            None => folded_at.take().and(None),
        })
    }
}
