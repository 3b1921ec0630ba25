//! An agent at its place in one tree.

use std::sync::Arc;
use std::time::Duration;

use super::team::LinkedAgent;
use super::{Definition, Team};
use crate::journal::{RunAgents, RunConfig};
use crate::machine::TreeState;
use crate::policy::permissions::Permission;
use crate::workflow::WorkflowSettings;
use crate::{Failure, FailureKind, MemberId, Middleware, Tool};

/// An agent, with the agents above it in one tree. Those bind it too.
#[derive(Clone)]
pub(crate) struct AgentScope {
    team: Arc<Team>,
    linked: usize,
    /// The agent whose run it is. It is another only after a handoff.
    lead: usize,
    above: Vec<usize>,
    /// How many of those lie above the lead.
    depth: usize,
}

impl AgentScope {
    pub(crate) fn lead(team: Arc<Team>) -> Self {
        Self { team, linked: 0, lead: 0, above: Vec::new(), depth: 0 }
    }

    /// The scope of the agent that speaks in session `member` of a tree.
    pub(crate) fn of(team: &Arc<Team>, state: &TreeState, member: MemberId) -> Result<Self, Failure> {
        let (path, is_workflow) =
            (state.path(member), state.request(member).is_some_and(|request| request.config.workflow));
        Self::at(team, &path).filter(|scope| scope.config().workflow == is_workflow).ok_or_else(|| {
            let path = Vec::from_iter(path.iter().map(|run| &*run.agent)).join("/");
            let message = format!("the agent {path} is no longer defined as it was when this run began. Define it again, and the run carries on");
            Failure::new(FailureKind::Definition, message)
        })
    }

    /// The scope at the end of a [path](TreeState::path).
    pub(crate) fn at(team: &Arc<Team>, path: &[RunAgents]) -> Option<Self> {
        let (root, below) = path.split_first()?;
        let root = Self::lead(team.clone()).speaker(&root.speaker);
        below.iter().try_fold(root, |above, run| Some(above.worker(&run.agent)?.speaker(&run.speaker)))
    }

    pub(crate) fn worker(&self, name: &str) -> Option<Self> {
        let linked = self.linked().workers.iter().find(|worker| &*worker.spec.name == name)?.linked;
        let above = self.above_and(self.linked);
        Some(Self { team: self.team.clone(), linked, lead: linked, depth: above.len(), above })
    }

    /// The same run with `name` speaking. If a deploy has removed that handoff, the lead takes the conversation back.
    pub(crate) fn speaker(&self, name: &str) -> Self {
        let above = Vec::from_iter(self.above.iter().copied().take(self.depth));
        let lead = Self { linked: self.lead, above, ..self.clone() };
        match self.team.linked_agents[self.lead]
            .speakers
            .iter()
            .find(|index| self.team.linked_agents[**index].agent.name() == name)
        {
            Some(&linked) if linked != self.lead => Self { linked, above: lead.above_and(self.lead), ..lead },
            _ => lead,
        }
    }

    fn above_and(&self, agent: usize) -> Vec<usize> {
        self.above.iter().copied().chain(Some(agent).filter(|agent| !self.above.contains(agent))).collect()
    }

    pub(crate) fn linked(&self) -> &LinkedAgent {
        &self.team.linked_agents[self.linked]
    }

    pub(crate) fn definition(&self) -> &Definition {
        &self.linked().agent.0
    }

    /// The bounds of its runs.
    pub(crate) fn config(&self) -> RunConfig {
        self.team.linked_agents[self.lead].config
    }

    /// The agent whose run it is, and then the speaker if that is another.
    pub(crate) fn lead_and_speaker(&self) -> impl Iterator<Item = &LinkedAgent> {
        [self.lead]
            .into_iter()
            .chain(Some(self.linked).filter(|own| *own != self.lead))
            .map(|index| &self.team.linked_agents[index])
    }

    /// The agents that it can hand the conversation to: its own handoffs, and the way back.
    pub(crate) fn handoffs(&self) -> impl Iterator<Item = &LinkedAgent> {
        let back = Some(&self.lead).filter(|lead| !self.linked().handoffs.contains(lead));
        let others = self.linked().handoffs.iter().chain(back).filter(|index| **index != self.linked);
        others.map(|index| &self.team.linked_agents[*index])
    }

    /// Its own tools, with those for its contacts and handoffs.
    pub(crate) fn tools(&self) -> impl Iterator<Item = &Tool> {
        let linked = self.linked();
        self.definition()
            .tools
            .iter()
            .chain(&linked.contact_tools)
            .chain(self.handoffs().map(|target| &target.transfer))
    }

    /// How long its requests to a person last: the timeout of the nearest agent that sets one.
    pub(crate) fn approval_timeout(&self) -> Option<Duration> {
        self.chain().rev().find_map(|agent| agent.approval_timeout)
    }

    pub(crate) fn workflow_settings(&self) -> WorkflowSettings {
        let scope = self.clone();
        WorkflowSettings {
            worker: Box::new(move |name| Some(scope.worker(name)?.config())),
            output_schema: self.definition().output_schema.clone(),
            approval_timeout: self.approval_timeout(),
        }
    }

    /// Tells apart scopes of one agent that may be bound differently.
    pub(crate) fn place(&self) -> (usize, &[usize]) {
        (self.lead, &self.above)
    }

    /// The definitions from the root down to this one, each once.
    pub(crate) fn chain(&self) -> impl DoubleEndedIterator<Item = &Definition> {
        let above = self.above.iter().filter(|linked| **linked != self.linked);
        above.chain([&self.linked]).map(|linked| &*self.team.linked_agents[*linked].agent.0)
    }

    /// Whether what it says must be judged before anyone sees it.
    pub(crate) fn has_output_guardrails(&self) -> bool {
        self.chain().any(|agent| !agent.output_guardrails.is_empty())
    }

    /// The middleware of its agents, the nearest first.
    pub(crate) fn middleware(&self) -> impl Iterator<Item = &Middleware> {
        self.chain().rev().flat_map(|agent| &agent.middleware)
    }

    pub(crate) fn permission(&self, tool: &str) -> Option<Permission> {
        let inherited =
            self.above.iter().filter_map(|linked| self.team.linked_agents[*linked].permissions.permission(tool));
        inherited
            .filter(|permission| *permission != Permission::Allow)
            .chain(self.linked().permissions.permission(tool))
            .max()
    }
}
