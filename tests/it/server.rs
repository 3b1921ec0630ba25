//! The HTTP server, over a real socket.

mod actors;
mod chat;
mod client;
mod guards;
mod load;
mod sessions;
mod traces;
mod waiting;
