//! Signing users in to a server, and keeping their tokens fresh.

mod account;
mod authorizer;
mod options;
mod records;

pub(super) use account::{McpAccount, SignedIn};
pub(super) use authorizer::Authorizer;
pub use options::OAuth;
