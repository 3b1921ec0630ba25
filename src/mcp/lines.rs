//! Messages as lines on a pair of pipes, in bounded memory whatever the server writes.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::Transport;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Mutex, SetOnce};
use tokio::time::Instant;

use super::wire::{self, EDGE, Incoming, LARGEST_MESSAGE};

/// A server that writes this much that is of no use, within one period, is flooding us.
const MOST_NOISE: usize = 64 << 20;
const NOISE_PERIOD: Duration = Duration::from_secs(10);
/// What a request or notice that we must act on counts as, in bytes of noise.
const UNASKED_COST: usize = 8 << 10;
/// Notices of progress beyond this many in one period are passed over.
const MOST_PROGRESS: usize = 1000;
/// Room for every call and its cancellation. More are replies to a server that asks and does not read.
const MOST_UNSENT: usize = 4096;

/// Why a server's output ended: with a fault of the server's, or with none because it was closed.
pub(super) type OutputEnd = Arc<SetOnce<Option<String>>>;

pub(super) struct Lines<R, W> {
    reader: BufReader<R>,
    writer: Arc<Mutex<Option<W>>>,
    /// The line so far. Of one that is too long, only the two ends.
    line: Vec<u8>,
    is_too_long: bool,
    noise: (usize, Instant),
    progress_notices: usize,
    end: OutputEnd,
}

impl<R: AsyncRead + Unpin, W> Lines<R, W> {
    pub(super) fn new(reader: R, writer: W, end: OutputEnd) -> Self {
        let (reader, writer) = (BufReader::with_capacity(64 << 10, reader), Arc::new(Mutex::new(Some(writer))));
        Self {
            reader,
            writer,
            line: Vec::new(),
            is_too_long: false,
            noise: (0, Instant::now()),
            progress_notices: 0,
            end,
        }
    }

    /// Dropping the future loses nothing.
    async fn next(&mut self) -> Result<ServerJsonRpcMessage, Option<String>> {
        loop {
            if Arc::strong_count(&self.writer) > MOST_UNSENT {
                return Err(Some("it sent thousands of requests, and read none of the replies".to_owned()));
            }
            // At the end, a last line counts even without its line break.
            let chunk = self.reader.fill_buf().await.map_err(|_| None)?;
            let line_end = memchr::memchr(b'\n', chunk).map(|at| at + 1);
            let (length, is_whole) = (line_end.unwrap_or(chunk.len()), line_end.is_some() || chunk.is_empty());
            self.line.extend_from_slice(&chunk[..length]);
            self.reader.consume(length);
            if self.line.is_empty() {
                return Err(None);
            }
            if self.line.len() > LARGEST_MESSAGE {
                self.is_too_long = true;
                let dropped = self.line.drain(EDGE..self.line.len() - EDGE).len();
                self.count_noise(dropped)?;
            }
            if !is_whole {
                continue;
            }
            let line = std::mem::take(&mut self.line);
            let text = String::from_utf8_lossy(&line);
            let is_too_long = std::mem::take(&mut self.is_too_long);
            match if is_too_long { wire::unreadable(&text, wire::too_large()) } else { wire::read(&text) } {
                Incoming::Message(message) if is_progress(&message) => {
                    self.count_noise(line.len().max(EDGE))?;
                    self.progress_notices += 1;
                    if self.progress_notices <= MOST_PROGRESS {
                        return Ok(*message);
                    }
                }
                Incoming::Message(message) => {
                    let is_answer = matches!(*message, JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_));
                    return self.count_noise(if is_answer { 0 } else { UNASKED_COST }).map(|()| *message);
                }
                Incoming::Noise => self.count_noise(line.len().max(EDGE))?,
                Incoming::Unaddressed(why) => {
                    return Err(Some(format!("it sent an answer that cannot be read: {why}")));
                }
            }
        }
    }

    fn count_noise(&mut self, bytes: usize) -> Result<(), Option<String>> {
        if self.noise.1.elapsed() > NOISE_PERIOD {
            (self.noise, self.progress_notices) = ((0, Instant::now()), 0);
        }
        self.noise.0 += bytes;
        if self.noise.0 > MOST_NOISE { Err(Some("it flooded its output".to_owned())) } else { Ok(()) }
    }
}

fn is_progress(message: &ServerJsonRpcMessage) -> bool {
    let JsonRpcMessage::Notification(message) = message else { return false };
    matches!(message.notification, ServerNotification::ProgressNotification(_))
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Transport<RoleClient> for Lines<R, W> {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (writer, line) = (self.writer.clone(), wire::write(&message) + "\n");
        // In a task, since half a line would spoil the next one too.
        let writing = async move {
            let mut writer = writer.lock().await;
            let writer = writer.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
            writer.write_all(line.as_bytes()).await?;
            writer.flush().await
        };
        async { tokio::spawn(writing).await? }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.next().await.map_err(|fault| self.end.set(fault)).ok()
    }

    async fn close(&mut self) -> io::Result<()> {
        self.writer.lock().await.take();
        Ok(())
    }
}
