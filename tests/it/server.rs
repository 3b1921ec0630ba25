//! The HTTP server, over a real socket.

mod chat;
mod client;
mod guards;
mod sessions;
mod traces;
