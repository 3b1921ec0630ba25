//! One call of an agent by an MCP client, from the start of its run to its result.

use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, InputResponses, ProgressNotificationParam};
use rmcp::service::RequestContext;
use serde_json::json;

use super::approvals;
use crate::journal::Event;
use crate::text::answer_text;
use crate::{BoxError, Error, Pending, PendingKind, Report, Run, Status, Update};

/// Well within the minute after which clients give up on a silent server.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// A call returns rather than stay through a longer sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct ServedCall<'a> {
    run: &'a Run,
    context: &'a RequestContext<RoleServer>,
    notices: f64,
    pub(super) shows_form: bool,
}

impl<'a> ServedCall<'a> {
    pub(super) fn new(run: &'a Run, context: &'a RequestContext<RoleServer>) -> Self {
        Self { run, context, notices: 0.0, shows_form: false }
    }

    /// Follows the run until it has ended, or waits for something that the client cannot be asked for.
    pub(super) async fn settle(&mut self, mut responses: Option<InputResponses>) -> Result<CallToolResponse, BoxError> {
        let (run, context) = (self.run, self.context);
        loop {
            let report = tokio::select! {
                biased;
                () = self.report_progress() => run.until_parked_beyond(LONGEST_SLEEP).await?,
                report = run.until_asleep_beyond(LONGEST_SLEEP) => report?,
            };
            let calls = approvals::askable(run.session(), &report, context);
            let responses = match responses.take() {
                _ if calls.is_empty() => return Ok(result_of(&report).into()),
                Some(responses) => Some(responses),
                None if approvals::is_asked_by_result(context) => {
                    return Ok(approvals::input_required(run, &calls)?.into());
                }
                None => self.ask(&calls).await?,
            };
            if let Some(responses) = responses
                && !approvals::decide(run.session(), &calls, &responses).await?
            {
                return Ok(result_of(&run.until_parked_beyond(LONGEST_SLEEP).await?).into());
            }
        }
    }

    /// The person's responses, unless the calls are settled in some other way first.
    async fn ask(&mut self, calls: &[&Pending]) -> Result<Option<InputResponses>, Error> {
        let mut asking = std::pin::pin!(approvals::ask_within_call(calls, self.context));
        self.shows_form = true;
        let responses = loop {
            if let Ok(responses) = tokio::time::timeout(LONGEST_SILENCE, &mut asking).await {
                break Some(responses);
            }
            if approvals::still_pending(self.run.session(), calls).await?.is_empty() {
                break None;
            }
            self.notify("Waiting for approval").await;
        };
        self.shows_form = false;
        Ok(responses)
    }

    /// Tells a client that asked for progress of the session at once, of each call, and every few seconds that the run goes
    /// on. Many clients time out without that, and one that does can still collect the result by the session.
    async fn report_progress(&mut self) {
        if self.context.meta.get_progress_token().is_none() {
            return;
        }
        let (mut updates, mut beat) = (self.run.updates(), tokio::time::interval(LONGEST_SILENCE));
        beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            let doing = tokio::select! {
                biased;
                _ = beat.tick() => "Working".to_owned(),
                update = updates.next() => match update.as_ref().map(Update::event) {
                    Some(Some(Event::CallStarted { tool, .. })) => format!("Calling {tool}"),
                    Some(_) => continue,
                    None => return,
                },
            };
            self.notify(&doing).await;
        }
    }

    async fn notify(&mut self, doing: &str) {
        let Some(token) = self.context.meta.get_progress_token() else { return };
        self.notices += 1.0;
        let message = format!("{doing} (session: {})", self.run.session().id());
        let notice = ProgressNotificationParam::new(token, self.notices).with_message(message);
        let _ = self.context.peer.notify_progress(notice).await;
    }
}

/// A result from outside, unlike the answer to a question, is not the calling model's to give.
pub(super) fn is_question(call: &Pending) -> bool {
    call.kind == PendingKind::Result && &*call.tool == "ask_user"
}

/// What a waiting run needs, and how it is given.
fn needs_of(Report { session, pending, .. }: &Report) -> String {
    if let Some(question) = pending.iter().find(|call| is_question(call)) {
        return format!(
            "The run is paused, because it has a question for the user: {}\nAsk them. Then call this tool with the \
             session and their `answer`.",
            question.arguments
        );
    }
    let calls: String =
        pending.iter().map(|call| format!("\n- {} {}: {}", call.tool, call.arguments, call.reason)).collect();
    let session = session.shell_words();
    let (need, how) = match pending.iter().any(|call| call.kind == PendingKind::Approval) {
        true => {
            ("a person's approval", format!("approve or deny them, for example with `greenroom approve {session}`"))
        }
        false => ("their results", format!("give those, for example with `greenroom answer {session} TEXT`")),
    };
    format!(
        "The run is paused, because these calls need {need}:{calls}\nAsk the user to {how}. Then call this tool with \
         only the session."
    )
}

/// Only an answer is a success. No tool approves a call, since the caller is a model and an approval is a person's.
fn result_of(report: &Report) -> CallToolResult {
    let session = &report.session;
    let text = match (report.status, &report.error) {
        (Status::Completed, _) => report.output.as_ref().map(answer_text).unwrap_or_default(),
        (_, Some(failure)) => format!("The run failed ({}): {failure}", failure.kind),
        (Status::Cancelled, _) => "The run was cancelled.".to_owned(),
        (Status::Sleeping, _) => format!(
            "The run is parked: it waits for a time, a signal or another agent{}. Later, call this tool with only the \
             session.",
            report.wake_at.map(|time| format!(", until {time} at most")).unwrap_or_default()
        ),
        _ => needs_of(report),
    };
    let content = vec![ContentBlock::text(text), ContentBlock::text(format!("session: {session}"))];
    let completed = report.status == Status::Completed;
    let mut result = if completed { CallToolResult::success(content) } else { CallToolResult::error(content) };
    result.structured_content = Some(json!(report));
    result
}
