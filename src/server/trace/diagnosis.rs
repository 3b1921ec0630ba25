//! Asking the doctor what went wrong.

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::recording::RecordingBody;
use crate::RunId;
use crate::doctor::{Diagnosis, Doctor};
use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::{QueryParams, SessionInPath};
use crate::server::{App, Server};

#[derive(Deserialize, JsonSchema)]
pub(super) struct DiagnosisTarget {
    /// The root run to diagnose. The default is the latest.
    run: Option<RunId>,
}

pub(super) async fn of_session(
    server: App,
    SessionInPath(session): SessionInPath,
    QueryParams(target): QueryParams<DiagnosisTarget>,
) -> ApiResult<Json<Diagnosis>> {
    Ok(Json(doctor(&server)?.diagnose_session(&session, target.run).await?))
}

pub(super) async fn of_recording(
    server: App,
    requester: Requester,
    QueryParams(target): QueryParams<DiagnosisTarget>,
    RecordingBody(recording): RecordingBody,
) -> ApiResult<Json<Diagnosis>> {
    Ok(Json(requester.own().context().scope(doctor(&server)?.diagnose(recording.entries(), target.run)).await?))
}

fn doctor(server: &Server) -> ApiResult<&Doctor> {
    server
        .doctor
        .as_ref()
        .ok_or_else(|| ApiError::new(StatusCode::CONFLICT, "this server has no model to diagnose with"))
}
