//! Recordings, on their way out and in. One that is sent in is read, and not kept.

use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::{OperationIo, OperationOutput};
use axum::Json;
use axum::body::Body;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Deserialize;

use super::step::{StepDetail, StepNumber, detail};
use crate::RunId;
use crate::replay::Recording;
use crate::server::api_error::{ApiError, ApiResult, blocking};
use crate::server::body;
use crate::server::extract::{PathParams, QueryParams, RawBody, SessionInPath};
use crate::server::openapi::{Responses, ok_with};
use crate::view::Trace;

const JSON_LINES: &str = "application/jsonl";
/// A journal holds many inputs, each of which may have been as large as any other body.
const LARGEST_RECORDING: usize = 128 << 20;

/// A recording as a request's body.
#[derive(OperationIo)]
#[aide(input_with = "RawBody")]
pub(super) struct RecordingBody(pub(super) Recording);

impl<S: Send + Sync> FromRequest<S> for RecordingBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let bytes = body::read(request, LARGEST_RECORDING).await?;
        blocking(move || Recording::parse(&bytes)).await?.map(Self).map_err(ApiError::bad_request)
    }
}

pub(super) struct RecordingFile(Body);

impl IntoResponse for RecordingFile {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, JSON_LINES)], self.0).into_response()
    }
}

impl OperationOutput for RecordingFile {
    type Inner = Self;

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Responses {
        ok_with(JSON_LINES, "A header, then one entry to a line.")
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ExportedPart {
    /// Only this run, with the conversation that it began from.
    run: Option<RunId>,
}

pub(super) async fn export(
    SessionInPath(session): SessionInPath,
    QueryParams(part): QueryParams<ExportedPart>,
) -> ApiResult<RecordingFile> {
    let pieces = match part.run {
        Some(run) => Recording::of_run(&session, run).await?.into_stream(),
        None => Recording::stream(&session).await?,
    };
    // A fault on the way ends the response short of its last chunk, which a client sees as an error.
    Ok(RecordingFile(Body::from_stream(pieces)))
}

pub(super) async fn trace(RecordingBody(recording): RecordingBody) -> ApiResult<Json<Trace>> {
    Ok(Json(blocking(move || Trace::of(recording.entries())).await?))
}

pub(super) async fn step(
    PathParams(number): PathParams<StepNumber>,
    RecordingBody(recording): RecordingBody,
) -> ApiResult<Json<StepDetail>> {
    blocking(move || Ok(detail(recording.entries(), number.find(&Trace::of(recording.entries()))?))).await?.map(Json)
}
