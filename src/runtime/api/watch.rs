//! Waiting for one run, whoever owns its tree.

use std::sync::Arc;

use super::Session;
use crate::runtime::shared::reading::report_on;
use crate::runtime::shared::state::STORE_RETRY;
use crate::runtime::shared::watchers::{Waiter, Watchers};
use crate::{Error, Report, RunId, Status};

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

impl Watch {
    pub(super) async fn until(&self, waiting_counts: bool) -> Result<Report, Error> {
        let (mut folded_at, mut failures) = (None, 0);
        loop {
            let woken = self.waiter.notify.notified();
            let delivered = self.waiter.report.lock().as_deref().cloned();
            if let Some(report) = delivered {
                return Ok(report);
            }
            if !self.is_new || self.waiter.was_woken() {
                match Box::pin(self.look(waiting_counts, &mut folded_at)).await {
                    Ok(Some(report)) => return Ok(report),
                    Ok(None) => self.session.node.check_alive(&self.watchers)?,
                    Err(Error::Store(error)) if error.is_transient() && !self.session.node.stopped.is_cancelled() => {
                        failures += 1;
                        Box::pin(tokio::time::sleep(STORE_RETRY.pause(failures))).await;
                        continue;
                    }
                    Err(error) => return Err(error),
                }
            }
            woken.await;
        }
    }

    /// The report, if the store shows the run to have settled. `folded_at` is the tree's run and queue length when
    /// the journal was last read: a queued run has not moved while those are the same.
    async fn look(
        &self,
        waiting_counts: bool,
        folded_at: &mut Option<(Option<RunId>, u64)>,
    ) -> Result<Option<Report>, Error> {
        let (head, run) = (self.session.head().await?, self.waiter.run);
        let summary = &head.summary;
        let is_still = head.unread == 0 && head.position >= self.ends_from;
        let is_parked = is_still && waiting_counts && summary.status == Status::Waiting;
        let is_worth_reading = if summary.run == Some(run) {
            is_parked || (is_still && summary.status.is_finished())
        } else {
            is_parked || *folded_at != Some((summary.run, summary.queued))
        };
        if !is_worth_reading {
            return Ok(None);
        }
        *folded_at = Some((summary.run, summary.queued));
        Ok(match report_on(&*self.session.node.store, &head, run).await? {
            Some(report) if report.status.is_finished() => Some(report),
            Some(report) if is_parked && report.status == Status::Waiting => Some(report),
            // It is queued behind a run that waits, so the same decisions hold it up.
            Some(report) if is_parked && summary.run != Some(run) => {
                Some(Report { status: Status::Waiting, pending: head.summary.pending, ..report })
            }
            _ => None,
        })
    }
}
