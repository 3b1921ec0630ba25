//! Callers who show a signed JSON Web Token.
//!
//! Signatures are checked with ring directly. The jsonwebtoken crate takes its cryptography from one provider for the
//! whole process, and installing one here would take that choice from the host.

mod key;
mod key_set;

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use ring::hmac;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::key::decode;
use self::key_set::KeySet;
use super::auth::{AuthError, bearer_token};
use super::error::{SHORTEST_SECRET, ServeError};
use crate::types::session_id::check_name;
use crate::{Caller, Secret, Timestamp};

const LONGEST_TOKEN: usize = 16 << 10;
/// How far the issuer's clock may be ahead of ours.
const CLOCK_SKEW: Duration = Duration::from_secs(60);

/// Checks bearer JWTs, and reads their caller: the user from `sub`, and the tenant and roles from two other claims.
///
/// A token must be signed, name this issuer and audience, and have an expiry that has not passed. Clones share their keys.
///
/// ```
/// use greenroom::server::Jwt;
///
/// let jwt = Jwt::with_jwks("https://login.example.com/", "greenroom", "https://login.example.com/keys")?
///     .tenant_claim("org_id")
///     .roles_claim("realm_access.roles");
/// # Ok::<_, greenroom::server::ServeError>(())
/// ```
#[derive(Clone, derive_more::Debug)]
#[debug("Jwt {{ issuer: {issuer:?}, audience: {audience:?}, .. }}")]
#[must_use]
pub struct Jwt {
    issuer: Arc<str>,
    audience: Arc<str>,
    keys: Keys,
    tenant_claim: Option<Arc<str>>,
    roles_claim: Arc<str>,
}

/// The kind of key decides which algorithms count, so a token cannot have a public key taken for a secret.
#[derive(Clone)]
enum Keys {
    Shared(Secret),
    Published(Arc<KeySet>),
}

#[derive(Deserialize)]
struct JwtHeader {
    alg: String,
    kid: Option<String>,
    /// Extensions that a reader must understand. None is understood here.
    crit: Option<Value>,
}

impl Jwt {
    /// For tokens that are signed by HS256 with `secret`, which must have at least 32 bytes.
    pub fn with_secret(issuer: &str, audience: &str, secret: &str) -> Result<Self, ServeError> {
        if secret.len() < SHORTEST_SECRET {
            return Err(ServeError::WeakSecret);
        }
        Ok(Self::new(issuer, audience, Keys::Shared(Secret::new(secret))))
    }

    /// For tokens that are signed with a key from the JWKS at `url`, by RSA, RSA-PSS, ECDSA on P-256 or P-384, or Ed25519.
    ///
    /// The keys are fetched when they are first needed, when they are ten minutes old, and when a token names an unknown
    /// one, though not more than once in five seconds for that. While the JWKS fails, they serve for an hour.
    pub fn with_jwks(issuer: &str, audience: &str, url: &str) -> Result<Self, ServeError> {
        Ok(Self::new(issuer, audience, Keys::Published(Arc::new(KeySet::at(url)?))))
    }

    fn new(issuer: &str, audience: &str, keys: Keys) -> Self {
        Self { issuer: issuer.into(), audience: audience.into(), keys, tenant_claim: None, roles_claim: "roles".into() }
    }

    /// Names the claim that holds the tenant, and refuses tokens that lack it. A dot leads into an object.
    ///
    /// By default it is `tenant`, and a token without that belongs to the default tenant.
    pub fn tenant_claim(self, name: impl Into<Arc<str>>) -> Self {
        Self { tenant_claim: Some(name.into()), ..self }
    }

    /// Names the claim that holds the roles, as a list or as words. A dot leads into an object. The default is `roles`.
    pub fn roles_claim(self, name: impl Into<Arc<str>>) -> Self {
        Self { roles_claim: name.into(), ..self }
    }

    /// The caller of a request with `Authorization: Bearer JWT`. An [authenticator](super::Server::authenticate) of your
    /// own can go on to add data to them.
    pub async fn authenticate(&self, request: &Parts) -> Result<Caller, AuthError> {
        let missing = || AuthError::unauthorized("send a token as `Authorization: Bearer TOKEN`");
        self.verify(bearer_token(&request.headers).ok_or_else(missing)?).await
    }

    /// The caller that `token` names, if it is good.
    pub async fn verify(&self, token: &str) -> Result<Caller, AuthError> {
        let malformed = || refused("is not a JWT");
        let (signed, signature) =
            token.rsplit_once('.').filter(|_| token.len() <= LONGEST_TOKEN).ok_or_else(malformed)?;
        let (header, claims) = signed.split_once('.').ok_or_else(malformed)?;
        let (header, signature) = read_part::<JwtHeader>(header).zip(decode(signature)).ok_or_else(malformed)?;
        if header.crit.is_some() {
            return Err(refused("needs an extension that is not supported"));
        }
        let is_signed = match &self.keys {
            Keys::Shared(secret) => {
                let key = hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes());
                header.alg == "HS256" && hmac::verify(&key, signed.as_bytes(), &signature).is_ok()
            }
            Keys::Published(set) => {
                let keys = set.with_key(header.kid.as_deref()).await?;
                let mut named = keys.iter().filter(|key| key.is_named(header.kid.as_deref()));
                named.any(|key| key.verifies(&header.alg, signed.as_bytes(), &signature))
            }
        };
        if !is_signed {
            return Err(refused("is not signed with a key and an algorithm that this server accepts"));
        }
        let claims = read_part(claims).ok_or_else(malformed)?;
        self.check_validity(&claims, Timestamp::now())?;
        self.caller(&claims)
    }

    fn check_validity(&self, claims: &Value, now: Timestamp) -> Result<(), AuthError> {
        let seconds = |time: Timestamp| Duration::from_micros(time.0).as_secs_f64();
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        let has_begun = |start: &Value| start.as_f64().is_some_and(|start| start <= seconds(now + CLOCK_SKEW));
        Err(refused(match claims["exp"].as_f64() {
            _ if claims["iss"] != *self.issuer => "is from another issuer",
            _ if !audiences.iter().any(|audience| *audience == *self.audience) => "is for another audience",
            None => "has no expiry",
            Some(expiry) if expiry <= seconds(now) => "has expired",
            _ if !claims.get("nbf").is_none_or(has_begun) => "is not valid yet",
            _ => return Ok(()),
        }))
    }

    fn caller(&self, claims: &Value) -> Result<Caller, AuthError> {
        let name_in = |name: &str| {
            let value = claim(claims, name);
            let text = value.as_str().map(str::to_owned).or_else(|| value.as_u64().map(|number| number.to_string()));
            text.filter(|text| check_name(text, "").is_ok()).ok_or_else(|| refused(&format!("has no usable `{name}`")))
        };
        let tenant = match self.tenant_claim.as_deref() {
            None if claims.get("tenant").is_none() => String::new(),
            name => name_in(name.unwrap_or("tenant"))?,
        };
        let roles: Vec<_> = match claim(claims, &self.roles_claim) {
            Value::Array(roles) => roles.iter().filter_map(Value::as_str).collect(),
            Value::String(words) => words.split_whitespace().collect(),
            _ => Vec::new(),
        };
        let roles = roles.into_iter().filter(|role| check_name(role, "").is_ok());
        Ok(roles.fold(Caller::new(name_in("sub")?).tenant(tenant), Caller::role))
    }
}

fn refused(why: &str) -> AuthError {
    AuthError::unauthorized(format!("the token {why}"))
}

fn read_part<T: DeserializeOwned>(part: &str) -> Option<T> {
    serde_json::from_slice(&decode(part)?).ok()
}

/// The name is tried whole first, since some issuers name their claims with URLs.
fn claim<'a>(claims: &'a Value, name: &str) -> &'a Value {
    claims.get(name).unwrap_or_else(|| name.split('.').fold(claims, |inner, part| &inner[part]))
}
