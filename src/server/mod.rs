//! Agents behind HTTP: chat endpoints, a session API with resumable streams, and a web UI.
//!
//! ```no_run
//! # async fn serve(lead: greenroom::Agent) -> Result<(), greenroom::BoxError> {
//! use greenroom::{Runtime, server::Server, store::MemoryStore};
//!
//! let runtime = Runtime::new(MemoryStore::new());
//! let lead = runtime.spawn(lead).await?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8000").await?;
//! Server::new(runtime, lead).serve(listener, std::future::pending()).await?;
//! # Ok(()) }
//! ```

mod access;
mod agent;
mod api_error;
mod auth;
mod body;
mod browser;
mod chat;
mod connections;
mod error;
mod extract;
mod fields;
mod files;
mod front_ends;
mod health;
mod instances;
mod jwt;
mod live;
#[cfg(feature = "mcp")]
mod mcp_logins;
mod me;
mod nodes;
mod openapi;
mod response;
mod route_table;
mod routes;
mod schedules;
mod serve;
mod sessions;
mod state;
mod streams;
mod token;
mod trace;
mod upload;
mod usage;
mod user_streams;
mod users;
mod web;

pub use auth::{AuthError, bearer_token};
pub use error::ServeError;
pub use jwt::Jwt;
use state::App;
pub use state::Server;
pub use token::Token;
