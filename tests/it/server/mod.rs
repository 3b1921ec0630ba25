//! The HTTP server, over a real socket.

mod actors;
mod callers;
mod chat;
mod client;
mod console;
mod decisions;
mod desk;
mod front_ends;
mod guards;
mod isolation;
mod jwt;
mod load;
mod sessions;
mod traces;
mod waiting;
