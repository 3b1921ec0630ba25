//! HTTP to one provider: its address, key, timeout and retries.

use std::collections::HashMap;
use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, Response, Url, Version};
use tokio::time::{Instant, Sleep, sleep, timeout};

use super::credential::{Auth, Credential, OutgoingRequest};
use super::endpoint::ProviderSetup;
use super::fault::{Fault, Shortage};
use super::limiter::{Limiter, MAX_CONNECTIONS, Permits};
use super::retries::{InFlight, Retries, Traffic};
use super::{SetupError, endpoint};
use crate::Secret;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const DEFAULT_RETRIES: u32 = 3;
/// A stream that is kept alive but says nothing is given this many times the longest silence.
const PATIENCE: u32 = 6;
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
    /// Whether requests share a connection, as they do over HTTP/2.
    is_multiplexed: AtomicBool,
    /// By model, since one may be closed to the account while others answer.
    traffic: Mutex<HashMap<String, Weak<Traffic>>>,
}

static ACCOUNTS: Mutex<Vec<(u64, Weak<Account>)>> = Mutex::new(Vec::new());

impl Account {
    fn of(setup: &ProviderSetup, root: &Url) -> Result<Arc<Self>, reqwest::Error> {
        let mut hasher = DefaultHasher::new();
        (&setup.name, root, setup.auth.as_ref().map(Auth::identity), setup.config.max_concurrent).hash(&mut hasher);
        let identity = hasher.finish();
        let mut accounts = ACCOUNTS.lock();
        accounts.retain(|(_, account)| account.strong_count() > 0);
        if let Some(account) = accounts.iter().find(|(id, _)| *id == identity).and_then(|(_, weak)| weak.upgrade()) {
            return Ok(account);
        }
        let mut builder = crate::util::http::client_builder().pool_max_idle_per_host(*MAX_CONNECTIONS / 2);
        if root.host_str().is_some_and(crate::util::http::is_loopback) {
            // A local server needs no proxy, and without TLS should work on a machine that has no root certificates.
            builder = if root.scheme() == "http" { builder.no_proxy().tls_certs_only([]) } else { builder.no_proxy() };
        }
        let account = Arc::new(Self {
            client: builder.build()?,
            limiter: Limiter::new(setup.config.max_concurrent),
            has_answered: AtomicBool::new(false),
            is_multiplexed: AtomicBool::new(false),
            traffic: Mutex::default(),
        });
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
    /// A fixed key is in the headers already, and is kept here so that it stays masked in errors.
    auth: Option<Auth>,
}

/// Where the requests for one model go.
pub(super) struct ModelRoute {
    url: Url,
    traffic: Arc<Traffic>,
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
            auth: setup.auth.clone(),
        })
    }

    pub(super) fn host(&self) -> &str {
        self.root.host_str().unwrap_or_default()
    }

    /// The route to `model` at `path`, which may end in a query, below the API's version.
    pub(super) fn route(&self, path: &str, model: &str) -> ModelRoute {
        let mut url = self.root.clone();
        let (path, query) = path.split_once('?').unwrap_or((path, ""));
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path.split('/').filter(|segment| !segment.is_empty()));
        }
        if let Some((name, value)) = query.split_once('=') {
            url.query_pairs_mut().append_pair(name, value);
        }
        let mut known = self.account.traffic.lock();
        known.retain(|_, traffic| traffic.strong_count() > 0);
        let traffic = known.get(model).and_then(Weak::upgrade).unwrap_or_default();
        known.insert(model.into(), Arc::downgrade(&traffic));
        ModelRoute { url, traffic }
    }

    pub(super) fn retries<'a>(&'a self, route: &'a ModelRoute) -> Retries<'a> {
        Retries::new(&self.account.limiter, &route.traffic, self.max_retries)
    }

    /// Makes one attempt, when the limiter allows it. Any status but success is a fault.
    pub(super) async fn post<'a>(&'a self, route: &'a ModelRoute, body: Bytes) -> Result<ResponseBody<'a>, Fault> {
        let Account { limiter, has_answered, is_multiplexed, .. } = &*self.account;
        let permits = limiter.admit(!is_multiplexed.load(Ordering::Relaxed)).await;
        let in_flight = route.traffic.start();
        // After the wait, so that a signature is fresh.
        let proof = match &self.auth {
            Some(Auth::PerRequest(credential)) => Some(Box::pin(self.authorize(&**credential, route, &body)).await?),
            _ => None,
        };
        let headers = proof.as_ref().map_or(&self.headers, |proof| &proof.0);
        let mut may_be_stale = has_answered.load(Ordering::Relaxed);
        let response = loop {
            let started = Instant::now();
            let sending = timeout(self.idle_timeout, self.send(&route.url, headers, body.clone()));
            match sending.await.map_err(|_| timed_out(self.idle_timeout))? {
                Ok(response) => break response,
                // The server had already closed the pooled connection, as llama.cpp does unannounced after a stream.
                Err(error) if may_be_stale && !error.is_connect() && started.elapsed() < STALE_WITHIN => {
                    may_be_stale = false;
                }
                Err(error) => return Err(not_sent(&route.url, error)),
            }
        };
        has_answered.store(true, Ordering::Relaxed);
        is_multiplexed.store(response.version() == Version::HTTP_2, Ordering::Relaxed);
        let now = Instant::now();
        let incoming = ResponseBody {
            response,
            idle_timeout: self.idle_timeout,
            timer: Box::pin(sleep(self.idle_timeout)),
            asked: now,
            last_growth: (now, 0),
            in_flight,
            _permits: permits,
            _secrets: proof.map(|proof| proof.1).unwrap_or_default(),
        };
        if incoming.response.status().is_success() { Ok(incoming) } else { Err(Box::pin(incoming.into_fault()).await) }
    }

    /// The headers of one request, and the secrets in them.
    async fn authorize(
        &self,
        credential: &dyn Credential,
        route: &ModelRoute,
        body: &[u8],
    ) -> Result<Box<(HeaderMap, Vec<Secret>)>, Fault> {
        let mut request = OutgoingRequest::new(&route.url, body, self.headers.clone());
        let outcome = timeout(self.idle_timeout, credential.authorize(&mut request)).await;
        let outcome = outcome.map_err(|_| timed_out(self.idle_timeout).with_note("while getting a credential"))?;
        outcome.map_err(|error| Fault::new(error.kind, format_args!("no credential could be had: {error}")))?;
        Ok(Box::new((request.headers, request.secrets)))
    }

    fn send(&self, url: &Url, headers: &HeaderMap, body: Bytes) -> impl Future<Output = reqwest::Result<Response>> {
        let mut request = reqwest::Request::new(Method::POST, url.clone());
        *request.headers_mut() = headers.clone();
        *request.body_mut() = Some(body.into());
        self.account.client.execute(request)
    }

    /// Posts with retries, and reads the whole reply.
    pub(super) async fn fetch(&self, route: &ModelRoute, body: Bytes) -> Result<Vec<u8>, Fault> {
        let mut retries = self.retries(route);
        loop {
            let attempt = async {
                let mut incoming = self.post(route, body.clone()).await?;
                incoming.read(MAX_FETCHED_BYTES).await.inspect(|_| incoming.mark_answered())
            };
            match attempt.await {
                Ok(reply) if reply.len() > MAX_FETCHED_BYTES => {
                    return Err(Fault::too_large("reply", MAX_FETCHED_BYTES));
                }
                Ok(reply) => return Ok(reply),
                Err(fault) => retries.back_off(fault, |_| {}).await?,
            }
        }
    }
}

/// A response whose body is still to come. It holds a slot of the limiter.
pub(super) struct ResponseBody<'a> {
    response: Response,
    idle_timeout: Duration,
    /// Set again only when it fires, since a timer for each chunk would cost a tenth of a streamed token.
    timer: Pin<Box<Sleep>>,
    /// When the latest chunk was asked for.
    asked: Instant,
    /// When the reply was last found to have grown, and to what size.
    last_growth: (Instant, usize),
    in_flight: InFlight<'a>,
    _permits: Permits<'a>,
    /// Kept so that they are masked if the response repeats them.
    _secrets: Vec<Secret>,
}

impl ResponseBody<'_> {
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Fault> {
        self.asked = Instant::now();
        let chunk = loop {
            tokio::select! {
                biased;
                chunk = self.response.chunk() => break chunk,
                () = &mut self.timer => {}
            }
            let left = self.idle_timeout.checked_sub(self.asked.elapsed()).filter(|left| !left.is_zero());
            self.timer.set(sleep(left.ok_or_else(|| timed_out(self.idle_timeout))?));
        };
        chunk.map_err(|error| Fault::transient(format_args!("the reply broke off: {}", causes(error))))
    }

    /// Fails if chunks have kept coming for a long time while the reply's `size` has stayed the same.
    pub(super) fn check_growth(&mut self, size: impl FnOnce() -> usize) -> Result<(), Fault> {
        let (since, before) = self.last_growth;
        let limit = self.idle_timeout.saturating_mul(PATIENCE);
        if self.asked - since < limit {
            return Ok(());
        }
        self.last_growth = (self.asked, size());
        if self.last_growth.1 == before {
            let limit = humantime::format_duration(limit);
            return Err(Fault::transient(format_args!(
                "timed out: the stream was kept open for {limit} with no reply"
            )));
        }
        Ok(())
    }

    /// Lets requests that are waiting their turn know that this one got through.
    pub(super) fn mark_answered(&mut self) {
        self.in_flight.answered = true;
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
            // Some servers send blank lines to keep a queued request alive.
            body.extend_from_slice(&chunk);
            self.check_growth(|| body.trim_ascii().len())?;
        }
        Ok(body)
    }

    async fn into_fault(mut self) -> Fault {
        let body = timeout(self.idle_timeout, self.read(MAX_ERROR_BYTES)).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        Fault::of_response(self.response.status().as_u16(), self.response.headers(), &String::from_utf8_lossy(&body))
    }
}

fn timed_out(idle_timeout: Duration) -> Fault {
    Fault::transient(format_args!("timed out: nothing was heard for {}", humantime::format_duration(idle_timeout)))
}

/// Why a request got no response at all.
fn not_sent(url: &Url, error: reqwest::Error) -> Fault {
    let (mut is_untrusted, mut is_out_of_descriptors) = (false, false);
    let mut next: Option<&(dyn Error + 'static)> = Some(&error);
    while let Some(cause) = next {
        let io = cause.downcast_ref::<io::Error>();
        is_untrusted |= matches!(cause.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)));
        // ENFILE and EMFILE, which have these numbers on every Unix.
        is_out_of_descriptors |= cfg!(unix) && matches!(io.and_then(io::Error::raw_os_error), Some(23 | 24));
        // An I/O error does not give what it wraps as its source.
        next = io.and_then(io::Error::get_ref).map(|inner| inner as _).or_else(|| cause.source());
    }
    let message = format!("the request to {} failed: {}", url.origin().ascii_serialization(), causes(error));
    if is_untrusted {
        let remedy = "if its certificate is from a private CA, add that CA to the system's or name it in SSL_CERT_FILE";
        return Fault::permanent(message).with_note(remedy);
    }
    Fault { shortage: is_out_of_descriptors.then_some(Shortage::Descriptors), ..Fault::transient(message) }
}

/// An error with all that lies below it, and without the URL, whose query may hold a credential.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
