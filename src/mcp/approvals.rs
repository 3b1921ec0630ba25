//! Asking the person behind an MCP client for approvals. A client shows such a form to its user, never to its model.

use rmcp::RoleServer;
use rmcp::model::{ElicitRequest, InputRequest, InputRequiredResult, InputResponses, ProtocolVersion, ServerRequest};
use rmcp::service::RequestContext;
use serde_json::json;

use crate::text::printable;
use crate::{AgentHandle, BoxError, Error, Pending, PendingKind, Report, Run, RunId, Session, Status};

/// Who is recorded as having decided, unless the agents are served for one user.
const AUTHOR: &str = "mcp-client";

/// The calls of a paused run that this client can be asked about.
pub(super) fn askable<'a>(
    session: &Session,
    report: &'a Report,
    client: &RequestContext<RoleServer>,
) -> Vec<&'a Pending> {
    let has_forms = client.client_capabilities().and_then(|it| it.elicitation).is_some_and(|it| it.supports_form());
    let may_decide = |call: &Pending| match session.node.caller().filter(|caller| caller.user.is_some()) {
        Some(caller) => call.is_for(caller, caller.user.as_deref()),
        // Nothing shows which roles the person has.
        None => call.approvers.is_empty() || call.approvers.iter().any(|role| &**role == "owner"),
    };
    let calls = report.pending.iter().filter(|call| call.kind == PendingKind::Approval && may_decide(call));
    calls.filter(|_| has_forms && report.status == Status::Waiting).collect()
}

/// Whether the client is asked by a result, to which it replies with the same call. Any other is asked within the call.
pub(super) fn is_asked_by_result(client: &RequestContext<RoleServer>) -> bool {
    client.protocol_version().as_ref().is_some_and(|version| !ProtocolVersion::has_initialize(version))
}

/// Its state names the run, and then the session.
pub(super) fn input_required(run: &Run, calls: &[&Pending]) -> Result<InputRequiredResult, BoxError> {
    let requests = calls.iter().map(|call| Ok((key(call), InputRequest::Elicitation(form(call)?))));
    let state = format!("{} {}", run.id(), run.session().id());
    Ok(InputRequiredResult::new(Some(requests.collect::<Result<_, BoxError>>()?), Some(state)))
}

/// The run that a client comes back to, with the state that it was given.
pub(super) async fn asked_run(agent: &AgentHandle, state: &str) -> Result<Run, BoxError> {
    let (run, session) = state.split_once(' ').ok_or("the requestState is not one of this server's")?;
    let (run, session) = (run.parse::<RunId>()?, agent.session(session));
    if *session.head().await?.summary.agent != *agent.name() {
        return Err(Error::UnknownSession(session.id().clone()).into());
    }
    Ok(session.run_handle(run).await?)
}

/// Those of `calls` that still wait, and their run. It may be ahead of the client's own in the session's queue.
pub(super) async fn still_pending<'a>(
    session: &Session,
    calls: &[&'a Pending],
) -> Result<Vec<(RunId, &'a Pending)>, Error> {
    let summary = session.head().await?.summary;
    let waiting = calls.iter().filter(|call| summary.pending.iter().any(|pending| key(pending) == key(call)));
    Ok(waiting.filter_map(|call| Some((summary.run?, *call))).collect())
}

/// A client that fails to answer has decided nothing.
pub(super) async fn ask_within_call(calls: &[&Pending], client: &RequestContext<RoleServer>) -> InputResponses {
    let mut responses = InputResponses::new();
    for call in calls {
        let Ok(form) = form(call) else { continue };
        let Ok(response) = client.peer.send_request(ServerRequest::ElicitRequest(form)).await else { break };
        responses.insert(key(call), json!(response));
    }
    responses
}

/// Makes the decisions that `responses` hold, and says whether to go on. A person who dismissed a form is not asked again.
pub(super) async fn decide(session: &Session, calls: &[&Pending], responses: &InputResponses) -> Result<bool, Error> {
    let mut is_dismissed = false;
    for (run, pending) in still_pending(session, calls).await? {
        let (call, Some(response)) = (pending.call, responses.get(&key(pending))) else { continue };
        let reason = response["content"]["reason"].as_str().unwrap_or_default();
        let decision = match (response["action"].as_str(), response["content"]["approve"].as_bool()) {
            (Some("accept"), Some(true)) => session.approve(call).reason(reason),
            (Some("accept"), Some(false)) | (Some("decline"), _) => session.deny(call, reason),
            _ => {
                is_dismissed = true;
                continue;
            }
        };
        let author = session.node.user().cloned().unwrap_or_else(|| AUTHOR.into());
        match decision.in_run(run).requested_at(pending.requested_at).by(author).await {
            // Someone else was quicker.
            Ok(()) | Err(Error::NotPending { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(!is_dismissed && !responses.is_empty())
}

/// A call that asks a second time, as when its preview has changed, has another key.
fn key(call: &Pending) -> String {
    format!("{}@{}", call.call, call.requested_at.0)
}

fn form(call: &Pending) -> Result<ElicitRequest, serde_json::Error> {
    let Pending { agent, tool, arguments, reason, .. } = call;
    let preview = call.preview.as_ref().map(|preview| format!("\n\n{preview}")).unwrap_or_default();
    let message = format!("The agent {agent} asks to use {tool}. {reason}\n\n{arguments}{preview}");
    let fields = json!({
        "approve": { "type": "boolean", "title": "Approve", "description": "Let this call run." },
        "reason": { "type": "string", "title": "Reason", "description": "The agent is told why a call is refused." },
    });
    let schema = json!({ "type": "object", "properties": fields, "required": ["approve"] });
    let params = json!({ "mode": "form", "message": printable(&message), "requestedSchema": schema });
    serde_json::from_value(params).map(ElicitRequest::new)
}
