//! Reading a request's body, within limits on its size, its time, and the memory of all bodies together.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use super::api_error::{ApiError, ApiResult};

/// Room for the largest attachment, a PDF of 20 MiB, in base64.
pub(super) const LARGEST_BODY: usize = 32 << 20;
/// A body up to this size never waits. The limit on connections bounds those.
const SMALL_BODY: usize = 64 << 10;
const ALL_BODIES: usize = 256 << 20;
const SLOWEST_BODY: Duration = Duration::from_secs(60);

/// The memory that one server's large bodies share, counted in bytes.
#[derive(Clone)]
pub(super) struct BodyBudget(Arc<Semaphore>);

impl Default for BodyBudget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(ALL_BODIES)))
    }
}

/// One request's part of the budget.
#[derive(Clone)]
struct BodyShare {
    budget: BodyBudget,
    held: Arc<OnceLock<OwnedSemaphorePermit>>,
}

/// Keeps a request's share until it is answered, since what its body was parsed into lives that long.
pub(super) async fn hold_share(State(budget): State<BodyBudget>, mut request: Request, next: Next) -> Response {
    let share = BodyShare { budget, held: Arc::default() };
    request.extensions_mut().insert(share.clone());
    let response = next.run(request).await;
    drop(share);
    response
}

pub(super) async fn read(request: Request, largest: usize) -> ApiResult<Bytes> {
    let (parts, body) = request.into_parts();
    let share = parts.extensions.get::<BodyShare>().ok_or_else(|| ApiError::internal("the route has no body limit"))?;
    let stated = parts.headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok());
    let stated = stated.or_else(|| usize::try_from(body.size_hint().exact()?).ok());
    if stated.is_some_and(|length| length > largest) {
        return Err(too_large(largest));
    }
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let mut read_past = async |bytes: &mut Vec<u8>, length| {
        while bytes.len() <= length {
            let Some(chunk) = chunks.next().await else { return Ok(false) };
            bytes.extend_from_slice(
                &chunk.map_err(|error| ApiError::bad_request(format!("the body broke off: {error}")))?,
            );
        }
        Ok::<_, ApiError>(true)
    };
    let too_slow = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body took more than a minute to arrive");
    if !timeout(SLOWEST_BODY, read_past(&mut bytes, SMALL_BODY)).await.map_err(too_slow)?? {
        return Ok(bytes.into());
    }

    // All of its room is taken at once, so that half-read bodies cannot wait for each other.
    let room = share.budget.0.clone().acquire_many_owned(stated.unwrap_or(largest) as u32);
    let busy = || ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many large bodies are arriving; try again shortly");
    let mut room = timeout(SLOWEST_BODY, room).await.ok().and_then(Result::ok).ok_or_else(busy)?;
    bytes.reserve_exact(stated.unwrap_or(0).saturating_sub(bytes.len()));
    if timeout(SLOWEST_BODY, read_past(&mut bytes, largest)).await.map_err(too_slow)?? {
        return Err(too_large(largest));
    }
    drop(room.split(room.num_permits().saturating_sub(bytes.len())));
    let _ = share.held.set(room);
    Ok(bytes.into())
}

fn too_large(largest: usize) -> ApiError {
    ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over the limit of {} MiB", largest >> 20))
}
