//! Questions that a replay asks of a fold.

use super::Machine;
use super::apply::levels;
use super::calls::spent_calls;
use crate::journal::CallPlan;
use crate::{CallId, Failure, MemberId, Message};

impl Machine {
    /// The limit that forbids session `id` another call.
    pub(crate) fn limit_on_call(&self, id: MemberId) -> Option<Failure> {
        self.lineage(id).find_map(|(_, run)| spent_calls(run))
    }

    /// What keeps a call that has yet to start from starting, in words.
    pub(crate) fn obstacle_to(&self, id: MemberId, call: CallId) -> Option<String> {
        let run = self.active(id)?;
        match &run.call(call).filter(|call| !call.started)?.plan {
            CallPlan::Delegate(delegation) if run.depth_left < levels(run, delegation.config.workflow) => {
                Some("delegation may go no deeper (limits.depth)".to_owned())
            }
            _ => self.limit_on_call(id).filter(|_| !run.is_workflow()).map(|failure| failure.message),
        }
    }

    /// The conversation that a workflow's body is started with.
    pub(crate) fn earlier_messages(&self, id: MemberId) -> Vec<Message> {
        self.history(id).map(super::History::earlier).unwrap_or_default()
    }
}
