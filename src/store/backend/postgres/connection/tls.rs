//! What the `ssl` options ask of TLS.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use tokio_postgres::config::SslMode;
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use super::options::{ConnectOptions, invalid, is_private};
use super::verify::ServerCheck;
use crate::store::StoreError;

/// `sslmode`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TlsMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl TlsMode {
    pub(super) fn of(options: &ConnectOptions) -> Result<Self, StoreError> {
        let strongest = ("verify-full", Self::VerifyFull);
        if options.get("sslrootcert") == Some("system") {
            // Anyone can have a certificate from a public authority, so only the name proves anything.
            return options
                .choice("sslmode", &[strongest])
                .map_err(|_| invalid("sslmode", "verify-full for sslrootcert=system"));
        }
        let weak = [("prefer", Self::Prefer), ("disable", Self::Disable), ("allow", Self::Allow)];
        options
            .choice("sslmode", &[weak, [("require", Self::Require), ("verify-ca", Self::VerifyCa), strongest]].concat())
    }

    /// What the driver is asked for, and what it is asked for next if the server refuses that.
    pub(super) fn attempts(self) -> &'static [SslMode] {
        match self {
            Self::Disable => &[SslMode::Disable],
            Self::Allow => &[SslMode::Disable, SslMode::Require],
            Self::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Self::Require | Self::VerifyCa | Self::VerifyFull => &[SslMode::Require],
        }
    }
}

pub(super) fn settings(options: &ConnectOptions, mode: TlsMode) -> Result<ClientConfig, StoreError> {
    let minor = |name, usual| {
        let versions = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let named =
            |word: &str| versions.iter().find(|(known, _)| known.eq_ignore_ascii_case(word)).map(|(_, minor)| *minor);
        options.get(name).map_or(Some(usual), named).ok_or_else(|| invalid(name, "TLSv1.2 or TLSv1.3"))
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions: Vec<_> = [(2, &TLS12), (3, &TLS13)]
        .into_iter()
        .filter_map(|(n, version)| allowed.contains(&n).then_some(version))
        .collect();

    let crypto = Arc::new(crate::util::http::crypto());
    let builder = ClientConfig::builder_with_provider(crypto.clone()).with_protocol_versions(&versions);
    let builder =
        builder.map_err(|_| invalid("ssl_max_protocol_version", "at least TLSv1.2, and no less than the minimum"))?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier(options, mode, &crypto)?);
    let sends_certificate =
        options.choice("sslcertmode", &[("allow", true), ("disable", false)])? && mode != TlsMode::Disable;
    let mut settings = match options.file("sslcert", "postgresql.crt").filter(|file| sends_certificate && file.exists())
    {
        Some(file) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity(&file, options, &crypto)?)))
        }
        None => builder.with_no_client_auth(),
    };
    settings.enable_sni = options.get("sslsni").is_none_or(|on| on.starts_with('1'));
    settings.alpn_protocols = vec![b"postgresql".into()];
    Ok(settings)
}

fn verifier(
    options: &ConnectOptions,
    mode: TlsMode,
    crypto: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, StoreError> {
    let algorithms = crypto.signature_verification_algorithms;
    let mut check = ServerCheck {
        authorities: Vec::new(),
        revoked: Vec::new(),
        checks_name: mode == TlsMode::VerifyFull,
        algorithms,
    };
    match options.file("sslrootcert", "root.crt").filter(|file| file != Path::new("system")) {
        _ if mode == TlsMode::Disable => {}
        Some(file) => {
            check.authorities = certificates("sslrootcert", &file)?;
            let in_folder = options.get("sslcrldir").into_iter().flat_map(std::fs::read_dir).flatten().flatten();
            let in_folder = in_folder.map(|entry| entry.path()).collect::<Vec<PathBuf>>();
            for file in options.file("sslcrl", "root.crl").into_iter().chain(in_folder) {
                let lists = CertificateRevocationListDer::pem_file_iter(&file).map_err(unusable("sslcrl", &file))?;
                for list in lists {
                    let list = CertificateList::from_der(&list.map_err(unusable("sslcrl", &file))?);
                    check.revoked.push(list.map_err(unusable("sslcrl", &file))?);
                }
            }
        }
        None if matches!(mode, TlsMode::VerifyCa | TlsMode::VerifyFull) => {
            let system = rustls_platform_verifier::Verifier::new(crypto.clone());
            return Ok(Arc::new(
                system.map_err(|_| invalid("sslrootcert", "a file, since this system has no authorities"))?,
            ));
        }
        None => {}
    }
    Ok(Arc::new(check))
}

/// The client's certificate and key. They are not compared, since the TLS library cannot read every certificate.
fn identity(certificate: &Path, options: &ConnectOptions, crypto: &CryptoProvider) -> Result<CertifiedKey, StoreError> {
    let file = options.file("sslkey", "postgresql.key").ok_or_else(|| invalid("sslkey", "given with sslcert"))?;
    let bytes = std::fs::read(&file).map_err(unusable("sslkey", &file))?;
    if !is_private(&file, 0o037) {
        return Err(unusable("sslkey", &file)("others can read it; run chmod 600 on it"));
    }
    let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    let key = key.and_then(|key| crypto.key_provider.load_private_key(key).ok());
    let key = key.ok_or_else(|| unusable("sslkey", &file)("it must be a private key without a password"))?;
    Ok(CertifiedKey::new(certificates("sslcert", certificate)?, key))
}

fn certificates(option: &str, file: &Path) -> Result<Vec<CertificateDer<'static>>, StoreError> {
    let text =
        std::fs::File::open(file).and_then(|file| crate::text::read(file, 16)).map_err(unusable(option, file))?;
    let all: Vec<_> =
        CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(unusable(option, file))?;
    if all.is_empty() { Err(unusable(option, file)("it holds no certificate in PEM form")) } else { Ok(all) }
}

fn unusable<E: Display>(option: &str, file: &Path) -> impl Fn(E) -> StoreError {
    move |why| StoreError::Other(format!("cannot use {option} {}: {why}", file.display()))
}
