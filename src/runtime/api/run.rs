//! A run that has been asked for.

use std::marker::PhantomData;
use std::sync::atomic::Ordering;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::watch::Watch;
use super::{Session, Updates};
use crate::journal::InboxMessage;
use crate::runtime::shared::reading::latest_run;
use crate::store::Receipt;
use crate::types::outcome::read_answer;
use crate::{Error, Report, RunId, Status};

/// A handle on one run. Dropping it, or any of its futures, leaves the run going; [`cancel`](Self::cancel) stops it.
///
/// While it is held, this process takes the run over if its owner is lost.
#[derive(derive_more::Debug)]
#[debug("Run {{ session: {:?}, id: {:?} }}", watch.session.id, self.id())]
pub struct Run<T = String> {
    pub(crate) watch: Watch,
    output: PhantomData<fn() -> T>,
}

impl Session {
    /// The latest run, carried on if it was interrupted or if an outside fault ended it.
    pub async fn resume(&self) -> Result<Run, Error> {
        let head = self.head().await?;
        let id = latest_run(&head).ok_or_else(|| Error::NoRun(self.id.clone()))?;
        let mut run = Run::attach(self.clone(), id, head.summary.fold_after, head.position);
        let failure = match head.summary.status {
            Status::Failed if head.summary.run == Some(id) => self.report().await?.error,
            _ => None,
        };
        let reopens = failure.is_some_and(|failure| failure.kind.is_resumable());
        if reopens || head.summary.status == Status::Running {
            self.team_named(&head.summary.agent)?;
        }
        if reopens {
            self.post(InboxMessage::Reopen { run: id }).await?;
            run.ends_after(head.position);
        } else if head.has_work() && self.node.room() > 0 {
            // Taken at once, so that a burst of these does not all see the same room.
            let _slot = self.node.trees.reserve();
            self.node.start().await?;
            self.node.claim(self.id.clone()).await?.map_err(|refusal| Error::refused(&self.id, refusal))?;
        } else if head.has_work() {
            self.node.backlog.store(true, Ordering::Relaxed);
        }
        Ok(run)
    }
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
