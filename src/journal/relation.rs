//! Which runs of a tree speak for its root.

use std::sync::Arc;

use super::{CallPlan, RunRequest, WorkflowStep};

/// How a run stands to the root of its tree. A workflow has no words of its own, so the agents below it speak for it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RootRelation {
    speaks: bool,
    is_steered: bool,
    /// The run's name, if it is a workflow's.
    workflow: Option<Arc<str>>,
    /// The agent of its first agent step.
    first_agent: Option<Arc<str>>,
}

impl RootRelation {
    /// The relation of the run of `request`, below `parent` if it has one.
    pub(crate) fn of(request: &RunRequest, parent: Option<&Self>) -> Self {
        Self {
            speaks: parent.is_none_or(|parent| parent.speaks && parent.workflow.is_some()),
            is_steered: parent.is_none_or(|parent| parent.is_steered && parent.passes_steering_to(request)),
            workflow: request.config.workflow.then(|| request.agent.clone()),
            first_agent: None,
        }
    }

    pub(crate) fn note_step(&mut self, step: &WorkflowStep) {
        if let CallPlan::Delegate(task) = &step.plan {
            self.first_agent.get_or_insert_with(|| task.agent.clone());
        }
    }

    /// Whether every run above it is a workflow.
    pub(crate) fn speaks_for_root(&self) -> bool {
        self.speaks
    }

    /// Whether steering for the root is for this run.
    pub(crate) fn is_steered(&self) -> bool {
        self.is_steered
    }

    /// A workflow that stands in for an agent passes steering to that agent's own work, and not to its reviewers.
    fn passes_steering_to(&self, child: &RunRequest) -> bool {
        self.workflow.as_ref().is_some_and(|name| {
            self.first_agent.as_ref() != Some(name) || (child.agent == *name && !child.options.without_tools)
        })
    }
}
