//! Giving an agent documents, memory, and a way to choose among many tools.

use std::sync::Arc;

use super::Agent;
use crate::knowledge::{Knowledge, Memory};

impl Agent {
    /// Puts the passages that fit each input before the model, numbered for citation, and adds `search_knowledge`.
    pub fn knowledge(self, knowledge: Knowledge) -> Self {
        self.tool(knowledge.tool()).context(knowledge)
    }

    /// Puts the memories of each run's user before the model, and adds `remember`, `recall` and `forget`.
    pub fn memory(self, memory: Memory) -> Self {
        self.tools(memory.tools()).context(memory.clone()).with(|agent| agent.erasers.push(Arc::new(memory)))
    }

    /// Offers only the `most` tools whose words best fit each input, and `search_tools` to find the others.
    ///
    /// To choose by meaning too, give [`Knowledge::tool_selector`] to [`select_tools`](Self::select_tools).
    pub fn max_tools(self, most: usize) -> Self {
        self.select_tools(Knowledge::in_memory().tool_selector(), most)
    }
}
