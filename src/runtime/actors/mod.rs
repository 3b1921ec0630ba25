//! The actors, and the loops that run beside them.

mod activation;
mod agent;
pub(super) mod background;
mod children;
mod context;
mod delivery;
mod executor;
mod held_tree;
mod notices;
pub(super) mod observers;
mod outbox;
mod poll;
mod recovery;
mod relay;
pub(super) mod store;
mod timers;
mod tree;
