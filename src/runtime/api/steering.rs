//! Reaching into a run that is under way.

use std::ops::ControlFlow;

use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;

use super::Session;
use crate::agent::AgentScope;
use crate::journal::{Event, InboxMessage};
use crate::runtime::input::checked_input;
use crate::runtime::shared::contexts::NodeBackend;
use crate::runtime::shared::reading::{fold, search_entries};
use crate::store::{Head, Post};
use crate::turn::guard_input;
use crate::{Content, Error, IntoInput, MemberId, Outcome, RunContext, RunId};

impl Session {
    /// Adds input to the run in progress. The agent sees it before its next model request.
    pub fn steer(&self, input: impl IntoInput) -> SteerBuilder {
        self.steer_worker(MemberId::ROOT, input)
    }

    /// Adds input to one worker's run. `worker` is in each of its [updates](crate::Update) and entries. It is an error
    /// if the worker ends first.
    pub fn steer_worker(&self, worker: MemberId, input: impl IntoInput) -> SteerBuilder {
        SteerBuilder { session: self.clone(), input: checked_input(input), member: worker, run: None, key: None }
    }

    /// Stops one worker with those below it. Its parent is told, and carries on. It is an error if the worker ends first.
    pub async fn cancel_worker(&self, worker: MemberId) -> Result<(), Error> {
        let receipt =
            self.node.write(self.node.post(&self.id, InboxMessage::CancelWorker { member: worker }).into()).await?;
        let is_cancelled = |event: &Event| matches!(event, Event::RunFinished { outcome: Outcome::Cancelled, .. });
        self.confirm(receipt.position, worker, is_cancelled).await
    }

    /// The scopes whose guardrails judge steering for `member`, each with its run. There are none if it has no run in
    /// progress.
    async fn steered_scopes(&self, head: &Head, member: MemberId) -> Result<Vec<(AgentScope, RunContext)>, Error> {
        let summary = &head.summary;
        if summary.status.is_finished() {
            return Ok(Vec::new());
        }
        let team = self.team_named(&summary.agent)?;
        let of_head = || {
            let scope = AgentScope::lead(team.clone()).speaker(summary.speaker.as_ref().unwrap_or(&summary.agent));
            (scope, self.context_of_user(head.user.clone(), &team))
        };
        let is_guarded = team.definitions().any(|agent| !agent.input_guardrails.is_empty());
        if member.is_root() && !is_guarded && self.node.settings.budgets.is_none() && self.node.owner().is_none() {
            return Ok(vec![of_head()]);
        }
        let state = fold(&*self.node.store, head).await?;
        // An admin's run in someone's session has the admin's roles and data, which its owner must not direct.
        let user = state.request(MemberId::ROOT).and_then(|request| request.options.user.as_ref());
        if user.zip(self.node.owner()).is_some_and(|(user, owner)| user != owner) {
            return Ok(Vec::new());
        }
        let of_member = |id| match state.request(id).zip(AgentScope::of(&team, &state, id).ok()) {
            Some((request, scope)) => {
                let run = NodeBackend::new(&self.node, None).context(&self.id, request, &scope);
                Some((scope, run))
            }
            // Its run is still in the inbox.
            None => member.is_root().then(of_head),
        };
        Ok([MemberId::ROOT, member].into_iter().dedup().map(of_member).collect::<Option<_>>().unwrap_or_default())
    }

    /// Whether a message for `member` reached it in time, as an entry after `position` shows.
    async fn confirm(&self, position: u64, member: MemberId, is_effect: impl Fn(&Event) -> bool) -> Result<(), Error> {
        self.until_inbox_empty().await?;
        let found = search_entries(&*self.node.store, &self.id, position, |entry| {
            if entry.member == member && is_effect(&entry.event) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        found.await?.ok_or_else(|| Error::NotRunning(self.id.clone()))
    }
}

/// Input for a run in progress, which is stored when it is awaited.
#[derive(Debug)]
#[must_use = "steering is not sent until it is awaited"]
pub struct SteerBuilder {
    session: Session,
    input: Result<Content, Error>,
    member: MemberId,
    run: Option<RunId>,
    key: Option<String>,
}

impl SteerBuilder {
    /// Makes it idempotent: in one session, a second steering with the same key is dropped, even once the run has ended.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Refuses it unless this is the run in progress, so that no later run hears it.
    pub fn in_run(self, run: RunId) -> Self {
        Self { run: Some(run), ..self }
    }

    async fn send(self) -> Result<(), Error> {
        let Self { session, input, member, run, key } = self;
        let (input, head, node) = (input?, session.head().await?, &session.node);
        let mut scopes = session.steered_scopes(&head, member).await?;
        scopes.retain(|_| run.is_none() || run == head.summary.run);
        let refusal = match scopes.first() {
            Some((_, run)) => node.reached_budget(run.caller()).await?,
            None => Some(Error::NotRunning(session.id.clone())),
        };
        for (scope, run) in scopes.iter().filter(|_| refusal.is_none()) {
            run.scope(guard_input(scope, run, &input.text)).await.map_err(Error::Blocked)?;
        }
        let post = Post {
            key: key.map(|key| session.steering_key(&key)),
            // With no room, the store takes only the repeat of steering that came in time.
            max_waiting: Some(if refusal.is_some() { 0 } else { node.settings.max_queued }),
            ..node.post(&session.id, InboxMessage::Steer { input: input.clone(), member, run })
        };
        let receipt = match (node.write(post.into()).await, refusal) {
            (Err(Error::QueueFull(_)), Some(refusal)) => return Err(refusal),
            (written, _) => written?,
        };
        let position = match (receipt.duplicate, run) {
            (_, None) if member.is_root() => return Ok(()),
            (None, _) => receipt.position,
            (Some(_), None) => member.0.position,
            (Some(_), Some(run)) => session.handle_on::<()>(&head, run).await?.watch.starts_after,
        };
        session
            .confirm(position, member, |event| matches!(event, Event::Steered { input: heard } if *heard == input))
            .await
    }
}

impl IntoFuture for SteerBuilder {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.send().boxed()
    }
}
