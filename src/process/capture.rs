//! Feeding a child and collecting a bounded amount of its output.

use std::collections::VecDeque;
use std::io;
use std::pin::pin;
use std::process::ExitStatus;
use std::time::Duration;

use futures::FutureExt;
use futures::future::FusedFuture;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::Piped;

/// How long the pipes are read after the exit. They stay open only if a descendant has left the process group.
const DRAIN: Duration = Duration::from_millis(250);

/// How much of a stream may be left out before the program is taken to print for ever.
const MOST_LEFT_OUT: u64 = 256 << 20;

/// How a program ended, and what it printed. Bytes that are not UTF-8 become U+FFFD.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finished {
    /// Its exit status. After a timeout, that of a killed program.
    pub status: ExitStatus,
    /// Whether it was killed for taking too long.
    pub timed_out: bool,
    /// Whether it was killed for printing without end.
    pub flooded: bool,
    /// Its standard output. Past the limit, the middle is replaced by a line that says so.
    pub stdout: String,
    /// Its standard error, bounded in the same way.
    pub stderr: String,
}

impl Finished {
    /// Whether it exited with 0, in time.
    pub fn success(&self) -> bool {
        self.status.success() && !self.timed_out && !self.flooded
    }

    /// Why it did not end by itself, in words that follow its name.
    pub(crate) fn why_cut_short(&self, timeout: Duration) -> Option<String> {
        match (self.flooded, self.timed_out) {
            (true, _) => Some(format!("printed more than {} MiB and was ended", MOST_LEFT_OUT >> 20)),
            (_, true) => Some(format!("timed out after {}", humantime::format_duration(timeout))),
            _ => None,
        }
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
        let feed = async move { stdin.write_all(input).await.or(Ok(())) };
        let mut pipes = pin!(futures::future::try_join3(feed, out.fill(stdout), err.fill(stderr)).fuse());
        let flood = async {
            if pipes.as_mut().await.is_ok() {
                std::future::pending().await
            }
        };
        let timed_out = tokio::select! {
            exited = tokio::time::timeout(timeout, child.wait()) => exited.is_err(),
            () = flood => false,
        };
        child.kill();
        let status = child.wait().await?;
        if !pipes.is_terminated() {
            let _ = tokio::time::timeout(DRAIN, pipes).await;
        }
        (status, timed_out)
    };
    let flooded = out.dropped.max(err.dropped) > MOST_LEFT_OUT;
    let mut finished = Finished { status, timed_out, flooded, stdout: out.into_text(), stderr: err.into_text() };
    let cleanups = std::mem::take(&mut child.cleanups);
    if cleanups.is_empty() {
        return Ok(finished);
    }
    let clean_up = move || {
        cleanups.into_iter().for_each(|cleanup| cleanup.finish(&mut finished.stdout, &mut finished.stderr));
        finished
    };
    Ok(tokio::task::spawn_blocking(clean_up).await?)
}

/// A stream has passed all limits.
struct Flood;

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

    async fn fill(&mut self, mut stream: impl AsyncRead + Unpin) -> Result<(), Flood> {
        let mut chunk = Vec::with_capacity(32 << 10);
        while let Ok(1..) = stream.read_buf(&mut chunk).await {
            let (first, rest) = chunk.split_at(chunk.len().min(self.half - self.head.len()));
            self.head.extend_from_slice(first);
            self.tail.extend(rest);
            let excess = self.tail.len().saturating_sub(self.half);
            self.tail.drain(..excess);
            self.dropped += excess as u64;
            if self.dropped > MOST_LEFT_OUT {
                return Err(Flood);
            }
            chunk.clear();
        }
        Ok(())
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
