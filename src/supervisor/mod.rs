//! Restarts whatever must stay alive: trees, the store's actor, MCP connections and a runtime's loops.
//!
//! kameo's own supervision keeps every finished child, has no backoff, and stops all siblings when one reaches its
//! limit.

mod events;

use std::fmt;
use std::sync::Arc;

use kameo::Actor;
use kameo::actor::PreparedActor;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::events::Events;
pub use self::events::{RuntimeEvent, RuntimeEvents};
use crate::util::panic::contain;
use crate::util::text::{printable, shorten};
use crate::{Failure, FailureKind, RestartPolicy, Secret, SessionId};

/// Something that runs until it is done, and is started again if it crashes.
pub(crate) trait Supervised: Send + 'static {
    fn name(&self) -> ChildName;

    fn policy(&self) -> RestartPolicy;

    /// Lives once, after `crash` if there was one. A panic counts as a crash.
    fn run(&mut self, crash: Option<Crash>) -> impl Future<Output = Exit> + Send;

    /// Hears of a crash, and says whether to start again.
    fn restarts_after(&mut self, _crash: &Crash) -> bool {
        true
    }
}

/// How one life ended.
pub(crate) enum Exit {
    Finished,
    /// `progressed` says that it did useful work first, so that its earlier crashes no longer count.
    Crashed {
        reason: String,
        progressed: bool,
    },
}

/// How something has crashed since it last made progress.
#[derive(Clone)]
pub(crate) struct Crash {
    pub(crate) reason: String,
    pub(crate) count: u32,
}

impl Crash {
    pub(crate) fn failure(&self) -> Failure {
        Failure::new(FailureKind::Crashed, format!("it crashed {} times without progress: {}", self.count, self.reason))
    }
}

#[derive(Debug, Clone)]
pub(crate) enum ChildName {
    Tree(SessionId),
    Store,
    Loop(&'static str),
    #[cfg_attr(not(feature = "mcp"), allow(dead_code))]
    Mcp(Arc<str>),
}

impl ChildName {
    pub(crate) fn crashed(self, reason: String) -> RuntimeEvent {
        let actor = self.to_string();
        match self {
            Self::Mcp(server) => RuntimeEvent::McpLost { server, reason },
            Self::Tree(session) => RuntimeEvent::Restarted { actor, session: Some(session), reason },
            Self::Store | Self::Loop(_) => RuntimeEvent::Restarted { actor, session: None, reason },
        }
    }
}

impl fmt::Display for ChildName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tree(session) => write!(f, "session {session}"),
            Self::Store => write!(f, "the store's actor"),
            Self::Loop(name) => write!(f, "the {name} loop"),
            Self::Mcp(server) => write!(f, "the MCP server {server}"),
        }
    }
}

/// Each runtime has one. Clones are handles to it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Supervisor {
    /// Cancelled once nothing is to be started again.
    closed: CancellationToken,
    pub(crate) events: Arc<Events>,
}

impl Supervisor {
    /// Runs `child` on a task of its own, which ends when the child has finished or been given up.
    pub(crate) fn start(&self, mut child: impl Supervised) -> JoinHandle<()> {
        let Self { closed, events } = self.clone();
        tokio::spawn(async move {
            let mut last: Option<Crash> = None;
            loop {
                let (reason, progressed) = match contain(child.run(last.clone())).await {
                    Ok(Exit::Finished) => return,
                    Ok(Exit::Crashed { reason, progressed }) => (reason, progressed),
                    Err(panic) => (format!("it panicked: {panic}"), false),
                };
                let count = last.take().filter(|_| !progressed).map_or(0, |crash| crash.count) + 1;
                let crash = Crash { reason: Secret::mask(&reason).into_owned(), count };
                tracing::warn!("{} crashed: {}", child.name(), printable(&shorten(&crash.reason, 500)));
                events.emit(|| child.name().crashed(crash.reason.clone()));
                let pause = Box::pin(tokio::time::sleep(child.policy().pause(count)));
                if !child.restarts_after(&crash) || Box::pin(closed.run_until_cancelled(pause)).await.is_none() {
                    return;
                }
                last = Some(crash);
            }
        })
    }

    /// Starts nothing again from now on.
    pub(crate) fn close(&self) {
        self.closed.cancel();
    }
}

/// A mailbox that never makes a sender wait, for an actor that is yet to run.
pub(crate) fn prepare_actor<A: Actor>() -> PreparedActor<A> {
    PreparedActor::new(kameo::mailbox::unbounded())
}

/// Runs an actor on the present task until it has stopped, `on_stop` included.
pub(crate) async fn run_actor<A: Actor<Args = A>>(
    prepared: PreparedActor<A>,
    actor: A,
    progressed: fn(&A) -> bool,
) -> Exit {
    match prepared.run(actor).await {
        Ok((_, reason)) if reason.is_normal() => Exit::Finished,
        Ok((actor, reason)) => Exit::Crashed { reason: reason.to_string(), progressed: progressed(&actor) },
        Err(panic) => Exit::Crashed { reason: panic.to_string(), progressed: false },
    }
}
