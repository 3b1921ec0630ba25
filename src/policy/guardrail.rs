//! Checks on input, answers and calls.
//!
//! A guardrail is a closure from `&str` to `Result<(), _>`, a [`Command`] that reads the text on stdin, or a type of
//! your own. One that panics, hangs or cannot be run blocks.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::RunContext;
use crate::process::Command;
use crate::util::panic::contain_within;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Passes or blocks a piece of text.
#[async_trait]
pub trait Guardrail: Send + Sync + 'static {
    /// `Err` blocks the text, and says why. The run is [`RunContext::current`].
    async fn check(&self, text: &str) -> Result<(), String>;
}

#[async_trait]
impl<F, E> Guardrail for F
where
    F: Fn(&str) -> Result<(), E> + Send + Sync + 'static,
    E: Display,
{
    async fn check(&self, text: &str) -> Result<(), String> {
        self(text).map_err(|reason| reason.to_string())
    }
}

/// A non-zero exit blocks, and what the program printed says why.
#[async_trait]
impl Guardrail for Command {
    async fn check(&self, text: &str) -> Result<(), String> {
        let finished = self
            .for_run(&RunContext::current().unwrap_or_default())
            .run(text.as_bytes())
            .await
            .map_err(|error| format!("the guardrail did not run: {error}"))?;
        if finished.success() {
            return Ok(());
        }
        // Standard error often quotes the text, which is the very thing to keep back.
        let reason = Some(finished.stdout.trim()).filter(|reason| !reason.is_empty());
        Err(reason.unwrap_or("the guardrail's command failed, and printed no reason").to_owned())
    }
}

/// A guardrail from an async closure, such as one that asks a moderation service.
pub fn from_async<F, E>(check: impl Fn(String) -> F + Send + Sync + 'static) -> impl Guardrail
where
    F: Future<Output = Result<(), E>> + Send,
    E: Display,
{
    from_fn(move |text, _| check(text))
}

/// A guardrail from an async closure that also sees the run, such as one that is stricter with some callers.
pub fn from_fn<F, E>(check: impl Fn(String, RunContext) -> F + Send + Sync + 'static) -> impl Guardrail
where
    F: Future<Output = Result<(), E>> + Send,
    E: Display,
{
    struct Async<C>(C);

    #[async_trait]
    impl<C, F, E> Guardrail for Async<C>
    where
        C: Fn(String, RunContext) -> F + Send + Sync + 'static,
        F: Future<Output = Result<(), E>> + Send,
        E: Display,
    {
        async fn check(&self, text: &str) -> Result<(), String> {
            self.0(text.to_owned(), RunContext::current().unwrap_or_default())
                .await
                .map_err(|reason| reason.to_string())
        }
    }

    Async(check)
}

/// A guardrail for [`Agent::call_guardrail`](crate::Agent::call_guardrail), from a closure that takes the tool's name
/// and its arguments.
pub fn on_call<E: Display>(check: impl Fn(&str, &Value) -> Result<(), E> + Send + Sync + 'static) -> impl Guardrail {
    move |text: &str| {
        let call: Value = serde_json::from_str(text).map_err(|_| "this guardrail judges only calls".to_owned())?;
        check(call["tool"].as_str().unwrap_or_default(), &call["arguments"]).map_err(|reason| reason.to_string())
    }
}

/// The reason of the first guardrail that blocks `text`.
pub(crate) async fn check_all(guardrails: &[Arc<dyn Guardrail>], text: &str, run: &RunContext) -> Result<(), String> {
    for guardrail in guardrails {
        Box::pin(contain_within(TIMEOUT, run.enter(guardrail.check(text))))
            .await
            .map_err(|why| format!("the guardrail {why}"))??;
    }
    Ok(())
}
