//! Ending a run's waits: with a decision, a result or a signal.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::approvers::{held, session_to_settle};
use crate::server::App;
use crate::server::access::{OpenTo, Requester};
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::{IdempotencyKey, JsonBody, PathParams, SessionIdInPath, SessionInPath};
use crate::server::fields::WrittenJson;
use crate::server::response::{AcceptedJson, Confirmation};
use crate::server::route_table::Routes;
use crate::types::time::rfc3339;
use crate::view::HeldCall;
use crate::{AnswerBuilder, CallId, DecisionBuilder, RunId, SignalBuilder, Timestamp};

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(
            OpenTo::Approver,
            "/api/sessions/{id}/approvals/{call}",
            history,
            "What a call asked of people, and what became of it",
        )
        .post(OpenTo::Approver, "/api/sessions/{id}/approvals/{call}", decide, "Approve or deny a pending call")
        .post(
            OpenTo::Approver,
            "/api/sessions/{id}/results/{call}",
            answer,
            "Answer a question, or give an external call its result",
        )
        .post(OpenTo::Owner, "/api/sessions/{id}/signals/{name}", signal, "End one wait for a signal, now or later")
}

#[derive(Deserialize, JsonSchema)]
struct CallName {
    /// As in the report's `pending`.
    call: CallId,
}

#[derive(Serialize, JsonSchema)]
struct CallHistory {
    /// One for each time that the call has waited for a decision or a result, the oldest first.
    held: Vec<HeldCall>,
}

async fn history(
    requester: Requester,
    SessionIdInPath(id): SessionIdInPath,
    PathParams(CallName { call }): PathParams<CallName>,
) -> ApiResult<Json<CallHistory>> {
    Ok(Json(CallHistory { held: held(&requester, id, call).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DecisionBody {
    approved: bool,
    /// Why. The model is told the reason for a denial, or for changed arguments.
    reason: Option<String>,
    /// What an approved call runs with, in place of its own arguments.
    arguments: Option<WrittenJson>,
    /// Refuses the decision unless the call belongs to this run.
    run_id: Option<RunId>,
    /// Refuses it unless the call has been waiting since this time.
    #[serde(default, deserialize_with = "rfc3339::deserialize_bound")]
    #[schemars(with = "Option<String>")]
    requested_at: Option<Timestamp>,
    /// The person that the operator speaks for. A caller can name only themselves.
    by: Option<Arc<str>>,
}

async fn decide(
    requester: Requester,
    SessionIdInPath(id): SessionIdInPath,
    PathParams(CallName { call }): PathParams<CallName>,
    JsonBody(body): JsonBody<DecisionBody>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    let (session, run) = session_to_settle(&requester, id, call).await?;
    let reason = body.reason.unwrap_or_default();
    let decision = if body.approved { session.approve(call).reason(reason) } else { session.deny(call, reason) };
    let decision = body.arguments.into_iter().fold(decision, |decision, json| decision.arguments(json.0));
    let decision = requester.name_or(body.by)?.into_iter().fold(decision, DecisionBuilder::by);
    let decision = body.requested_at.into_iter().fold(decision, DecisionBuilder::requested_at);
    body.run_id.or(run).into_iter().fold(decision, DecisionBuilder::in_run).await?;
    Ok(AcceptedJson(Confirmation::new("The decision is stored.")))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ResultBody {
    /// The result: text, or any other JSON.
    #[serde(default, deserialize_with = "even_if_null")]
    #[schemars(with = "Value")]
    output: Option<Box<RawValue>>,
    /// In place of `output`: why there is no result.
    error: Option<String>,
    /// Refuses the result unless the call belongs to this run.
    run_id: Option<RunId>,
    /// Refuses it unless the call has been waiting since this time.
    #[serde(default, deserialize_with = "rfc3339::deserialize_bound")]
    #[schemars(with = "Option<String>")]
    requested_at: Option<Timestamp>,
    /// The person that the operator speaks for. A caller can name only themselves.
    by: Option<Arc<str>>,
}

fn even_if_null<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Box::deserialize(from).map(Some)
}

async fn answer(
    requester: Requester,
    SessionIdInPath(id): SessionIdInPath,
    PathParams(CallName { call }): PathParams<CallName>,
    JsonBody(body): JsonBody<ResultBody>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    let (session, run) = session_to_settle(&requester, id, call).await?;
    let answer = match (body.output, body.error) {
        (Some(output), None) => session.answer(call, output),
        (output, Some(error)) if output.as_ref().is_none_or(|it| it.get() == "null") => {
            session.answer_error(call, error)
        }
        _ => return Err(ApiError::bad_request("a result needs either `output` or `error`")),
    };
    let answer = requester.name_or(body.by)?.into_iter().fold(answer, AnswerBuilder::by);
    let answer = body.requested_at.into_iter().fold(answer, AnswerBuilder::requested_at);
    body.run_id.or(run).into_iter().fold(answer, AnswerBuilder::in_run).await?;
    Ok(AcceptedJson(Confirmation::new("The result is stored.")))
}

#[derive(Deserialize, JsonSchema)]
struct SignalName {
    /// The name that the run waits for.
    name: String,
}

async fn signal(
    server: App,
    requester: Requester,
    SessionInPath(session): SessionInPath,
    PathParams(SignalName { name }): PathParams<SignalName>,
    key: IdempotencyKey,
    JsonBody(data): JsonBody<Option<WrittenJson>>,
) -> ApiResult<AcceptedJson<Confirmation>> {
    if !requester.has_tenant() && !server.owner_signals.contains(&name) {
        session.head().await?;
        return Err(ApiError::forbidden(
            "this signal needs the role `admin`, unless the server lists it as an owner's",
        ));
    }
    key.0.into_iter().fold(session.signal(name, data.map(|json| json.0)), SignalBuilder::key).await?;
    Ok(AcceptedJson(Confirmation::new("The signal is stored.")))
}
