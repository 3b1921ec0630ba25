//! Bearer JWTs: which are believed, and how an issuer's keys are kept current.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use futures::future::join_all;
use greenroom::server::{AuthError, Jwt, ServeError, Token};
use greenroom::store::MemoryStore;
use greenroom::{Agent, Caller, Runtime, Timestamp};
use parking_lot::Mutex;
use ring::hmac;
use ring::signature::{Ed25519KeyPair, KeyPair};
use serde_json::{Value, json};

use super::client::{Site, refusal, status};
use crate::fixtures::{HOUR, MINUTE, recorder};

const ISSUER: &str = "https://login.test/";
const SECRET: &str = "a-secret-for-the-tests-of-tokens-0123456789";

fn now() -> u64 {
    Timestamp::now().0 / 1_000_000
}

/// Good claims, with `changes`. A null removes one.
fn claims(changes: Value) -> Value {
    let mut claims = json!({ "iss": ISSUER, "aud": "greenroom", "exp": now() + 600, "sub": "ada" });
    let fields = claims.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    claims
}

fn token<S: AsRef<[u8]>>(header: Value, claims: Value, sign: impl FnOnce(&[u8]) -> S) -> String {
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(sign(signed.as_bytes())))
}

fn with_hmac(header: Value, claims: Value, secret: &[u8]) -> String {
    token(header, claims, |signed| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), signed))
}

fn hs256(changes: Value) -> String {
    with_hmac(json!({ "alg": "HS256" }), claims(changes), SECRET.as_bytes())
}

fn shared() -> Jwt {
    Jwt::with_secret(ISSUER, "greenroom", SECRET).unwrap()
}

fn pair(key: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[key; 32]).unwrap()
}

fn jwk(key: u8) -> Value {
    json!({ "kty": "OKP", "crv": "Ed25519", "kid": key.to_string(), "x": URL_SAFE_NO_PAD.encode(pair(key).public_key()) })
}

fn signed_by(key: u8) -> String {
    token(json!({ "alg": "EdDSA", "kid": key.to_string() }), claims(json!({})), |signed| pair(key).sign(signed))
}

/// A JWKS on loopback.
struct Issuer {
    /// Its keys, or null while it is failing, and how often it has been asked.
    state: Arc<Mutex<(Value, usize)>>,
    jwt: Jwt,
    _site: Site,
}

impl Issuer {
    async fn with(keys: Value) -> Self {
        let state = Arc::new(Mutex::new((keys, 0)));
        let shared = state.clone();
        let answer = move || {
            let (keys, fetches) = &mut *shared.lock();
            *fetches += 1;
            let set = (!keys.is_null()).then(|| axum::Json(json!({ "keys": keys })));
            std::future::ready(set.ok_or(StatusCode::BAD_GATEWAY))
        };
        let router = axum::Router::new().route("/keys", axum::routing::get(answer));
        let site = Site::serving(Runtime::new(MemoryStore::new()), router).await;
        Self { state, jwt: Jwt::with_jwks(ISSUER, "greenroom", &format!("{}/keys", site.url)).unwrap(), _site: site }
    }

    fn publish(&self, keys: Value) {
        self.state.lock().0 = keys;
    }

    fn fetches(&self) -> usize {
        self.state.lock().1
    }

    async fn accepts(&self, token: &str) -> bool {
        match self.jwt.verify(token).await {
            Err(AuthError::Unauthorized(_)) => false,
            verdict => verdict.unwrap().user.is_some(),
        }
    }
}

async fn skip(time: Duration) {
    tokio::time::pause();
    tokio::time::advance(time).await;
    tokio::time::resume();
}

#[tokio::test]
async fn the_tokens_of_another_library_pass_with_every_algorithm() {
    let made: Value = serde_json::from_str(include_str!("pyjwt.json")).unwrap();
    let (issuer, tokens) = (Issuer::with(made["keys"].clone()).await, made["tokens"].as_object().unwrap());
    assert_eq!(tokens.len(), 10);
    for (algorithm, token) in tokens {
        let (token, both) = (token.as_str().unwrap(), [issuer.jwt.clone(), shared()]);
        let (right, wrong) = (&both[usize::from(algorithm == "HS256")], &both[usize::from(algorithm != "HS256")]);
        assert_eq!(right.verify(token).await.unwrap(), Caller::new("ada").tenant("acme").role("manager"));
        assert!(wrong.verify(token).await.is_err(), "{algorithm}");

        let mut parts: Vec<_> = token.split('.').map(str::to_owned).collect();
        parts[1] = URL_SAFE_NO_PAD.encode(claims(json!({ "roles": ["admin"] })).to_string());
        assert!(right.verify(&parts.join(".")).await.is_err(), "{algorithm}");
    }
}

#[tokio::test]
async fn a_bad_token_is_refused_with_its_fault() {
    let good = claims(json!({}));
    for (token, fault) in [
        (hs256(json!({ "exp": now() - 1 })), "has expired"),
        (hs256(json!({ "exp": null })), "no expiry"),
        (hs256(json!({ "exp": "never" })), "no expiry"),
        (hs256(json!({ "nbf": now() + 300 })), "not valid yet"),
        (hs256(json!({ "iss": "https://login.test" })), "another issuer"),
        (hs256(json!({ "iss": null })), "another issuer"),
        (hs256(json!({ "aud": ["other"] })), "another audience"),
        (hs256(json!({ "aud": null })), "another audience"),
        (hs256(json!({ "sub": null })), "`sub`"),
        (hs256(json!({ "sub": " " })), "`sub`"),
        (hs256(json!({ "tenant": "" })), "`tenant`"),
        (hs256(json!({ "tenant": ["acme"] })), "`tenant`"),
        (hs256(json!({ "tenant": "acme\u{1f}s1" })), "`tenant`"),
        (hs256(json!({ "padding": "x".repeat(20_000) })), "not a JWT"),
        (with_hmac(json!({ "alg": "HS256" }), good.clone(), b"another secret"), "not signed"),
        (with_hmac(json!({ "alg": "RS256" }), good.clone(), SECRET.as_bytes()), "not signed"),
        (with_hmac(json!({ "alg": "HS256", "crit": ["b64"] }), good.clone(), SECRET.as_bytes()), "extension"),
        (with_hmac(json!({ "alg": "HS256" }), json!([]), SECRET.as_bytes()), "another issuer"),
        (token(json!({ "alg": "none" }), good, |_| ""), "not signed"),
        (String::new(), "not a JWT"),
        ("a.b.c.d".to_owned(), "not a JWT"),
    ] {
        let error = shared().verify(&token).await.unwrap_err();
        assert!(matches!(&error, AuthError::Unauthorized(text) if text.contains(fault)), "{fault}: {error}");
    }
}

#[tokio::test]
async fn claims_are_read_as_issuers_write_them() {
    let plain = hs256(json!({ "aud": ["other", "greenroom"], "nbf": now() + 5, "roles": "manager admin" }));
    assert_eq!(shared().verify(&plain).await.unwrap(), Caller::new("ada").role("manager").role("admin"));

    let jwt = shared().tenant_claim("https://app.test/org").roles_claim("realm.roles");
    let nested = hs256(json!({ "sub": 7, "https://app.test/org": "acme", "realm": { "roles": ["manager", "", 3] } }));
    assert_eq!(jwt.verify(&nested).await.unwrap(), Caller::new("7").tenant("acme").role("manager"));
    assert!(jwt.verify(&plain).await.is_err(), "a tenant claim that is named is required");
}

#[tokio::test]
async fn a_published_key_serves_only_its_own_algorithm_and_purpose() {
    let (mut for_encryption, mut pinned) = (jwk(2), jwk(3));
    (for_encryption["use"], pinned["alg"]) = (json!("enc"), json!("ES256"));
    let symmetric = json!({ "kty": "oct", "kid": "4", "k": URL_SAFE_NO_PAD.encode(SECRET) });
    let issuer = Issuer::with(json!([{ "kty": "new" }, 7, jwk(1), for_encryption, pinned, symmetric])).await;
    let good = || claims(json!({}));
    assert!(issuer.accepts(&signed_by(1)).await);
    assert!(issuer.accepts(&token(json!({ "alg": "EdDSA" }), good(), |signed| pair(1).sign(signed))).await);
    for refused in [
        signed_by(2),
        signed_by(3),
        with_hmac(json!({ "alg": "HS256", "kid": "4" }), good(), SECRET.as_bytes()),
        with_hmac(json!({ "alg": "HS256", "kid": "1" }), good(), pair(1).public_key().as_ref()),
        token(json!({ "alg": "none", "kid": "1" }), good(), |_| ""),
        token(json!({ "alg": "EdDSA", "jwk": jwk(9) }), good(), |signed| pair(9).sign(signed)),
    ] {
        assert!(!issuer.accepts(&refused).await, "{refused}");
    }
}

#[tokio::test]
async fn keys_rotate_and_unknown_ones_cause_few_fetches() {
    let issuer = Issuer::with(json!([jwk(1)])).await;
    let accepted = async |keys: Vec<u8>| {
        let verdicts = join_all(keys.into_iter().map(async |key| issuer.accepts(&signed_by(key)).await)).await;
        (verdicts.into_iter().filter(|accepted| *accepted).count(), issuer.fetches())
    };
    assert_eq!(accepted(vec![1; 20]).await, (20, 1));

    issuer.publish(json!([jwk(1), jwk(2)]));
    assert_eq!(accepted(vec![2, 2, 1]).await, (3, 2));
    assert_eq!(accepted((10..30).collect()).await, (0, 2));
    skip(MINUTE).await;
    assert_eq!(accepted((10..30).collect()).await, (0, 3));

    issuer.publish(json!([jwk(2)]));
    skip(10 * MINUTE).await;
    assert_eq!(accepted(vec![1]).await, (0, 4));
    assert_eq!(accepted(vec![2]).await, (1, 4));
}

#[tokio::test]
async fn the_last_keys_outlast_a_short_outage_of_the_issuer() {
    let issuer = Issuer::with(json!([jwk(1)])).await;
    let is_unavailable = async |key| matches!(issuer.jwt.verify(&signed_by(key)).await, Err(AuthError::Unavailable(_)));
    assert!(issuer.accepts(&signed_by(1)).await);

    issuer.publish(Value::Null);
    skip(20 * MINUTE).await;
    for _ in 0..5 {
        assert!(issuer.accepts(&signed_by(1)).await && is_unavailable(2).await);
    }
    assert_eq!(issuer.fetches(), 2);
    skip(HOUR).await;
    assert!(is_unavailable(1).await);

    issuer.publish(json!([jwk(2)]));
    skip(MINUTE).await;
    assert!(issuer.accepts(&signed_by(2)).await && !issuer.accepts(&signed_by(1)).await);
}

#[test]
fn a_weak_secret_and_an_unprotected_jwks_are_refused() {
    assert!(matches!(Jwt::with_secret(ISSUER, "greenroom", "short"), Err(ServeError::WeakSecret)));
    for url in ["http://login.test/keys", "file:///keys.json", "keys"] {
        assert!(matches!(Jwt::with_jwks(ISSUER, "greenroom", url), Err(ServeError::UnsafeJwksUrl)), "{url}");
    }
}

#[tokio::test]
async fn a_server_takes_jwts_beside_its_own_token() {
    let own = "a-token-for-the-operator";
    let lead = Agent::new("lead", recorder());
    let site =
        Site::with(MemoryStore::new(), lead, |server| server.jwt(shared()).token(Token::new(own).unwrap())).await;
    let ask = |path, token: &str| site.get(path).bearer_auth(token);
    assert_eq!(status(ask("/api/sessions", &hs256(json!({})))).await, 200);
    assert_eq!(status(ask("/api/nodes", &hs256(json!({ "roles": ["admin"] })))).await, 403);
    assert_eq!(status(ask("/api/nodes", own)).await, 200);
    assert_eq!(refusal(ask("/api/sessions", &hs256(json!({ "exp": 1 })))).await, (401, "the token has expired".into()));
}
