//! AWS Signature Version 4.

use std::collections::BTreeMap;
use std::time::SystemTime;

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::hmac;

use crate::Secret;
use crate::model::{Credential, ModelError, OutgoingRequest};
use crate::util::digest::short_hash;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~').remove(b'/');

/// Signs each request to Amazon Bedrock with an AWS access key.
///
/// A [`Credential`] of your own whose keys change can make one of these for each request, and pass the request to it.
#[derive(Debug, Clone)]
pub struct SigV4 {
    region: String,
    access_key_id: String,
    secret_access_key: Secret,
    session_token: Option<Secret>,
}

impl SigV4 {
    /// A signer for requests to `region`.
    pub fn new(
        region: impl Into<String>,
        access_key_id: impl Into<String>,
        secret_access_key: impl Into<Secret>,
    ) -> Self {
        let (region, access_key_id) = (region.into(), access_key_id.into());
        Self { region, access_key_id, secret_access_key: secret_access_key.into(), session_token: None }
    }

    /// Sets the token that comes with a temporary key.
    #[must_use]
    pub fn session_token(self, token: impl Into<Secret>) -> Self {
        Self { session_token: Some(token.into()), ..self }
    }

    fn sign(&self, request: &mut OutgoingRequest<'_>, now: SystemTime) -> Result<(), ModelError> {
        let url = request.url;
        let time = humantime::format_rfc3339_seconds(now).to_string().replace(['-', ':'], "");
        let body_hash = short_hash(request.body(), 32);
        request.set_header("x-amz-date", &time)?;
        request.set_header("x-amz-content-sha256", &body_hash)?;
        if let Some(token) = &self.session_token {
            request.set_secret_header("x-amz-security-token", token.clone())?;
        }

        // Other headers are left unsigned, since a proxy may change them.
        let mut headers = BTreeMap::from([("host", url.authority().to_owned())]);
        for (name, value) in &request.headers {
            if name == "content-type" || name == "host" || name.as_str().starts_with("x-amz-") {
                let value = String::from_utf8_lossy(value.as_bytes());
                headers.insert(name.as_str(), value.split_whitespace().collect::<Vec<_>>().join(" "));
            }
        }
        let names = headers.keys().copied().collect::<Vec<_>>().join(";");
        let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
        let pairs = url.query().into_iter().flat_map(|query| query.split('&'));
        let mut pairs: Vec<_> = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        pairs.sort_unstable();
        let query = pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
        // The path is encoded a second time.
        let path = utf8_percent_encode(url.path(), RESERVED);
        let canonical = format!("POST\n{path}\n{query}\n{lines}\n{names}\n{body_hash}");

        let is_runtime = url.host_str().is_some_and(|host| host.contains("bedrock-runtime"));
        let scope = [&time[..8], &self.region, if is_runtime { "bedrock" } else { "bedrock-mantle" }, "aws4_request"];
        let to_sign = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), short_hash(canonical.as_bytes(), 32));
        let secret = format!("AWS4{}", self.secret_access_key.expose()).into_bytes();
        let signature = scope.into_iter().chain([&*to_sign]).fold(secret, |key, text| {
            hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
        });
        let signature: String = signature.iter().map(|byte| format!("{byte:02x}")).collect();
        let (id, scope) = (&self.access_key_id, scope.join("/"));
        let proof = format!("{ALGORITHM} Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
        request.set_header("authorization", &proof)
    }
}

#[async_trait]
impl Credential for SigV4 {
    async fn authorize(&self, request: &mut OutgoingRequest<'_>) -> Result<(), ModelError> {
        self.sign(request, SystemTime::now())
    }
}

#[cfg(test)]
mod tests {
    use reqwest::header::HeaderMap;

    use super::*;

    /// Each signature is the one that `SigV4Auth` of botocore 1.45.11 gave for the same request, keys and time.
    #[test]
    fn signatures_equal_those_of_botocore() {
        let now = humantime::parse_rfc3339("2026-12-30T08:09:10Z").unwrap();
        for (url, body, token, signature) in [
            (
                "https://bedrock-mantle.eu-west-1.api.aws/anthropic/v1/messages",
                "{}",
                None,
                "9e5fd99f711442d81806f7a820fcbde1168d910077d65a0470dc0ca4f36dcefc",
            ),
            (
                "https://bedrock-mantle.eu-west-1.api.aws/openai/v1/responses",
                "{\"input\":\"内\"}",
                Some("made-up/session+token=="),
                "69428bccbb5f2830d5e9a1211ab52a5424049f3515c0c33dea9344181b83825b",
            ),
            (
                "https://bedrock-runtime.eu-west-1.amazonaws.com/model/a.b-v1%3A0/invoke",
                "",
                None,
                "9e24b80335212c775e3d8697421be59fa1b98d5d17dc68a181579f8ff9d1eccb",
            ),
            (
                "https://bedrock-runtime.eu-west-1.amazonaws.com:443/a%20b/c:d@e~f/",
                "[]",
                None,
                "f493070e99df77e8c80e935509ed9b1b94c1538b8be84cac700a373f339d509b",
            ),
            (
                "http://127.0.0.1:8080/v1/messages?b=2&a-b=%2F&a=1&c",
                "{}",
                Some("made-up-token"),
                "b0eeba0fdfe8f13a3521069d3e51af4d63e14e69a7ecbeecdfa42cb7188e5efd",
            ),
            (
                "http://[::1]:8080/v1/messages",
                "{}",
                None,
                "a9feeb2af5afb792eb1c781fd9897f8ea48248bcebe189b7e2580cc35a2eec0a",
            ),
        ] {
            let signer = SigV4::new("eu-west-1", "AKIDMADEUP", "made/up+secret");
            let signer = token.into_iter().fold(signer, |signer, token: &str| signer.session_token(token));
            let url = url.parse().unwrap();
            let mut request = OutgoingRequest::new(&url, body.as_bytes(), HeaderMap::new());
            request.set_header("content-type", "application/json").unwrap();
            signer.sign(&mut request, now).unwrap();
            assert_eq!(
                request.headers["authorization"].to_str().unwrap().rsplit_once('=').unwrap().1,
                signature,
                "{url}"
            );
        }
    }
}
