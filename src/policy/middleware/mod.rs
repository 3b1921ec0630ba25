//! Code that changes, answers or blocks model requests and calls, with three ready kinds.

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
