//! Whether a load balancer should send this process work.

use aide::OperationIo;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use super::App;
use super::access::OpenTo;
use super::route_table::Routes;
use crate::Error;
use crate::store::StoreError;

pub(super) fn routes() -> Routes {
    Routes::new().get(OpenTo::Public, "/health", health, "Whether the process can take input and carry it on")
}

#[derive(Serialize, JsonSchema, OperationIo)]
#[aide(output_with = "Json<Health>")]
struct Health {
    /// `healthy`, or with a 503, `unhealthy`.
    status: &'static str,
    /// What is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
}

impl IntoResponse for Health {
    fn into_response(self) -> Response {
        (self.error.map_or(StatusCode::OK, |_| StatusCode::SERVICE_UNAVAILABLE), Json(self)).into_response()
    }
}

async fn health(server: App) -> Health {
    let fault = server.whole_runtime.health().await.err();
    let told = std::mem::replace(&mut *server.last_fault.lock(), fault.as_ref().map(Error::to_string));
    if let Some(fault) = fault.as_ref().filter(|fault| Some(fault.to_string()) != told) {
        tracing::warn!("the server is unhealthy: {fault}");
    }
    // Anyone may ask, so paths and hosts go only to the log.
    let error = fault.map(|fault| match fault {
        Error::ShutDown => "the server is stopping",
        Error::Store(StoreError::Unavailable(_)) => "the store is unavailable",
        Error::Store(StoreError::Full(_)) => "the store is full",
        _ => "the store cannot be used; the server's log says why",
    });
    Health { status: if error.is_some() { "unhealthy" } else { "healthy" }, error }
}
