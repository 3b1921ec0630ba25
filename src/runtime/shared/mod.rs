//! What the actors and handles of one runtime share. Nothing here imports an actor.

pub(super) mod capacity;
pub(super) mod reading;
pub(super) mod watchers;
