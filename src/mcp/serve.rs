//! Our agents, as the tools of an MCP server.

use std::collections::BTreeMap;
use std::time::Duration;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::McpError;
use super::session::implementation;
use crate::journal::Event;
use crate::text::answer_text;
use crate::tool::{Schema, schema_for};
use crate::{AgentHandle, BoxError, Error, Pending, PendingKind, Report, Run, SessionId, Status, TraceParent, Update};

const MOST_CALLS: usize = 256;
/// Well within the minute after which clients give up on a silent server.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);
/// A call returns rather than stay through a longer sleep.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Offers each agent as a tool of its name on standard input and output, until the client closes them.
///
/// A call is a run, and cancelling the call cancels the run. Runs that are unfinished when the client leaves, or when
/// this future is dropped, go on until the runtime shuts down, and can be resumed. Nothing else may print to stdout.
pub async fn serve_stdio(agents: impl IntoIterator<Item = AgentHandle>) -> Result<(), McpError> {
    let (input, output) = rmcp::transport::io::stdio_pipes();
    serve(agents, input, output).await
}

/// Like [`serve_stdio`], on any pair of streams, such as the halves of a socket.
pub async fn serve(
    agents: impl IntoIterator<Item = AgentHandle>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), McpError> {
    let stop = CancellationToken::new();
    let gone = stop.child_token();
    let ended = gone.clone();
    let input = InspectReader::new(input, move |read| {
        if read.is_empty() {
            ended.cancel();
        }
    });
    let agents = agents.into_iter().map(|agent| (agent.name().to_owned(), agent)).collect();
    match (AgentTools { agents, gone, room: Semaphore::new(MOST_CALLS) }).serve_with_ct((input, output), stop).await {
        Ok(service) => service.waiting().await.map(drop).map_err(|error| McpError::Serve(error.to_string())),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(McpError::Serve(error.to_string())),
    }
}

struct AgentTools {
    agents: BTreeMap<String, AgentHandle>,
    /// Tells the end of the connection from the cancelling of one call; rmcp signals both in the same way.
    gone: CancellationToken,
    room: Semaphore,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AgentArguments {
    /// What the agent should do, with all that it needs to know. Leave it out only to get a session's latest result.
    #[serde(default)]
    task: String,
    /// The session of an earlier result, to continue that conversation. Leave it out to start a new one.
    #[serde(default)]
    session: String,
    /// In place of a task: the user's answer to the question that the session has asked them.
    #[serde(default)]
    answer: String,
}

impl ServerHandler for AgentTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build()).with_server_info(implementation())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = schema_for::<AgentArguments>().as_object().cloned().unwrap_or_default();
        let tools = self.agents.iter().map(|(name, agent)| {
            let description = match agent.definition().described_as() {
                "" => format!("Gives a task to the agent {name}, and returns its answer."),
                description => description.to_owned(),
            };
            rmcp::model::Tool::new(name.clone(), description, schema.clone())
        });
        Ok(ListToolsResult::with_all_items(tools.collect()).with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("there is no agent named {:?}", request.name), None);
        let agent = self.agents.get(&*request.name).ok_or_else(unknown)?;
        let result = match self.run(agent, request.arguments.unwrap_or_default().into(), &context).await {
            Ok(report) => result_of(&report),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}

impl AgentTools {
    async fn run(
        &self,
        agent: &AgentHandle,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Result<Report, BoxError> {
        let arguments = Schema::compile(&schema_for::<AgentArguments>())?.conform(arguments.into())?.to()?;
        let _place = self.room.try_acquire().map_err(|_| format!("{MOST_CALLS} calls are running; try again later"))?;
        let run = start(agent, arguments, context.meta.get_traceparent().and_then(|text| text.parse().ok())).await?;
        let settled = async {
            tokio::select! {
                biased;
                () = report_progress(&run, context) => run.parked_beyond(LONGEST_SLEEP).await,
                report = run.asleep_beyond(LONGEST_SLEEP) => report,
            }
        };
        tokio::select! {
            report = settled => Ok(report?),
            () = context.ct.cancelled() => {
                if !self.gone.is_cancelled() {
                    run.cancel().await?;
                }
                Err("the call was cancelled".into())
            }
        }
    }
}

async fn start(
    agent: &AgentHandle,
    AgentArguments { task, session, answer }: AgentArguments,
    parent: Option<TraceParent>,
) -> Result<Run, Error> {
    let is_new = session.is_empty();
    let session = agent.session(if is_new { SessionId::random() } else { session.into() });
    if !is_new {
        // The store may hold the sessions of agents that are not on offer.
        let summary = session.head().await?.summary;
        if *summary.agent != *agent.name() {
            return Err(Error::UnknownSession(session.id().clone()));
        }
        if !answer.trim().is_empty() {
            let none = || Error::InvalidInput("the session has no open question to answer".to_owned());
            session
                .answer(summary.pending.iter().find(|call| is_question(call)).ok_or_else(none)?.call, answer)
                .await?;
        }
        if task.trim().is_empty() {
            return session.resume().await;
        }
    }
    let run = session.run(task);
    if let Some(parent) = parent { run.trace_parent(parent) } else { run }.start().await
}

/// Tells a client that asked for progress of the session at once, of each call, and every few seconds that the run goes on.
/// Many clients time out without that, and one that does can still collect the result by the session.
async fn report_progress(run: &Run, context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else { return };
    let (mut updates, mut beat) = (run.updates(), tokio::time::interval(LONGEST_SILENCE));
    beat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut sent = 0.0;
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
        sent += 1.0;
        let message = format!("{doing} (session: {})", run.session().id());
        let _ = context
            .peer
            .notify_progress(ProgressNotificationParam::new(token.clone(), sent).with_message(message))
            .await;
    }
}

/// A result from outside, unlike the answer to a question, is not the calling model's to give.
fn is_question(call: &Pending) -> bool {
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
    let calls: String = pending.iter().map(|call| format!("\n- {} {}", call.tool, call.arguments)).collect();
    let (need, how) = match pending.iter().any(|call| call.kind == PendingKind::Approval) {
        true => {
            ("a person's approval", format!("approve or deny them, for example with `greenroom approve {session}`"))
        }
        false => ("their results", format!("give those, for example with `greenroom answer {session}`")),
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
