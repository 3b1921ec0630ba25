//! The credentials that a cloud's own tools find on this machine.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, Error, HttpSend, OsEnv, Signer};
use ring::{digest, hmac, signature};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;

use super::SigV4;
use crate::model::{Credential, ModelError, ModelErrorKind, OutgoingRequest};
use crate::util::http::client_builder;

/// A metadata service answers at once where there is one, and not at all elsewhere.
const METADATA_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(30);

/// The credential that a cloud's own tools would use on this machine. It is looked up at the first request, and again
/// before it expires.
#[derive(derive_more::Debug)]
#[debug("DefaultCredential {{ .. }}")]
pub struct DefaultCredential(Chain);

enum Chain {
    Aws { region: String, keys: Signer<reqsign_aws_v4::Credential> },
    Google(Signer<reqsign_google::Credential>),
}

impl DefaultCredential {
    /// Signs requests to Bedrock in `region`, with keys from the environment, the profile (also by single sign-on or an
    /// assumed role), a web identity, or the role of the container or machine.
    pub fn aws(region: impl Into<String>) -> Self {
        Self::aws_in(context(), region.into())
    }

    /// Sends a token for Google's application default credentials: the file that `GOOGLE_APPLICATION_CREDENTIALS`
    /// names, the login of `gcloud`, or the machine's service account.
    pub fn google() -> Self {
        Self::google_in(context())
    }

    fn aws_in(context: Context, region: String) -> Self {
        let unused = reqsign_aws_v4::RequestSigner::new("bedrock", &region);
        Self(Chain::Aws {
            region,
            keys: Signer::new(context, reqsign_aws_v4::DefaultCredentialProvider::new(), unused),
        })
    }

    fn google_in(context: Context) -> Self {
        let signer = reqsign_google::RequestSigner::new("aiplatform");
        Self(Chain::Google(Signer::new(context, reqsign_google::DefaultCredentialProvider::new(), signer)))
    }
}

#[async_trait]
impl Credential for DefaultCredential {
    async fn authorize(&self, request: &mut OutgoingRequest<'_>) -> Result<(), ModelError> {
        match &self.0 {
            Chain::Aws { region, keys } => {
                let remedy =
                    "set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
                let keys = keys.credential_for(None).await.map_err(|error| not_found(&error, remedy))?;
                let signer = SigV4::new(region, keys.access_key_id, keys.secret_access_key);
                keys.session_token.into_iter().fold(signer, SigV4::session_token).authorize(request).await
            }
            Chain::Google(signer) => {
                let remedy = "set GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`";
                // The token is the same for every address.
                let (mut head, ()) = http::Request::new(()).into_parts();
                head.uri = http::Uri::from_static("https://aiplatform.googleapis.com/");
                signer.sign(&mut head, None).await.map_err(|error| not_found(&error, remedy))?;
                let header = head.headers.get("authorization").and_then(|value| value.to_str().ok());
                request.set_bearer_token(header.unwrap_or_default().trim_start_matches("Bearer "))
            }
        }
    }
}

fn not_found(error: &Error, remedy: &str) -> ModelError {
    let kind = if error.is_retryable() { ModelErrorKind::Transient } else { ModelErrorKind::Permanent };
    ModelError::new(kind, format_args!("{error}; {remedy}"))
}

fn context() -> Context {
    Context::new()
        .with_env(OsEnv)
        .with_file_read(reqsign_file_read_tokio::TokioFileRead)
        .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
        .with_http_send(TokenClient)
        .with_crypto(Ring)
}

/// Asks token services through any proxy, and metadata services, which alone speak plain HTTP, directly.
#[derive(Debug)]
struct TokenClient;

impl TokenClient {
    async fn send(&self, request: http::Request<Bytes>) -> reqwest::Result<http::Response<Bytes>> {
        let is_local = request.uri().scheme_str() == Some("http");
        let builder = client_builder().timeout(TIMEOUT);
        let builder = if is_local { builder.no_proxy().connect_timeout(METADATA_CONNECT_TIMEOUT) } else { builder };
        let response = builder.build()?.execute(request.try_into()?).await?;
        let mut answer = http::Response::new(Bytes::new());
        (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
        *answer.body_mut() = response.bytes().await?;
        Ok(answer)
    }
}

impl HttpSend for TokenClient {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, Error> {
        self.send(request).await.map_err(|error| {
            Error::unexpected("the token service was not reached").with_source(error.without_url()).set_retryable(true)
        })
    }
}

/// The cryptography that TLS uses already, in place of a second set of crates.
#[derive(Debug)]
struct Ring;

fn fixed<const N: usize>(bytes: impl AsRef<[u8]>) -> Result<[u8; N], Error> {
    bytes.as_ref().try_into().map_err(|_| Error::unexpected("a digest has the wrong length"))
}

impl CryptoProvider for Ring {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20], Error> {
        fixed(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32], Error> {
        fixed(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20], Error> {
        fixed(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32], Error> {
        fixed(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }

    fn rsa_pkcs1v15_sha256_sign(&self, private_key_pem: &[u8], message: &[u8]) -> Result<Vec<u8>, Error> {
        let unusable = || Error::credential_invalid("the service account's private key is not an RSA key in PKCS #8");
        let key = PrivatePkcs8KeyDer::from_pem_slice(private_key_pem).map_err(|_| unusable())?;
        let key = signature::RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).map_err(|_| unusable())?;
        let (mut signed, random) = (vec![0; key.public().modulus_len()], ring::rand::SystemRandom::new());
        key.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut signed).map_err(|_| unusable())?;
        Ok(signed)
    }
}

#[cfg(test)]
mod tests;
