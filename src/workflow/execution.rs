//! One pass through a workflow's body.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};

use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Sleep;

use super::context::BodyState;
use super::slots::{StepCommand, StepSlots, divergence};
use super::{Context, Error, WorkflowSettings};
use crate::machine::{BodyEvent, BodyStart, CallOrder, Input, StepEnd};
use crate::tool::CallRunner;
use crate::{Content, Failure};

/// How many recorded results are replayed before other tasks get a turn.
const RESULTS_AT_ONCE: usize = 256;

pub(crate) type Body = dyn Fn(Context) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync;

/// How a pass ends.
pub(crate) enum BodyEnd {
    Answered(Value),
    Continued(Content),
    Failed(Failure),
    Diverged(Failure),
}

/// Runs a body. It gives the body one result at a time, and lets it do all that it can before the next, so the body
/// sees the same order on every pass. Only then does the machine hear of the steps that it has reached.
pub(crate) struct Execution {
    context: Context,
    body: BoxFuture<'static, Result<Value, Error>>,
    waker: Arc<BodyWaker>,
    grace: Option<Pin<Box<Sleep>>>,
    has_caught_up: bool,
    last_waiting: Option<u64>,
}

/// Notices when the body is woken, since one that yields to be fair has more to do.
#[derive(Default)]
struct BodyWaker {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for BodyWaker {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::SeqCst);
        self.task.wake();
    }
}

impl Execution {
    pub(crate) fn start(body: &Body, settings: WorkflowSettings, start: BodyStart, runner: CallRunner) -> Self {
        let slots = Mutex::new(StepSlots::new(start.steps));
        let context = Context(Arc::new(BodyState { settings, history: start.history, runner, slots }));
        let (waker, grace, has_caught_up, last_waiting) = Default::default();
        Self { body: body(context.clone()), context, waker, grace, has_caught_up, last_waiting }
    }

    pub(crate) fn run_step(&self, order: CallOrder) {
        let mut slots = self.context.0.slots.lock();
        slots.heard += 1;
        slots.command(&order.tool.clone(), StepCommand::Run(order));
    }

    pub(crate) fn deliver(&self, key: Arc<str>, end: Box<StepEnd>) {
        let mut slots = self.context.0.slots.lock();
        slots.heard += 1;
        slots.deliver(key, end);
    }

    /// Runs the body until it ends. Dropping the future loses nothing.
    pub(crate) async fn end(&mut self) -> BodyEnd {
        std::future::poll_fn(|context| self.poll(context)).await
    }

    fn poll(&mut self, context: &mut std::task::Context<'_>) -> Poll<BodyEnd> {
        let (waker, shared) = (Waker::from(self.waker.clone()), self.context.0.clone());
        for _ in 0..RESULTS_AT_ONCE {
            self.waker.woken.store(false, Ordering::SeqCst);
            let polled = self.body.as_mut().poll(&mut std::task::Context::from_waker(&waker));
            let mut slots = shared.slots.lock();
            if let Some(failure) = slots.divergence.take() {
                self.tell(slots.take_results(), None);
                return Poll::Ready(BodyEnd::Diverged(failure));
            }
            if let Poll::Ready(returned) = polled {
                return Poll::Ready(self.finish(returned, &mut slots));
            }
            let has_more = self.waker.woken.load(Ordering::SeqCst) || !tokio::task::coop::has_budget_remaining();
            if has_more {
                break;
            }
            if !slots.release_next() {
                self.waker.task.register(context.waker());
                if self.waker.woken.load(Ordering::SeqCst) {
                    break;
                }
                return self.rest(&mut slots, context);
            }
        }
        context.waker().wake_by_ref();
        self.tell(shared.slots.lock().take_results(), None);
        Poll::Pending
    }

    /// The body can do no more for now. Unless it seems to have strayed from its journal, its steps may start.
    fn rest(&mut self, slots: &mut StepSlots, context: &mut std::task::Context<'_>) -> Poll<BodyEnd> {
        if let Some((failure, patience)) = slots.likely_divergence() {
            self.tell(slots.take_results(), None);
            let grace = self.grace.get_or_insert_with(|| Box::pin(tokio::time::sleep(patience)));
            return grace.as_mut().poll(context).map(|()| BodyEnd::Diverged(failure));
        }
        self.grace = None;
        let events = self.caught_up(slots.take_events());
        self.tell(events, slots.is_waiting().then_some(slots.heard));
        Poll::Pending
    }

    fn finish(&mut self, returned: Result<Value, Error>, slots: &mut StepSlots) -> BodyEnd {
        let end = match returned {
            Ok(answer) => BodyEnd::Answered(answer),
            Err(Error { next_input: Some(input), .. }) => BodyEnd::Continued(*input),
            Err(Error { failure, .. }) => match slots.first_unreached() {
                Some(key) => BodyEnd::Diverged(divergence(
                    &key,
                    format!("is recorded, but the workflow now fails before it: {failure}"),
                )),
                None => BodyEnd::Failed(*failure),
            },
        };
        let mut events =
            if let BodyEnd::Diverged(_) = end { slots.take_results() } else { self.caught_up(slots.take_events()) };
        // The steps that a failure cuts short are not abandoned, since resuming the run carries them on.
        events.retain(|event| !matches!((event, &end), (BodyEvent::Abandoned(_), BodyEnd::Failed(_))));
        self.tell(events, None);
        end
    }

    fn caught_up(&mut self, mut events: Vec<BodyEvent>) -> Vec<BodyEvent> {
        if !std::mem::replace(&mut self.has_caught_up, true) {
            events.insert(0, BodyEvent::CaughtUp);
        }
        events
    }

    fn tell(&mut self, events: Vec<BodyEvent>, waiting: Option<u64>) {
        if std::mem::replace(&mut self.last_waiting, waiting) != waiting || !events.is_empty() {
            (self.context.0.runner.tell)(Input::Body(events, waiting));
        }
    }
}

impl Drop for Execution {
    /// A body that panics just after a step has ended must not cost that step its result.
    fn drop(&mut self) {
        let results = self.context.0.slots.lock().take_results();
        self.tell(results, self.last_waiting);
    }
}
