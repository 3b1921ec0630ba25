//! What handlers are built from. Each argument and result both does its work and describes itself, so the OpenAPI
//! spec is read off the handlers' signatures.

mod error;
mod input;
mod output;
mod spec;

pub(super) use error::{ApiError, ApiResult};
pub(super) use input::{JsonBody, PathParams, QueryParams, RawBody, RunHeaders};
pub(super) use output::{AcceptedJson, Confirmation, EventStream, SseEvent, StreamSlot};
pub(super) use spec::{Describe, Operation, Routes};

/// Runs `work` off the async threads.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::internal)
}
