//! One request, followed through a server's questions and its task to the result.
//!
//! Whenever it must wait, its call parks with a [`RoundState`], from which any process can carry it on.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::CallError;
use super::connection::StartCall;
use super::connectors::Connectors;
use super::content::plain_text;
use super::open_calls::NOT_HELD;
use super::question::Elicitation;
use super::round_state::{McpTask, RoundOrigin, RoundState};
use crate::RestartPolicy;
use crate::text::answer_text;
use crate::tool::{Context, IntoOutput, Output, ToolError, Wait};
use crate::util::json_text::fields;

/// Polls that follow each other closely are made without parking for this long, so that they do not fill the journal.
const LONGEST_STAY: Duration = Duration::from_secs(30);

pub(super) struct Rounds<'a> {
    pub(super) connectors: &'a Connectors,
    pub(super) context: &'a Context,
}

impl Rounds<'_> {
    /// `finish` is given the JSON of the result. A request that `may_repeat` is harmless to send twice.
    pub(super) async fn follow(
        &self,
        method: &'static str,
        params: Value,
        may_repeat: bool,
        finish: impl Fn(&str) -> Result<Output, ToolError>,
    ) -> Result<Output, ToolError> {
        let (mut state, mut again, started) = (self.resumed(), VecDeque::new(), Instant::now());
        state.origin = RoundOrigin { tool: params["name"].as_str().map(str::to_owned), may_repeat };
        loop {
            if let Some(question) = state.questions.front() {
                return self.ask(question, &state).await;
            }
            if state.task.is_some() {
                if let Some(result) = self.poll(&mut state).await? {
                    return finish(&result);
                }
                let Some(pause) = state.task.as_ref().map(McpTask::pause).filter(|_| state.questions.is_empty()) else {
                    continue;
                };
                if self.context.can_park
                    && started.elapsed() + pause > LONGEST_STAY.min(self.connectors.settings.timeout / 4)
                {
                    return Wait::sleep(pause).then_poll(state.stored()).into_output();
                }
                sleep(pause).await;
                continue;
            }
            let json = self.send_round(method, params.clone(), &mut state).await?;
            let kind = field(&json, "resultType").and_then(|kind| serde_json::from_str::<String>(kind).ok());
            let result =
                || serde_json::from_str::<Value>(&json).map_err(|it| ToolError::outcome_unknown(it.to_string()));
            match kind.as_deref() {
                Some("input_required") => {
                    let result = result()?;
                    state.request_state = result["requestState"].as_str().map(str::to_owned);
                    self.take_questions(&mut state, &result).await?;
                    if state.questions.is_empty() {
                        sleep(RestartPolicy::default().pause(state.rounds)).await;
                    }
                    match again.pop_front() {
                        Some((question, response)) if state.questions.front() == Some(&question) => {
                            state.respond(response)
                        }
                        _ => again.clear(),
                    }
                }
                Some("task") => {
                    let result = result()?;
                    let id = result["taskId"].as_str().ok_or(ToolError::outcome_unknown("its task has no id"))?;
                    let task = McpTask::of(id.to_owned(), &result);
                    let pause = task.pause();
                    state = RoundState { origin: state.origin, task: Some(task), ..RoundState::default() };
                    if self.context.can_park {
                        // At once, since only a task whose id is stored is found again after a crash.
                        return Wait::sleep(pause).then_poll(state.stored()).into_output();
                    }
                }
                Some(NOT_HELD) if may_repeat && state.ticket().is_some() => {
                    (again, state.request_state) = (std::mem::take(&mut state.answered).into(), None);
                }
                Some(NOT_HELD) => return Err(ended_while_asking()),
                None | Some("complete") => return finish(&json),
                Some(_) => {
                    return Err(ToolError::outcome_unknown("the server gave a kind of result that is not known"));
                }
            }
        }
    }

    /// Stops what a cancelled call has left on the server.
    pub(super) async fn cancel(&self, stored: &Value) -> Result<(), ToolError> {
        let state = RoundState::of(stored).unwrap_or_default();
        let sent = match (&state.task, state.ticket()) {
            (Some(task), _) => self.send("tasks/cancel", json!({ "taskId": task.id })).await,
            (None, Some(ticket)) => self.send("tools/call", json!({ "requestState": ticket })).await,
            (None, None) => return Ok(()),
        };
        match sent {
            // The server has no such task, or it has ended.
            Err(CallError::Failed(refusal)) if !refusal.is_outcome_unknown() => Ok(()),
            sent => sent.map(drop).map_err(CallError::into_tool_error),
        }
    }

    /// One request, and the JSON of its result.
    pub(super) async fn send(&self, method: &'static str, params: Value) -> Result<String, CallError> {
        let connector =
            self.connectors.of(self.context).await.map_err(|error| CallError::TryLater(error.to_string()))?;
        let request = Arc::new((params, self.context.clone()));
        let call = StartCall::new(move |client| {
            let request = request.clone();
            async move { client.request(method, request.0.clone(), &request.1).await }.boxed()
        });
        connector.call(call).await
    }

    async fn send_round(
        &self,
        method: &'static str,
        mut params: Value,
        state: &mut RoundState,
    ) -> Result<String, ToolError> {
        if !state.responses.is_empty() {
            params["inputResponses"] = std::mem::take(&mut state.responses).into();
        }
        state.request_state.iter().for_each(|echo| params["requestState"] = echo.as_str().into());
        self.send(method, params).await.map_err(|error| match error {
            CallError::NotSent(_) | CallError::TryLater(_) if state.ticket().is_some() => ended_while_asking(),
            error => error.into_tool_error(),
        })
    }

    fn resumed(&self) -> RoundState {
        let resumed = self.context.resumed().filter(|_| self.context.can_park);
        let resumed = resumed.and_then(|(stored, ended)| Some((RoundState::of(stored)?, ended)));
        let Some((mut state, ended)) = resumed else { return RoundState::default() };
        state.questions.front().map(|it| it.response(ended)).into_iter().for_each(|it| state.respond(it));
        state
    }

    async fn ask(&self, question: &Elicitation, state: &RoundState) -> Result<Output, ToolError> {
        if !self.context.can_park {
            let why = "The server has a question for a person, which only a run can ask.";
            return Err(self.give_up(state, ToolError::new(why)).await);
        }
        let wait = question.wait(&self.connectors.settings.name);
        // The last answer sends the request again, and that may be the write.
        let only_reads = state.task.is_some() || state.questions.len() > 1;
        if only_reads { wait.then_poll(state.stored()) } else { wait.then_resume(state.stored()) }.into_output()
    }

    async fn take_questions(&self, state: &mut RoundState, result: &Value) -> Result<(), ToolError> {
        let Err(error) = state.take_questions(result) else { return Ok(()) };
        Err(self.give_up(state, error).await)
    }

    /// Leaves nothing waiting on the server. Work that it had begun may be half done.
    async fn give_up(&self, state: &RoundState, error: ToolError) -> ToolError {
        let _ = self.cancel(&state.stored()).await;
        if state.is_under_way() {
            ToolError::outcome_unknown(format!("it was given up ({})", error.message()))
        } else {
            error
        }
    }

    /// The task's result if it has one. Otherwise `state` says what to wait for.
    async fn poll(&self, state: &mut RoundState) -> Result<Option<String>, ToolError> {
        let Some(task) = &mut state.task else { return Ok(None) };
        let look = async {
            if !state.responses.is_empty() {
                match self.send("tasks/update", json!({ "taskId": task.id, "inputResponses": state.responses })).await {
                    // It may have had them before a crash. If its status still shows those questions, they are asked again.
                    Err(CallError::Failed(refusal)) if !refusal.is_outcome_unknown() => {
                        state.answered.retain(|(question, _)| !state.responses.contains_key(&question.key));
                    }
                    sent => drop(sent?),
                }
                state.responses.clear();
            }
            self.send("tasks/get", json!({ "taskId": task.id })).await
        };
        let looked = timeout(self.connectors.settings.timeout / 2, look).await;
        let json = match looked.unwrap_or_else(|_| Err(CallError::Lost("it gave no answer".to_owned()))) {
            Ok(json) => json,
            Err(error) => {
                let is_gone = matches!(&error, CallError::Failed(refusal) if !refusal.is_outcome_unknown());
                if is_gone || !self.context.can_park || !task.outlasts_absence() {
                    return Err(ToolError::outcome_unknown(format!("its task could not be followed ({error})")));
                }
                return Ok(None);
            }
        };
        let status: Value = serde_json::from_str(&json).unwrap_or_default();
        let words = status["statusMessage"].as_str().map(|words| plain_text(words, 500));
        *task = McpTask::of(std::mem::take(&mut task.id), &status);
        let why = words.clone().unwrap_or_else(|| "no reason was given".to_owned());
        match status["status"].as_str() {
            Some("completed") => return Ok(Some(field(&json, "result").unwrap_or("{}").to_owned())),
            Some("failed") => {
                let why = status["error"].get("message").map_or(why, answer_text);
                return Err(ToolError::new(format!("The server's task failed: {why}")));
            }
            Some("working") => words.iter().for_each(|words| self.context.progress(words)),
            Some("input_required") => self.take_questions(state, &status).await?,
            Some("cancelled") => {
                return Err(ToolError::outcome_unknown(format!("the server cancelled its task: {why}")));
            }
            _ => return Err(self.give_up(state, ToolError::new("The status of its task could not be read.")).await),
        }
        Ok(None)
    }
}

fn ended_while_asking() -> ToolError {
    ToolError::outcome_unknown("its server asked within the call, and that connection ended before the answer came")
}

/// The JSON of one field, with its digits intact.
fn field<'a>(json: &'a str, wanted: &str) -> Option<&'a str> {
    fields(json)?.into_iter().find(|(name, _)| name == wanted).map(|(_, json)| json)
}
