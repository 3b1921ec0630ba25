//! An issuer's published keys, kept current at a bounded rate.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::{Client, Url};
use serde_json::Value;
use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use super::key::PublicKey;
use crate::BoxError;
use crate::server::auth::AuthError;
use crate::server::error::ServeError;
use crate::util::http::{client_for, read_body, service_url};

/// A key that the issuer withdraws goes on working for this long at most.
const FRESH_FOR: Duration = Duration::from_secs(600);
/// While the JWKS fails, the last keys serve until they are this old.
const USABLE_FOR: Duration = Duration::from_secs(3600);
/// The least time after a fetch that failed, or that a token's unknown key caused.
const PAUSE: Duration = Duration::from_secs(5);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
const LARGEST_JWKS: usize = 1 << 20;
/// A token with no `kid` is tried against every key.
const MOST_KEYS: usize = 100;

pub(super) struct KeySet {
    url: Url,
    client: Client,
    known: Mutex<KnownKeys>,
    /// When the next fetch may begin. It is held during a fetch.
    next_fetch: Arc<tokio::sync::Mutex<Instant>>,
}

#[derive(Clone, Default)]
struct KnownKeys {
    keys: Arc<[PublicKey]>,
    fetched: Option<Instant>,
    /// Why the last fetch failed, if it did.
    fault: Option<Arc<str>>,
}

impl KnownKeys {
    fn are_within(&self, age: Duration) -> bool {
        self.fetched.is_some_and(|fetched| fetched.elapsed() < age)
    }

    fn have(&self, id: Option<&str>, age: Duration) -> bool {
        self.are_within(age) && self.keys.iter().any(|key| key.is_named(id))
    }
}

impl KeySet {
    pub(super) fn at(url: &str) -> Result<Self, ServeError> {
        let url = service_url(url, false).map_err(|_| ServeError::UnsafeJwksUrl)?;
        let client = client_for(&url, FETCH_TIMEOUT).map_err(std::io::Error::other)?;
        Ok(Self { url, client, known: Mutex::default(), next_fetch: Arc::new(Instant::now().into()) })
    }

    /// The issuer's keys, which are fetched first if they are old or lack the one called `id`.
    pub(super) async fn with_key(self: &Arc<Self>, id: Option<&str>) -> Result<Arc<[PublicKey]>, AuthError> {
        let known = self.known.lock().clone();
        if known.have(id, FRESH_FOR) {
            return Ok(known.keys);
        }
        if known.fault.is_some() && known.have(id, USABLE_FOR) {
            // Nobody waits for an issuer that is failing.
            if let Some(turn) = self.next_fetch.clone().try_lock_owned().ok().filter(|next| **next <= Instant::now()) {
                tokio::spawn(self.clone().refresh(turn));
            }
            return Ok(known.keys);
        }
        let turn = self.next_fetch.clone().lock_owned().await;
        if *turn <= Instant::now() && self.known.lock().fetched == known.fetched {
            // In a task, so that a client who hangs up does not undo the fetch that others wait for.
            tokio::spawn(self.clone().refresh(turn)).await.map_err(AuthError::unavailable)?;
        }
        let known = self.known.lock().clone();
        match &known.fault {
            Some(fault) if !known.have(id, USABLE_FOR) => Err(AuthError::unavailable(&**fault)),
            _ => Ok(known.keys),
        }
    }

    async fn refresh(self: Arc<Self>, mut next_fetch: OwnedMutexGuard<Instant>) {
        let fetched = self.fetch().await;
        let mut known = self.known.lock();
        if fetched.is_err() || known.are_within(FRESH_FOR) {
            *next_fetch = Instant::now() + PAUSE;
        }
        match fetched {
            Ok(keys) => *known = KnownKeys { keys, fetched: Some(Instant::now()), fault: None },
            Err(error) => {
                let fault = format!("the JWKS at {} cannot be used: {error}", self.url.origin().ascii_serialization());
                tracing::warn!("{fault}");
                known.fault = Some(fault.into());
            }
        }
    }

    async fn fetch(&self) -> Result<Arc<[PublicKey]>, BoxError> {
        let response = self.client.get(self.url.clone()).send().await.map_err(reqwest::Error::without_url)?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()).into());
        }
        let (body, false) = read_body(response, LARGEST_JWKS).await? else {
            return Err(format!("it is over {} MiB", LARGEST_JWKS >> 20).into());
        };
        let set: Value = serde_json::from_slice(&body)?;
        let keys = set["keys"].as_array().ok_or("it has no list of `keys`")?;
        Ok(keys.iter().filter_map(PublicKey::read).take(MOST_KEYS).collect())
    }
}
