//! The parts of a request that handlers take. Unlike axum's own extractors, these refuse in JSON.

use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::ParamLocation::Header;
use aide::{OperationInput, OperationIo};
use axum::Json;
use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::access::Requester;
use super::api_error::{ApiError, ApiResult};
use super::openapi::add_text_parameter;
use crate::{RunBuilder, Session, SessionId, TraceParent};

const LONGEST_KEY: usize = 255;

/// The parameters in a request's path.
#[derive(FromRequestParts, OperationIo)]
#[from_request(via(Path), rejection(ApiError))]
#[aide(input_with = "Path<T>", json_schema)]
pub(super) struct PathParams<T>(pub(super) T);

/// The parameters in a request's query.
#[derive(FromRequestParts, OperationIo)]
#[from_request(via(Query), rejection(ApiError))]
#[aide(input_with = "Query<T>", json_schema)]
pub(super) struct QueryParams<T>(pub(super) T);

/// A request's body, within the limits of size and time.
#[derive(OperationIo)]
#[aide(input_with = "Bytes")]
pub(super) struct RawBody(pub(super) Bytes);

impl<S: Send + Sync> FromRequest<S> for RawBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        super::body::read(request, super::body::LARGEST_BODY).await.map(Self)
    }
}

/// A JSON body, whatever its `Content-Type` says.
pub(super) struct JsonBody<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for JsonBody<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> ApiResult<Self> {
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        // Editors and shells on Windows start a file with a byte order mark.
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        // A body that may be null may be left out.
        if let Some(nothing) = bytes.is_empty().then(|| serde_json::from_str("null").ok()).flatten() {
            return Ok(Self(nothing));
        }
        let json = Json::from_bytes(bytes);
        json.map(|json| Self(json.0)).map_err(|refusal| ApiError::new(refusal.status(), refusal.body_text()))
    }
}

impl<T: JsonSchema> OperationInput for JsonBody<T> {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        Json::<T>::operation_input(context, operation);
    }
}

/// The header by which a request that is sent twice takes effect once.
pub(super) struct IdempotencyKey(pub(super) Option<String>);

impl<S: Sync> FromRequestParts<S> for IdempotencyKey {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let requester = Requester::from_request_parts(parts, state).await?;
        let Some(key) = parts.headers.get("idempotency-key") else { return Ok(Self(None)) };
        let invalid = || ApiError::bad_request(format!("Idempotency-Key must be 1 to {LONGEST_KEY} ASCII characters"));
        let key = key.to_str().ok().filter(|key| (1..=LONGEST_KEY).contains(&key.len())).ok_or_else(invalid)?;
        // On a shared instance, one user's key must not stand for another's message.
        Ok(Self(Some(requester.user().map_or_else(|| key.to_owned(), |user| format!("{user}\n{key}")))))
    }
}

impl OperationInput for IdempotencyKey {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        let description = "In one session, a request with the same key takes effect once, and gets the same answer.";
        add_text_parameter(context, operation, Header, "Idempotency-Key", description);
    }
}

/// The headers of a request that starts a run.
pub(super) struct RunHeaders {
    pub(super) key: Option<String>,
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

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let IdempotencyKey(key) = IdempotencyKey::from_request_parts(parts, state).await?;
        // Trace Context says to start a new trace when the header cannot be read.
        let parent = parts.headers.get("traceparent").and_then(|parent| parent.to_str().ok()?.parse().ok());
        Ok(Self { key, parent })
    }
}

impl OperationInput for RunHeaders {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        IdempotencyKey::operation_input(context, operation);
        add_text_parameter(context, operation, Header, "traceparent", "A W3C trace context that the run continues.");
    }
}

/// The id in a session's path.
#[derive(OperationIo)]
#[aide(input_with = "Path<SessionName>")]
pub(super) struct SessionIdInPath(pub(super) SessionId);

#[derive(Deserialize, JsonSchema)]
struct SessionName {
    /// Any 1 to 200 bytes without control characters.
    #[schemars(with = "String")]
    id: SessionId,
}

impl<S: Send + Sync> FromRequestParts<S> for SessionIdInPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let PathParams(SessionName { id }) = PathParams::from_request_parts(parts, state).await?;
        id.check()?;
        Ok(Self(id))
    }
}

/// The session in a request's path. It may not exist, or not for this requester.
#[derive(OperationIo)]
#[aide(input_with = "Path<SessionName>")]
pub(super) struct SessionInPath(pub(super) Session);

impl<S: Send + Sync> FromRequestParts<S> for SessionInPath {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let SessionIdInPath(id) = SessionIdInPath::from_request_parts(parts, state).await?;
        Requester::from_request_parts(parts, state).await?.session(id).await.map(Self)
    }
}
