//! Refusals and faults, as `{"error": text}`.

use std::fmt;
use std::time::Duration;

use aide::OperationIo;
use axum::Json;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;

use super::auth::AuthError;
use crate::store::StoreError;
use crate::store::ledger::HOUR;
use crate::text::excerpt;
use crate::toolbox::FileError;
use crate::{Error, InvalidId, Secret, Settlement, Timestamp};

const LONGEST_MESSAGE: usize = 800;

pub(super) type ApiResult<T> = Result<T, ApiError>;

/// A request that was refused or could not be met.
#[derive(Debug, Serialize, JsonSchema, OperationIo)]
#[aide(output)]
pub(super) struct ApiError {
    #[serde(skip)]
    pub(super) status: StatusCode,
    /// The seconds that a 429 or 503 tells the client to wait.
    #[serde(skip)]
    retry_after: u64,
    /// The cause, and what to do about it.
    pub(super) error: String,
    /// The same text, on a 422 only. Chat clients read it from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    /// On the 409 for a decision or a result: what became of the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    instead: Option<Settlement>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, message: impl fmt::Display) -> Self {
        // It may quote the request, whose fields can be of any length.
        let error = excerpt(&Secret::mask(&message.to_string()), LONGEST_MESSAGE);
        Self {
            status,
            retry_after: 1,
            detail: (status == StatusCode::UNPROCESSABLE_ENTITY).then(|| error.clone()),
            error,
            instead: None,
        }
    }

    pub(super) fn bad_request(message: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn forbidden(message: impl fmt::Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(super) fn internal(message: impl fmt::Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub(super) fn not_found(message: impl fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::InvalidId(_) | Error::InvalidInput(_) | Error::InvalidSchedule(_) => StatusCode::BAD_REQUEST,
            Error::Blocked(_) => StatusCode::FORBIDDEN,
            Error::UnknownSession(_) | Error::UnknownRun(..) => StatusCode::NOT_FOUND,
            Error::UnknownAgent(_)
            | Error::NoRun(_)
            | Error::NotRunning(_)
            | Error::NotPending { .. }
            | Error::ScheduleTaken { .. } => StatusCode::CONFLICT,
            Error::InputTooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Error::QueueFull(_) | Error::OverBudget(_) => StatusCode::TOO_MANY_REQUESTS,
            Error::Failed { .. } => StatusCode::BAD_GATEWAY,
            Error::ShutDown | Error::Store(StoreError::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Store(StoreError::Full(_)) => StatusCode::INSUFFICIENT_STORAGE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let instead = if let Error::NotPending { instead, .. } = error { Some(instead) } else { None };
        // The ledger counts by the hour, so no budget has room again before the next.
        let next_hour = Duration::from_micros(HOUR - Timestamp::now().0 % HOUR);
        let retry_after = if let Error::OverBudget(_) = error { next_hour.as_secs() + 1 } else { 1 };
        Self { instead, retry_after, ..Self::new(status, error) }
    }
}

impl From<AuthError> for ApiError {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::Unauthorized(reason) => Self::new(StatusCode::UNAUTHORIZED, reason),
            AuthError::Forbidden(reason) => Self::forbidden(reason),
            AuthError::Unavailable(_) => {
                tracing::warn!("{}", Secret::mask(&error.to_string()));
                Self::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "credentials cannot be checked now; the server's log says why",
                )
            }
        }
    }
}

impl From<PathRejection> for ApiError {
    fn from(rejection: PathRejection) -> Self {
        Self::bad_request(rejection.body_text())
    }
}

impl From<QueryRejection> for ApiError {
    fn from(rejection: QueryRejection) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, rejection.body_text())
    }
}

impl From<InvalidId> for ApiError {
    fn from(error: InvalidId) -> Self {
        Self::bad_request(error)
    }
}

impl From<FileError> for ApiError {
    fn from(error: FileError) -> Self {
        match error {
            _ if error.is_missing() => Self::not_found(error),
            _ if error.is_forbidden() => Self::forbidden(error),
            _ => Self::bad_request(error),
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        if self.status.is_server_error() {
            tracing::warn!(status = self.status.as_u16(), error = self.error, "a request failed");
        }
        let mut response = (self.status, Json(&self)).into_response();
        if matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from(self.retry_after));
        }
        response
    }
}

/// Runs `work` off the async threads.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> ApiResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(ApiError::internal)
}

/// What was asked for, or nothing if there is no such session.
pub(super) fn if_stored<T>(asked: Result<T, Error>) -> Result<Option<T>, Error> {
    match asked {
        Err(Error::UnknownSession(_)) => Ok(None),
        other => other.map(Some),
    }
}
