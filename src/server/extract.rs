//! The parts of a request that handlers take.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use futures::StreamExt;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::Server;
use super::api_error::{ApiError, ApiResult};
use super::openapi::{Describe, Operation};
use crate::{RunBuilder, Session, SessionId, TraceParent};

/// Room for the largest attachment, a PDF of 20 MiB, in base64.
const LARGEST_BODY: usize = 32 << 20;
const SLOWEST_BODY: Duration = Duration::from_secs(60);
const LONGEST_KEY: usize = 255;

/// A request's body as it came.
pub(super) struct RawBody(pub(super) Bytes);

impl<S: Sync> FromRequest<S> for RawBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        let too_large = || {
            let message = format!("the body is over the limit of {} MiB", LARGEST_BODY >> 20);
            ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let stated = request.headers().get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
        if stated.is_some_and(|length: usize| length > LARGEST_BODY) {
            return Err(too_large());
        }
        let read = async {
            let (mut chunks, mut body) = (request.into_body().into_data_stream(), Vec::new());
            while let Some(chunk) = chunks.next().await {
                body.extend_from_slice(&chunk.map_err(ApiError::bad_request)?);
                if body.len() > LARGEST_BODY {
                    return Err(too_large());
                }
            }
            Ok(Self(body.into()))
        };
        let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took more than a minute to arrive");
        tokio::time::timeout(SLOWEST_BODY, read).await.map_err(too_slow)?
    }
}

impl Describe for RawBody {
    fn describe(operation: &mut Operation<'_>) {
        operation.body("application/octet-stream", json!({ "type": "string", "format": "binary" }));
    }
}

/// A JSON body.
pub(super) struct JsonBody<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        // Editors and shells on Windows start a file with a byte order mark.
        let json = axum::Json::from_bytes(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes));
        json.map(|json| Self(json.0)).map_err(|refusal| ApiError::new(refusal.status(), refusal.body_text()))
    }
}

impl<T: JsonSchema> Describe for JsonBody<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schema::<T>();
        operation.body("application/json", schema);
    }
}

/// The parameters in a request's path.
pub(super) struct PathParams<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for PathParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|refusal| ApiError::bad_request(refusal.body_text()))
    }
}

impl<T: JsonSchema> Describe for PathParams<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.fields::<T>("path");
    }
}

/// The parameters in a request's query.
pub(super) struct QueryParams<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for QueryParams<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let query = Query::try_from_uri(&parts.uri).map(|query| Self(query.0));
        query.map_err(|refusal| ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, refusal.body_text()))
    }
}

impl<T: JsonSchema> Describe for QueryParams<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.fields::<T>("query");
    }
}

/// The headers of a request that starts a run.
pub(super) struct RunHeaders {
    key: Option<String>,
    parent: Option<TraceParent>,
}

impl RunHeaders {
    pub(super) fn apply(self, mut run: RunBuilder) -> RunBuilder {
        if let Some(key) = self.key {
            run = run.key(key);
        }
        if let Some(parent) = self.parent {
            run = run.trace_parent(parent);
        }
        run
    }
}

impl<S: Sync> FromRequestParts<S> for RunHeaders {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let key = parts.headers.get("idempotency-key").map(|key| {
            let key = key.to_str().ok().filter(|key| (1..=LONGEST_KEY).contains(&key.len())).map(str::to_owned);
            key.ok_or_else(|| {
                ApiError::bad_request(format!("Idempotency-Key must be 1 to {LONGEST_KEY} ASCII characters"))
            })
        });
        // Trace Context says to start a new trace when the header cannot be read.
        let parent = parts.headers.get("traceparent").and_then(|parent| parent.to_str().ok()?.parse().ok());
        Ok(Self { key: key.transpose()?, parent })
    }
}

impl Describe for RunHeaders {
    fn describe(operation: &mut Operation<'_>) {
        operation.text("header", "Idempotency-Key", "In one session, the same key always gives the same run.");
        operation.text("header", "traceparent", "A W3C trace context that the run continues.");
    }
}

/// The session in a request's path. It may not exist.
pub(super) struct SessionInPath(pub(super) Session);

#[derive(Deserialize, JsonSchema)]
struct SessionName {
    /// Any 1 to 200 bytes without control characters.
    #[schemars(with = "String")]
    id: SessionId,
}

impl FromRequestParts<Arc<Server>> for SessionInPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> ApiResult<Self> {
        let PathParams(SessionName { id }) = PathParams::from_request_parts(parts, server).await?;
        id.check()?;
        Ok(Self(server.runtime.session(id)))
    }
}

impl Describe for SessionInPath {
    fn describe(operation: &mut Operation<'_>) {
        PathParams::<SessionName>::describe(operation);
    }
}
