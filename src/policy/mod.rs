//! What a host lays down around its agents: checks, observers and permissions.

pub mod guardrail;
pub(crate) mod hook;
pub(crate) mod permissions;
