//! Recordings, on their way out and in. One that is sent in is read, and not kept.

use axum::Json;
use axum::extract::{FromRequest, Request};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{StepDetail, StepNumber, detail};
use crate::replay::Recording;
use crate::server::route::{ApiError, ApiResult, Describe, Operation, Upload, Url, blocking};
use crate::server::sessions::Named;
use crate::view::Trace;

const JSON_LINES: &str = "application/jsonl";

/// A recording as a request's body.
pub(in crate::server) struct Uploaded(pub(super) Recording);

impl<S: Sync> FromRequest<S> for Uploaded {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let Upload(bytes) = Upload::from_request(request, state).await?;
        blocking(move || Recording::parse(&bytes)).await?.map(Self).map_err(ApiError::bad_request)
    }
}

impl Describe for Uploaded {
    fn describe(operation: &mut Operation<'_>) {
        Upload::describe(operation);
    }
}

pub(in crate::server) struct Exported(Vec<u8>);

impl IntoResponse for Exported {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, JSON_LINES)], self.0).into_response()
    }
}

impl Describe for Exported {
    fn describe(operation: &mut Operation<'_>) {
        operation.response("200", "A header, then one entry to a line.", JSON_LINES, json!({}));
    }
}

pub(in crate::server) async fn export(Named(session): Named) -> ApiResult<Exported> {
    let (recording, mut lines) = (Recording::of(&session).await?, Vec::new());
    blocking(move || recording.write(&mut lines).map(|()| Exported(lines))).await?.map_err(ApiError::internal)
}

pub(in crate::server) async fn trace(Uploaded(recording): Uploaded) -> ApiResult<Json<Trace>> {
    Ok(Json(blocking(move || Trace::of(recording.entries())).await?))
}

pub(in crate::server) async fn step(
    Url(number): Url<StepNumber>,
    Uploaded(recording): Uploaded,
) -> ApiResult<Json<StepDetail>> {
    blocking(move || detail(recording.entries(), number.step)).await?.map(Json)
}
