//! From a URL to the settings of a connection. Nothing here repeats the URL, which may hold a password.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::StoreError;

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a silent network may leave a connection looking alive.
const SILENCE: Duration = Duration::from_secs(15);

pub(super) fn settings(url: &str) -> Result<(Config, MakeRustlsConnect), StoreError> {
    let malformed = || {
        StoreError::Other(
            "cannot read the PostgreSQL URL; write postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE, check the \
             names of the options, and percent-encode any @, / or ? in the password"
                .into(),
        )
    };
    let (_, rest) = url.trim().split_once("://").ok_or_else(malformed)?;
    let (login, place) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
    // Part of a password with a bare @ would be taken for the host or user, and show up in the server's messages.
    if place.contains('@') || login.contains("password=") {
        return Err(malformed());
    }

    // The driver knows neither of libpq's two ways to ask for a verified server.
    let (place, options) = place.split_once('?').unwrap_or((place, ""));
    let (mut kept, mut roots) = (Vec::new(), None);
    for option in options.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full")) => kept.push("sslmode=require"),
            Some(("sslrootcert", "system")) => {}
            Some(("sslrootcert", path)) => {
                roots = Some(PathBuf::from(&*percent_encoding::percent_decode_str(path).decode_utf8_lossy()))
            }
            _ => kept.push(option),
        }
    }
    let mut config: Config =
        format!("postgres://{login}{place}?{}", kept.join("&")).parse().map_err(|_| malformed())?;

    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("greenroom");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(SILENCE).keepalives_idle(SILENCE);
    }
    let tls = tls(config.get_ssl_mode(), roots.as_deref())?;
    Ok((config, MakeRustlsConnect::new(tls)))
}

/// Whenever TLS is used, the server's certificate and name are checked.
fn tls(mode: SslMode, roots: Option<&Path>) -> Result<ClientConfig, StoreError> {
    let builder =
        ClientConfig::builder_with_provider(crate::util::http::crypto().into()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| StoreError::Other(format!("cannot set up TLS: {error}")))?;
    let mut trusted = RootCertStore::empty();
    if let Some(path) = roots {
        let unreadable = |why: &dyn std::fmt::Display| {
            let path = path.display();
            StoreError::Other(format!("cannot use sslrootcert {path}: {why}; it must be a PEM file of certificates"))
        };
        let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        trusted.add_parsable_certificates(certificates.map_err(|error| unreadable(&error))?);
        if trusted.is_empty() {
            return Err(unreadable(&"it holds no certificate"));
        }
    } else if mode != SslMode::Disable {
        match builder.clone().with_platform_verifier() {
            Ok(system) => return Ok(system.with_no_client_auth()),
            // A server without TLS can still be used, and any other fails its check.
            Err(error) => tracing::debug!(%error, "the system has no root certificates"),
        }
    }
    Ok(builder.with_root_certificates(trusted).with_no_client_auth())
}
