//! What takes the place of everything that could reach the world.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::agent::Delegate;
use crate::context::ToolSelector;
use crate::journal::ToolSpec;
use crate::model::{Listener, Model, ModelError, ModelInfo, Reply, Request};
use crate::{Agent, BoxError, Part};

/// `agent` and its workers, with guardrails that pass everything and a selector that finds nothing. `done` has the
/// agents that were met before, by address.
pub(super) fn without_callbacks(agent: &Agent, done: &mut HashMap<usize, Agent>) -> Agent {
    let address = Arc::as_ptr(&agent.0).addr();
    if let Some(known) = done.get(&address) {
        return known.clone();
    }
    let safe = agent.clone().with(|agent| {
        let guardrails = [&mut agent.input_guardrails, &mut agent.output_guardrails, &mut agent.call_guardrails];
        for guardrail in guardrails.into_iter().flatten() {
            *guardrail = Arc::new(|_: &str| Ok::<(), String>(()));
        }
        if let Some((selector, _)) = &mut agent.selector {
            *selector = Arc::new(FindsNothing);
        }
        for delegate in agent.delegates.iter_mut().chain(&mut agent.handoffs) {
            if let Delegate::Defined(worker) = delegate {
                *worker = without_callbacks(worker, done);
            }
        }
    });
    done.insert(address, safe.clone());
    safe
}

struct FindsNothing;

#[async_trait]
impl ToolSelector for FindsNothing {
    async fn select(&self, _: &str, _: &[Arc<ToolSpec>], _: usize) -> Result<Vec<Arc<str>>, BoxError> {
        Ok(Vec::new())
    }
}

/// A model with the name and window of today's, which gives the recorded reply.
pub(super) struct RecordedModel {
    pub(super) info: ModelInfo,
    pub(super) reply: Mutex<Vec<Part>>,
}

#[async_trait]
impl Model for RecordedModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn complete(&self, _: Request<'_>, _: &dyn Listener) -> Result<Reply, ModelError> {
        Ok(Reply { parts: self.reply.lock().clone(), ..Reply::say("") })
    }
}
