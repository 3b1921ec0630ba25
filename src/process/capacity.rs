//! How many programs may run at once, and waiting while the system has no room for one more.

use std::io;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep};

use crate::util::time_limit::waiting_for_turn;

/// A program takes four, and half are left for the store, the models and a server's clients.
#[cfg(unix)]
const DESCRIPTORS_EACH: u64 = 8;
/// A program is often a shell with a child, and our own threads count too.
#[cfg(unix)]
const PROCESSES_EACH: u64 = 3;
const MOST_AT_ONCE: u64 = 4096;
/// How long a start is tried again while no other succeeds.
const PATIENCE: Duration = Duration::from_secs(120);

static SLOTS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(most_at_once().clamp(1, MOST_AT_ONCE) as usize));
static STARTED: AtomicU64 = AtomicU64::new(0);

#[cfg(unix)]
fn most_at_once() -> u64 {
    use rustix::process::{Resource, getrlimit};

    let of_container = std::fs::read_to_string("/sys/fs/cgroup/pids.max").ok().and_then(|max| max.trim().parse().ok());
    let processes = getrlimit(Resource::Nproc).current.into_iter().chain(of_container);
    let descriptors = getrlimit(Resource::Nofile).current.map(|limit| limit / DESCRIPTORS_EACH);
    processes.map(|limit| limit / PROCESSES_EACH).chain(descriptors).min().unwrap_or(MOST_AT_ONCE)
}

#[cfg(not(unix))]
fn most_at_once() -> u64 {
    MOST_AT_ONCE
}

/// A place among the programs that run. Places are given in the order in which they were asked for.
pub(super) async fn slot() -> Option<SemaphorePermit<'static>> {
    waiting_for_turn(SLOTS.acquire()).await.ok()
}

/// Whether `error` only says that descriptors or processes have run out for now.
pub(crate) fn is_shortage(error: &io::Error) -> bool {
    #[cfg(unix)]
    if let Some(rustix::io::Errno::MFILE | rustix::io::Errno::NFILE) = rustix::io::Errno::from_io_error(error) {
        return true;
    }
    error.kind() == io::ErrorKind::WouldBlock
}

/// Calls `start` until it meets no shortage. Others can take what we count on, so a [`slot`] promises no room.
pub(super) async fn when_there_is_room<T, F: Future<Output = io::Result<T>>>(start: impl Fn() -> F) -> io::Result<T> {
    let (mut started, mut last_success) = (STARTED.load(Ordering::Relaxed), Instant::now());
    loop {
        match start().await {
            Err(error) if is_shortage(&error) && last_success.elapsed() < PATIENCE => {}
            other => return other.inspect(|_| _ = STARTED.fetch_add(1, Ordering::Relaxed)),
        }
        waiting_for_turn(sleep(Duration::from_millis(rand::random_range(50..500)))).await;
        if std::mem::replace(&mut started, STARTED.load(Ordering::Relaxed)) != started {
            last_success = Instant::now();
        }
    }
}
