//! The settings that every outgoing HTTP client shares.

use std::net::IpAddr;
use std::time::Duration;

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

/// Whether `host`, as a URL writes it, is this machine.
pub(crate) fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
}

/// `text` as a browser writes it in `Origin`, if it names one site and no more.
#[cfg(any(feature = "server", feature = "config"))]
pub(crate) fn origin(text: &str) -> Option<String> {
    let url = reqwest::Url::parse(text).ok().filter(|_| !text.contains('*'))?;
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
