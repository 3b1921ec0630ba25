//! The HTTP server, over a real socket.

mod actors;
mod chat;
mod client;
mod guards;
mod sessions;
mod traces;
mod waiting;
