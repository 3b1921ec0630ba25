//! Where a test can watch a runtime act on what it has decided.

use std::sync::Arc;

use super::{CallOrder, TreeState};
use crate::journal::Entry;
use crate::{Failure, SpanId};

/// Only the test tools set one. Each method may panic, to see what comes of that.
pub(crate) trait Inspector: Send + Sync {
    /// The code of a tool or a step is about to run.
    fn body_starts(&self, order: &CallOrder);

    /// A model is about to be asked. An error stands for the provider's.
    fn request_starts(&self, turn: SpanId) -> Result<(), Failure>;

    /// A tree's owner has heard that `entries` are stored, and has this state.
    fn committed(&self, state: &TreeState, entries: &[Arc<Entry>]);
}
