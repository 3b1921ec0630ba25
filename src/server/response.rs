//! The JSON that several handlers answer with.

use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::{OperationOutput, openapi};
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use super::openapi::Responses;

/// The answer to a request that is stored, and takes effect in its own time.
pub(super) struct AcceptedJson<T>(pub(super) T);

impl<T: Serialize> IntoResponse for AcceptedJson<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, Json(self.0)).into_response()
    }
}

impl<T: JsonSchema> OperationOutput for AcceptedJson<T> {
    type Inner = T;

    fn inferred_responses(context: &mut GenContext, operation: &mut Operation) -> Responses {
        let response = Json::<T>::operation_response(context, operation);
        Vec::from_iter(response.map(|response| (Some(openapi::StatusCode::Code(202)), response)))
    }
}

/// A plain yes.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Done")]
pub(super) struct Confirmation {
    /// Always `ok`.
    status: &'static str,
    /// What was done.
    message: &'static str,
}

impl Confirmation {
    pub(super) fn new(message: &'static str) -> Self {
        Self { status: "ok", message }
    }
}
