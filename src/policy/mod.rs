//! What a host lays down around its agents: checks, middleware, observers and permissions.

pub(crate) mod eraser;
pub mod guardrail;
pub(crate) mod hook;
pub mod middleware;
pub(crate) mod permissions;
pub(crate) mod webhook;
