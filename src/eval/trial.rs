//! Taking an agent through a case, and reading back what it did.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::journal::{Entry, Event};
use crate::types::outcome::read_answer;
use crate::view::{Step, StepKind, Trace};
use crate::{Content, Error, Media, Message, PendingKind, Report, Run, RunBuilder, Session, Status, Usage};

/// The longest sleep that a trial stays through. No pause during an outage is longer.
const PATIENCE: Duration = Duration::from_secs(120);

/// All of a case that the agent sees. A trial's id is made from it, so its JSON must stay the same.
#[derive(Serialize)]
pub(super) struct Script<'a> {
    pub(super) input: &'a [String],
    pub(super) attachments: &'a [Media],
    pub(super) history: &'a [Message],
    pub(super) answers: &'a [String],
    pub(super) user: Option<&'a str>,
}

impl Script<'_> {
    /// The runs that `session` has had, the oldest first.
    pub(super) async fn stored_runs(&self, session: &Session) -> Result<Vec<Report>, Error> {
        match session.runs(self.input.len(), None).await {
            Ok(page) => Ok(page.runs.into_iter().rev().collect()),
            Err(Error::UnknownSession(_)) => Ok(Vec::new()),
            Err(error) => Err(error),
        }
    }

    /// Whether `runs` have come to an end: with the last answer, or without one.
    pub(super) fn has_ended(&self, runs: &[Report]) -> bool {
        let is_last = |run: &Report| run.status != Status::Completed || runs.len() == self.input.len();
        runs.last().is_some_and(|run| run.status.is_finished() && is_last(run))
    }

    /// Does what is left after `runs`.
    pub(super) async fn carry_on(&self, session: &Session, runs: &[Report]) -> Result<(), Error> {
        let mut is_answered = true;
        match runs.last() {
            Some(last) if last.status != Status::Completed => {
                is_answered = self.follow(session.resume().await?).await?
            }
            None if !self.history.is_empty() => session.import(self.history.to_vec()).await?,
            _ => {}
        }
        for (index, text) in self.input.iter().enumerate().skip(runs.len()) {
            if !is_answered {
                break;
            }
            let media = if index + 1 == self.input.len() { self.attachments.to_vec() } else { Vec::new() };
            let run = session.run(Content::new(text.as_str(), media)).key(index.to_string());
            let run = self.user.into_iter().fold(run, RunBuilder::user);
            let run = if session.id().skips_writes() { run } else { run.approve_all() };
            is_answered = self.follow(run.start().await?).await?;
        }
        Ok(())
    }

    /// Follows a run to its end, and says whether it answered. One that waits for what will not come is cancelled, or
    /// it would lie in a server's inbox, or wake there days later.
    async fn follow(&self, run: Run) -> Result<bool, Error> {
        loop {
            let report = run.until_parked_beyond(PATIENCE).await?;
            if report.status.is_finished() || report.error.is_some() {
                return Ok(report.status == Status::Completed);
            }
            let question = report.pending.iter().find(|pending| pending.kind == PendingKind::Result);
            let given = run.session().entries().await?.iter().filter(|entry| is_answer(entry)).count();
            // Another process that runs the same eval may have answered meanwhile.
            if let Some(question) = question
                && let Err(Error::NotPending { .. }) = run.session().pending(question.call).await
            {
                continue;
            }
            let Some((question, answer)) = question.zip(self.answers.get(given)) else {
                run.cancel().await?;
                return Ok(run.until_ended().await?.status == Status::Completed);
            };
            match run.session().answer(question.call, answer).by("eval").await {
                Ok(()) | Err(Error::NotPending { .. }) => {}
                Err(error) => return Err(error),
            }
        }
    }
}

fn is_answer(entry: &Entry) -> bool {
    matches!(&entry.event, Event::CallFinished { result, .. } | Event::CallWoken { result, .. } if result.by.is_some())
}

/// What an agent did in one trial, as a [check](super::Case::check) sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct TrialRun {
    /// The trial's session.
    pub session: Session,
    /// The report on the run for the last message.
    pub report: Report,
    /// Every step of all its runs.
    pub trace: Trace,
    /// The calls that ran or got a stand-in result, at any depth and in the order in which they were asked for. A task
    /// for a worker is a call of the worker's name.
    pub calls: Vec<TrialCall>,
    /// What all its runs used.
    pub usage: Usage,
    /// How long it worked. Time that it spent parked, or with no process running, does not count.
    pub time: Duration,
}

/// One call in a trial.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TrialCall {
    /// The tool or worker.
    pub tool: Arc<str>,
    /// Its arguments, as JSON.
    pub arguments: Arc<str>,
    /// Its result, with the text of any passages that it found.
    pub result: String,
}

impl TrialCall {
    fn of(step: &Step, entries: &[Arc<Entry>]) -> Self {
        let at = |position| entries.binary_search_by_key(&position, |entry| entry.position).ok().map(|n| &entries[n]);
        let arguments = at(step.opened).and_then(|entry| step.whole_input(&entry.event)).unwrap_or_default();
        let result = step.closed.and_then(at).and_then(|entry| entry.event.result()).map(|(_, result)| {
            let passages = result.passages.iter().map(|passage| passage.text.as_str());
            [&*result.content.text].into_iter().chain(passages).join("\n")
        });
        Self { tool: step.name.clone(), arguments, result: result.unwrap_or_default() }
    }
}

impl TrialRun {
    pub(super) async fn read(session: Session, report: Report) -> Result<Self, Error> {
        let entries = session.entries().await?;
        let trace = Trace::of(&entries);
        let has_run = |step: &&Step| step.kind == StepKind::Call && step.usage.tool_calls > 0;
        let calls = trace.steps().iter().filter(has_run).map(|step| TrialCall::of(step, &entries)).collect();
        Ok(Self { session, report, calls, usage: trace.usage(), trace, time: working_time(&entries) })
    }

    /// The last answer as text, with JSON written out.
    pub fn answer(&self) -> String {
        self.report.text().unwrap_or_default()
    }

    /// The last answer as a `T`.
    pub fn output<T: DeserializeOwned>(&self) -> Result<T, Error> {
        read_answer(self.report.output.as_ref().unwrap_or(&Value::Null)).map_err(Error::Output)
    }
}

fn working_time(entries: &[Arc<Entry>]) -> Duration {
    let was_idle = |before: &Entry, after: &Entry| {
        let stops = matches!(before.event, Event::Paused | Event::RunFinished { .. } | Event::HistoryReplaced(_));
        (stops && before.member.is_root()) || matches!(after.event, Event::Restarted { tree: true, .. })
    };
    let gaps = entries.iter().tuple_windows().filter(|(before, after)| !was_idle(before, after));
    gaps.map(|(before, after)| after.at.since(before.at)).sum()
}
