//! Checking a server's certificate by libpq's rules.
//!
//! They differ from the web's. PostgreSQL's manual has people make certificates that are their own authority, that are
//! of version 1, or that name the host only as their subject, and rustls refuses all three.

use std::net::IpAddr;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::crl::CertificateList;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode, EncodeValue};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

/// Of the certificates that a server sends beside its own, no more are looked at.
const MOST_INTERMEDIATES: usize = 4;

#[derive(Debug)]
pub(super) struct ServerCheck {
    /// With none, any certificate will do.
    pub(super) authorities: Vec<CertificateDer<'static>>,
    /// These come from the user's own files, so their signatures need no check.
    pub(super) revoked: Vec<CertificateList>,
    pub(super) checks_name: bool,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

fn parse(certificate: &CertificateDer<'_>) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

fn is_current(certificate: &Certificate, now: UnixTime) -> bool {
    let validity = certificate.tbs_certificate.validity;
    (validity.not_before.to_unix_duration().as_secs()..=validity.not_after.to_unix_duration().as_secs())
        .contains(&now.as_secs())
}

/// How many authorities may stand below this one, if it is one.
fn authority_depth(certificate: &Certificate) -> Option<usize> {
    let (_, constraints) = certificate.tbs_certificate.get::<BasicConstraints>().ok()??;
    constraints.ca.then(|| constraints.path_len_constraint.map_or(usize::MAX, usize::from))
}

/// An algorithm's identifier, as rustls writes it.
fn identifier(algorithm: &impl EncodeValue) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    algorithm.encode_value(&mut bytes).ok().map(|()| bytes)
}

/// Whether `signer`'s key made `signature`, by one of `algorithms`.
fn has_signed<'a>(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    mut algorithms: impl Iterator<Item = &'a &'static dyn SignatureVerificationAlgorithm>,
) -> bool {
    let key = &signer.tbs_certificate.subject_public_key_info;
    algorithms.any(|algorithm| {
        identifier(&key.algorithm).as_deref() == Some(&algorithm.public_key_alg_id())
            && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
    })
}

impl ServerCheck {
    fn has_issued(&self, issuer: &Certificate, certificate: &Certificate) -> bool {
        let wanted = identifier(&certificate.signature_algorithm);
        let algorithms =
            self.algorithms.all.iter().filter(|known| wanted.as_deref() == Some(&known.signature_alg_id()));
        let is_signed = |message: Vec<u8>| has_signed(issuer, &message, certificate.signature.raw_bytes(), algorithms);
        issuer.tbs_certificate.subject == certificate.tbs_certificate.issuer
            && certificate.tbs_certificate.to_der().is_ok_and(is_signed)
    }

    /// Follows the issuers of a certificate that rustls cannot take. One that limits its names is not followed.
    fn check_issuers(&self, own: &Certificate, sent: &[Certificate], now: UnixTime) -> Result<(), CertificateError> {
        let authorities: Vec<_> = self.authorities.iter().flat_map(parse).collect();
        let mut certificate = own;
        for depth in 0..=sent.len() {
            if !is_current(certificate, now) {
                return Err(CertificateError::Expired);
            }
            let issued = |issuer: &&Certificate| {
                let has_no_limits = matches!(issuer.tbs_certificate.get::<NameConstraints>(), Ok(None));
                has_no_limits && is_current(issuer, now) && self.has_issued(issuer, certificate)
            };
            let may_issue = |issuer: &&Certificate| authority_depth(issuer) >= Some(depth);
            let is_old = |root: &&Certificate| root.tbs_certificate.version == Version::V1;
            if authorities.contains(certificate)
                || authorities.iter().filter(|root| may_issue(root) || is_old(root)).any(|root| issued(&root))
            {
                return Ok(());
            }
            certificate = sent.iter().filter(may_issue).find(issued).ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(CertificateError::UnknownIssuer)
    }

    fn is_revoked(&self, Certificate { tbs_certificate: certificate, .. }: &Certificate) -> bool {
        let lists =
            self.revoked.iter().map(|list| &list.tbs_cert_list).filter(|list| list.issuer == certificate.issuer);
        lists
            .flat_map(|list| list.revoked_certificates.iter().flatten())
            .any(|revoked| revoked.serial_number == certificate.serial_number)
    }
}

/// The subject counts only if the certificate has no other name of the host's kind.
fn names(Certificate { tbs_certificate: certificate, .. }: &Certificate, host: &str) -> bool {
    let fits = |name: &[u8]| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, own))) => domain.eq_ignore_ascii_case(own.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    };
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let Ok(others) = certificate.get::<SubjectAltName>() else { return false };
    let mut subject_counts = true;
    for name in others.into_iter().flat_map(|(_, names)| names.0) {
        match name {
            GeneralName::DnsName(name) if fits(name.as_bytes()) => return true,
            GeneralName::IpAddress(own) if address.as_deref() == Some(own.as_bytes()) => return true,
            GeneralName::DnsName(_) => subject_counts &= address.is_some(),
            GeneralName::IpAddress(_) => subject_counts &= address.is_none(),
            _ => {}
        }
    }
    let subject = certificate.subject.0.iter().flat_map(|part| part.0.iter()).find(|part| part.oid == COMMON_NAME);
    subject_counts && subject.is_some_and(|name| fits(name.value.value()))
}

impl ServerCertVerifier for ServerCheck {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.authorities.is_empty() {
            return Ok(ServerCertVerified::assertion());
        }
        let intermediates = &intermediates[..intermediates.len().min(MOST_INTERMEDIATES)];
        let (own, sent) = (parse(certificate)?, intermediates.iter().map(parse).collect::<Result<Vec<_>, _>>()?);
        if own.tbs_certificate.version == Version::V1 || authority_depth(&own).is_some() {
            self.check_issuers(&own, &sent, now)?;
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(self.authorities.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(certificate)?,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if sent.iter().chain([&own]).any(|certificate| self.is_revoked(certificate)) {
            return Err(CertificateError::Revoked.into());
        }
        if self.checks_name && !names(&own, &host.to_str()) {
            return Err(CertificateError::NotValidForName.into());
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme).flat_map(|(_, all)| *all);
        match has_signed(&parse(certificate)?, message, signed.signature(), algorithms) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        verify_tls13_signature_with_raw_key(
            message,
            &key.map_err(|_| CertificateError::BadEncoding)?.into(),
            signed,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
