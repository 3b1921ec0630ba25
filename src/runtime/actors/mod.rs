//! The actors, and the loops that run beside them.

mod activation;
mod agent;
pub(super) mod background;
mod children;
mod context;
mod executor;
pub(super) mod observers;
pub(super) mod store;
mod tree;
