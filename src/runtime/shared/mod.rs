//! What the actors and handles of one runtime share. Nothing here imports an actor.

pub(super) mod active_trees;
pub(super) mod alarm;
pub(super) mod budgets;
pub(super) mod contexts;
pub(super) mod directory;
pub(super) mod health;
pub(super) mod reading;
pub(super) mod registry;
pub(super) mod reindex;
pub(super) mod relay;
pub(super) mod reports;
pub(super) mod retention;
pub(super) mod settings;
pub(super) mod state;
pub(crate) mod store_retry;
pub(super) mod subscriber;
pub(super) mod watchers;
