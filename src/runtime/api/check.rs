//! Finding out, before a deploy, which unfinished runs the new code could not carry on.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::Serialize;
use tokio::sync::Notify;

use super::Runtime;
use crate::agent::{AgentKind, AgentScope, Team};
use crate::machine::{BodyEvent, Input, TreeState};
use crate::runtime::shared::contexts::NodeBackend;
use crate::runtime::shared::reading::fold;
use crate::store::{Head, Query, StoreError, next_heads};
use crate::tool::CallRunner;
use crate::turn::find_tool;
use crate::util::panic::contain;
use crate::workflow::{BodyEnd, Execution};
use crate::{Agent, Error, Failure, FailureKind, MemberId, RunContext, RunId, SessionId};

const AT_ONCE: usize = 32;

/// A session whose unfinished work some agents could not carry on.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Incompatibility {
    /// The session.
    pub session: SessionId,
    /// Its latest run.
    pub run_id: Option<RunId>,
    /// What would stop it. This names the step, if one is the cause.
    pub problem: Failure,
}

impl Runtime {
    /// The sessions whose unfinished runs, queued input or schedules `agents` could not carry on. Run it with the new
    /// code before a deploy, on the store that is in use.
    ///
    /// Each workflow's body is replayed against its recorded steps. No step runs, no model is asked and nothing is
    /// stored, and the agents need not be spawned.
    pub async fn check(
        &self,
        agents: impl IntoIterator<Item = impl Into<Agent>>,
    ) -> Result<Vec<Incompatibility>, Error> {
        let teams: Vec<_> = agents.into_iter().map(|agent| self.assemble(agent.into())).collect::<Result<_, _>>()?;
        self.check_teams(teams).await
    }

    async fn check_teams(&self, teams: Vec<Arc<Team>>) -> Result<Vec<Incompatibility>, Error> {
        let (mut query, mut stranded) = (self.node.confined(&Query::default()).unwrap_or_default(), Vec::new());
        loop {
            let mut page = next_heads(&*self.node.store, &mut query).await?;
            if page.is_empty() {
                return Ok(stranded);
            }
            page.retain(|head| !head.summary.status.is_finished() || head.summary.wake_at.is_some());
            let checks = futures::stream::iter(page).map(|head| self.check_tree(&teams, head)).buffered(AT_ONCE);
            stranded.extend(checks.try_collect::<Vec<_>>().await?.into_iter().flatten());
        }
    }

    async fn check_tree(&self, teams: &[Arc<Team>], head: Head) -> Result<Option<Incompatibility>, StoreError> {
        let problem = match fold(&*self.node.store, &head).await {
            Ok(state) => self.check_state(teams, &head, &state).await.err(),
            Err(StoreError::Damaged(damage)) => Some(Failure::new(FailureKind::Damaged, damage)),
            Err(error) => return Err(error),
        };
        Ok(problem.map(|problem| Incompatibility { session: head.session, run_id: head.summary.run, problem }))
    }

    async fn check_state(&self, teams: &[Arc<Team>], head: &Head, state: &TreeState) -> Result<(), Failure> {
        let missing = |what: String| Failure::new(FailureKind::Definition, format!("{what} is no longer defined"));
        let team = |name: &Arc<str>| {
            teams
                .iter()
                .find(|team| team.lead().name() == &**name)
                .ok_or_else(|| missing(format!("the agent {name:?}")))
        };
        // A declared schedule goes with its declaration.
        let scheduled = head.summary.schedules.iter().filter(|state| !state.schedule.is_declared);
        let scheduled = scheduled.map(|state| &state.schedule.agent);
        state.queue().map(|request| &request.agent).chain(scheduled).try_for_each(|agent| team(agent).map(drop))?;
        if head.summary.status.is_finished() {
            return Ok(());
        }
        let team = team(state.request(MemberId::ROOT).map_or(&head.summary.agent, |request| &request.agent))?;
        let scopes =
            state.active_members().into_iter().map(|member| Ok((member, AgentScope::of(team, state, member)?)));
        for (member, scope) in scopes.collect::<Result<Vec<_>, Failure>>()? {
            let Some(request) = state.request(member) else { continue };
            let run = NodeBackend::new(&self.node, None).context(&head.session, request, &scope);
            for tool in state.open_tools(member).iter().filter(|name| scope.worker(name).is_none()) {
                let _ = find_tool(&scope, tool, &run)
                    .await?
                    .ok_or_else(|| missing(format!("the tool {tool:?}, which a call waits for,")))?;
            }
            let panicked = |panic| Failure::new(FailureKind::Crashed, format!("the workflow panicked: {panic}"));
            contain(replay_body(&scope, run, state, member)).await.map_err(panicked)??;
        }
        Ok(())
    }
}

/// Runs a workflow's body until it has caught up with its journal. Its steps wait for orders that never come.
async fn replay_body(scope: &AgentScope, run: RunContext, state: &TreeState, member: MemberId) -> Result<(), Failure> {
    let (AgentKind::Workflow(body), Some(request)) = (&scope.definition().kind, state.request(member)) else {
        return Ok(());
    };
    let caught_up = Arc::new(Notify::new());
    let notice = caught_up.clone();
    let tell = move |input| {
        if matches!(input, Input::Body(events, _) if events.iter().any(|event| matches!(event, BodyEvent::CaughtUp))) {
            notice.notify_one();
        }
    };
    let runner = CallRunner::detached(run, request.clone(), Arc::new(tell));
    let mut execution = Execution::start(&**body, scope.workflow_settings(), state.body_start(member), runner);
    tokio::select! {
        biased;
        end = execution.end() => if let BodyEnd::Diverged(failure) = end { Err(failure) } else { Ok(()) },
        () = caught_up.notified() => Ok(()),
    }
}
