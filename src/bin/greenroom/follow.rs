//! Seeing a run through: showing its progress, asking for approvals and answers, and cancelling it on Ctrl-C.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use greenroom::view::SessionSummary;
use greenroom::{
    AnswerBuilder, CallId, DecisionBuilder, Error, Pending, Report, Run, Runtime, Session, SessionId, Status,
};

use crate::context::Context;
use crate::exit::Exit;
use crate::format::Format;
use crate::system::{self, Interrupts};
use crate::terminal::approval::{self, Decision};
use crate::terminal::progress::Progress;
use crate::terminal::{self, report};

const TICK: Duration = Duration::from_millis(100);
/// A command exits rather than stay through a longer sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(crate) struct RunFollower {
    runtime: Runtime,
    run: Arc<Run>,
    interrupts: Interrupts,
    format: Format,
    progress: Progress,
    began: Instant,
    /// Calls that need no question: they were decided, or put off.
    answered: HashSet<(SessionId, CallId)>,
    is_cancelled: bool,
    is_chat: bool,
}

impl RunFollower {
    /// Listens for Ctrl-C from before the run is `starting`, so that an early one cancels it too.
    pub(crate) async fn of(
        context: &Context,
        starting: impl Future<Output = Result<Run, Error>>,
        format: Format,
    ) -> Result<Self> {
        let interrupts = system::interrupts()?;
        let (run, progress, answered) = (Arc::new(starting.await?), Progress::new(format.json), HashSet::new());
        Ok(Self {
            runtime: context.runtime().await?.clone(),
            run,
            interrupts,
            format,
            progress,
            began: Instant::now(),
            answered,
            is_cancelled: false,
            is_chat: false,
        })
    }

    /// Suggests chat commands rather than shell commands.
    pub(crate) fn in_chat(self) -> Self {
        Self { is_chat: true, ..self }
    }

    /// For a run that began earlier: shows nothing up to `position`, and does not ask about the `decided` calls.
    pub(crate) fn since(mut self, position: u64, decided: impl IntoIterator<Item = CallId>) -> Self {
        self.progress.skip_to(position);
        self.answered.extend(decided.into_iter().map(|call| (self.run.session().id().clone(), call)));
        self
    }

    /// Follows the run, prints its result, and gives the exit code for it.
    pub(crate) async fn finish_with_exit_code(mut self) -> Result<Exit> {
        let Some(report) = self.finish().await? else { return Ok(Exit::Cancelled) };
        report::print_footer(&report);
        let (session, has_stayed) = (self.run.session().clone(), self.stay_for_messages().await);
        let (id, head) = (session.id().shell_words(), session.head().await.ok());
        match head.filter(|_| report.status.is_finished()) {
            Some(head) if head.has_work() => {
                terminal::note(&format!("More input was queued: `greenroom resume {id}` sees it through."));
            }
            Some(head) if has_stayed && head.summary.run != Some(report.run_id) => {
                terminal::note(&format!(
                    "The session has had more runs since: `greenroom resume {id}` reports the last."
                ));
            }
            _ => {}
        }
        Ok(report.status.into())
    }

    /// Lets the work that the run's messages set off in this process end or park, and says whether there could be any.
    pub(crate) async fn stay_for_messages(&mut self) -> bool {
        let has_contacts = self.runtime.agents().iter().any(|agent| !agent.contacts().is_empty());
        let may_send = has_contacts || self.run.session().id().instance().is_some();
        if may_send && !self.is_cancelled {
            tokio::select! {
                () = self.runtime.until_idle() => {}
                _ = self.interrupts.recv() => {}
                () = show_staying() => {}
            }
            terminal::finish_line();
        }
        may_send
    }

    /// Follows the run and prints its result. There is none if a second Ctrl-C ended the wait.
    pub(crate) async fn finish(&mut self) -> Result<Option<Report>> {
        let report = self.follow_until_settled().await;
        terminal::finish_line();
        let Some(report) = report? else { return Ok(None) };
        if self.format.json {
            terminal::print_json(&report)?;
            return Ok(Some(report));
        }
        report::print_outcome(&report, self.progress.streamed(), self.is_chat)?;
        if report.status == Status::Sleeping {
            for asked in self.run.session().asked_sessions().await? {
                report::print_pending(&asked.session, &asked.summary.pending, false);
            }
            report::print_sleep(&SessionSummary::from(self.run.session().head().await?), self.is_chat);
        }
        Ok(Some(report))
    }

    async fn follow_until_settled(&mut self) -> Result<Option<Report>> {
        let session = self.run.session().clone();
        loop {
            let Some(report) = self.watch().await? else { return Ok(None) };
            let decided = self.answered.len();
            // Input that is queued behind a waiting run does not hear of that run's calls.
            if report.status == Status::Waiting {
                for pending in &report.pending {
                    self.ask(&session, pending).await?;
                }
            }
            if report.status == Status::Sleeping {
                for asked in session.asked_sessions().await? {
                    for pending in &asked.summary.pending {
                        self.ask(&self.runtime.session(&asked.session), pending).await?;
                    }
                }
            }
            if self.answered.len() == decided {
                return Ok(Some(report));
            }
        }
    }

    /// Shows updates until the run has ended or can only wait.
    async fn watch(&mut self) -> Result<Option<Report>> {
        let (run, mut has_updates) = (self.run.clone(), terminal::shows_progress());
        let (mut updates, mut ticks) = (run.updates(), tokio::time::interval(TICK));
        let mut asleep = Box::pin(run.until_asleep_beyond(LONGEST_SLEEP));
        loop {
            tokio::select! {
                biased;
                Some(()) = self.interrupts.recv() => {
                    if self.is_cancelled {
                        return Ok(None);
                    }
                    self.cancel().await?;
                }
                _ = ticks.tick(), if has_updates => self.progress.tick(self.began.elapsed(), self.is_cancelled),
                update = updates.next(), if has_updates => match update {
                    None => has_updates = false,
                    Some(update) => {
                        self.progress.show(&update);
                        if let Some(pending) = update.pending() {
                            self.ask(run.session(), pending).await?;
                        }
                    }
                },
                report = &mut asleep, if has_updates => return Ok(Some(report?)),
                report = run.until_parked_beyond(LONGEST_SLEEP), if !has_updates => return Ok(Some(report?)),
            }
        }
    }

    async fn cancel(&mut self) -> Result<()> {
        self.is_cancelled = true;
        Ok(self.run.cancel().await?)
    }

    async fn ask(&mut self, session: &Session, pending: &Pending) -> Result<()> {
        let (call, key) = (pending.call, (session.id().clone(), pending.call));
        if !terminal::is_interactive() || self.is_cancelled || self.answered.contains(&key) {
            return Ok(());
        }
        if !session.head().await?.summary.pending.iter().any(|still| still.call == call) {
            return Ok(());
        }
        self.answered.insert(key);
        loop {
            let by = system::user_name().into_iter();
            let decided = match approval::ask(pending).await? {
                Decision::Approve => by.fold(session.approve(call), DecisionBuilder::by).await,
                Decision::Deny(reason) => by.fold(session.deny(call, reason), DecisionBuilder::by).await,
                Decision::Answer(text) => by.fold(session.answer(call, text), AnswerBuilder::by).await,
                Decision::Later => Ok(()),
                Decision::Cancel => return self.cancel().await,
            };
            match decided {
                Err(error @ Error::InvalidInput(_)) => terminal::warn(&error.to_string()),
                decided => return warn_if_too_late(decided).map(drop),
            }
        }
    }
}

/// Says whether a decision or an answer took effect. That something else came first is no failure of the command.
pub(crate) fn warn_if_too_late(given: Result<(), Error>) -> Result<bool> {
    match given {
        Err(error @ Error::NotPending { .. }) => {
            terminal::warn(&error.to_string());
            Ok(false)
        }
        other => Ok(other.map(|()| true)?),
    }
}

async fn show_staying() {
    loop {
        tokio::time::sleep(TICK).await;
        terminal::status("other agents are at work on its messages; Ctrl-C leaves that to a server");
    }
}
