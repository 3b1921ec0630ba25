//! A model that plays its script at a lifelike pace, from the top in every run.

use std::time::Duration;

use greenroom::model::{Listener, Model, ModelError, ModelInfo, Reply, Request, ScriptedModel};
use greenroom::{Cost, Message, Part, async_trait};
use serde_json::Value;
use tokio::time::sleep;

const FIRST_TOKEN_DELAY: Duration = Duration::from_millis(280);
const PER_WORD: Duration = Duration::from_millis(12);
/// Made-up dollars for a million tokens, so that the trace has costs to show.
const RATES: (f64, f64) = (3.0, 15.0);

pub(super) struct DemoModel {
    script: ScriptedModel,
    /// The step whose first request is retried.
    retries_at: Option<usize>,
}

impl DemoModel {
    /// `step` is given the number of replies so far in the run, and whether the last call succeeded.
    pub(super) fn new(name: &str, step: impl Fn(usize, bool) -> Reply + Send + Sync + 'static) -> Self {
        Self::playing(name, move |request| {
            let failed = matches!(request.messages.last(), Some(Message::Tool(result)) if result.is_error);
            step(replies_in_run(request), !failed)
        })
    }

    /// `reply` is given the last message, or the last result if a background job's reply has come in behind that.
    pub(super) fn answering(name: &str, reply: impl Fn(&Message) -> Reply + Send + Sync + 'static) -> Self {
        Self::playing(name, move |request| match request.messages {
            [.., last @ Message::Tool(_), Message::User(said)] if !said.author.is_person() => reply(last),
            [.., last] => reply(last),
            [] => Reply::say("Hello."),
        })
    }

    fn playing(name: &str, script: impl Fn(&Request<'_>) -> Reply + Send + Sync + 'static) -> Self {
        Self { script: ScriptedModel::from_fn(script).named(format!("demo:{name}-model")), retries_at: None }
    }

    pub(super) fn retrying_at(self, step: usize) -> Self {
        Self { retries_at: Some(step), ..self }
    }
}

/// A reply of `words`, and then calls.
pub(super) fn say_and_call<const N: usize>(words: &str, calls: [(&str, Value); N]) -> Reply {
    let mut reply = Reply::calls(calls);
    reply.parts.insert(0, Part::text(words));
    reply
}

fn replies_in_run(request: &Request<'_>) -> usize {
    let replies = request.messages.iter().rev().filter_map(|message| match message {
        Message::Assistant(parts) => Some(parts),
        _ => None,
    });
    replies.take_while(|parts| Part::calls_of(parts).next().is_some()).count()
}

#[async_trait]
impl Model for DemoModel {
    fn info(&self) -> &ModelInfo {
        self.script.info()
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        sleep(FIRST_TOKEN_DELAY).await;
        if self.retries_at == Some(replies_in_run(&request)) {
            listener.retry("529: the provider is overloaded");
            sleep(2 * FIRST_TOKEN_DELAY).await;
        }
        let mut reply = self.script.complete(request, &()).await?;
        for word in Part::text_of(&reply.parts).split_inclusive(' ') {
            listener.text(word);
            sleep(PER_WORD).await;
        }
        reply.cost =
            Some(Cost::usd((reply.tokens.input as f64 * RATES.0 + reply.tokens.output as f64 * RATES.1) / 1e6));
        Ok(reply)
    }
}
