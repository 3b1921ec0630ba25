//! Reaching into a run that is under way.

use std::ops::ControlFlow;

use super::Session;
use crate::agent::AgentScope;
use crate::journal::{Event, InboxMessage};
use crate::runtime::input::checked_input;
use crate::runtime::shared::reading::{fold, search_entries};
use crate::store::{Post, Receipt};
use crate::turn::guard_input;
use crate::{Content, Error, IntoInput, MemberId, Outcome};

impl Session {
    /// Adds input to the run in progress. The agent sees it before its next model request.
    pub async fn steer(&self, input: impl IntoInput) -> Result<(), Error> {
        let (input, summary) = (checked_input(input)?, self.head().await?.summary);
        if summary.status.is_finished() {
            return Err(Error::NotRunning(self.id.clone()));
        }
        let scope = AgentScope::lead(self.team_named(&summary.agent)?)
            .speaker(summary.speaker.as_ref().unwrap_or(&summary.agent));
        guard_input(&scope, &input.text).await.map_err(Error::Blocked)?;
        self.post_steering(input, MemberId::ROOT).await.map(drop)
    }

    /// Adds input to one worker's run. `worker` is in each of its [updates](crate::Update) and entries. It is an error
    /// if the worker ends first.
    pub async fn steer_worker(&self, worker: MemberId, input: impl IntoInput) -> Result<(), Error> {
        let (input, head) = (checked_input(input)?, self.head().await?);
        let (team, state) = (self.team_named(&head.summary.agent)?, fold(&*self.node.store, &head).await?);
        for member in [MemberId::ROOT, worker] {
            let scope = AgentScope::of(&team, &state, member).ok().filter(|_| state.request(member).is_some());
            guard_input(&scope.ok_or_else(|| Error::NotRunning(self.id.clone()))?, &input.text)
                .await
                .map_err(Error::Blocked)?;
        }
        let receipt = self.post_steering(input, worker).await?;
        self.confirm(receipt, worker, |event| matches!(event, Event::Steered { .. })).await
    }

    /// Stops one worker with those below it. Its parent is told, and carries on. It is an error if the worker ends first.
    pub async fn cancel_worker(&self, worker: MemberId) -> Result<(), Error> {
        let receipt =
            self.node.write(self.node.post(&self.id, InboxMessage::CancelWorker { member: worker }).into()).await?;
        self.confirm(receipt, worker, |event| matches!(event, Event::RunFinished { outcome: Outcome::Cancelled, .. }))
            .await
    }

    async fn post_steering(&self, input: Content, member: MemberId) -> Result<Receipt, Error> {
        let post = self.node.post(&self.id, InboxMessage::Steer { input, member });
        self.node.write(Post { max_waiting: Some(self.node.settings.max_queued), ..post }.into()).await
    }

    /// Whether a message for `worker` reached it in time.
    async fn confirm(&self, posted: Receipt, worker: MemberId, is_effect: fn(&Event) -> bool) -> Result<(), Error> {
        self.inbox_taken().await?;
        let found = search_entries(&*self.node.store, &self.id, posted.position, |entry| {
            if entry.member == worker && is_effect(&entry.event) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        found.await?.ok_or_else(|| Error::NotRunning(self.id.clone()))
    }
}
