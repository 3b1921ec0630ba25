//! Steps that wait: for a time, a signal, a person or another agent. A run that can only wait has no actor.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures::FutureExt;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::slots::InputRule;
use super::step::{Code, StepDraft, StepFuture, TakenStep, approval_methods, sorted_json};
use super::{Context, Error, StepKey};
use crate::Timestamp;
use crate::journal::{CallPlan, Effect};
use crate::text::answer_text;
use crate::tool::{Envelope, Output, Wait, schema_for};
use crate::types::outcome::read_answer;

impl Context {
    /// A step that waits this long. The deadline is stored, so it holds through restarts.
    pub fn sleep(&self, key: impl Into<StepKey>, duration: Duration) -> WaitStep<()> {
        let about = json!({ "sleep": humantime::format_duration(duration).to_string() });
        WaitStep::new(StepDraft::waiting(self, key.into().0, about, Wait::sleep(duration)), |_| Ok(()))
    }

    /// A step that waits until this time.
    pub fn sleep_until(&self, key: impl Into<StepKey>, time: Timestamp) -> WaitStep<()> {
        let about = json!({ "until": time.to_string() });
        WaitStep::new(StepDraft::waiting(self, key.into().0, about, Wait::until(time)), |_| Ok(()))
    }

    /// A step that waits for the session's next [signal](crate::Session::signal) of this name, and gives its data. A
    /// signal that came earlier counts. If the step loses a race, its signal is kept for the next wait.
    pub fn signal<T: DeserializeOwned>(&self, name: impl Into<Arc<str>>) -> WaitStep<T> {
        let name = name.into();
        let key = format!("signal:{name}#{}", self.0.slots.lock().count_signal(&name));
        let draft = StepDraft::waiting(self, key.into(), json!({ "signal": name }), Wait::signal(name.clone()));
        WaitStep::new(draft, |taken| {
            let data = serde_json::from_str(&taken.end.result.content.text);
            data.map_err(|error| Error::new(format!("step {}: the signal's data cannot be read: {error}", taken.key)))
        })
    }

    /// A step that puts a question to a person, and gives their [answer](crate::Session::answer). An answer that does
    /// not read as a `T` is refused.
    pub fn ask_user<T: DeserializeOwned + JsonSchema>(&self, key: impl Into<StepKey>, question: &str) -> WaitStep<T> {
        let wait = Wait::result(question).schema(schema_for::<T>()).or_expire(self.0.settings.approval_timeout);
        WaitStep::new(StepDraft::waiting(self, key.into().0, json!({ "question": question }), wait), read_text)
    }

    /// A step that shows `value` to a person, and gives it once they approve. They may change it first.
    pub fn approval<T>(&self, key: impl Into<StepKey>, reason: impl Into<String>, value: T) -> WaitStep<T>
    where
        T: Serialize + DeserializeOwned + JsonSchema,
    {
        let value = sorted_json(value).map(|value| value.to_string());
        let plan = CallPlan::run(Effect::Idempotent);
        let mut draft = StepDraft::new(self, key.into().0, value.as_deref().unwrap_or_default().into(), plan);
        draft.ask_approval(reason.into());
        (draft.approval.schema, draft.mistake) = (Some(Arc::new(schema_for::<T>())), value.err().map(Error::from));
        draft.code = Box::new(|| Some(Box::new(|call| async move { Ok(Output::text(call.arguments)) }.boxed())));
        WaitStep::new(draft, TakenStep::read)
    }

    /// A step that sends `input` to the agent at this [address](Envelope), and ends once it has been delivered.
    pub fn send(&self, key: impl Into<StepKey>, to: &str, input: impl Serialize) -> WaitStep<()> {
        self.message(key.into(), to, input, |_| Ok(()))
    }

    /// A step that sends `input` to the agent at this [address](Envelope), and gives its answer. Dropping the step, or
    /// its timeout, cancels that agent's work on it.
    pub fn ask(&self, key: impl Into<StepKey>, to: &str, input: impl Serialize) -> WaitStep<String> {
        let step = self.message(key.into(), to, input, read_text);
        WaitStep { envelope: step.envelope.map(|envelope| envelope.await_answer(None)), ..step }
    }

    fn message<T>(&self, key: StepKey, to: &str, input: impl Serialize, read: Read<T>) -> WaitStep<T> {
        let (input, mistake) =
            sorted_json(input).map_or_else(|error| (Value::Null, Some(error.into())), |input| (input, None));
        let about = json!({ "to": to, "message": input }).to_string();
        let mut draft = StepDraft::new(self, key.0, about.into(), CallPlan::run(Effect::Idempotent));
        (draft.rule, draft.mistake) = (InputRule::SameOnceEnded, mistake);
        WaitStep { envelope: Some(Envelope::new(to, answer_text(&input))), ..WaitStep::new(draft, read) }
    }
}

type Read<T> = fn(&TakenStep) -> Result<T, Error>;

fn read_text<T: DeserializeOwned>(taken: &TakenStep) -> Result<T, Error> {
    Ok(read_answer(&Value::from(&*taken.end.result.content.text))?)
}

/// A step that waits. Await it for what ends the wait.
#[must_use = "a step is not taken until it is awaited"]
pub struct WaitStep<T> {
    future: StepFuture<'static>,
    envelope: Option<Envelope>,
    read: Read<T>,
}

impl<T> WaitStep<T> {
    fn new(draft: StepDraft<'static>, read: Read<T>) -> Self {
        Self { future: StepFuture::new(draft), envelope: None, read }
    }

    /// Gives up on a signal, an answer or an approval after this long, with an [expired](Error::is_expired) error.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.envelope.iter_mut().for_each(|envelope| envelope.timeout = Some(timeout));
        self.future.edit(|draft| {
            if draft.wait.as_ref().is_some_and(Wait::is_sleep) {
                draft.mistake = Some(Error::new("a sleep takes no timeout; make it shorter, or race it with another"));
            }
            draft.wait = draft.wait.take().map(|wait| wait.timeout(timeout));
            draft.approval.timeout.get_or_insert(timeout);
        });
        self
    }

    /// Has the receiver of a message start on it only after this long.
    pub fn after(self, delay: Duration) -> Self {
        Self { envelope: self.envelope.map(|envelope| envelope.after(delay)), ..self }
    }

    approval_methods!();
}

impl WaitStep<String> {
    /// Asks another agent for an answer that reads as a `U`.
    pub fn output<U: DeserializeOwned + JsonSchema>(mut self) -> WaitStep<U> {
        self.envelope.iter_mut().for_each(|envelope| envelope.output_schema = Some(Arc::new(schema_for::<U>())));
        WaitStep { future: self.future, envelope: self.envelope, read: read_text }
    }
}

impl<T> Future for WaitStep<T> {
    type Output = Result<T, Error>;

    fn poll(mut self: Pin<&mut Self>, context: &mut std::task::Context<'_>) -> Poll<Self::Output> {
        if let Some(envelope) = self.envelope.take() {
            let output = Output::text("null").send(envelope);
            let mut code: Option<Code<'static>> = Some(Box::new(|_| async { Ok(output) }.boxed()));
            self.future.edit(|draft| draft.code = Box::new(move || code.take()));
        }
        self.future.poll(context).map(|taken| (self.read)(&taken?))
    }
}
