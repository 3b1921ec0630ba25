//! `resume`, `approve` and `deny`: carrying on a run that is in the store.

use std::sync::Arc;

use anyhow::Result;
use greenroom::journal::{Entry, Event};
use greenroom::{CallId, Error, Session, Status};

use crate::context::Context;
use crate::exit::Exit;
use crate::follow::{Format, RunFollower};
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct Resume {
    /// The session. If its run has ended for good, the result is reported again.
    session: String,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Approve {
    /// The session.
    session: String,
    /// One call, such as 12.0. By default it is all that are pending now.
    call: Option<CallId>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub(super) struct Deny {
    #[command(flatten)]
    calls: Approve,
    /// What the agent is told.
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Resume {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        let (session, position) = prepare(context, &self.session).await?;
        RunFollower::of(session.resume(), self.format).await?.since(position, []).finish_with_exit_code().await
    }
}

impl Approve {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        self.decide(context, None).await
    }

    /// Approves, unless there is a reason to deny.
    async fn decide(self, context: &Context, denial: Option<&str>) -> Result<Exit> {
        let (session, position) = prepare(context, &self.session).await?;
        let mut chosen = session.head().await?.summary.pending;
        chosen.retain(|pending| self.call.is_none_or(|call| call == pending.call));
        match (self.call, chosen.is_empty()) {
            (Some(call), true) => drop(session.pending(call).await?),
            (None, true) => terminal::note("No call is pending."),
            (_, false) => {}
        }
        for pending in &chosen {
            let (decided, verb) = match denial {
                None => (session.approve(pending.call).await, "Approved"),
                Some(reason) => (session.deny(pending.call, reason).await, "Denied"),
            };
            let call = format!("call {} of {}: {} {}", pending.call, pending.agent, pending.tool, pending.arguments);
            match decided {
                Ok(()) => terminal::note(&format!("{verb} {call}")),
                Err(error @ Error::NotPending { .. }) => terminal::warn(&error.to_string()),
                Err(error) => return Err(error.into()),
            }
        }
        let decided = chosen.iter().map(|pending| pending.call);
        RunFollower::of(session.resume(), self.format).await?.since(position, decided).finish_with_exit_code().await
    }
}

impl Deny {
    pub(super) async fn execute(self, context: &Context) -> Result<Exit> {
        self.calls.decide(context, Some(self.reason.as_deref().unwrap_or_default())).await
    }
}

/// The session and its journal's present end. Its agent is spawned if there may be more to do, so a result can be
/// read again without a key.
async fn prepare(context: &Context, id: &str) -> Result<(Session, u64)> {
    let session = context.session(id).await?;
    let head = session.head().await?;
    let may_go_on = match head.summary.status {
        Status::Running | Status::Waiting | Status::Sleeping => true,
        _ if head.has_work() => true,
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
