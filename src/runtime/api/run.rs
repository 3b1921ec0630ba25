//! A run that has been asked for.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::watch::{Until, Watch};
use super::{Session, Updates};
use crate::journal::InboxMessage;
use crate::runtime::shared::reading::latest_run;
use crate::runtime::shared::reports::start_of;
use crate::store::{Head, Receipt, StoreError};
use crate::types::outcome::read_answer;
use crate::{Error, Report, RunId, Status};

/// A handle on one run, which is the work that one input causes. Get one from [`RunBuilder::start`](super::RunBuilder::start).
///
/// Follow it live with [`updates`](Self::updates), or wait for it:
///
/// | Method | Returns when the run | Gives |
/// |---|---|---|
/// | [`finish`](Self::finish) | ends or needs a person | The answer. Anything else is an error. |
/// | [`finish_through_approvals`](Self::finish_through_approvals) | ends | The answer. Anything else is an error. |
/// | [`until_parked`](Self::until_parked) | ends or can only wait | A report, whatever its status. |
/// | [`until_waiting`](Self::until_waiting) | ends or needs a person | A report, whatever its status. |
/// | [`until_ended`](Self::until_ended) | ends | A report, whatever its status. |
///
/// Dropping the handle or any of its futures leaves the run going. Use [`cancel`](Self::cancel) to stop it. While you hold
/// the handle, this process takes the run over if the process that runs it is lost.
#[derive(derive_more::Debug)]
#[debug("Run {{ session: {:?}, id: {:?} }}", watch.session.id, self.id())]
pub struct Run<T = String> {
    pub(crate) watch: Watch,
    output: PhantomData<fn() -> T>,
}

impl Session {
    /// A handle on the latest run, which continues if it can: after a crash, after an outside fault such as a provider's
    /// outage, or once its code agrees with its journal again. A session that was set aside as damaged is tried again.
    pub async fn resume(&self) -> Result<Run, Error> {
        let mut head = self.head().await?;
        if head.summary.damage().is_some() {
            self.post(InboxMessage::Reopen { run: None }).await?;
            head = self.until(|head| head.unread == 0 || head.summary.damage().is_some()).await?;
            head.summary.damage().map_or(Ok(()), |damage| Err(StoreError::Damaged(damage.message.clone())))?;
        }
        // Input for later, or a tick, that has come due is the run to carry on.
        let due = head.summary.wake_at.filter(|time| head.summary.status.is_finished() && *time <= self.node.now());
        if due.is_some() && self.node.registry.knows(&head.summary.agent) && self.node.room() > 0 {
            self.take_if_free(&head).await?;
            head = self.until(|head| head.summary.wake_at != due || !head.summary.status.is_finished()).await?;
        }
        let id = latest_run(&head).ok_or_else(|| Error::NoRun(self.id.clone()))?;
        let mut run = Run::new(self.clone(), id, head.summary.fold_after, head.position);
        let failure = match head.summary.status {
            Status::Failed if head.summary.run == Some(id) => self.report().await?.error,
            _ => None,
        };
        let reopens = failure.is_some_and(|failure| failure.kind.is_resumable());
        let is_blocked = head.summary.status == Status::Waiting && head.summary.problem.is_some();
        if reopens || is_blocked || head.summary.status == Status::Running {
            self.team_named(&head.summary.agent)?;
        }
        if reopens || is_blocked {
            self.post(InboxMessage::Reopen { run: Some(id) }).await?;
            run.watch.ends_from += u64::from(reopens);
        } else {
            self.take_if_free(&head).await?;
        }
        Ok(run)
    }

    /// A handle on any run of the session, by its id. This changes nothing about the run.
    pub async fn run_handle(&self, run: RunId) -> Result<Run, Error> {
        self.run_report(run).await?;
        let head = self.head().await?;
        let run = self.handle_on(&head, run).await?;
        self.take_if_free(&head).await?;
        Ok(run)
    }

    pub(super) async fn handle_on<T>(&self, head: &Head, run: RunId) -> Result<Run<T>, Error> {
        let earlier = if head.summary.run == Some(run) { None } else { start_of(&*self.node.store, head, run).await? };
        Ok(Run::new(self.clone(), run, earlier.unwrap_or(head.summary.fold_after), head.position))
    }

    /// Has this node do the session's work, now and when it is due, unless another does.
    pub(super) async fn take_if_free(&self, head: &Head) -> Result<(), Error> {
        let is_due = head.summary.wake_at.is_some_and(|time| time <= self.node.now())
            && self.node.registry.knows(&head.summary.agent);
        if (head.has_work() || is_due) && self.node.room() > 0 {
            // Taken at once, so that a burst of these does not all see the same room.
            let _slot = self.node.trees.reserve();
            self.node.start().await?;
            self.node.claim(self.id.clone()).await?.map_err(|refusal| Error::refused(&self.id, refusal))?;
        } else if !head.summary.status.is_finished() || head.summary.wake_at.is_some() {
            self.node.start().await?;
            self.node.backlog.ring();
            head.summary.wake_at.into_iter().for_each(|time| self.node.timers.set(time));
        }
        Ok(())
    }
}

impl<T> Run<T> {
    pub(super) fn new(session: Session, run: RunId, starts_after: u64, ends_from: u64) -> Self {
        let watchers = session.node.watchers.open(&session.id);
        let watch = Watch { waiter: watchers.wait_for(run), session, watchers, starts_after, ends_from, is_new: false };
        Self { watch, output: PhantomData }
    }

    pub(super) fn posted(mut self, receipt: &Receipt, is_for_later: bool) -> Self {
        (self.watch.starts_after, self.watch.ends_from) = (receipt.position, receipt.position);
        self.watch.is_new = receipt.lease.is_some() && !is_for_later;
        self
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
        self.watch.session.post(InboxMessage::Cancel { run: Some(self.id()), sender: None }).await
    }

    /// Waits until the run has ended in any way, or has parked for any reason.
    pub async fn until_parked(&self) -> Result<Report, Error> {
        self.watch.until(Until::Parked).await
    }

    /// Waits until the run has ended in any way, or can only wait for a person.
    pub async fn until_waiting(&self) -> Result<Report, Error> {
        self.watch.until(Until::Waiting).await
    }

    /// Waits until the run has ended in any way, however long people take over its approvals.
    pub async fn until_ended(&self) -> Result<Report, Error> {
        self.watch.until(Until::End).await
    }
}

impl<T: DeserializeOwned> Run<T> {
    /// Waits for the answer. A run that fails, is cancelled or needs an approval is an error that holds its report.
    pub async fn finish(&self) -> Result<Report<T>, Error> {
        answer_of(self.until_waiting().await?)
    }

    /// Like [`finish`](Self::finish), but waits through approvals, which someone else must then answer.
    pub async fn finish_through_approvals(&self) -> Result<Report<T>, Error> {
        answer_of(self.until_ended().await?)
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
