//! Requests to the clouds, and credentials that are worked out for each.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::samples::{server, streamed};
use super::*;

/// Gives `token-number-N` to attempt `N`, and fails in the first.
#[derive(Default)]
struct Counting(AtomicUsize);

#[async_trait]
impl Credential for Counting {
    async fn authorize(&self, request: &mut OutgoingRequest<'_>) -> Result<(), ModelError> {
        match self.0.fetch_add(1, Ordering::Relaxed) {
            0 => Err(ModelError::new(ModelErrorKind::Transient, "the vault is asleep")),
            attempt => request.set_bearer_token(format!("token-number-{attempt}\n")),
        }
    }
}

#[tokio::test]
async fn a_credential_is_asked_before_each_attempt_and_shows_in_no_error() {
    let server =
        Server::start([Answer::error(503, "busy", ""), Answer::error(401, "auth", "Bad token-number-2")]).await;
    let model =
        server.provider(Api::OpenAiChat).api_key("replaced").credential(Counting::default()).model("m").unwrap();
    let heard = Heard::default();
    assert!(ask(&model, &heard).await.unwrap_err().message.ends_with("Bad [secret]"));
    assert_eq!(heard.retries.lock()[0], "no credential could be had: the vault is asleep");
    let sent: Vec<_> = server.seen().iter().map(|seen| seen.headers["authorization"].clone()).collect();
    assert_eq!(sent, ["Bearer token-number-1", "Bearer token-number-2"]);
}

#[tokio::test]
async fn each_cloud_gets_its_own_path_and_header() {
    for (preset, api, path, header, value) in [
        ("azure", Api::OpenAiResponses, "/openai/v1/responses", "api-key", "key"),
        ("azure-anthropic", Api::Anthropic, "/anthropic/v1/messages", "api-key", "key"),
        ("bedrock", Api::Anthropic, "/anthropic/v1/messages", "authorization", "Bearer key"),
        ("bedrock-openai", Api::OpenAiResponses, "/openai/v1/responses", "authorization", "Bearer key"),
        ("vertex", Api::Gemini, "/publishers/google/models/m:streamGenerateContent?alt=sse", "x-goog-api-key", "key"),
        (
            "vertex-anthropic",
            Api::Anthropic,
            "/publishers/anthropic/models/m:streamRawPredict",
            "authorization",
            "Bearer key",
        ),
    ] {
        let server = server(api).await;
        ask(&server.preset(preset).api_key("key").model("m").unwrap(), &()).await.unwrap();
        let Seen { path: asked, headers, body, .. } = server.last();
        assert_eq!((&*asked, &*headers[header]), (path, value));
        assert_eq!(headers.contains_key("authorization"), header == "authorization", "{preset}");
        assert_eq!(body.get("model").is_none(), preset.starts_with("vertex"), "{preset}");
        assert_eq!(body.get("anthropic_version").is_some(), preset == "vertex-anthropic", "{preset}");
    }
}

#[tokio::test]
async fn a_signature_covers_the_body_that_is_sent() {
    let server = Server::start([Answer::ok(streamed(Api::Anthropic))]).await;
    let signer = SigV4::new("eu-west-1", "AKIDMADEUP", "made/up+secret").session_token("made-up-token");
    ask(&server.preset("bedrock").credential(signer).model("m").unwrap(), &()).await.unwrap();
    let Seen { headers, text, .. } = server.last();
    assert_eq!(headers["x-amz-content-sha256"], crate::util::digest::short_hash(text.as_bytes(), 32));
    let scope = format!("AKIDMADEUP/{}/eu-west-1/bedrock-mantle/aws4_request", &headers["x-amz-date"][..8]);
    assert!(headers["authorization"].contains(&scope) && headers["x-amz-security-token"] == "made-up-token");
}
