//! A thread that owns something which blocks, and works on it for async callers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread::{self, JoinHandle};

use tokio::sync::{mpsc, oneshot};

use crate::store::StoreError;

/// Callers beyond this many wait to join the queue.
const QUEUE: usize = 64;

type StoreJob<S> = Box<dyn FnOnce(&mut S) + Send>;

/// Dropping it waits for the jobs that are queued, and for `S` to be dropped, so its files can be opened again.
pub(crate) struct StoreThread<S> {
    // Fields drop in this order: the queue closes, which ends the thread that is then joined.
    jobs: mpsc::Sender<StoreJob<S>>,
    _thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl Drop for Joined {
    fn drop(&mut self) {
        if self.0.take().is_some_and(|thread| thread.join().is_err()) {
            tracing::error!("a store's thread panicked");
        }
    }
}

impl<S: Send + 'static> StoreThread<S> {
    pub(crate) fn spawn(name: &str, mut state: S) -> Result<Self, StoreError> {
        let (jobs, mut queue) = mpsc::channel::<StoreJob<S>>(QUEUE);
        let work = move || {
            while let Some(job) = queue.blocking_recv() {
                // A panic may leave the state half changed, so nothing more is done with it.
                if catch_unwind(AssertUnwindSafe(|| job(&mut state))).is_err() {
                    break;
                }
            }
        };
        let thread = thread::Builder::new().name(name.into()).spawn(work);
        let thread = thread.map_err(|error| StoreError::Other(format!("cannot start the store's thread: {error}")))?;
        Ok(Self { jobs, _thread: Joined(Some(thread)) })
    }

    /// Runs `job` after those before it. Once queued, it runs even if this future is dropped.
    pub(crate) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let stopped = || StoreError::Damaged("its database engine panicked".into());
        let (answer, answered) = oneshot::channel();
        self.jobs.send(Box::new(move |state| drop(answer.send(job(state))))).await.map_err(|_| stopped())?;
        answered.await.map_err(|_| stopped())?
    }
}
