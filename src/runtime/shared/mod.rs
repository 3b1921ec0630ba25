//! What the actors and handles of one runtime share. Nothing here imports an actor.

pub(super) mod active_trees;
pub(super) mod reading;
pub(super) mod registry;
pub(super) mod settings;
pub(super) mod state;
pub(super) mod watchers;
