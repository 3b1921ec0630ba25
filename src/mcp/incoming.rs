//! The pipe that a peer writes to.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::sync::CancellationToken;

/// A pipe that reports its own end, which rmcp does not pass on.
pub(super) struct IncomingLines<R> {
    pub(super) pipe: R,
    pub(super) closed: CancellationToken,
}

impl<R: AsyncRead + Unpin> AsyncRead for IncomingLines<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        let read = ready!(Pin::new(&mut self.pipe).poll_read(context, buffer));
        if room > 0 && buffer.remaining() == room {
            self.closed.cancel();
        }
        Poll::Ready(read)
    }
}
