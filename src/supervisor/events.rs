//! What happens to a runtime's actors, for a host to watch.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures::stream::BoxStream;
use futures::{Stream, StreamExt};
use serde::Serialize;
use tokio::sync::broadcast;

use crate::{Failure, SessionId, Status};

const LONGEST_QUEUE: usize = 1024;

/// Something that happened in one runtime. It is not stored; what happens in a run is in the run's journal.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum RuntimeEvent {
    /// A session has been given an actor here.
    Activated {
        /// The session.
        session: SessionId,
    },
    /// A session was taken over from a process that died or froze.
    TakenOver {
        /// The session.
        session: SessionId,
    },
    /// A session has nothing to do for now, and has given up its actor.
    Parked {
        /// The session.
        session: SessionId,
        /// The status of its latest run.
        status: Status,
    },
    /// A session cannot go on until an operator acts: after a deploy, a crash loop or damage.
    Stopped {
        /// The session.
        session: SessionId,
        /// Why.
        problem: Failure,
    },
    /// An actor or a background loop crashed, and is started again.
    Restarted {
        /// What it was, in words.
        actor: String,
        /// The session that it worked for, if it did.
        session: Option<SessionId>,
        /// What is known of the cause.
        reason: String,
    },
    /// The connection to an MCP server was lost.
    McpLost {
        /// The server's name.
        server: Arc<str>,
        /// What is known of the cause.
        reason: String,
    },
    /// The store has stopped taking writes. Work waits for it.
    StoreFault {
        /// Its error.
        reason: String,
    },
    /// The store takes writes again.
    StoreRecovered,
    /// The reader fell behind, and missed this many events.
    Missed {
        /// How many.
        count: u64,
    },
}

impl RuntimeEvent {
    /// The session that it is about, if it is about one.
    pub fn session(&self) -> Option<&SessionId> {
        match self {
            Self::Activated { session }
            | Self::TakenOver { session }
            | Self::Parked { session, .. }
            | Self::Stopped { session, .. } => Some(session),
            Self::Restarted { session, .. } => session.as_ref(),
            Self::McpLost { .. } | Self::StoreFault { .. } | Self::StoreRecovered | Self::Missed { .. } => None,
        }
    }
}

/// A stream of [`RuntimeEvent`]s, which ends when the runtime shuts down.
#[derive(derive_more::Debug)]
#[debug("RuntimeEvents {{ .. }}")]
#[must_use = "events are only read when they are polled"]
pub struct RuntimeEvents(pub(crate) BoxStream<'static, RuntimeEvent>);

impl RuntimeEvents {
    /// The next event.
    pub async fn next(&mut self) -> Option<RuntimeEvent> {
        self.0.next().await
    }
}

impl Stream for RuntimeEvents {
    type Item = RuntimeEvent;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<RuntimeEvent>> {
        self.0.poll_next_unpin(context)
    }
}

/// Passes events to whoever listens. It costs nothing until someone does.
#[derive(Debug, Default)]
pub(crate) struct Events(OnceLock<broadcast::Sender<RuntimeEvent>>);

impl Events {
    pub(crate) fn emit(&self, event: impl FnOnce() -> RuntimeEvent) {
        if let Some(sender) = self.0.get().filter(|sender| sender.receiver_count() > 0) {
            let _ = sender.send(event());
        }
    }

    pub(crate) fn subscribe(&self) -> impl Stream<Item = RuntimeEvent> + use<> {
        let receiver = self.0.get_or_init(|| broadcast::Sender::new(LONGEST_QUEUE)).subscribe();
        futures::stream::unfold(receiver, |mut receiver| async {
            match receiver.recv().await {
                Ok(event) => Some((event, receiver)),
                Err(broadcast::error::RecvError::Lagged(count)) => Some((RuntimeEvent::Missed { count }, receiver)),
                Err(broadcast::error::RecvError::Closed) => None,
            }
        })
    }
}
