//! Feeding a child and collecting a bounded amount of its output.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use futures::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{Child, Piped};

/// How long the pipes are read after the exit. They stay open only if a descendant has left the process group.
const DRAIN: Duration = Duration::from_millis(250);

/// How a program ended, and what it printed. Bytes that are not UTF-8 become U+FFFD.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// Its exit status. After a timeout, that of a killed program.
    pub status: ExitStatus,
    /// Whether it was killed for taking too long.
    pub timed_out: bool,
    /// Its standard output. Past the limit, the middle is replaced by a line that says so.
    pub stdout: String,
    /// Its standard error, bounded in the same way.
    pub stderr: String,
}

impl Finished {
    /// Whether it exited with 0, in time.
    pub fn success(&self) -> bool {
        self.status.success() && !self.timed_out
    }

    /// Standard output and then standard error, without trailing white space.
    pub fn output(&self) -> String {
        let streams = [self.stdout.trim_end(), self.stderr.trim_end()];
        streams.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

pub(super) async fn finish(piped: Piped, input: &[u8], timeout: Duration, limit: usize) -> io::Result<Finished> {
    let Piped { mut child, mut stdin, stdout, stderr } = piped;
    let (mut out, mut err) = (HeadAndTail::new(limit), HeadAndTail::new(limit));
    let (status, timed_out) = {
        // A program may exit without reading its input, so a broken pipe is no fault.
        let feed = async move { drop(stdin.write_all(input).await) };
        let mut pipes = pin!(futures::future::join3(feed, out.fill(stdout), err.fill(stderr)).map(drop));
        let mut exit = pin!(wait(&mut child, timeout));
        tokio::select! {
            () = &mut pipes => exit.await?,
            ended = &mut exit => {
                let _ = tokio::time::timeout(DRAIN, pipes).await;
                ended?
            }
        }
    };
    Ok(Finished { status, timed_out, stdout: out.into_text(), stderr: err.into_text() })
}

async fn wait(child: &mut Child, timeout: Duration) -> io::Result<(ExitStatus, bool)> {
    if let Ok(status) = tokio::time::timeout(timeout, child.wait()).await {
        return Ok((status?, false));
    }
    child.kill();
    Ok((child.wait().await?, true))
}

/// The start and the end of a stream. A build's verdict comes last, so the start alone would not do.
struct HeadAndTail {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    half: usize,
    dropped: u64,
}

impl HeadAndTail {
    fn new(limit: usize) -> Self {
        Self { head: Vec::new(), tail: VecDeque::new(), half: limit.div_ceil(2), dropped: 0 }
    }

    async fn fill(&mut self, mut stream: impl AsyncRead + Unpin) {
        let mut chunk = Vec::with_capacity(32 << 10);
        while let Ok(1..) = stream.read_buf(&mut chunk).await {
            let (first, rest) = chunk.split_at(chunk.len().min(self.half - self.head.len()));
            self.head.extend_from_slice(first);
            self.tail.extend(rest);
            let excess = self.tail.len().saturating_sub(self.half);
            self.tail.drain(..excess);
            self.dropped += excess as u64;
            chunk.clear();
        }
    }

    fn into_text(mut self) -> String {
        if self.dropped == 0 {
            self.head.extend(self.tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(self.tail.make_contiguous()));
        // Either cut may have split a character.
        let (head, tail) = (head.trim_end_matches('\u{fffd}'), tail.trim_start_matches('\u{fffd}'));
        format!("{head}\n[{} bytes left out]\n{tail}", self.dropped)
    }
}
