//! Uses agents that run in other services, through version 1.0 of the Agent2Agent (A2A) protocol.
//!
//! Give a [`RemoteAgent`] to [`Agent::tool`](crate::Agent::tool), and your agent can hand it tasks.

mod client;
mod remote;
pub(crate) mod wire;

pub use remote::RemoteAgent;
