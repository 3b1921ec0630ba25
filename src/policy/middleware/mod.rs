//! Puts your own code between an agent and its model or tools.
//!
//! A [`Middleware`] can change, answer or block each model request and each call. Give it to
//! [`Agent::middleware`](crate::Agent::middleware), or to [`RuntimeBuilder::middleware`](crate::RuntimeBuilder::middleware)
//! for every agent. Three are ready-made: [`Redact`] hides personal data, [`ReplyCache`] reuses replies, and [`Route`]
//! chooses a model for each request.

mod cache;
mod chain;
mod definition;
mod redact;
mod request;
mod route;

pub use cache::ReplyCache;
pub(crate) use chain::MiddlewareChain;
pub use definition::Middleware;
pub use redact::{InvalidPattern, Redact};
pub use request::{CallRequest, ModelRequest};
pub use route::Route;
