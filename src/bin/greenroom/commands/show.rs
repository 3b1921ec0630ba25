//! `show`, which calls no model and needs no key.

use anyhow::Result;
use console::Style;
use greenroom::journal::Event;
use greenroom::view::{Finding, Severity, Step, StepKind, StepStatus, Trace};
use greenroom::{RunId, Session, Update};

use super::recording::{Journal, Source};
use crate::context::Context;
use crate::exit::UsageError;
use crate::terminal::{self, report};

#[derive(clap::Args)]
pub(super) struct Show {
    #[command(flatten)]
    source: Source,
    /// Print the report on the latest run as JSON.
    #[arg(long, conflicts_with_all = ["file", "follow", "step"])]
    json: bool,
    /// Go on printing steps as they end, until the session has no run left.
    #[arg(long, short = 'f', conflicts_with_all = ["file", "step"])]
    follow: bool,
    /// Print all of one step. For a turn, that is its request and reply.
    #[arg(long, value_name = "NUMBER")]
    step: Option<usize>,
    /// Print one run with all that its messages set off in other sessions. By default it is the latest.
    #[arg(long, short = 'x', value_name = "RUN", conflicts_with_all = ["file", "follow", "json"])]
    exchange: Option<Option<RunId>>,
}

impl Show {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        if let Some(id) = self.source.session.as_ref().filter(|_| self.json) {
            return terminal::print_json(&context.session(id).await?.report().await?);
        }
        let journal = self.source.open(context).await?;
        let trace = match (&journal, self.exchange) {
            (Journal::Stored(session), Some(Some(run))) => session.exchange(run).await?,
            (Journal::Stored(session), Some(None)) => session.exchange(session.report().await?.run_id).await?,
            _ => journal.trace().await?,
        };
        if let Some(number) = self.step {
            let missing = || UsageError(format!("there is no step {number}; the session has {}", trace.steps().len()));
            let step = trace.step(number).ok_or_else(missing)?;
            let journal = match &step.session {
                Some(session) => Journal::Stored(context.session(session.as_str()).await?),
                None => journal,
            };
            return terminal::print(format!("{step}\n{}", journal.detail(step).await?).trim_end());
        }
        terminal::print_styled(trace.in_tree_order().into_iter().map(|step| (style_of(step), step.to_string())))?;
        let trace = match journal {
            Journal::Stored(session) if self.follow => follow(&session, trace).await?,
            _ => trace,
        };
        print_summary(&trace)?;
        if self.exchange.is_none() && trace.steps().iter().any(|step| step.sent_to.is_some()) {
            terminal::hint("With --exchange, the runs that its messages started are shown too.");
        }
        Ok(())
    }
}

async fn follow(session: &Session, mut trace: Trace) -> Result<Trace> {
    let mut updates = session.updates_after(trace.position());
    let mut may_be_over = true;
    loop {
        if std::mem::take(&mut may_be_over) {
            let head = session.head().await?;
            if head.position <= trace.position() && head.summary.status.is_finished() && !head.has_work() {
                return Ok(trace);
            }
        }
        let update = tokio::select! {
            update = updates.next() => update,
            Ok(()) = tokio::signal::ctrl_c() => None,
        };
        let entry = match update {
            Some(Update::Entry(entry)) => entry,
            Some(_) => continue,
            None => return Ok(trace),
        };
        may_be_over =
            entry.member.is_root() && matches!(entry.event, Event::RunFinished { .. } | Event::HistoryReplaced(_));
        let changed = trace.push(&entry).to_vec();
        let is_news = |step: &&Step| {
            let takes_long =
                matches!(step.kind, StepKind::Run | StepKind::Workflow | StepKind::Approval | StepKind::Wait);
            step.closed == Some(entry.position) || (takes_long && step.opened == entry.position)
        };
        // Workers overlap, so each line says whose it is.
        let news = changed.iter().rev().filter_map(|number| trace.step(*number)).filter(is_news);
        terminal::print_styled(news.map(|step| (style_of(step), format!("{step}  ({})", step.agent))))?;
    }
}

fn style_of(step: &Step) -> Style {
    match (step.status, step.kind) {
        (StepStatus::Failed | StepStatus::Unknown, _) => Style::new().red(),
        (StepStatus::Sleeping, _) => Style::new().cyan(),
        (StepStatus::Blocked | StepStatus::Denied | StepStatus::Expired | StepStatus::Waiting, _) => {
            Style::new().yellow()
        }
        (_, StepKind::Run | StepKind::Workflow) => Style::new().bold(),
        (_, StepKind::Turn) => Style::new().dim(),
        _ => Style::new(),
    }
}

fn print_summary(trace: &Trace) -> Result<()> {
    if trace.steps().is_empty() {
        return terminal::print("The session has had no run yet.");
    }
    terminal::print(&format!("\n{}", report::usage(&trace.usage())))?;
    print_findings(trace.findings().iter())
}

pub(super) fn print_findings<'a>(findings: impl Iterator<Item = &'a Finding>) -> Result<()> {
    terminal::print_styled(findings.map(|finding| {
        let style = if finding.severity == Severity::Error { Style::new().red() } else { Style::new().yellow() };
        (style, finding.to_string())
    }))
}
