//! What the actors of a session are given.

use std::sync::Arc;

use kameo::actor::Recipient;
use kameo::error::ActorStopReason;

use crate::agent::AgentScope;
use crate::journal::RunRequest;
use crate::machine::{ActorKind, Input};
use crate::runtime::protocol::{Incarnation, TreeMessage, send};
use crate::runtime::shared::state::NodeState;
use crate::runtime::shared::watchers::Watchers;
use crate::tool::{CallRunner, Tell};
use crate::{RunContext, Secret, telemetry};

/// All that a session's actor knows of its place.
#[derive(Clone)]
pub(crate) struct ActorContext {
    pub(crate) node: Arc<NodeState>,
    pub(crate) watchers: Watchers,
    pub(crate) scope: AgentScope,
    pub(crate) request: Arc<RunRequest>,
    pub(crate) run: RunContext,
    pub(crate) incarnation: Incarnation,
    pub(crate) tree: Recipient<TreeMessage>,
}

impl ActorContext {
    pub(crate) fn tell(&self, input: Input) {
        send(&self.tree, TreeMessage::Found(self.incarnation, input));
    }

    fn teller(&self) -> Tell {
        let (tree, incarnation) = (self.tree.clone(), self.incarnation);
        Arc::new(move |input| send(&tree, TreeMessage::Found(incarnation, input)))
    }

    /// Reports the actor's end, once its tasks have ended too. A kameo link would report it before that.
    pub(crate) fn stopped(&self, lost: ActorKind, reason: &ActorStopReason) {
        let reason = Secret::mask(&reason.to_string()).into_owned();
        send(&self.tree, TreeMessage::Crashed(self.incarnation, lost, reason));
    }

    pub(crate) fn call_runner(&self) -> CallRunner {
        let (watchers, member) = (self.watchers.clone(), self.incarnation.member);
        CallRunner {
            context: self.run.clone(),
            request: self.request.clone(),
            progress: Arc::new(move |call, text| watchers.publish_progress(member, call, text)),
            live_span: telemetry::call_span,
            tell: self.teller(),
            inspector: self.node.settings.inspector.clone(),
            directory: Some(self.node.clone()),
            overruns: self.node.overruns.clone(),
        }
    }
}
