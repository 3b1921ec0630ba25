//! What every outgoing HTTP client shares.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Shorter than the idle limit of common load balancers, so that a pooled connection is rarely found dead.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// The variables that name a proxy. Some programs read only one spelling.
pub(crate) const PROXY_VARIABLES: &str = "HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy";

/// A client builder with TLS ready and a limit on connecting. The caller sets its own limit on reading.
///
/// It follows no redirect, so that a key goes only to the address it was meant for.
pub(crate) fn client_builder() -> reqwest::ClientBuilder {
    prepare_tls();
    reqwest::Client::builder()
        .user_agent(concat!("greenroom/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
}

/// Why another service cannot be called as it was described. It quotes neither an address nor a value, since
/// either may hold a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EndpointError {
    /// The address is not one for HTTP.
    #[error("its url is not valid; it must start with https:// or http://")]
    InvalidUrl,
    /// The address would send words and keys to another host in the clear.
    #[error("its url is not encrypted; use https, or set `allow_http`")]
    Unencrypted,
    /// The header of this name has a character that HTTP does not allow.
    #[error("its header {0:?} is not valid")]
    InvalidHeader(String),
    /// The key for signing cannot be used.
    #[error(
        "its secret must be `whsec_` and then at least 24 random bytes in Base64, as `openssl rand -base64 32` prints"
    )]
    InvalidSecret,
    /// No client could be made, for this reason.
    #[error("no HTTP client could be made for it: {0}")]
    Client(String),
}

/// `text` as an address that is encrypted or on this machine, unless plain HTTP is allowed.
pub(crate) fn service_url(text: &str, allow_http: bool) -> Result<Url, EndpointError> {
    let url = Url::parse(text.trim()).map_err(|_| EndpointError::InvalidUrl)?;
    match url.scheme() {
        "https" => Ok(url),
        "http" if allow_http || url.host_str().is_some_and(is_loopback) => Ok(url),
        "http" => Err(EndpointError::Unencrypted),
        _ => Err(EndpointError::InvalidUrl),
    }
}

/// A [client builder](client_builder) for the service at `url`. A service on this machine is reached without a proxy.
pub(crate) fn client_builder_for(url: &Url) -> reqwest::ClientBuilder {
    if url.host_str().is_some_and(is_loopback) { client_builder().no_proxy() } else { client_builder() }
}

/// A client for the service at `url`, whose requests end after `timeout`.
pub(crate) fn client_for(url: &Url, timeout: Duration) -> Result<reqwest::Client, EndpointError> {
    client_builder_for(url).timeout(timeout).build().map_err(|error| EndpointError::Client(cause(&error)))
}

/// A header whose value is kept out of logs.
pub(crate) fn sensitive_header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), EndpointError> {
    let parsed = name.trim().parse().ok().zip(HeaderValue::from_str(value.trim()).ok());
    let (header, mut value) = parsed.ok_or_else(|| EndpointError::InvalidHeader(name.to_owned()))?;
    value.set_sensitive(true);
    Ok((header, value))
}

/// At most `limit` bytes of the body, and whether there was more.
pub(crate) async fn read_body(mut response: reqwest::Response, limit: usize) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        if body.len() > limit {
            body.truncate(limit);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// The innermost cause, since the outer ones only say that a request failed.
pub(crate) fn cause(error: &reqwest::Error) -> String {
    let chain = std::iter::successors(Some(error as &dyn std::error::Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

/// Whether `host`, as a URL writes it, is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

/// `text` as a browser writes it in `Origin`, if it names one site and no more.
#[cfg(any(feature = "server", feature = "config"))]
pub(crate) fn origin(text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|_| !text.contains('*'))?;
    let origin = url.origin().ascii_serialization();
    (url.as_str().strip_suffix('/') == Some(&origin)).then_some(origin)
}

/// Lets any HTTP client be built, also by another crate.
pub(crate) fn prepare_tls() {
    // This fails only if the host has installed a provider of its own, which is then the one to use.
    let _ = crypto().install_default();
}

/// The cryptography behind every TLS connection.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
pub(crate) fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}
