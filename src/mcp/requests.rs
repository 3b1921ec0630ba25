//! rmcp's HTTP client, with one repair.

use std::collections::HashMap;
use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse, StreamableHttpResponseLimits,
};

type Headers = HashMap<HeaderName, HeaderValue>;
type PendingAnswer<T> = Result<T, StreamableHttpError<reqwest::Error>>;

/// Servers refuse an unknown session with an error that has no id. rmcp drops such an error, and the request then waits
/// for ever. On HTTP it can only belong to the request that was posted, so this gives it that request's id.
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
    ) -> PendingAnswer<StreamableHttpPostResponse> {
        let id = if let JsonRpcMessage::Request(request) = &message { Some(request.id.clone()) } else { None };
        let limits = StreamableHttpResponseLimits::default();
        let mut answer = self.0.post_message_with_response_limits(uri, message, session, auth, headers, limits).await?;
        if let StreamableHttpPostResponse::Json(JsonRpcMessage::Error(error), _) = &mut answer {
            error.id = id;
        }
        Ok(answer)
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        auth: Option<String>,
        headers: Headers,
    ) -> PendingAnswer<()> {
        self.0.delete_session(uri, session, auth, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        auth: Option<String>,
        headers: Headers,
    ) -> PendingAnswer<BoxedSseResponse> {
        self.0.get_stream(uri, session, last_event, auth, headers).await
    }
}
