//! Recordings, on their way out and in. One that is sent in is read, and not kept.

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::step::{StepDetail, StepNumber, detail};
use crate::replay::Recording;
use crate::server::api_error::{ApiError, ApiResult, blocking};
use crate::server::extract::{PathParams, RawBody, SessionInPath};
use crate::server::openapi::{Describe, Operation};
use crate::view::Trace;

const JSON_LINES: &str = "application/jsonl";

/// A recording as a request's body.
pub(in crate::server) struct RecordingBody(pub(super) Recording);

impl<S: Sync> FromRequest<S> for RecordingBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        blocking(move || Recording::parse(&bytes)).await?.map(Self).map_err(ApiError::bad_request)
    }
}

impl Describe for RecordingBody {
    fn describe(operation: &mut Operation<'_>) {
        RawBody::describe(operation);
    }
}

pub(in crate::server) struct RecordingFile(Vec<u8>);

impl IntoResponse for RecordingFile {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, JSON_LINES)], self.0).into_response()
    }
}

impl Describe for RecordingFile {
    fn describe(operation: &mut Operation<'_>) {
        operation.response("200", "A header, then one entry to a line.", JSON_LINES, json!({}));
    }
}

pub(in crate::server) async fn export(SessionInPath(session): SessionInPath) -> ApiResult<RecordingFile> {
    let (recording, mut lines) = (Recording::of(&session).await?, Vec::new());
    blocking(move || recording.write(&mut lines).map(|()| RecordingFile(lines))).await?.map_err(ApiError::internal)
}

pub(in crate::server) async fn trace(RecordingBody(recording): RecordingBody) -> ApiResult<Json<Trace>> {
    Ok(Json(blocking(move || Trace::of(recording.entries())).await?))
}

pub(in crate::server) async fn step(
    PathParams(number): PathParams<StepNumber>,
    RecordingBody(recording): RecordingBody,
) -> ApiResult<Json<StepDetail>> {
    blocking(move || detail(recording.entries(), number.step)).await?.map(Json)
}
