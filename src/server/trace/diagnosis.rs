//! Asking the doctor what went wrong.

use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::recording::Uploaded;
use crate::RunId;
use crate::doctor::Diagnosis;
use crate::journal::Entry;
use crate::server::route::{ApiError, ApiResult, Params};
use crate::server::sessions::Named;
use crate::server::{App, Server};

#[derive(Deserialize, JsonSchema)]
pub(in crate::server) struct Patient {
    /// The root run to diagnose. The default is the latest.
    run: Option<RunId>,
}

pub(in crate::server) async fn of_session(
    server: App,
    Named(session): Named,
    Params(patient): Params<Patient>,
) -> ApiResult<Json<Diagnosis>> {
    diagnose(&server, &session.entries().await?, patient).await
}

pub(in crate::server) async fn of_recording(
    server: App,
    Params(patient): Params<Patient>,
    Uploaded(recording): Uploaded,
) -> ApiResult<Json<Diagnosis>> {
    diagnose(&server, recording.entries(), patient).await
}

async fn diagnose(server: &Server, entries: &[Arc<Entry>], patient: Patient) -> ApiResult<Json<Diagnosis>> {
    let missing = || ApiError::new(StatusCode::CONFLICT, "this server has no model to diagnose with");
    Ok(Json(server.doctor.as_ref().ok_or_else(missing)?.diagnose(entries, patient.run).await?))
}
