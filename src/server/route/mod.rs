//! What handlers are built from. Each argument and result both does its work and describes itself, so the OpenAPI
//! spec is read off the handlers' signatures.

mod error;
mod input;
mod output;
mod spec;

pub(super) use error::{ApiError, ApiResult};
pub(super) use input::{Body, Params, Submission, Upload, Url};
pub(super) use output::{Accepted, Done, Events, Frame, StreamSlot};
pub(super) use spec::{Describe, Operation, Routes};

/// Runs `work` off the async threads.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::internal)
}
