//! Finding the run of a request that has been sent before. Chat clients send a request again when its connection is
//! lost, with nothing to tell it by but its content.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;

use super::request::{CompletionHeaders, PostedChat};
use crate::journal::{CallPlan, Effect, Event, RunRequest};
use crate::model::ToolChoice;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::front_ends::input::{PostedInput, fingerprint};
use crate::server::front_ends::thread::{ServedAgent, Thread};
use crate::store::ledger::HOUR;
use crate::{Error, Message, Part, Run, RunId, Timestamp};

/// For this long after a run's end, the same request can be a retry.
const RETRY_WINDOW: Duration = Duration::from_secs(600);
/// The name under which a run's data holds its request's fingerprint.
const REQUEST: &str = "chat_request";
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
            let earlier = if key.is_none() { request.earlier_run(&thread).await? } else { None };
            if let Some(run) = earlier {
                let head = thread.head().await?;
                let run = thread.retried(thread.session.attach(run).await?, head.as_ref()).await?;
                return Ok((thread, run));
            }
            (thread, key)
        }
        // The session is for this one run.
        None => (request.own_thread(history).await?, Some(REQUEST.to_owned())),
    };
    let head = thread.head().await?;
    let mut run = headers.run.apply(thread.run_on(chat.input, head.as_ref()).await?);
    run = key.into_iter().fold(run, |run, key| run.key(key)).data_named(REQUEST, &request.fingerprint);
    run = if chat.without_tools { run.tool_choice(ToolChoice::None) } else { run };
    let run = match chat.schema {
        Some(schema) => thread.session.attach(run.output_schema(schema).start().await?.id()).await?,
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

/// A request that may have been sent before.
struct Resend<'a> {
    agent: &'a ServedAgent,
    fingerprint: String,
    is_retry: Option<bool>,
}

impl Resend<'_> {
    /// Sessions for one request are numbered within each hour, so that any node finds the last without an index.
    async fn numbered(&self, hour: u64, number: u64) -> ApiResult<Thread> {
        self.agent.thread(format!("openai-{}-{hour}-{number}", self.fingerprint)).await
    }

    async fn count(&self, hour: u64) -> ApiResult<u64> {
        let (mut least, mut most) = (0, None);
        while most != Some(least) {
            let probe = most.map_or(least * 2, |most: u64| least.midpoint(most));
            match self.numbered(hour, probe).await?.head().await? {
                Some(_) => least = probe + 1,
                None => most = Some(probe),
            }
        }
        Ok(least)
    }

    /// The session of the request that this repeats, or else a new one.
    async fn own_thread(&self, history: Vec<Message>) -> ApiResult<Thread> {
        let hour = Timestamp::now().0 / HOUR;
        let (count, may_repeat) = (self.count(hour).await?, self.is_retry != Some(false));
        if may_repeat {
            let last = if count > 0 { (hour, count) } else { (hour - 1, self.count(hour - 1).await?) };
            let thread = self.numbered(last.0, last.1.saturating_sub(1)).await?;
            // One that has had no run is that of a try that was cut short.
            let is_unused = thread.head().await?.is_some_and(|head| head.summary.run.is_none());
            if is_unused || self.earlier_run(&thread).await?.is_some() {
                return Ok(thread);
            }
        }
        for number in count..count + MOST_AT_ONCE {
            let thread = self.numbered(hour, number).await?;
            match thread.session.import_if_new(history.clone()).await {
                Ok(is_new) if is_new || may_repeat => return Ok(thread),
                Ok(_) | Err(Error::UnknownSession(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many requests like this one came at once"))
    }

    /// The session's last run, if this request is to be taken as a retry of that. Where the client does not say, it is
    /// one while the run goes on or if a new run could repeat a write. Otherwise the person wants another answer.
    async fn earlier_run(&self, thread: &Thread) -> ApiResult<Option<RunId>> {
        if self.is_retry == Some(false) || thread.head().await?.is_none() {
            return Ok(None);
        }
        thread.session.inbox_taken().await?;
        let head = thread.session.head().await?;
        let (mut last, mut has_written) = (None::<Arc<RunRequest>>, false);
        let is_write = |plan: &CallPlan| matches!(plan, CallPlan::Run { effect, .. } if *effect != Effect::ReadOnly);
        let visited = thread.session.visit_entries(head.summary.fold_after, |entry| {
            if let Event::RunQueued { request } | Event::RunStarted { request, parent_call: None } = &entry.event {
                (last, has_written) = (Some(request.clone()), request.continues.is_some());
            }
            has_written |= matches!(&entry.event, Event::Replied { plans, .. } if plans.iter().any(is_write))
                || matches!(&entry.event, Event::StepOpened(step) if is_write(&step.plan))
                || matches!(entry.event, Event::MessageSent(_) | Event::CallParked(_));
        });
        visited.await?;
        let is_recent = Timestamp::now().since(head.updated) < RETRY_WINDOW;
        let counts = !head.summary.status.is_finished() || is_recent && (has_written || self.is_retry == Some(true));
        let is_same = |request: &Arc<RunRequest>| {
            request.options.data.as_ref().and_then(|data| data.get(REQUEST)).is_some_and(|it| *it == *self.fingerprint)
        };
        Ok(last.filter(is_same).filter(|_| counts).map(|request| request.first_run()))
    }
}
