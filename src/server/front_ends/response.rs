//! What several protocols answer with.

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{MediaType, Operation};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use crate::server::openapi::{Responses, ok_with};

/// Goes between text that is void and the text that replaces it, for a client that cannot take text back.
pub(super) const STARTS_AGAIN: &str = "\n\n[This reply starts again.]\n\n";

/// JSON or a stream of events, whichever the request asked for.
pub(super) struct JsonOrEvents(Response);

impl JsonOrEvents {
    pub(super) fn of(response: impl IntoResponse) -> Self {
        Self(response.into_response())
    }
}

impl IntoResponse for JsonOrEvents {
    fn into_response(self) -> Response {
        self.0
    }
}

impl OperationOutput for JsonOrEvents {
    type Inner = Self;

    fn inferred_responses(_: &mut GenContext, _: &mut Operation) -> Responses {
        let mut responses = ok_with("application/json", "The protocol's answer, or a stream of its events.");
        for (_, response) in &mut responses {
            response.content.insert("text/event-stream".into(), MediaType::default());
        }
        responses
    }
}

/// `object` without its null fields, which the clients refuse where a field is optional.
pub(super) fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
    object
}
