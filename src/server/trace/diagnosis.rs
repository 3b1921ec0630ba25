//! Asking the doctor what went wrong.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::recording::RecordingBody;
use crate::RunId;
use crate::doctor::Diagnosis;
use crate::journal::Entry;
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
    diagnose(&server, &session.entries().await?, target).await
}

pub(super) async fn of_recording(
    server: App,
    QueryParams(target): QueryParams<DiagnosisTarget>,
    RecordingBody(recording): RecordingBody,
) -> ApiResult<Json<Diagnosis>> {
    diagnose(&server, recording.entries(), target).await
}

async fn diagnose(server: &Server, entries: &[Arc<Entry>], target: DiagnosisTarget) -> ApiResult<Json<Diagnosis>> {
    let missing = || ApiError::new(StatusCode::CONFLICT, "this server has no model to diagnose with");
    Ok(Json(server.doctor.as_ref().ok_or_else(missing)?.diagnose(entries, target.run).await?))
}
