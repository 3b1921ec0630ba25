//! Steps that run code.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::step::{Attempts, StepDraft, StepFuture, approval_methods, sorted_json};
use super::{Context, Error, StepKey};
use crate::journal::{CallPlan, Effect};
use crate::tool::{self, IntoOutput, Json, Output, ToolError};
use crate::{FailureKind, Retry};

type Copier<W> = Option<fn(&W) -> W>;

impl Context {
    /// A step that runs code, and records what it returns.
    ///
    /// Like a tool, it counts as a write unless it says otherwise: if a crash interrupts it, it is not run again, and
    /// gives an error whose [`step_outcome`](Error::step_outcome) is unknown. A run's writes take turns.
    pub fn step<'a, T, F, W>(&self, key: impl Into<StepKey>, work: W) -> CodeStep<'a, T, W>
    where
        T: Serialize + DeserializeOwned,
        F: Future<Output = Result<T, ToolError>> + Send + 'a,
        W: FnOnce(tool::Context) -> F + Send + 'a,
    {
        // Steps of one name in different runs are different writes, unless their input says that they are the same.
        let input = serde_json::json!({ "run": self.0.runner.request.run }).to_string();
        let draft = StepDraft::new(self, key.into().0, input.into(), CallPlan::run(Effect::Write));
        let attempts = |work: W, copy: Copier<W>| -> Attempts<'a> {
            let mut work = Some(work);
            Box::new(move || {
                let work = copy.zip(work.as_ref()).map(|(copy, work)| copy(work)).or_else(|| work.take())?;
                Some(Box::new(|call| async move { work(call).await.map(Json).into_output() }.boxed()))
            })
        };
        let (future, work) = (StepFuture::new(draft), Some(Box::new(work)));
        CodeStep { future, work, attempts, copy: None, stand_in: None, output: PhantomData }
    }
}

/// A step that runs the closure `W`. Await it for what that returned. Dropping it before then stops the code.
#[must_use = "a step is not taken until it is awaited"]
pub struct CodeStep<'a, T, W> {
    future: StepFuture<'a>,
    work: Option<Box<W>>,
    /// Made where `W` has its bounds. With those on `Future`, a body that joins a borrowing step would not compile.
    attempts: fn(W, Copier<W>) -> Attempts<'a>,
    copy: Copier<W>,
    stand_in: Option<Box<Result<Output, ToolError>>>,
    output: PhantomData<fn() -> T>,
}

impl<T, W> CodeStep<'_, T, W> {
    /// Says what the code does to the world.
    pub fn effect(mut self, effect: Effect) -> Self {
        self.future.edit(|draft| draft.step.plan = CallPlan::run(effect));
        self
    }

    /// Declares it [`Effect::ReadOnly`].
    pub fn read_only(self) -> Self {
        self.effect(Effect::ReadOnly)
    }

    /// Declares it [`Effect::Idempotent`].
    pub fn idempotent(self) -> Self {
        self.effect(Effect::Idempotent)
    }

    /// Records what the code works on. It is shown in traces and to whoever approves the step.
    pub fn input(mut self, input: impl Serialize) -> Self {
        self.future.edit(|draft| match sorted_json(input) {
            Ok(input) => draft.step.input = input.to_string().into(),
            Err(error) => draft.mistake = Some(error.into()),
        });
        self
    }

    /// Runs the code again if it returns an error. A write whose outcome is unknown is never run again.
    pub fn retry(mut self, retry: Retry) -> Self
    where
        W: Clone,
    {
        self.future.edit(|draft| draft.retry = Some(retry));
        Self { copy: Some(W::clone), ..self }
    }

    /// Ends an attempt that takes longer. For a write, the outcome is then unknown. The default is one hour.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.future.edit(|draft| draft.timeout = Some(timeout));
        self
    }

    /// Sets what the step gives, in place of running, in an eval's [trial without writes](crate::SessionId::skips_writes).
    /// Otherwise a read runs there, and any other step fails unless its result can be nothing, as `()` and `None` are.
    pub fn stand_in(self, result: T) -> Self
    where
        T: Serialize,
    {
        Self { stand_in: Some(Box::new(Json(result).into_output())), ..self }
    }

    approval_methods!();
}

impl<T: DeserializeOwned, W> Future for CodeStep<'_, T, W> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        if let Some(work) = self.work.take() {
            let attempts = (self.attempts)(*work, self.copy);
            let stand_in = self.stand_in.take().map(|result| *result);
            self.future.edit(|draft| draft.code = code_or_stand_in::<T>(draft, attempts, stand_in));
        }
        self.future.poll(context).map(|taken| taken?.read())
    }
}

/// The step's own code, unless its run is a trial that must not run it.
fn code_or_stand_in<'a, T: DeserializeOwned>(
    draft: &mut StepDraft<'_>,
    own: Attempts<'a>,
    stand_in: Option<Result<Output, ToolError>>,
) -> Attempts<'a> {
    let CallPlan::Run { effect, .. } = &mut draft.step.plan else { return own };
    if !draft.context.session().skips_writes() || (*effect == Effect::ReadOnly && stand_in.is_none()) {
        return own;
    }
    (*effect, draft.retry) = (effect.of_stand_in(), None);
    if stand_in.is_none() && serde_json::from_str::<T>("null").is_err() {
        let cure = "Let the eval make writes (`--yes`), or if the step is yours, give it a `stand_in`";
        let problem = format!("step {} may write, and the trial needs its result. {cure}", draft.step.key);
        draft.mistake.get_or_insert(Error::of_kind(FailureKind::Definition, problem));
    }
    let result = stand_in.unwrap_or_else(|| Ok(Output::text("null"))).map(Output::marked_as_stand_in);
    Box::new(move || {
        let result = result.clone();
        Some(Box::new(move |_| std::future::ready(result).boxed()))
    })
}
