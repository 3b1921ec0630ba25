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

use super::context::ActorContext;
use crate::agent::AgentKind;
use crate::machine::{ActorCommand, ActorKind, BodyStart, Input, TurnOrder};
use crate::model::{Listener, Model};
use crate::runtime::shared::subscriber::{Delta, DeltaKind};
use crate::turn::{Turns, check_input, judge_final_answer, prepare};
use crate::workflow::{BodyEnd, Execution};
use crate::{Failure, FailureKind, Secret, SpanId, TraceParent, telemetry};

pub(crate) struct AgentActor {
    context: ActorContext,
    turns: Option<Box<Turns>>,
    body: Option<Box<Execution>>,
}

impl AgentActor {
    pub(crate) fn new(context: ActorContext) -> Self {
        Self { context, turns: None, body: None }
    }

    fn model(&self) -> Result<Arc<dyn Model>, Failure> {
        let ActorContext { node, scope, request, .. } = &self.context;
        let found = match (&request.options.model, &scope.definition().kind) {
            (Some(name), _) => node.model(name),
            (None, AgentKind::Model(model)) => Ok(model.clone()),
            (None, AgentKind::Workflow(_)) => Err("a workflow has no model".into()),
        };
        found.map_err(|error| Failure::new(FailureKind::Definition, error))
    }

    async fn take_turn(&mut self, order: Box<TurnOrder>) -> Result<Input, Failure> {
        let ActorContext { scope, request, run, .. } = &self.context;
        // The run may have been started by code that had no guardrails, or sent by a node that knew no schema.
        if order.turns == 0 && !request.config.prepares && (scope.config().prepares || request.sender().is_some()) {
            Box::pin(check_input(scope, request, run)).await?;
        }
        self.context.node.settings.inspector.iter().try_for_each(|inspector| inspector.request_starts(order.span))?;
        let turns = match self.turns.take() {
            Some(turns) => turns,
            None => Box::new(Turns::new(scope.clone(), request.clone(), run.clone(), self.model()?)?),
        };
        let (turns, context) = (self.turns.insert(turns), &self.context);
        let withheld = context.scope.has_output_guardrails();
        let publisher = DeltaPublisher { context, turn: order.span, withheld, sent: AtomicUsize::new(0) };
        let span =
            telemetry::turn_span(turns.model_id(), TraceParent { trace: context.request.trace, span: order.span });
        turns.take(&order, &publisher).instrument(span).await
    }

    /// A tick is input that nobody could refuse, so a workflow that is over its budget takes no first step for one.
    async fn admit_tick(&mut self, start: &BodyStart) -> Result<(), Failure> {
        let ActorContext { node, request, run, .. } = &self.context;
        let is_tick = start.steps.is_empty() && request.cause.as_ref().is_some_and(|cause| cause.schedule.is_some());
        match node.settings.budgets.as_ref().filter(|_| is_tick) {
            Some(budgets) => budgets.check(run.caller(), node.now()).await,
            None => Ok(()),
        }
    }

    fn start_body(&mut self, start: BodyStart) {
        let scope = &self.context.scope;
        if let AgentKind::Workflow(body) = &scope.definition().kind {
            self.body =
                Some(Box::new(Execution::start(&**body, scope.workflow_settings(), start, self.context.call_runner())));
        }
    }

    /// Runs the workflow's body until a message comes.
    async fn run_body(&mut self, mailbox: &mut MailboxReceiver<Self>) -> Option<Signal<Self>> {
        if let Some(body) = &mut self.body {
            let end = tokio::select! {
                biased;
                signal = mailbox.recv() => return signal,
                end = self.context.run.enter(body.end()) => end,
            };
            self.body = None;
            let ActorContext { scope, request, run, .. } = &self.context;
            self.context.tell(match end {
                BodyEnd::Answered(mut answer) => {
                    crate::tool::mask_json(&mut answer);
                    let judged = run.enter(judge_final_answer(scope, request, run, answer));
                    judged.await.map_or_else(Input::Failed, Input::Answered)
                }
                BodyEnd::Continued(input) => Input::Continued(input),
                BodyEnd::Failed(failure) => Input::Failed(failure),
                BodyEnd::Diverged(failure) => Input::Diverged(failure),
            });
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
        self.context.stopped(ActorKind::Agent, &reason);
        Ok(())
    }
}

impl Message<ActorCommand> for AgentActor {
    type Reply = ();

    async fn handle(&mut self, command: ActorCommand, _: &mut Context<Self, ()>) {
        let found = match (command, &mut self.body) {
            (ActorCommand::TakeTurn(order), _) => {
                let turn = self.context.run.clone().enter(self.take_turn(order));
                turn.await
            }
            (ActorCommand::Prepare, _) => {
                let ActorContext { scope, request, run, .. } = &self.context;
                Box::pin(run.enter(prepare(scope, request, run)))
                    .await
                    .map(|accepted| Input::Accepted(Box::new(accepted)))
            }
            (ActorCommand::Drive(start), _) => match Box::pin(self.admit_tick(&start)).await {
                Ok(()) => return self.start_body(*start),
                Err(failure) => Err(failure),
            },
            (ActorCommand::RunStep(order), Some(body)) => return body.run_step(order),
            (ActorCommand::Deliver(key, end), Some(body)) => return body.deliver(key, end),
            _ => return,
        };
        self.context.tell(found.unwrap_or_else(Input::Failed));
    }
}

/// Passes a reply's pieces to whoever follows the tree.
struct DeltaPublisher<'a> {
    context: &'a ActorContext,
    turn: SpanId,
    withheld: bool,
    /// Bytes of text so far, by which a subscriber knows whether it has missed any.
    sent: AtomicUsize,
}

impl DeltaPublisher<'_> {
    fn publish(&self, kind: DeltaKind, text: &str) {
        if !self.withheld {
            self.context
                .watchers
                .publish_delta(Delta { member: self.context.incarnation.member, turn: self.turn, kind }, text);
        }
    }
}

impl Listener for DeltaPublisher<'_> {
    fn text(&self, delta: &str) {
        self.publish(DeltaKind::Text { offset: self.sent.fetch_add(delta.len(), Ordering::Relaxed) }, delta);
    }

    fn reasoning(&self, delta: &str) {
        self.publish(DeltaKind::Reasoning, delta);
    }

    fn discard(&self) {
        self.sent.store(0, Ordering::Relaxed);
        self.publish(DeltaKind::Discard, "");
    }

    fn retry(&self, reason: &str) {
        self.discard();
        self.context.tell(Input::Retried(Secret::mask(reason).into_owned()));
    }
}
