//! Why a server cannot start or go on.

use std::io;
use std::net::SocketAddr;

pub(super) const SHORTEST_TOKEN: usize = 16;
/// The size of the hash, as RFC 7518 asks of a key for HS256.
pub(super) const SHORTEST_SECRET: usize = 32;

/// Why a [`Server`](super::Server) cannot serve.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// It has no token or authenticator, and the address is not loopback.
    #[error("{0} can be reached from other machines, so it needs a token; set GREENROOM_TOKEN or use 127.0.0.1")]
    Exposed(SocketAddr),
    /// The token could be guessed, or cannot be sent in a header.
    #[error("the token must be at least {SHORTEST_TOKEN} visible ASCII characters; try `openssl rand -hex 24`")]
    WeakToken,
    /// Anyone who has one JWT could find the secret that signed it.
    #[error("the secret for JWTs must have at least {SHORTEST_SECRET} bytes; try `openssl rand -hex 32`")]
    WeakSecret,
    /// Keys from this address could be replaced on their way.
    #[error("the address of a JWKS must be an https URL, or an http one on this machine")]
    UnsafeJwksUrl,
    /// The text does not name one site.
    #[error("{0:?} is not an origin; write a scheme and a host, as in https://app.example.com")]
    InvalidOrigin(String),
    /// The socket failed.
    #[error("the server's socket failed: {0}")]
    Io(#[from] io::Error),
}
