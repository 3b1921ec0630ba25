//! Taking connections, so that clients that idle or stall cannot use up the process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

/// How long a connection may wait for a request's head. Load balancers close theirs after a minute, and should be first.
const LONGEST_IDLE: Duration = Duration::from_secs(75);
/// At the limit on connections, one that has waited this long for a request makes way for a new one.
const SHORTEST_IDLE: Duration = Duration::from_secs(1);
const ROOM_CHECK: Duration = Duration::from_millis(100);
/// The most that is buffered for one connection each way, and so the longest head of a request.
const BUFFER: usize = 128 << 10;
const MOST_CONNECTIONS: u64 = 32_768;

/// Half of the process's descriptors, so that the rest are left for the store, models and tools.
pub(super) fn default_limit() -> usize {
    #[cfg(unix)]
    let descriptors = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    #[cfg(not(unix))]
    let descriptors: Option<u64> = None;
    descriptors.map_or(MOST_CONNECTIONS, |limit| MOST_CONNECTIONS.min(limit / 2)) as usize
}

/// Serves until `closing` is cancelled and the requests under way have been answered. Dropping it closes every connection.
pub(super) async fn serve(mut listener: TcpListener, router: Router, limit: usize, closing: &CancellationToken) {
    let (mut open, idle) = (JoinSet::new(), Arc::<IdleConnections>::default());
    let accepting = async {
        loop {
            let (stream, _) = Listener::accept(&mut listener).await;
            while open.try_join_next().is_some() {}
            while open.len() >= limit.max(1) {
                idle.close_oldest();
                let _ = timeout(ROOM_CHECK, open.join_next()).await;
            }
            open.spawn(serve_connection(stream, router.clone(), idle.clone(), closing.clone()));
        }
    };
    closing.run_until_cancelled(accepting).await;
    drop(listener);
    while open.join_next().await.is_some() {}
}

async fn serve_connection(stream: TcpStream, router: Router, idle: Arc<IdleConnections>, closing: CancellationToken) {
    // Events are small, and must not wait for a full packet.
    let _ = stream.set_nodelay(true);
    // The system ends a connection whose client has taken nothing for two minutes.
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, 120_000);

    let (activity, router) = (Activity::new(idle), TowerToHyperService::new(router));
    let service = service_fn(|request| {
        let (answering, response) = (Answering::new(&activity), router.call(request));
        let hold = move |error| {
            let _until_the_body_ends = &answering;
            error
        };
        async { response.await.map(|response| response.map(|body| body.map_err(hold))) }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(LONGEST_IDLE).max_buf_size(BUFFER);
    let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    let served = async {
        if closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    };
    activity.close.run_until_cancelled(served).await;
}

/// The connections that wait for a request, by when they began to and their number.
#[derive(Default)]
struct IdleConnections {
    waiting: Mutex<BTreeMap<(Instant, u64), CancellationToken>>,
    accepted: AtomicU64,
}

impl IdleConnections {
    fn close_oldest(&self) {
        let mut waiting = self.waiting.lock();
        if let Some(oldest) = waiting.first_entry().filter(|oldest| oldest.key().0.elapsed() >= SHORTEST_IDLE) {
            oldest.remove().cancel();
        }
    }
}

/// Whether one connection is idle.
struct Activity {
    all: Arc<IdleConnections>,
    number: u64,
    idle_since: Mutex<Option<Instant>>,
    close: CancellationToken,
}

impl Activity {
    fn new(all: Arc<IdleConnections>) -> Arc<Self> {
        let number = all.accepted.fetch_add(1, Ordering::Relaxed);
        let activity = Self { all, number, idle_since: Mutex::default(), close: CancellationToken::new() };
        activity.set_idle(true);
        Arc::new(activity)
    }

    fn set_idle(&self, is_idle: bool) {
        let (mut waiting, mut idle_since) = (self.all.waiting.lock(), self.idle_since.lock());
        if let Some(since) = std::mem::replace(&mut *idle_since, is_idle.then(Instant::now)) {
            waiting.remove(&(since, self.number));
        }
        waiting.extend(idle_since.map(|since| ((since, self.number), self.close.clone())));
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.set_idle(false);
    }
}

/// Held from a request's head to the end of its answer.
struct Answering(Arc<Activity>);

impl Answering {
    fn new(activity: &Arc<Activity>) -> Self {
        activity.set_idle(false);
        Self(activity.clone())
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.set_idle(true);
    }
}
