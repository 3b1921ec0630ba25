//! One pass through a workflow's body.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};

use futures::future::BoxFuture;
use futures::task::AtomicWaker;
use serde_json::Value;

use super::context::BodyState;
use super::slots::StepCommand;
use super::{Context, Error, Surroundings};
use crate::Message;
use crate::journal::RunRequest;
use crate::machine::{CallOrder, Input, StepEnd};
use crate::tool::CallRunner;

pub(crate) type Body = dyn Fn(Context) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync;

/// Runs a body, and tells the machine when it can only wait for its steps, so that a waiting run can be put away.
pub(crate) struct Execution {
    context: Context,
    body: BoxFuture<'static, Result<Value, Error>>,
    waker_state: Arc<BodyWaker>,
    last_blocked: Option<(u64, u64)>,
}

/// Notices when the body is woken, since one that yields to be fair is not blocked.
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
    pub(crate) fn start(
        body: &Body,
        surroundings: Surroundings,
        request: Arc<RunRequest>,
        history: Vec<Message>,
        runner: CallRunner,
        tell: impl Fn(Input) + Send + Sync + 'static,
    ) -> Self {
        let shared = BodyState {
            surroundings,
            request,
            history,
            runner,
            tell: Box::new(tell),
            slots: super::slots::StepSlots::default(),
        };
        let context = Context(Arc::new(shared));
        Self { body: body(context.clone()), context, waker_state: Arc::default(), last_blocked: None }
    }

    pub(crate) fn run_step(&self, order: CallOrder) {
        self.context.0.slots.post(order.tool.clone(), StepCommand::Run(order));
    }

    pub(crate) fn deliver(&self, key: Arc<str>, end: Box<StepEnd>) {
        self.context.0.slots.post(key, StepCommand::End(end));
    }

    /// What the body returns. Dropping the future loses nothing.
    pub(crate) async fn answer(&mut self) -> Result<Value, Error> {
        std::future::poll_fn(|context| {
            self.waker_state.task.register(context.waker());
            self.waker_state.woken.store(false, Ordering::SeqCst);
            let waker = Waker::from(self.waker_state.clone());
            if let Poll::Ready(answer) = self.body.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
                return Poll::Ready(answer);
            }
            let blocked = self
                .context
                .0
                .slots
                .progress_while_waiting()
                .filter(|_| !self.waker_state.woken.load(Ordering::SeqCst));
            if let Some((heard, _)) = blocked.filter(|_| blocked != self.last_blocked) {
                self.last_blocked = blocked;
                (self.context.0.tell)(Input::BodyBlocked { heard });
            }
            Poll::Pending
        })
        .await
    }
}
