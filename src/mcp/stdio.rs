//! A server that is a child process.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use rmcp::ServiceError;
use rmcp::model::ErrorCode;
use rmcp::service::ClientInitializeError;
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::process::ChildStderr;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::content::plain_text;
use super::lines::{Lines, OutputEnd};
use super::session::{Generation, McpSession, failure};
use super::{CallError, McpClient, ToolPage};
use crate::BoxError;
use crate::process::{Child, Command, Piped};
use crate::tool::Context;

const TAIL: usize = 2048;
/// How long one sign of the end waits for the others: the exit, the end of stdout and the end of stderr.
const SETTLE: Duration = Duration::from_millis(500);
/// How long a server has to exit once its input is closed.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct StdioClient {
    session: McpSession,
    program: Program,
}

impl StdioClient {
    /// Tries `initialize` first. An old server may ignore or die of any other opening, which only a timeout would show,
    /// whereas one that speaks only the new protocol refuses this one at once.
    pub(super) async fn connect(command: &Command, deadline: Instant) -> Result<Self, BoxError> {
        let refusal = match Self::start(command, Generation::Initialize, deadline).await? {
            Ok(client) => return Ok(client),
            Err(refusal) => refusal,
        };
        let second = Self::start(command, Generation::Discover, deadline).await;
        second.ok().and_then(Result::ok).ok_or_else(|| refusal.into())
    }

    /// The inner error is the server's refusal of this generation.
    async fn start(
        command: &Command,
        generation: Generation,
        deadline: Instant,
    ) -> Result<Result<Self, String>, BoxError> {
        let Piped { child, stdin, stdout, stderr } = command.spawn().await?;
        let closed = OutputEnd::default();
        let program = Program::watch(child, stderr, closed.clone());
        let opening = timeout_at(deadline, McpSession::open(Lines::new(stdout, stdin, closed), generation));
        let opened = opening.await.map_err(|_| program.explain("it did not answer within its startup timeout"))?;
        match opened.map_err(|error| *error) {
            Ok(session) => Ok(Ok(Self { session, program })),
            Err(ClientInitializeError::JsonRpcError(error)) => {
                Ok(Err(program.explain(&format!("it refused to connect: {}", error.message))))
            }
            Err(ClientInitializeError::ConnectionClosed(_) | ClientInitializeError::TransportError { .. }) => {
                Err(program.ended().await.into())
            }
            Err(other) => Err(program.explain(&other.to_string()).into()),
        }
    }

    /// The pipes have failed, so the program is of no more use, even if it still runs.
    async fn broken(&self) -> String {
        let _ = self.program.closed.set(None);
        self.program.ended().await
    }
}

#[async_trait]
impl McpClient for StdioClient {
    async fn list_tools(&self, cursor: Option<String>) -> Result<ToolPage, BoxError> {
        match self.session.list_tools(cursor).await {
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => Err(self.broken().await.into()),
            page => page.map_err(|error| self.program.explain(&error.to_string()).into()),
        }
    }

    async fn request(&self, method: &str, params: Value, context: &Context) -> Result<String, CallError> {
        if self.program.closed.initialized() {
            return Err(CallError::NotSent(self.broken().await));
        }
        match self.session.request(method, params, context).await {
            Ok(result) => Ok(result),
            Err(ServiceError::TransportClosed | ServiceError::TransportSend(_)) => {
                Err(CallError::Lost(self.broken().await))
            }
            // A passing fault does not mean that the task is gone.
            Err(ServiceError::McpError(fault))
                if fault.code == ErrorCode::INTERNAL_ERROR && method.starts_with("tasks/") =>
            {
                Err(CallError::TryLater(fault.message.into_owned()))
            }
            Err(other) => Err(CallError::Failed(failure(other))),
        }
    }

    fn tools_changed(&self) -> bool {
        self.session.tools_changed()
    }

    fn instructions(&self) -> Option<String> {
        self.session.instructions()
    }

    async fn lost(&self) -> String {
        self.program.ended().await
    }

    async fn close(&self) {
        let _ = timeout(CLOSE_TIMEOUT, futures::future::join(self.session.close(), self.program.ended())).await;
        self.broken().await;
    }
}

/// A running server. Dropping this kills its process group.
struct Program {
    /// Set when nothing more can be said to it. It is then killed unless it exits promptly.
    closed: OutputEnd,
    ending: Arc<SetOnce<String>>,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    _watcher: AbortOnDropHandle<()>,
}

impl Program {
    fn watch(child: Child, pipe: ChildStderr, closed: OutputEnd) -> Self {
        let (ending, stderr) = (Arc::new(SetOnce::new()), Arc::default());
        let draining = AbortOnDropHandle::new(tokio::spawn(drain(pipe, Arc::clone(&stderr))));
        let (closing, ended) = (closed.clone(), ending.clone());
        let watcher = tokio::spawn(async move {
            let how = wait(child, &closing).await;
            let _ = timeout(SETTLE, draining).await;
            let _ = ended.set(how);
        });
        Self { closed, ending, stderr, _watcher: AbortOnDropHandle::new(watcher) }
    }

    async fn ended(&self) -> String {
        self.explain(self.ending.wait().await)
    }

    /// `what` happened, with the server's last words.
    fn explain(&self, what: &str) -> String {
        let tail = plain_text(&String::from_utf8_lossy(self.stderr.lock().make_contiguous()), usize::MAX);
        // Twice the tail is kept, so that a secret that straddles this cut has been masked whole.
        match tail[tail.ceil_char_boundary(tail.len().saturating_sub(TAIL))..].trim() {
            "" => what.to_owned(),
            tail => format!("{what}; its stderr ends with:\n{tail}"),
        }
    }
}

async fn wait(mut child: Child, closed: &OutputEnd) -> String {
    let unresponsive = async {
        if closed.wait().await.is_none() {
            tokio::time::sleep(SETTLE).await;
        }
    };
    let exit = tokio::select! {
        biased;
        () = unresponsive => None,
        exit = child.wait() => Some(exit),
    };
    let _ = closed.set(None);
    match exit {
        Some(Ok(status)) => format!("it ended with {status}"),
        Some(Err(error)) => format!("it could not be watched: {error}"),
        None => {
            child.kill();
            let _ = child.wait().await;
            closed.get().cloned().flatten().unwrap_or_else(|| "it closed its input or output".to_owned())
        }
    }
}

async fn drain(mut pipe: ChildStderr, kept: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = Vec::with_capacity(16 << 10);
    while let Ok(1..) = pipe.read_buf(&mut chunk).await {
        let mut kept = kept.lock();
        kept.extend(chunk.drain(..));
        let excess = kept.len().saturating_sub(2 * TAIL);
        kept.drain(..excess);
    }
}
