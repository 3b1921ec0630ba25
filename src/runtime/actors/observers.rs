//! Passing a tree's entries to hooks.

use std::collections::HashMap;
use std::sync::Arc;

use crate::agent::AgentScope;
use crate::journal::{Entry, Event};
use crate::runtime::shared::state::NodeState;
use crate::util::panic::contain_now;
use crate::{MemberId, RunContext, SessionId};

#[derive(Default)]
pub(crate) struct Observers {
    /// The scope of each session in the current root run. Empty unless an agent of its team has a hook.
    scopes: HashMap<MemberId, AgentScope>,
    /// What hooks work in, so that what they ask of a model is bound and counted. There is none without hooks.
    context: Option<RunContext>,
}

impl Observers {
    pub(crate) fn recall(&mut self, node: &Arc<NodeState>, session: &SessionId, entry: &Entry) {
        self.follow(node, session, entry);
        node.settings.hooks.iter().for_each(|hook| call(|| hook.recall(session, entry)));
    }

    pub(crate) fn observe(&mut self, node: &Arc<NodeState>, session: &SessionId, entry: &Entry) {
        self.follow(node, session, entry);
        let of_agents =
            self.scopes.get(&entry.member).into_iter().flat_map(AgentScope::chain).flat_map(|agent| &agent.hooks);
        let observe =
            || node.settings.hooks.iter().chain(of_agents).for_each(|hook| call(|| hook.observe(session, entry)));
        match &self.context {
            Some(context) => context.enter_now(observe),
            None => observe(),
        }
    }

    pub(crate) fn release(&self, node: &NodeState, session: &SessionId) {
        node.settings.hooks.iter().for_each(|hook| call(|| hook.release(session)));
    }

    fn follow(&mut self, node: &Arc<NodeState>, session: &SessionId, entry: &Entry) {
        if let (Event::HandedOff { to }, Some(scope)) = (&entry.event, self.scopes.get_mut(&entry.member)) {
            *scope = scope.speaker(to);
        }
        let Event::RunStarted { request, parent_call } = &entry.event else { return };
        let scope = match parent_call {
            Some(parent_call) => self.scopes.get(&parent_call.member).and_then(|parent| parent.worker(&request.agent)),
            None => {
                self.scopes.clear();
                let team = node.registry.team(&request.agent);
                let team = team.filter(|team| team.definitions().any(|agent| !agent.hooks.is_empty()));
                let has_hooks = team.is_some() || !node.settings.hooks.is_empty();
                self.context = has_hooks.then(|| node.context_about(session, request));
                team.map(AgentScope::lead)
            }
        };
        self.scopes.extend(scope.map(|scope| (entry.member, scope.speaker(request.first_speaker()))));
    }
}

pub(crate) fn call(hook: impl FnOnce()) {
    if let Err(panic) = contain_now(hook) {
        tracing::error!("a hook panicked: {panic}");
    }
}
