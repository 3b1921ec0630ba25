//! The actor that thinks for one running session: it asks the model, or runs a workflow's body.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kameo::Actor;
use kameo::actor::{ActorRef, WeakActorRef};
use kameo::error::ActorStopReason;
use kameo::mailbox::{MailboxReceiver, Signal};
use kameo::message::{Context, Message};
use tracing::Instrument;

use super::children::Station;
use crate::agent::Brain;
use crate::machine::{Ask, Command, Input, Lost};
use crate::model::{Listener, Model};
use crate::runtime::shared::watchers::{Delta, DeltaKind};
use crate::turn::{Turns, judge_workflow_answer, prepare};
use crate::workflow::Execution;
use crate::{Failure, FailureKind, Secret, SpanId, TraceParent, telemetry};

pub(crate) struct AgentActor {
    station: Station,
    turns: Option<Box<Turns>>,
    body: Option<Box<Execution>>,
}

impl AgentActor {
    pub(crate) fn new(station: Station) -> Self {
        Self { station, turns: None, body: None }
    }

    fn model(&self) -> Result<Arc<dyn Model>, Failure> {
        let Station { node, seat, request, .. } = &self.station;
        let found = match (&request.options.model, &seat.definition().brain) {
            (Some(name), _) => node.model(name),
            (None, Brain::Model(model)) => Ok(model.clone()),
            (None, Brain::Workflow(_)) => Err("a workflow has no model".into()),
        };
        found.map_err(|error| Failure::new(FailureKind::Definition, error))
    }

    async fn take_turn(&mut self, ask: Box<Ask>) -> Result<Input, Failure> {
        let turns = match self.turns.take() {
            Some(turns) => turns,
            None => Box::new(Turns::new(self.station.seat.clone(), self.station.request.clone(), self.model()?)?),
        };
        let (turns, station) = (self.turns.insert(turns), &self.station);
        let withheld = station.seat.chain().any(|agent| !agent.output_guardrails.is_empty());
        let relay = Relay { station, turn: ask.span, withheld, sent: AtomicUsize::new(0) };
        let span = telemetry::turn_span(turns.model_id(), TraceParent { trace: station.request.trace, span: ask.span });
        turns.take(&ask, &*station.node, &relay).instrument(span).await
    }

    fn start_body(&mut self, history: Vec<crate::Message>) {
        let Station { seat, request, .. } = &self.station;
        if let Brain::Workflow(body) = &seat.definition().brain {
            let (scope, station) = (self.station.call_scope(), self.station.clone());
            let tell = move |input| station.tell(input);
            self.body = Some(Box::new(Execution::start(&**body, seat.clone(), request.clone(), history, scope, tell)));
        }
    }

    /// Runs the workflow's body until a message comes.
    async fn run_body(&mut self, mailbox: &mut MailboxReceiver<Self>) -> Option<Signal<Self>> {
        if let Some(body) = &mut self.body {
            let answer = tokio::select! {
                biased;
                signal = mailbox.recv() => return signal,
                answer = body.answer() => answer,
            };
            self.body = None;
            let Station { seat, request, .. } = &self.station;
            let judged = match answer {
                Ok(mut answer) => {
                    crate::tool::mask_json(&mut answer);
                    judge_workflow_answer(seat, request, answer).await
                }
                Err(error) => Err(error.failure),
            };
            self.station.tell(judged.map_or_else(Input::Failed, Input::Answered));
        }
        mailbox.recv().await
    }
}

impl Actor for AgentActor {
    type Args = Self;
    type Error = Infallible;

    async fn on_start(actor: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(actor)
    }

    async fn next(
        &mut self,
        _: WeakActorRef<Self>,
        mailbox: &mut MailboxReceiver<Self>,
    ) -> Result<Option<Signal<Self>>, Infallible> {
        Ok(if self.body.is_some() { Box::pin(self.run_body(mailbox)).await } else { mailbox.recv().await })
    }

    async fn on_stop(&mut self, _: WeakActorRef<Self>, reason: ActorStopReason) -> Result<(), Infallible> {
        // Its code steps must have ended before they are started again.
        self.body = None;
        self.station.stopped(Lost::Agent, &reason);
        Ok(())
    }
}

impl Message<Command> for AgentActor {
    type Reply = ();

    async fn handle(&mut self, command: Command, _: &mut Context<Self, ()>) {
        let found = match (command, &mut self.body) {
            (Command::Ask(ask), _) => self.take_turn(ask).await,
            (Command::Prepare, _) => {
                let Station { node, seat, request, .. } = &self.station;
                Box::pin(prepare(seat, request, &**node)).await.map(|accepted| Input::Accepted(Box::new(accepted)))
            }
            (Command::Drive(history), _) => return self.start_body(history),
            (Command::RunStep(order), Some(body)) => return body.run_step(order),
            (Command::Deliver(key, end), Some(body)) => return body.deliver(key, end),
            _ => return,
        };
        self.station.tell(found.unwrap_or_else(Input::Failed));
    }
}

/// Passes a reply's pieces to whoever follows the tree.
struct Relay<'a> {
    station: &'a Station,
    turn: SpanId,
    withheld: bool,
    /// Bytes of text so far, by which a follower knows whether it has missed any.
    sent: AtomicUsize,
}

impl Relay<'_> {
    fn publish(&self, kind: DeltaKind, text: &str) {
        if !self.withheld {
            self.station.line.publish_delta(Delta { member: self.station.badge.member, turn: self.turn, kind }, text);
        }
    }
}

impl Listener for Relay<'_> {
    fn text(&self, delta: &str) {
        self.publish(DeltaKind::Text { offset: self.sent.fetch_add(delta.len(), Ordering::Relaxed) }, delta);
    }

    fn reasoning(&self, delta: &str) {
        self.publish(DeltaKind::Reasoning, delta);
    }

    fn retry(&self, reason: &str) {
        self.sent.store(0, Ordering::Relaxed);
        self.publish(DeltaKind::Discard, "");
        self.station.tell(Input::Retried(Secret::mask(reason).into_owned()));
    }
}
