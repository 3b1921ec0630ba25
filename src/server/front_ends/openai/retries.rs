//! Finding the run of a request that has been sent before. Chat clients send a request again when its connection is
//! lost, with nothing to tell it by but its content.

use std::time::Duration;

use axum::http::StatusCode;

use super::request::{CompletionHeaders, PostedChat};
use crate::journal::{CallPlan, Effect, Event};
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::front_ends::input::{PostedInput, fingerprint};
use crate::server::front_ends::thread::{ServedAgent, Thread};
use crate::store::ledger::HOUR;
use crate::{Error, Message, Part, Run, Status, Timestamp, Update};

/// For this long after a run's end, the same request is a retry if its client says so. OpenAI's give up within 30 minutes.
const STATED_RETRY_WINDOW: Duration = Duration::from_secs(3600);
/// For this long, the same request from a client that does not say is kept from repeating a write.
const GUESSED_RETRY_WINDOW: Duration = Duration::from_secs(600);
const MOST_AT_ONCE: u64 = 1000;

pub(super) async fn find_or_start(
    agent: &ServedAgent,
    chat: PostedChat,
    headers: CompletionHeaders,
) -> ApiResult<(Thread, Run)> {
    let (key, who) = (headers.run.key.clone(), (agent.requester.user(), agent.handle.name()));
    let request = Resend { agent, fingerprint: fingerprint((who, &chat)), is_retry: headers.is_retry };
    let history = conversation(chat.history).await?;
    let named = headers.session.or_else(|| key.as_ref().map(|key| format!("openai-{}", fingerprint((who, key)))));
    let (thread, key) = match named {
        Some(id) => {
            let thread = agent.thread(id).await?;
            thread.session.import_if_new(history).await?;
            let key = if let Some(key) = key { key } else { request.key_in(&thread).await? };
            (thread, key)
        }
        None => (request.own_thread(history).await?, request.key(0)),
    };
    let head = thread.head().await?;
    let run = headers.run.apply(thread.run_on(chat.input, head.as_ref()).await?.key(key));
    let run = if chat.without_tools { run.without_tools() } else { run };
    let run = match chat.schema {
        Some(schema) => {
            thread.guard_definition(schema.clone()).await?;
            thread.session.run_handle(run.output_schema(schema).start().await?.id()).await?
        }
        None => run.start().await?,
    };
    let run = thread.retried(run, head.as_ref()).await?;
    Ok((thread, run))
}

async fn conversation(history: Vec<(bool, PostedInput)>) -> ApiResult<Vec<Message>> {
    let mut messages = Vec::new();
    for (is_assistant, said) in history {
        messages.push(match is_assistant {
            true => Message::Assistant([Part::text(said.text())].into()),
            false => Message::User(said.content().await?),
        });
    }
    Ok(messages)
}

/// Counts things that are numbered from 0, by asking whether some of them exist.
async fn count<F: Future<Output = ApiResult<bool>>>(exists: impl Fn(u64) -> F) -> ApiResult<u64> {
    let (mut least, mut most) = (0_u64, None);
    while most != Some(least) {
        let probe = most.map_or(least * 2, |most| least.midpoint(most));
        (least, most) = if exists(probe).await? { (probe + 1, most) } else { (least, Some(probe)) };
    }
    Ok(least)
}

/// A request that may have been sent before. Its runs are numbered, so that any node finds the last without an index.
struct Resend<'a> {
    agent: &'a ServedAgent,
    fingerprint: String,
    is_retry: Option<bool>,
}

impl Resend<'_> {
    fn key(&self, number: u64) -> String {
        format!("{}-{number}", self.fingerprint)
    }

    /// The key of the run in a named session that this repeats, or else a new one.
    async fn key_in(&self, thread: &Thread) -> ApiResult<String> {
        let has_run =
            |number| async move { ApiResult::Ok(thread.session.run_with_key(&self.key(number)).await?.is_some()) };
        let runs = count(has_run).await?;
        let is_repeat = runs > 0 && self.repeats(thread, runs - 1).await?;
        Ok(self.key(runs - u64::from(is_repeat)))
    }

    async fn numbered(&self, hour: u64, number: u64) -> ApiResult<Thread> {
        self.agent.thread(format!("openai-{}-{hour}-{number}", self.fingerprint)).await
    }

    async fn sessions_in(&self, hour: u64) -> ApiResult<u64> {
        count(|number| async move { ApiResult::Ok(self.numbered(hour, number).await?.head().await?.is_some()) }).await
    }

    /// The session of the request that this repeats, or else a new one. Each is for one run.
    async fn own_thread(&self, history: Vec<Message>) -> ApiResult<Thread> {
        let hour = Timestamp::now().0 / HOUR;
        let made = self.sessions_in(hour).await?;
        let (last_hour, earlier) = if made > 0 { (hour, made) } else { (hour - 1, self.sessions_in(hour - 1).await?) };
        if earlier > 0 {
            let thread = self.numbered(last_hour, earlier - 1).await?;
            if self.repeats(&thread, 0).await? {
                return Ok(thread);
            }
        }
        for number in made..made + MOST_AT_ONCE {
            let thread = self.numbered(hour, number).await?;
            match thread.session.import_if_new(history.clone()).await {
                Ok(is_new) if is_new || self.is_retry != Some(false) => return Ok(thread),
                Ok(_) | Err(Error::UnknownSession(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many requests like this one came at once"))
    }

    /// Whether this is a retry of the request of that number, and not a wish for another answer.
    async fn repeats(&self, thread: &Thread, number: u64) -> ApiResult<bool> {
        let session = &thread.session;
        // A session that has had no run is that of a try that was cut short.
        let Some(run) = session.run_with_key(&self.key(number)).await? else { return Ok(self.is_retry != Some(false)) };
        let window = match (session.run_report(run).await?.status, self.is_retry) {
            // A second run would only ask the same of a person.
            (Status::Waiting, _) => return Ok(true),
            (_, Some(false)) => return Ok(false),
            (Status::Running | Status::Sleeping, _) => return Ok(true),
            (_, Some(true)) => STATED_RETRY_WINDOW,
            (_, None) => GUESSED_RETRY_WINDOW,
        };
        let (mut updates, mut ended, mut has_written) = (session.run_handle(run).await?.updates(), Timestamp(0), false);
        while let Some(update) = updates.next().await {
            if let Update::Entry(entry) = update {
                (ended, has_written) = (entry.at, has_written || may_write(&entry.event));
            }
        }
        Ok(Timestamp::now().since(ended) < window && (has_written || self.is_retry == Some(true)))
    }
}

fn may_write(event: &Event) -> bool {
    let is_write = |plan: &CallPlan| matches!(plan, CallPlan::Run { effect, .. } if *effect != Effect::ReadOnly);
    matches!(event, Event::Replied { plans, .. } if plans.iter().any(is_write))
        || matches!(event, Event::StepOpened(step) if is_write(&step.plan))
        || matches!(event, Event::CallParked(_))
}
