//! Holding a reply to the tools that its request allowed.

use std::sync::Arc;

use crate::Part;
use crate::journal::Intervention;
use crate::model::ToolChoice;

/// What binds the reply to the last request, and what has been done to its calls.
#[derive(Default)]
pub(super) struct TurnControl {
    pub(super) choice: ToolChoice,
    /// The tools that were taken out of the request.
    pub(super) hidden: Vec<Arc<str>>,
    pub(super) interventions: Vec<(u32, Intervention)>,
}

impl TurnControl {
    pub(super) fn allows(&self, tool: &str) -> bool {
        self.choice.allows(tool) && self.hidden.iter().all(|hidden| **hidden != *tool)
    }

    /// What the model is told if its reply lacks the call that it had to make.
    pub(super) fn unmet_demand(&self, parts: &[Part]) -> Option<String> {
        self.choice.demand().filter(|_| !Part::calls_of(parts).any(|call| self.allows(&call.name)))
    }
}
