//! A run that has been asked for.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, Session, Updates};
use crate::journal::InboxMessage;
use crate::runtime::actors::tree::STORE_RETRY;
use crate::runtime::shared::reading::report_on;
use crate::runtime::shared::watchers::{Waiter, Watchers};
use crate::store::Receipt;
use crate::types::outcome::read_answer;
use crate::{Report, RunId, Status};

/// A handle on one run. Dropping it, or any of its futures, leaves the run going; [`cancel`](Self::cancel) stops it.
///
/// While it is held, this process takes the run over if its owner is lost.
pub struct Run<T = String> {
    pub(crate) watch: Watch,
    output: PhantomData<fn() -> T>,
}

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
    /// Whether the run was new when the handle was made, so that any news of it will ring the bell.
    is_new: bool,
}

impl<T> Run<T> {
    pub(crate) fn attach(session: Session, run: RunId, starts_after: u64, ends_from: u64) -> Self {
        let watchers = session.node.watchers.open(&session.id);
        let watch = Watch { waiter: watchers.wait_for(run), session, watchers, starts_after, ends_from, is_new: false };
        Self { watch, output: PhantomData }
    }

    pub(crate) fn posted(&mut self, receipt: &Receipt) {
        self.watch.ends_from = receipt.position;
        if !receipt.duplicate {
            self.watch.starts_after = receipt.position;
            self.watch.is_new = receipt.lease.is_some();
        }
    }

    pub(crate) fn ends_after(&mut self, position: u64) {
        self.watch.ends_from = position + 1;
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.watch.waiter.run
    }

    /// Its session, through which calls are approved and the run is steered.
    pub fn session(&self) -> &Session {
        &self.watch.session
    }

    /// What happens in the run's whole tree: the backlog, then live.
    ///
    /// The stream ends when the run does. It also ends if the next update is asked for while the run waits for a
    /// decision that nobody has made, unless it is told to go on [through approvals](Updates::through_approvals).
    pub fn updates(&self) -> Updates {
        Updates::of_run(self.watch.clone())
    }

    /// Stops the run and all its workers. Await it to know that it has stopped.
    pub async fn cancel(&self) -> Result<(), Error> {
        self.watch.session.post(InboxMessage::Cancel { run: Some(self.id()) }).await
    }

    /// Waits until the run has ended in any way, or can only wait for a person.
    pub async fn settled(&self) -> Result<Report, Error> {
        self.watch.until(true).await
    }

    /// Waits until the run has ended in any way, however long people take over its approvals.
    pub async fn ended(&self) -> Result<Report, Error> {
        self.watch.until(false).await
    }
}

impl<T: DeserializeOwned> Run<T> {
    /// Waits for the answer. A run that fails, is cancelled or needs an approval is an error that holds its report.
    pub async fn finish(&self) -> Result<Report<T>, Error> {
        answer_of(self.settled().await?)
    }

    /// Like [`finish`](Self::finish), but waits through approvals, which someone else must then answer.
    pub async fn wait(&self) -> Result<Report<T>, Error> {
        answer_of(self.ended().await?)
    }
}

fn answer_of<T: DeserializeOwned>(report: Report) -> Result<Report<T>, Error> {
    match (report.status, &report.error) {
        (Status::Completed, _) => {
            let output = read_answer(report.output.as_ref().unwrap_or(&Value::Null)).map_err(Error::Output)?;
            Ok(report.with_output(output))
        }
        (_, Some(failure)) => Err(Error::Failed { failure: failure.clone(), report: Box::new(report) }),
        (Status::Cancelled, _) => Err(Error::Cancelled(Box::new(report))),
        _ => Err(Error::Waiting(Box::new(report))),
    }
}

impl Watch {
    async fn until(&self, waiting_counts: bool) -> Result<Report, Error> {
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
        let is_still = head.mail == 0 && head.position >= self.ends_from;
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

impl<T> fmt::Debug for Run<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("session", &self.watch.session.id).field("id", &self.id()).finish()
    }
}
