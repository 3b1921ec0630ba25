//! How a request proves whose it is.

use std::sync::Arc;

use async_trait::async_trait;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::{ModelError, ModelErrorKind};
use crate::Secret;

/// A proof of identity that is worked out for each request, such as a token that expires or a signature.
///
/// ```
/// use greenroom::model::{Credential, ModelError, OutgoingRequest};
///
/// struct Vault;
///
/// #[greenroom::async_trait]
/// impl Credential for Vault {
///     async fn authorize(&self, request: &mut OutgoingRequest<'_>) -> Result<(), ModelError> {
///         request.set_bearer_token("a token that is still valid")
///     }
/// }
/// ```
#[async_trait]
#[auto_impl::auto_impl(Arc)]
pub trait Credential: Send + Sync + 'static {
    /// Adds its headers. It is called before every attempt, so it should keep whatever is slow to get.
    ///
    /// After a [`Transient`](ModelErrorKind::Transient) error, it is asked again as the provider would be.
    async fn authorize(&self, request: &mut OutgoingRequest<'_>) -> Result<(), ModelError>;
}

/// A POST request that is about to be sent.
#[derive(derive_more::Debug)]
#[debug("OutgoingRequest {{ .. }}")]
pub struct OutgoingRequest<'a> {
    pub(super) url: &'a Url,
    body: &'a [u8],
    pub(super) headers: HeaderMap,
    pub(super) secrets: Vec<Secret>,
}

impl<'a> OutgoingRequest<'a> {
    pub(super) fn new(url: &'a Url, body: &'a [u8], headers: HeaderMap) -> Self {
        Self { url, body, headers, secrets: Vec::new() }
    }

    /// Its whole address.
    pub fn url(&self) -> &'a str {
        self.url.as_str()
    }

    /// Its body, exactly as it will be sent.
    pub fn body(&self) -> &'a [u8] {
        self.body
    }

    /// Sets a header whose value is no secret.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), ModelError> {
        insert(&mut self.headers, name, value).map_err(|reason| ModelError::new(ModelErrorKind::Permanent, reason))
    }

    /// Sets a header whose value is masked if the provider repeats it.
    pub fn set_secret_header(&mut self, name: &str, value: impl Into<Secret>) -> Result<(), ModelError> {
        let value = self.secrets.push_mut(value.into()).clone();
        self.set_header(name, value.expose())
    }

    /// Sets the `Authorization` header to a bearer token, which is masked if the provider repeats it.
    pub fn set_bearer_token(&mut self, token: impl Into<Secret>) -> Result<(), ModelError> {
        let token = self.secrets.push_mut(Secret::new(token.into().expose().trim()));
        let value = format!("Bearer {}", token.expose());
        self.set_header("authorization", &value)
    }
}

/// Sets a header that is kept out of logs, or says what is wrong with it.
pub(super) fn insert(headers: &mut HeaderMap, name: &str, value: &str) -> Result<(), String> {
    let header = HeaderName::try_from(name).map_err(|_| format!("{name:?} is not a header name"))?;
    let mut value = HeaderValue::try_from(value)
        .map_err(|_| format!("the value for its `{name}` header holds a line break or a control character"))?;
    value.set_sensitive(true);
    headers.insert(header, value);
    Ok(())
}

/// What a provider's requests are sent with.
#[derive(Clone)]
pub(super) enum Auth {
    /// Sent in whichever header the API has for keys.
    Key(Secret),
    /// Sent only as a bearer token.
    Token(Secret),
    PerRequest(Arc<dyn Credential>),
}

impl Auth {
    /// What tells one account from another.
    pub(super) fn identity(&self) -> (&str, *const ()) {
        match self {
            Self::Key(secret) | Self::Token(secret) => (secret.expose(), std::ptr::null()),
            Self::PerRequest(credential) => ("", Arc::as_ptr(credential).cast()),
        }
    }
}
