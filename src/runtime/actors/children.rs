//! The actors that work for a tree's sessions, and their restarts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kameo::actor::{ActorRef, WeakRecipient};
use tokio::time::Instant;

use super::agent::AgentActor;
use super::context::ActorContext;
use super::executor::Executor;
use crate::agent::{AgentScope, Team};
use crate::machine::{ActorCommand, ActorKind, Input, Machine};
use crate::runtime::protocol::{Incarnation, TreeMessage};
use crate::runtime::shared::contexts::NodeBackend;
use crate::runtime::shared::state::NodeState;
use crate::runtime::shared::watchers::Watchers;
use crate::supervisor::{ChildName, Crash, prepare_actor};
use crate::{Failure, MemberId, RunContext};

const QUICK_TURN: Duration = Duration::from_millis(50);

fn spawn<A: kameo::Actor<Args = A>>(actor: A) -> ActorRef<A> {
    let prepared = prepare_actor();
    let actor_ref = prepared.actor_ref().clone();
    // Its end is reported from `on_stop`, so the task's own handle is not needed.
    drop(prepared.spawn(actor));
    actor_ref
}

/// One session's actors, each started when it is first needed.
#[derive(Default)]
struct SessionActors {
    agent: Option<(Incarnation, ActorRef<AgentActor>)>,
    executor: Option<(Incarnation, ActorRef<Executor>)>,
    /// What the host's code is given. It outlasts restarts of the actors.
    run: Option<(Incarnation, RunContext, Arc<NodeBackend>)>,
    crashes: u32,
    last_turn: Option<Instant>,
}

impl SessionActors {
    /// An idle executor is a tenth of a run's memory, and starting another takes microseconds. So it is kept through
    /// a model request only where turns are quick. Every call has ended by the time that a turn begins.
    fn begin_turn(&mut self) {
        let now = Instant::now();
        if self.last_turn.replace(now).is_some_and(|last| now - last > QUICK_TURN)
            && let Some((_, executor)) = self.executor.take()
        {
            executor.kill();
        }
    }
}

impl Drop for SessionActors {
    fn drop(&mut self) {
        self.run.iter().for_each(|(_, _, backend)| backend.leave_tree());
        self.agent.iter().for_each(|(_, actor)| actor.kill());
        self.executor.iter().for_each(|(_, actor)| actor.kill());
    }
}

pub(crate) struct Children {
    tree: WeakRecipient<TreeMessage>,
    node: Arc<NodeState>,
    watchers: Watchers,
    /// The definition of the current root run.
    team: Option<Arc<Team>>,
    children: BTreeMap<MemberId, Box<SessionActors>>,
    restarts: Vec<(Instant, MemberId, ActorKind, String)>,
    incarnations: u64,
}

impl Children {
    pub(crate) fn new(tree: WeakRecipient<TreeMessage>, node: Arc<NodeState>, watchers: Watchers) -> Self {
        Self { tree, node, watchers, team: None, children: BTreeMap::new(), restarts: Vec::new(), incarnations: 0 }
    }

    /// Has `team` do the tree's work, and stops the sessions for which it has no agent.
    pub(crate) fn define(&mut self, team: Arc<Team>, machine: &mut Machine) {
        machine.define(team.lead().0.name.clone(), team.config());
        for member in machine.state().active_members() {
            match AgentScope::of(&team, machine.state(), member) {
                Ok(_) => machine.handle_defined(member),
                Err(failure) => machine.handle_input(member, Input::Diverged(failure)),
            }
        }
        self.team = Some(team);
    }

    pub(crate) fn is_current(&self, incarnation: Incarnation) -> bool {
        self.children.get(&incarnation.member).is_some_and(|actors| {
            actors.agent.as_ref().is_some_and(|(held, _)| *held == incarnation)
                || actors.executor.as_ref().is_some_and(|(held, _)| *held == incarnation)
                || actors.run.as_ref().is_some_and(|(held, ..)| *held == incarnation)
        })
    }

    /// Passes `command` to the actor that it is for. This fails if the session's agent is no longer defined.
    pub(crate) fn order(&mut self, machine: &Machine, member: MemberId, command: ActorCommand) -> Result<(), Failure> {
        let lost = match command {
            ActorCommand::Stop => {
                self.children.remove(&member);
                self.restarts.retain(|(_, other, ..)| *other != member);
                return Ok(());
            }
            ActorCommand::RunTool(_) => ActorKind::Executor,
            _ => ActorKind::Agent,
        };
        // The machine orders it again once the restart is due.
        if self.restarts.iter().any(|(_, other, kind, _)| (*other, *kind) == (member, lost)) {
            return Ok(());
        }
        let actors = self.children.get(&member);
        let is_spawned = actors.is_some_and(|actors| {
            if lost == ActorKind::Agent { actors.agent.is_some() } else { actors.executor.is_some() }
        });
        let context = if is_spawned { None } else { self.new_context(machine, member)? };
        let actors = self.children.entry(member).or_default();
        match (context, lost) {
            (Some(context), ActorKind::Agent) => {
                actors.agent = Some((context.incarnation, spawn(AgentActor::new(context))))
            }
            (Some(context), ActorKind::Executor) => {
                actors.executor = Some((context.incarnation, spawn(Executor::new(context))))
            }
            (None, _) => {}
        }
        if matches!(command, ActorCommand::TakeTurn(_)) {
            actors.begin_turn();
        }
        // An actor that cannot be told has stopped, and its report of that is on its way.
        match (command, &actors.agent, &actors.executor) {
            (ActorCommand::RunTool(order), _, Some((_, executor))) => drop(executor.tell(order).try_send()),
            (command, Some((_, agent)), _) => drop(agent.tell(command).try_send()),
            _ => {}
        }
        Ok(())
    }

    fn new_context(&mut self, machine: &Machine, member: MemberId) -> Result<Option<ActorContext>, Failure> {
        let Some((request, tree)) = machine.state().request(member).zip(self.tree.upgrade()) else { return Ok(None) };
        let Some(team) = &self.team else { return Ok(None) };
        let scope = AgentScope::of(team, machine.state(), member)?;
        let mut next_incarnation = || {
            self.incarnations += 1;
            Incarnation { member, number: self.incarnations }
        };
        let (_, run, _) = self.children.entry(member).or_default().run.get_or_insert_with(|| {
            let incarnation = next_incarnation();
            let backend = NodeBackend::new(&self.node, Some((self.tree.clone(), incarnation)));
            (incarnation, backend.clone().context(self.watchers.session(), request, &scope), backend)
        });
        let (run, incarnation) = (run.clone(), next_incarnation());
        Ok(Some(ActorContext {
            node: self.node.clone(),
            watchers: self.watchers.clone(),
            scope,
            request: request.clone(),
            run,
            incarnation,
            tree,
        }))
    }

    pub(crate) fn note_progress(&mut self, member: MemberId) {
        if let Some(actors) = self.children.get_mut(&member) {
            actors.crashes = 0;
        }
    }

    /// Schedules a restart, or fails the session if it has crashed too often.
    pub(crate) fn handle_crash(
        &mut self,
        machine: &mut Machine,
        incarnation: Incarnation,
        lost: ActorKind,
        reason: String,
    ) {
        let is_current = self.is_current(incarnation);
        let Some(actors) = self.children.get_mut(&incarnation.member).filter(|_| is_current) else { return };
        match lost {
            ActorKind::Agent => actors.agent = None,
            ActorKind::Executor => actors.executor = None,
        }
        actors.crashes += 1;
        self.node.emit(|| ChildName::Tree(self.watchers.session().clone()).crashed(reason.clone()));
        let policy = self.node.settings.restart;
        if actors.crashes >= policy.max_crashes {
            return machine
                .handle_input(incarnation.member, Input::Failed(Crash { reason, count: actors.crashes }.failure()));
        }
        self.restarts.push((Instant::now() + policy.pause(actors.crashes), incarnation.member, lost, reason));
    }

    pub(crate) fn next_restart(&self) -> Option<Instant> {
        self.restarts.iter().map(|(at, ..)| *at).min()
    }

    pub(crate) fn restart_due(&mut self, machine: &mut Machine) {
        for (_, member, lost, reason) in self.restarts.extract_if(.., |(at, ..)| *at <= Instant::now()) {
            machine.handle_input(member, Input::Restarted(lost, reason));
        }
    }

    pub(crate) fn stop_all(&mut self) {
        self.children.clear();
    }

    #[cfg(test)]
    pub(crate) fn kill(&self, member: MemberId, lost: ActorKind) {
        match lost {
            ActorKind::Agent => self.children[&member].agent.as_ref().unwrap().1.kill(),
            ActorKind::Executor => self.children[&member].executor.as_ref().unwrap().1.kill(),
        }
    }
}
