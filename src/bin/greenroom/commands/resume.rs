//! `resume`, `approve`, `deny`, `answer` and `signal`: carrying on a run that is in the store.

use std::sync::Arc;

use anyhow::{Result, ensure};
use greenroom::journal::{Entry, Event};
use greenroom::{
    AnswerBuilder, CallId, DecisionBuilder, Pending, PendingKind, Session, Settlement, SignalBuilder, Status,
};
use serde_json::value::RawValue;

use crate::context::Context;
use crate::exit::{Exit, UsageError};
use crate::follow::{RunFollower, warn_if_too_late};
use crate::format::Format;
use crate::{system, terminal};

#[derive(clap::Args)]
pub(super) struct Resume {
    /// The session. If its run has ended for good, the result is reported again.
    session: String,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Approve {
    #[command(flatten)]
    decision: DecisionOptions,
    /// What the one call runs with, in place of its own arguments. The agent is told.
    #[arg(long, value_name = "JSON", value_parser = parse_json)]
    arguments: Option<Box<RawValue>>,
}

#[derive(clap::Args)]
pub(super) struct Deny {
    #[command(flatten)]
    decision: DecisionOptions,
}

#[derive(clap::Args)]
struct DecisionOptions {
    /// The session.
    session: String,
    /// One call, such as 12.0. By default it is all that need approval now.
    call: Option<CallId>,
    /// Why. The agent is told the reason for a denial, or for changed arguments.
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    author: Author,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
struct Author {
    /// Who is recorded as having said so. By default it is your login name.
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

#[derive(clap::Args)]
pub(super) struct Answer {
    /// The session.
    session: String,
    /// The answer or result.
    #[arg(allow_negative_numbers = true)]
    text: String,
    /// The call, such as 12.0. It is needed only if several wait.
    #[arg(long)]
    call: Option<CallId>,
    /// End the call with TEXT as its error.
    #[arg(long)]
    error: bool,
    #[command(flatten)]
    author: Author,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Signal {
    /// The session. If nothing in it waits for the signal yet, it keeps it.
    session: String,
    /// The signal's name.
    name: String,
    /// Its data.
    #[arg(value_name = "JSON", value_parser = parse_json, allow_negative_numbers = true)]
    data: Option<Box<RawValue>>,
    /// A second signal of the same name and key is dropped.
    #[arg(long)]
    key: Option<String>,
    #[command(flatten)]
    format: Format,
}

/// Keeps every digit of a number.
fn parse_json(text: &str) -> Result<Box<RawValue>, String> {
    serde_json::from_str(text).map_err(|error| format!("it is not JSON, in which text needs double quotes: {error}"))
}

impl Resume {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let (session, position) = prepare(context, &self.session).await?;
        carry_on(context, &session, position, &[], self.format).await
    }
}

impl Approve {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        self.decision.make(context, true, self.arguments.as_deref()).await
    }
}

impl Deny {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        self.decision.make(context, false, None).await
    }
}

impl DecisionOptions {
    async fn make(self, context: &Context, approves: bool, arguments: Option<&RawValue>) -> Result<Exit> {
        let (session, position) = prepare(context, &self.session).await?;
        let chosen = choose(&session, self.call, PendingKind::Approval).await?;
        if arguments.is_some() {
            only(&chosen, "approval")?;
        } else if chosen.is_empty() {
            terminal::note("No call is pending approval.");
        }
        for Pending { call, agent, tool, arguments: own, .. } in &chosen {
            let reason = self.reason.as_deref().unwrap_or_default();
            let (decision, verb) = match approves {
                true => (session.approve(*call).reason(reason), "Approved"),
                false => (session.deny(*call, reason), "Denied"),
            };
            let decision = arguments.into_iter().fold(decision, DecisionBuilder::arguments);
            if warn_if_too_late(self.author.name().into_iter().fold(decision, DecisionBuilder::by).await)? {
                let arguments = arguments.map_or_else(|| own.to_string(), RawValue::to_string);
                terminal::note(&format!("{verb} call {call} of {agent}: {tool} {arguments}"));
            }
        }
        carry_on(context, &session, position, &chosen, self.format).await
    }
}

impl Author {
    fn name(&self) -> Option<String> {
        self.by.clone().or_else(system::user_name)
    }
}

impl Answer {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let (session, position) = prepare(context, &self.session).await?;
        let chosen = choose(&session, self.call, PendingKind::Result).await?;
        let call = only(&chosen, "an answer")?.call;
        let answer = if self.error { session.answer_error(call, self.text) } else { session.answer(call, self.text) };
        self.author.name().into_iter().fold(answer, AnswerBuilder::by).await?;
        carry_on(context, &session, position, &chosen, self.format).await
    }
}

impl Signal {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let (session, position) = prepare(context, &self.session).await?;
        let is_awaited = session.head().await?.summary.signals.iter().any(|name| **name == *self.name.trim());
        self.key.into_iter().fold(session.signal(&*self.name, self.data), SignalBuilder::key).await?;
        if !is_awaited {
            terminal::note(&format!("Nothing waits for the signal {} now, so the session keeps it.", self.name));
        }
        carry_on(context, &session, position, &[], self.format).await
    }
}

/// The call that was named, or else all of this kind.
async fn choose(session: &Session, call: Option<CallId>, kind: PendingKind) -> Result<Vec<Pending>> {
    let Some(call) = call else {
        return Ok(session.head().await?.summary.pending.into_iter().filter(|call| call.kind == kind).collect());
    };
    let pending = session.pending(call).await?;
    ensure!(
        pending.kind == kind,
        UsageError(format!("call {call} waits for something else: {}", Settlement::OtherKind))
    );
    Ok(vec![pending])
}

fn only<'a>(chosen: &'a [Pending], awaited: &str) -> Result<&'a Pending, UsageError> {
    match chosen {
        [one] => Ok(one),
        [] => Err(UsageError(format!("no call waits for {awaited}"))),
        several => {
            let calls: Vec<_> = several
                .iter()
                .map(|it| {
                    format!(
                        "
  {}: {} {}",
                        it.call, it.tool, it.arguments
                    )
                })
                .collect();
            Err(UsageError(format!("several calls wait for {awaited}, so name one:{}", calls.concat())))
        }
    }
}

async fn carry_on(context: &Context, session: &Session, after: u64, ended: &[Pending], format: Format) -> Result<Exit> {
    let follower = RunFollower::of(context, session.resume(), format).await?;
    follower.since(after, ended.iter().map(|pending| pending.call)).finish_with_exit_code().await
}

/// The session and its journal's present end. Its agent is spawned if there may be more to do, so a result can be
/// read again without a key.
async fn prepare(context: &Context, id: &str) -> Result<(Session, u64)> {
    let session = context.session(id).await?;
    let head = session.head().await?;
    let may_go_on = match head.summary.status {
        Status::Running | Status::Waiting | Status::Sleeping => true,
        _ if head.has_work() || head.summary.wake_at.is_some_and(|time| time <= greenroom::Timestamp::now()) => true,
        Status::Failed => session.report().await?.error.is_some_and(|failure| failure.kind.is_resumable()),
        Status::Completed | Status::Cancelled => false,
    };
    if may_go_on {
        context.spawn(&head.summary.agent, chosen_model(&session).await?.as_deref()).await?;
    }
    Ok((session, head.position))
}

/// The `--model` of the latest run, with which the agent's own model needs no key.
async fn chosen_model(session: &Session) -> Result<Option<Arc<str>>> {
    let mut model = None;
    let note = |entry: &Arc<Entry>| {
        if let Event::RunStarted { request, parent_call: None } = &entry.event {
            model.clone_from(&request.options.model);
        }
    };
    session.visit_entries(session.head().await?.summary.fold_after, note).await?;
    Ok(model)
}
