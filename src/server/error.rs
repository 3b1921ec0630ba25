//! Why a server cannot start or go on.

use std::io;
use std::net::SocketAddr;

pub(super) const SHORTEST_TOKEN: usize = 16;

/// Why a [`Server`](super::Server) cannot serve.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// It has no token, and the address is not loopback.
    #[error("{0} can be reached from other machines, so it needs a token; set GREENROOM_TOKEN or use 127.0.0.1")]
    Exposed(SocketAddr),
    /// The token could be guessed, or cannot be sent in a header.
    #[error("the token must be at least {SHORTEST_TOKEN} visible ASCII characters; try `openssl rand -hex 24`")]
    WeakToken,
    /// The socket failed.
    #[error("the server's socket failed: {0}")]
    Io(#[from] io::Error),
}
