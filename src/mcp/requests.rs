//! The HTTP requests that rmcp's transport makes, with their bodies passed through [`wire`].

use std::borrow::Cow;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response, StatusCode};
use rmcp::model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::common::http_header::HEADER_SESSION_ID;
use rmcp::transport::streamable_http_client::{
    AuthRequiredError, HttpStatusError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use serde_json::json;
use sse_stream::{Sse, SseStream};

use super::McpError;
use super::content::plain_text;
use super::oauth::SignedIn;
use super::wire::{self, Incoming, LARGEST_MESSAGE, UNREADABLE};
use crate::util::http::read_body;

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpResult<T> = Result<T, StreamableHttpError<reqwest::Error>>;

/// The kind of error for a request that the server did not take, for want of a good token.
pub(super) const NO_TOKEN: io::ErrorKind = io::ErrorKind::PermissionDenied;

#[derive(Clone)]
pub(super) struct Requests {
    pub(super) client: reqwest::Client,
    pub(super) login: Option<Arc<SignedIn>>,
}

impl Requests {
    async fn token(&self) -> HttpResult<Option<String>> {
        let Some(login) = &self.login else { return Ok(None) };
        login.token(None).await.map(Some).map_err(no_token)
    }

    /// A server that refuses a token has not read the request, so that is sent once more with a new one.
    async fn send(&self, request: impl Fn() -> RequestBuilder) -> HttpResult<Response> {
        let Some(login) = &self.login else { return Ok(request().send().await?) };
        let mut rejected = None;
        loop {
            let token = login.token(rejected.as_deref()).await.map_err(no_token)?;
            let response = request().bearer_auth(&token).send().await?;
            match (response.status(), header(&response, "www-authenticate")) {
                (StatusCode::UNAUTHORIZED, _) if rejected.is_none() => rejected = Some(token),
                (StatusCode::UNAUTHORIZED, _) => {
                    return Err(no_token(login.refuse("it does not take the user's token")));
                }
                (StatusCode::FORBIDDEN, Some(challenge)) => {
                    let lack = login.lacks_scope(&login.mask(&challenge)).await;
                    return Err(lack.map_or_else(|| HttpStatusError::new(403, None).into(), no_token));
                }
                _ => return Ok(response),
            }
        }
    }
}

fn no_token(error: McpError) -> StreamableHttpError<reqwest::Error> {
    io::Error::new(NO_TOKEN, error).into()
}

fn masked<'a>(text: &'a str, login: Option<&SignedIn>) -> Cow<'a, str> {
    login.map_or(text.into(), |login| login.mask(text).into())
}

impl StreamableHttpClient for Requests {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> HttpResult<Posted> {
        let body = Bytes::from(wire::write(&message));
        let request = || {
            let request = self.client.post(&*uri).headers(headers.clone().into_iter().collect()).body(body.clone());
            let request =
                request.header(ACCEPT, "text/event-stream, application/json").header(CONTENT_TYPE, "application/json");
            session.iter().fold(request, |request, session| request.header(HEADER_SESSION_ID, &**session))
        };
        let response = self.send(request).await?;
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
                    return Ok(Posted::Sse(events(response, request.id, self.login.clone()), new_session));
                }
                Ok(Posted::Json(answer(response, request.id, self.login.as_deref()).await?, new_session))
            }
            _ if status.is_success() => Ok(Posted::Accepted),
            _ => Err(HttpStatusError::new(status.as_u16(), None).into()),
        }
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> HttpResult<()> {
        self.client.delete_session(uri, session, self.token().await?, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> HttpResult<BoxedSseResponse> {
        let (token, login) = (self.token().await?, self.login.clone());
        let events = self.client.get_stream(uri, session, last_event, token, headers).await?;
        Ok(events.map_ok(move |event| in_order(event, None, login.as_deref())).boxed())
    }
}

fn header(response: &Response, name: &str) -> Option<String> {
    Some(response.headers().get(name)?.to_str().ok()?.to_owned())
}

/// The answer in a plain body. It can only belong to the request that was posted, whatever id it gives.
async fn answer(response: Response, id: RequestId, login: Option<&SignedIn>) -> HttpResult<ServerJsonRpcMessage> {
    let status = response.status();
    let (body, false) = read_body(response, LARGEST_MESSAGE).await? else {
        return Ok(unreadable(wire::too_large(), id));
    };
    let text = String::from_utf8_lossy(&body);
    let text = masked(&text, login);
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
fn events(response: Response, id: RequestId, login: Option<Arc<SignedIn>>) -> BoxedSseResponse {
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
            (event, _) => event.map(|event| in_order(event, Some(&id), login.as_deref())),
        }
    });
    events.boxed()
}

/// An event that is of no use keeps its id, from which a broken stream is resumed.
fn in_order(mut event: Sse, request: Option<&RequestId>, login: Option<&SignedIn>) -> Sse {
    event.data = event.data.and_then(|data| match wire::read(&masked(&data, login)) {
        Incoming::Message(message) => Some(json!(message).to_string()),
        Incoming::Unaddressed(why) => Some(json!(unreadable(why, request?.clone())).to_string()),
        Incoming::Noise => None,
    });
    event
}

fn unreadable(why: String, id: RequestId) -> ServerJsonRpcMessage {
    JsonRpcMessage::error(ErrorData::new(UNREADABLE, why, None), Some(id))
}
