//! One public key of a JWKS.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::signature::{self, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm};
use serde_json::Value;

pub(super) struct PublicKey {
    id: Option<String>,
    /// The only algorithm that it may be used with, if the JWKS names one.
    algorithm: Option<String>,
    material: KeyMaterial,
}

enum KeyMaterial {
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
    /// The names of the curve's one algorithm, and the key.
    Curve(&'static [&'static str], UnparsedPublicKey<Vec<u8>>),
}

impl PublicKey {
    /// The key that `jwk` describes, unless it is not for signatures or is of an unknown kind.
    pub(super) fn read(jwk: &Value) -> Option<Self> {
        let bytes = |name: &str| decode(jwk[name].as_str()?.trim_end_matches('='));
        // Some issuers write a leading zero, which ring refuses.
        let number = |name| Some(bytes(name)?.into_iter().skip_while(|byte| *byte == 0).collect());
        let point = || Some([vec![4], bytes("x")?, bytes("y")?].concat());
        let curve = |names, algorithm: &'static dyn VerificationAlgorithm, key| {
            KeyMaterial::Curve(names, UnparsedPublicKey::new(algorithm, key))
        };
        let material = match (jwk["kty"].as_str()?, jwk["crv"].as_str()) {
            ("RSA", _) => KeyMaterial::Rsa(RsaPublicKeyComponents { n: number("n")?, e: number("e")? }),
            ("EC", Some("P-256")) => curve(&["ES256"], &signature::ECDSA_P256_SHA256_FIXED, point()?),
            ("EC", Some("P-384")) => curve(&["ES384"], &signature::ECDSA_P384_SHA384_FIXED, point()?),
            ("OKP", Some("Ed25519")) => curve(&["EdDSA", "Ed25519"], &signature::ED25519, bytes("x")?),
            _ => return None,
        };
        let is_for_signatures = jwk.get("use").is_none_or(|purpose| purpose == "sig")
            && jwk["key_ops"].as_array().is_none_or(|operations| operations.iter().any(|it| it == "verify"));
        let text = |name: &str| jwk[name].as_str().map(str::to_owned);
        is_for_signatures.then(|| Self { id: text("kid"), algorithm: text("alg"), material })
    }

    /// Whether a token with this `kid` may mean it. One that has none may mean any.
    pub(super) fn is_named(&self, id: Option<&str>) -> bool {
        id.is_none() || id == self.id.as_deref()
    }

    pub(super) fn verifies(&self, algorithm: &str, message: &[u8], signed: &[u8]) -> bool {
        if self.algorithm.as_ref().is_some_and(|own| own != algorithm) {
            return false;
        }
        match &self.material {
            KeyMaterial::Curve(names, key) => names.contains(&algorithm) && key.verify(message, signed).is_ok(),
            KeyMaterial::Rsa(key) => {
                let parameters = match algorithm {
                    "RS256" => &signature::RSA_PKCS1_2048_8192_SHA256,
                    "RS384" => &signature::RSA_PKCS1_2048_8192_SHA384,
                    "RS512" => &signature::RSA_PKCS1_2048_8192_SHA512,
                    "PS256" => &signature::RSA_PSS_2048_8192_SHA256,
                    "PS384" => &signature::RSA_PSS_2048_8192_SHA384,
                    "PS512" => &signature::RSA_PSS_2048_8192_SHA512,
                    _ => return false,
                };
                key.verify(parameters, message, signed).is_ok()
            }
        }
    }
}

pub(super) fn decode(text: &str) -> Option<Vec<u8>> {
    URL_SAFE_NO_PAD.decode(text).ok()
}
