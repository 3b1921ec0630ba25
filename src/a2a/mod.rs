//! Agents that run elsewhere and speak A2A 1.0, as workers for ours.

mod client;
mod remote;
pub(crate) mod wire;

pub use remote::RemoteAgent;
