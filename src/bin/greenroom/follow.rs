//! Seeing a run through: showing its progress, asking for approvals, and cancelling it on Ctrl-C.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use greenroom::{CallId, Error, Pending, Report, Run, Status};

use crate::exit::Exit;
use crate::system::{self, Interrupts};
use crate::terminal::approval::{self, Decision};
use crate::terminal::progress::Progress;
use crate::terminal::{self, report};

const TICK: Duration = Duration::from_millis(100);

/// How a run's result is printed.
#[derive(Clone, Copy, Default, clap::Args)]
pub(crate) struct Format {
    /// Print JSON.
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) struct RunFollower {
    run: Run,
    interrupts: Interrupts,
    format: Format,
    progress: Progress,
    began: Instant,
    /// Calls that need no question: they were decided, or put off.
    answered: HashSet<CallId>,
    is_cancelled: bool,
    is_chat: bool,
}

impl RunFollower {
    /// Listens for Ctrl-C from before the run is `starting`, so that an early one cancels it too.
    pub(crate) async fn of(starting: impl Future<Output = Result<Run, Error>>, format: Format) -> Result<Self> {
        let interrupts = system::interrupts()?;
        let (run, progress, answered) = (starting.await?, Progress::new(format.json), HashSet::new());
        Ok(Self {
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
        self.answered.extend(decided);
        self
    }

    /// Follows the run, prints its result, and gives the exit code for it.
    pub(crate) async fn finish_with_exit_code(self) -> Result<Exit> {
        let session = self.run.session().clone();
        let Some(report) = self.finish().await? else { return Ok(Exit::Cancelled) };
        report::print_footer(&report);
        if report.status.is_finished() && session.head().await.is_ok_and(|head| head.has_work()) {
            let id = terminal::shell_word(session.id().as_str());
            terminal::note(&format!("More input was queued: `greenroom resume {id}` sees it through."));
        }
        Ok(report.status.into())
    }

    /// Follows the run and prints its result. There is none if a second Ctrl-C ended the wait.
    pub(crate) async fn finish(mut self) -> Result<Option<Report>> {
        let report = self.follow_until_settled().await;
        terminal::finish_line();
        let Some(report) = report? else { return Ok(None) };
        if self.format.json {
            terminal::print_json(&report)?;
        } else {
            report::print_outcome(&report, self.progress.streamed(), self.is_chat)?;
        }
        Ok(Some(report))
    }

    async fn follow_until_settled(&mut self) -> Result<Option<Report>> {
        loop {
            let Some(report) = self.watch().await? else { return Ok(None) };
            let decided = self.answered.len();
            // Input that is queued behind a waiting run does not hear of that run's calls.
            if report.status == Status::Waiting {
                for pending in &report.pending {
                    self.ask(pending).await?;
                }
            }
            if self.answered.len() == decided {
                return Ok(Some(report));
            }
        }
    }

    /// Shows updates until the run has ended or can only wait.
    async fn watch(&mut self) -> Result<Option<Report>> {
        let (mut updates, mut has_updates) = (self.run.updates(), terminal::shows_progress());
        let mut ticks = tokio::time::interval(TICK);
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
                        if let Some(pending) = update.approval() {
                            self.ask(pending).await?;
                        }
                    }
                },
                report = self.run.settled(), if !has_updates => return Ok(Some(report?)),
            }
        }
    }

    async fn cancel(&mut self) -> Result<()> {
        self.is_cancelled = true;
        Ok(self.run.cancel().await?)
    }

    async fn ask(&mut self, pending: &Pending) -> Result<()> {
        if !terminal::is_interactive() || self.is_cancelled || self.answered.contains(&pending.call) {
            return Ok(());
        }
        let session = self.run.session().clone();
        if !session.head().await?.summary.pending.iter().any(|still| still.call == pending.call) {
            return Ok(());
        }
        self.answered.insert(pending.call);
        let decided = match approval::ask(pending).await? {
            Decision::Approve => session.approve(pending.call).await,
            Decision::Deny(reason) => session.deny(pending.call, reason).await,
            Decision::Later => Ok(()),
            Decision::Cancel => return self.cancel().await,
        };
        match decided {
            Err(error @ Error::NotPending { .. }) => terminal::warn(&error.to_string()),
            other => other?,
        }
        Ok(())
    }
}
