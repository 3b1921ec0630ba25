//! The HTTP requests that rmcp's transport makes, with their bodies passed through [`wire`].

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, HttpStatusError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use serde_json::json;
use sse_stream::{Sse, SseStream};

use super::content::plain_text;
use super::wire::{self, Incoming, LARGEST_MESSAGE, UNREADABLE};

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

#[derive(Clone)]
pub(super) struct Requests(pub(super) reqwest::Client);

impl StreamableHttpClient for Requests {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        auth: Option<String>,
        headers: Headers,
    ) -> HttpResult<Posted> {
        let mut request = self.0.post(&*uri).headers(headers.into_iter().collect()).body(wire::write(&message));
        request =
            request.header(ACCEPT, "text/event-stream, application/json").header(CONTENT_TYPE, "application/json");
        request = session.iter().fold(request, |request, session| request.header(HEADER_SESSION_ID, &**session));
        let response = auth.iter().fold(request, reqwest::RequestBuilder::bearer_auth).send().await?;
        let (status, new_session) = (response.status(), header(&response, HEADER_SESSION_ID));
        match (status, message) {
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _)
                if let Some(challenge) = header(&response, "www-authenticate") =>
            {
                Err(StreamableHttpError::AuthRequired(AuthRequiredError::new(challenge)))
            }
            (StatusCode::NOT_FOUND, _) if session.is_some() => Err(StreamableHttpError::SessionExpired),
            (StatusCode::ACCEPTED | StatusCode::NO_CONTENT, _) => Ok(Posted::Accepted),
            (_, JsonRpcMessage::Request(request)) => {
                let is_stream =
                    header(&response, "content-type").is_some_and(|kind| kind.to_lowercase().contains("event-stream"));
                if is_stream && status.is_success() {
                    return Ok(Posted::Sse(events(response, request.id), new_session));
                }
                Ok(Posted::Json(answer(response, request.id).await?, new_session))
            }
            _ if status.is_success() => Ok(Posted::Accepted),
            _ => Err(HttpStatusError::new(status.as_u16(), None).into()),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.0.delete_session(uri, session, auth, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> HttpResult<BoxedSseResponse> {
        let events = self.0.get_stream(uri, session, last_event, auth, headers).await?;
        Ok(events.map_ok(|event| in_order(event, None)).boxed())
    }
}

fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

/// The answer in a plain body. It can only belong to the request that was posted, whatever id it gives.
async fn answer(mut response: Response, id: RequestId) -> HttpResult<ServerJsonRpcMessage> {
    let (status, mut body) = (response.status(), Vec::new());
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > LARGEST_MESSAGE {
            return Ok(unreadable(wire::too_large(), id));
        }
    }
    let text = String::from_utf8_lossy(&body);
    let message = if let Incoming::Message(message) = wire::read(&text) { Some(*message) } else { None };
    let is_refused = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::UNAUTHORIZED);
    match message {
        Some(JsonRpcMessage::Error(error)) if !is_refused => Ok(JsonRpcMessage::error(error.error, Some(id))),
        Some(JsonRpcMessage::Response(answer)) if status.is_success() => {
            Ok(JsonRpcMessage::response(answer.result, id))
        }
        _ if status.is_success() => {
            Ok(unreadable(format!("it is no JSON-RPC message: {}", plain_text(&text, 200)), id))
        }
        _ if is_refused || !status.is_client_error() => Err(HttpStatusError::new(status.as_u16(), None).into()),
        _ => Err(StreamableHttpError::UnexpectedServerResponse(
            format!("HTTP {status}: {}", plain_text(&text, 300)).into(),
        )),
    }
}

/// The events that answer the request `id`. A byte that is not UTF-8 costs one character.
fn events(response: Response, id: RequestId) -> BoxedSseResponse {
    let (mut decoder, unparsed) = (encoding_rs::UTF_8.new_decoder_with_bom_removal(), Arc::new(AtomicUsize::new(0)));
    let counted = unparsed.clone();
    let text = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| io::Error::other(error.without_url()))?;
        if counted.fetch_add(chunk.len(), Ordering::Relaxed) > LARGEST_MESSAGE {
            return Err(io::Error::from(io::ErrorKind::FileTooLarge));
        }
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(chunk.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(&chunk, &mut text, false);
        Ok(Bytes::from(text))
    });
    // Some servers leave their last event open.
    let closing = futures::stream::iter([Ok(Bytes::from_static(b"\n\n"))]);
    let events = SseStream::from_bytes_stream(text.chain(closing)).map(move |event| {
        match (event, unparsed.swap(0, Ordering::Relaxed) > LARGEST_MESSAGE) {
            (Err(_), true) => Ok(Sse::default().data(json!(unreadable(wire::too_large(), id.clone())).to_string())),
            (event, _) => event.map(|event| in_order(event, Some(&id))),
        }
    });
    events.boxed()
}

/// An event that is of no use keeps its id, from which a broken stream is resumed.
fn in_order(mut event: Sse, request: Option<&RequestId>) -> Sse {
    event.data = event.data.and_then(|data| match wire::read(&data) {
        Incoming::Message(message) => Some(json!(message).to_string()),
        Incoming::Unaddressed(why) => Some(json!(unreadable(why, request?.clone())).to_string()),
        Incoming::Noise => None,
    });
    event
}

fn unreadable(why: String, id: RequestId) -> ServerJsonRpcMessage {
    JsonRpcMessage::error(ErrorData::new(UNREADABLE, why, None), Some(id))
}
