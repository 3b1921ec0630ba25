//! HTTP to one provider: its address, key, timeout and retries.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Response, Url};
use tokio::sync::SemaphorePermit;
use tokio::time::{Sleep, sleep, timeout};

use super::endpoint::ProviderSetup;
use super::fault::Fault;
use super::limiter::Limiter;
use super::provider_config::Credential;
use super::{ModelErrorKind, SetupError, endpoint};
use crate::Secret;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_RETRIES: u32 = 3;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// When a provider asks for a longer wait than this, the caller is better served by an error or a fallback.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A connection that fails this soon, with no reply, was dead before the request was sent.
const STALE_WITHIN: Duration = Duration::from_secs(1);
const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_FETCHED_BYTES: usize = 64 << 20;

/// What all users of one account share, however each of them was set up.
struct Account {
    client: Client,
    limiter: Limiter,
    /// Whether there may be pooled connections.
    has_answered: AtomicBool,
}

static ACCOUNTS: Mutex<Vec<(u64, Weak<Account>)>> = Mutex::new(Vec::new());

impl Account {
    fn of(setup: &ProviderSetup, root: &Url) -> Result<Arc<Self>, reqwest::Error> {
        let mut hasher = DefaultHasher::new();
        (&setup.name, root, setup.credential.as_ref().map(Credential::expose), setup.config.max_concurrent)
            .hash(&mut hasher);
        let identity = hasher.finish();
        let mut accounts = ACCOUNTS.lock();
        accounts.retain(|(_, account)| account.strong_count() > 0);
        if let Some(account) = accounts.iter().find(|(id, _)| *id == identity).and_then(|(_, weak)| weak.upgrade()) {
            return Ok(account);
        }
        let mut builder = crate::util::http::client_builder();
        if root.scheme() == "http" && root.host_str().is_some_and(crate::util::http::is_loopback) {
            // A local server needs no proxy, and should work on a machine that has no root certificates.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        let limiter = Limiter::new(setup.config.max_concurrent);
        let account = Arc::new(Self { client: builder.build()?, limiter, has_answered: AtomicBool::new(false) });
        accounts.push((identity, Arc::downgrade(&account)));
        Ok(account)
    }
}

pub(super) struct Transport {
    account: Arc<Account>,
    /// The base URL, with the API's version.
    root: Url,
    headers: HeaderMap,
    idle_timeout: Duration,
    max_retries: u32,
    /// Kept so that the key stays masked in errors for as long as it is in use.
    _credential: Option<Credential>,
}

impl Transport {
    pub(super) fn new(setup: &ProviderSetup) -> Result<Self, SetupError> {
        let invalid = |reason: String| SetupError::invalid(&setup.name, reason);
        if setup.config.max_concurrent == Some(0) || setup.config.timeout == Some(Duration::ZERO) {
            return Err(invalid("`max_concurrent` and `timeout` must be more than zero".into()));
        }
        let root = endpoint::root(setup).map_err(invalid)?;
        Ok(Self {
            headers: endpoint::headers(setup).map_err(invalid)?,
            account: Account::of(setup, &root).map_err(|error| invalid(causes(error)))?,
            root,
            idle_timeout: setup.config.timeout.unwrap_or(DEFAULT_IDLE_TIMEOUT),
            max_retries: setup.config.max_retries.unwrap_or(DEFAULT_RETRIES),
            _credential: setup.credential.clone(),
        })
    }

    /// The address of `path`, which may end in a query, below the API's version.
    pub(super) fn url(&self, path: &str) -> Url {
        let mut url = self.root.clone();
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/').filter(|segment| !segment.is_empty()));
        }
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        url
    }

    /// Makes one attempt, when the limiter allows it. Any status but success is a fault.
    pub(super) async fn post(&self, url: &Url, body: Bytes) -> Result<ResponseBody<'_>, Fault> {
        let permit = self.account.limiter.admit().await;
        let mut may_be_stale = self.account.has_answered.load(Ordering::Relaxed);
        let response = loop {
            let started = Instant::now();
            let sending = timeout(self.idle_timeout, self.send(url, body.clone()));
            match sending.await.map_err(|_| timed_out(self.idle_timeout))? {
                Ok(response) => break response,
                // The server had already closed the pooled connection, as llama.cpp does unannounced after a stream.
                Err(error) if may_be_stale && !error.is_connect() && started.elapsed() < STALE_WITHIN => {
                    may_be_stale = false;
                }
                Err(error) => {
                    let origin = url.origin().ascii_serialization();
                    return Err(Fault::transient(format_args!("the request to {origin} failed: {}", causes(error))));
                }
            }
        };
        self.account.has_answered.store(true, Ordering::Relaxed);
        let timer = Box::pin(sleep(self.idle_timeout));
        let incoming = ResponseBody { response, idle_timeout: self.idle_timeout, timer, _permit: permit };
        if incoming.response.status().is_success() { Ok(incoming) } else { Err(Box::pin(incoming.into_fault()).await) }
    }

    fn send(&self, url: &Url, body: Bytes) -> impl Future<Output = reqwest::Result<Response>> {
        let mut request = reqwest::Request::new(Method::POST, url.clone());
        *request.headers_mut() = self.headers.clone();
        *request.body_mut() = Some(body.into());
        self.account.client.execute(request)
    }

    /// Waits before another attempt, or hands `fault` back if there should be none.
    pub(super) async fn back_off(&self, fault: Fault, retries: u32, announce: impl FnOnce(&str)) -> Result<(), Fault> {
        if fault.kind != ModelErrorKind::Transient {
            return Err(fault);
        }
        let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(retries)).min(LONGEST_BACKOFF);
        let wait = fault.wait.unwrap_or_else(|| backoff.mul_f64(1.0 - 0.25 * rand::random::<f64>()));
        if wait > LONGEST_WAIT {
            return Err(fault.with_note(format_args!("it asks for a wait of {} s", wait.as_secs())));
        }
        if fault.throttled {
            self.account.limiter.pause(wait);
        }
        match retries {
            _ if retries < self.max_retries => {}
            0 => return Err(fault),
            _ => return Err(fault.with_note(format_args!("tried {} times", retries + 1))),
        }
        let reason = Secret::mask(&fault.message);
        tracing::debug!(%reason, ?wait, "retrying a request to a provider");
        announce(&reason);
        sleep(wait).await;
        Ok(())
    }

    /// Posts with retries, and reads the whole reply.
    pub(super) async fn fetch(&self, url: &Url, body: Bytes) -> Result<Vec<u8>, Fault> {
        let mut retries = 0;
        loop {
            let attempt = async { self.post(url, body.clone()).await?.read(MAX_FETCHED_BYTES).await };
            match attempt.await {
                Ok(reply) if reply.len() > MAX_FETCHED_BYTES => {
                    return Err(Fault::too_large("reply", MAX_FETCHED_BYTES));
                }
                Ok(reply) => return Ok(reply),
                Err(fault) => self.back_off(fault, retries, |_| {}).await?,
            }
            retries += 1;
        }
    }
}

/// A response whose body is still to come. It holds a slot of the limiter.
pub(super) struct ResponseBody<'a> {
    response: Response,
    idle_timeout: Duration,
    /// Set again only when it fires, since a timer for each chunk would cost a tenth of a streamed token.
    timer: Pin<Box<Sleep>>,
    _permit: Option<SemaphorePermit<'a>>,
}

impl ResponseBody<'_> {
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        let asked = tokio::time::Instant::now();
        let chunk = loop {
            tokio::select! {
                biased;
                chunk = self.response.chunk() => break chunk,
                () = &mut self.timer => {}
            }
            let left = self.idle_timeout.checked_sub(asked.elapsed()).filter(|left| !left.is_zero());
            self.timer.set(sleep(left.ok_or_else(|| timed_out(self.idle_timeout))?));
        };
        chunk.map_err(|error| Fault::transient(format_args!("the reply broke off: {}", causes(error))))
    }

    /// Gives the body a moment to end after its last event, since only then can the connection be used again.
    pub(super) async fn drain(&mut self) {
        let rest = async { while let Ok(Some(_)) = self.response.chunk().await {} };
        let _ = timeout(Duration::from_millis(200), rest).await;
    }

    /// Reads the body, stopping once it is longer than `limit`.
    async fn read(&mut self, limit: usize) -> Result<Vec<u8>, Fault> {
        let mut body = Vec::new();
        while body.len() <= limit
            && let Some(chunk) = self.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn into_fault(mut self) -> Fault {
        let body = self.read(MAX_ERROR_BYTES).await.unwrap_or_default();
        Fault::of_response(self.response.status().as_u16(), self.response.headers(), &String::from_utf8_lossy(&body))
    }
}

fn timed_out(idle_timeout: Duration) -> Fault {
    Fault::transient(format_args!("timed out: nothing was heard for {}", humantime::format_duration(idle_timeout)))
}

/// An error with all that lies below it, and without the URL, whose query may hold a credential.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
