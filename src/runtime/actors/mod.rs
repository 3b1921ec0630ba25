//! The actors, and the loops that run beside them.

pub(super) mod agent;
pub(super) mod background;
pub(super) mod children;
pub(super) mod executor;
pub(super) mod observers;
pub(super) mod store;
pub(super) mod supervisor;
pub(super) mod tree;
