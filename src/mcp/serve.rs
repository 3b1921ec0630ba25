//! Our agents, as the tools of an MCP server.

use std::collections::BTreeMap;

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

use super::served_call::{ServedCall, is_question};
use super::session::implementation;
use super::{McpError, approvals};
use crate::tool::{Schema, schema_for};
use crate::{AgentHandle, BoxError, Error, Run, SessionId, TraceParent};

const MOST_CALLS: usize = 256;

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

#[derive(Default, Deserialize, JsonSchema)]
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
            let description = match agent.definition().get_description() {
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
        let failed = |error: BoxError| CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into();
        Ok(self.run(agent, request, &context).await.unwrap_or_else(failed))
    }
}

impl AgentTools {
    async fn run(
        &self,
        agent: &AgentHandle,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, BoxError> {
        let _place = self.room.try_acquire().map_err(|_| format!("{MOST_CALLS} calls are running; try again later"))?;
        let run = match request.request_state {
            // The client has asked its user, and repeats the call with their answers.
            Some(state) => approvals::asked_run(agent, &state).await?,
            None => {
                let arguments = Value::from(request.arguments.unwrap_or_default());
                let arguments = Schema::compile(&schema_for::<AgentArguments>())?.conform(arguments.into())?.to()?;
                start(agent, arguments, context.meta.get_traceparent().and_then(|text| text.parse().ok())).await?
            }
        };
        let mut call = ServedCall::new(&run, context);
        if let Some(result) = context.ct.run_until_cancelled(call.settle(request.input_responses)).await {
            return result;
        }
        // A client that gives up while its user reads a form has only dismissed the form.
        if !self.gone.is_cancelled() && !call.shows_form {
            run.cancel().await?;
        }
        Err("the call was cancelled".into())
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
