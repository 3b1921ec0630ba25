//! The limits that stop a request or a call.

use super::TreeState;
use super::run_state::RunState;
use crate::journal::CallPlan;
use crate::{CallId, Failure, FailureKind, MemberId};

pub(super) const TOO_DEEP: &str = "delegation may go no deeper (limits.depth)";

impl TreeState {
    /// The limit that forbids session `id` another call.
    pub(crate) fn limit_on_call(&self, id: MemberId) -> Option<Failure> {
        self.lineage(id).find_map(|(_, run)| spent_calls(run))
    }

    /// What keeps a call that has yet to start from starting, in words.
    pub(crate) fn obstacle_to(&self, id: MemberId, call: CallId) -> Option<String> {
        let run = self.active(id)?;
        if is_too_deep(run, &run.call(call).filter(|call| !call.counted)?.plan) {
            return Some(TOO_DEEP.to_owned());
        }
        self.limit_on_call(id).filter(|_| !run.is_workflow()).map(|failure| failure.message)
    }

    /// The limit that forbids session `id` another request.
    pub(crate) fn limit_on_turn(&self, id: MemberId) -> Option<Failure> {
        self.lineage(id).find_map(|(_, above)| spent_budget(above)).or_else(|| spent_turns(self.active(id)?))
    }
}

/// How many levels of depth a child costs. A workflow and the agents that do its steps are one level.
pub(super) fn levels(parent: &RunState, child_is_workflow: bool) -> u32 {
    u32::from(!parent.is_workflow() || child_is_workflow)
}

/// Whether `plan` is a delegation for which `run` has no depth left.
pub(super) fn is_too_deep(run: &RunState, plan: &CallPlan) -> bool {
    matches!(plan, CallPlan::Delegate(delegation) if run.depth_left < levels(run, delegation.config.workflow))
}

/// The limit of `run` that forbids another call.
fn spent_calls(run: &RunState) -> Option<Failure> {
    let limit = run.request.config.limits.tool_calls.filter(|limit| run.usage.tool_calls >= *limit)?;
    let message = format!("{} reached its limit of {limit} tool calls (limits.tool_calls)", run.request.agent);
    Some(Failure::new(FailureKind::Limit, message))
}

pub(super) fn has_turns_left(run: &RunState) -> bool {
    run.turns < run.request.config.max_turns
}

fn spent_turns(run: &RunState) -> Option<Failure> {
    let (agent, turns) = (&run.request.agent, run.turns);
    let message = || format!("{agent} had no answer after {turns} turns; raise max_turns");
    (!has_turns_left(run)).then(|| Failure::new(FailureKind::MaxTurns, message()))
}

/// The limit of `run` that forbids another request.
fn spent_budget(run: &RunState) -> Option<Failure> {
    let limits = run.request.config.limits;
    let spent = if let Some(limit) = limits.model_calls.filter(|limit| run.requests >= *limit) {
        format!("{limit} model calls (limits.model_calls)")
    } else if let Some(limit) = limits.total_tokens.filter(|limit| run.usage.total_tokens >= *limit) {
        format!("{limit} tokens (limits.total_tokens)")
    } else {
        // A cost that has become unknown cannot be shown to be within the limit.
        let why =
            if run.usage.cost.is_none() { ", since it used a model whose price is unknown; state one" } else { "" };
        format!("{} (limits.cost){why}", limits.cost.filter(|limit| run.usage.cost.is_none_or(|cost| cost >= *limit))?)
    };
    Some(Failure::new(FailureKind::Limit, format!("{} reached its limit of {spent}", run.request.agent)))
}
