//! The actors that work for a tree's sessions, and their restarts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kameo::actor::{ActorRef, WeakActorRef};
use kameo::error::ActorStopReason;
use tokio::time::Instant;

use super::agent::AgentActor;
use super::executor::Executor;
use super::tree::{Crash, Notice, Tree};
use crate::agent::Seat;
use crate::journal::RunRequest;
use crate::machine::{Command, Input, Lost, Machine};
use crate::runtime::node::{Node, spawn_actor};
use crate::runtime::shared::watchers::Line;
use crate::tool::CallScope;
use crate::{Failure, FailureKind, MemberId, Secret, telemetry};

const QUICK_TURN: Duration = Duration::from_millis(50);

/// Names one life of one actor, so that what an earlier life still says is ignored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Badge {
    pub(crate) member: MemberId,
    number: u64,
}

/// All that a session's actor knows of its place.
#[derive(Clone)]
pub(crate) struct Station {
    pub(crate) node: Arc<Node>,
    pub(crate) line: Line,
    pub(crate) seat: Seat,
    pub(crate) request: Arc<RunRequest>,
    pub(crate) badge: Badge,
    tree: ActorRef<Tree>,
}

impl Station {
    pub(crate) fn tell(&self, input: Input) {
        let _ = self.tree.tell(Notice::Found(self.badge, input)).try_send();
    }

    /// Reports the actor's end. The tree ignores it if it dismissed the actor itself.
    pub(crate) fn stopped(&self, lost: Lost, reason: &ActorStopReason) {
        let reason = Secret::mask(&reason.to_string()).into_owned();
        let _ = self.tree.tell(Notice::Crashed(self.badge, lost, reason)).try_send();
    }

    pub(crate) fn call_scope(&self) -> CallScope {
        let (line, member) = (self.line.clone(), self.badge.member);
        CallScope {
            session: self.line.session().clone(),
            request: self.request.clone(),
            progress: Arc::new(move |call, text| line.publish_progress(member, call, text)),
            live_span: telemetry::call_span,
        }
    }
}

/// One session's actors, each started when it is first needed.
#[derive(Default)]
struct Crew {
    agent: Option<(Badge, ActorRef<AgentActor>)>,
    executor: Option<(Badge, ActorRef<Executor>)>,
    crashes: u32,
    last_turn: Option<Instant>,
}

impl Crew {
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

impl Drop for Crew {
    fn drop(&mut self) {
        self.agent.iter().for_each(|(_, actor)| actor.kill());
        self.executor.iter().for_each(|(_, actor)| actor.kill());
    }
}

pub(crate) struct Crews {
    tree: WeakActorRef<Tree>,
    node: Arc<Node>,
    line: Line,
    crews: BTreeMap<MemberId, Box<Crew>>,
    restarts: Vec<(Instant, MemberId, Lost, String)>,
    badges: u64,
}

impl Crews {
    pub(crate) fn new(tree: WeakActorRef<Tree>, node: Arc<Node>, line: Line) -> Self {
        Self { tree, node, line, crews: BTreeMap::new(), restarts: Vec::new(), badges: 0 }
    }

    pub(crate) fn know(&self, agent: &str) -> bool {
        self.node.knows(agent)
    }

    pub(crate) fn employs(&self, badge: Badge) -> bool {
        self.crews.get(&badge.member).is_some_and(|crew| {
            crew.agent.as_ref().is_some_and(|(held, _)| *held == badge)
                || crew.executor.as_ref().is_some_and(|(held, _)| *held == badge)
        })
    }

    /// Passes `command` to the actor that it is for. This fails if the session's agent is no longer defined.
    pub(crate) fn order(&mut self, machine: &Machine, member: MemberId, command: Command) -> Result<(), Failure> {
        let lost = match command {
            Command::Stop => {
                self.crews.remove(&member);
                self.restarts.retain(|(_, other, ..)| *other != member);
                return Ok(());
            }
            Command::RunTool(_) => Lost::Executor,
            _ => Lost::Agent,
        };
        // The machine orders it again once the restart is due.
        if self.restarts.iter().any(|(_, other, kind, _)| (*other, *kind) == (member, lost)) {
            return Ok(());
        }
        let crew = self.crews.get(&member);
        let is_staffed =
            crew.is_some_and(|crew| if lost == Lost::Agent { crew.agent.is_some() } else { crew.executor.is_some() });
        let station = if is_staffed { None } else { self.new_station(machine, member)? };
        let crew = self.crews.entry(member).or_default();
        match (station, lost) {
            (Some(station), Lost::Agent) => {
                crew.agent = Some((station.badge, spawn_actor(|_| AgentActor::new(station))))
            }
            (Some(station), Lost::Executor) => {
                crew.executor = Some((station.badge, spawn_actor(|_| Executor::new(station))))
            }
            (None, _) => {}
        }
        if matches!(command, Command::Ask(_)) {
            crew.begin_turn();
        }
        // An actor that cannot be told has stopped, and its report of that is on its way.
        match (command, &crew.agent, &crew.executor) {
            (Command::RunTool(order), _, Some((_, executor))) => drop(executor.tell(order).try_send()),
            (command, Some((_, agent)), _) => drop(agent.tell(command).try_send()),
            _ => {}
        }
        Ok(())
    }

    fn new_station(&mut self, machine: &Machine, member: MemberId) -> Result<Option<Station>, Failure> {
        let Some((request, tree)) = machine.request(member).zip(self.tree.upgrade()) else { return Ok(None) };
        let path = machine.path(member);
        let lead = path.first().and_then(|name| self.node.team(name)).map(Seat::lead);
        let seat = lead.and_then(|lead| path.iter().skip(1).try_fold(lead, |seat, name| seat.worker(name)));
        let seat =
            seat.filter(|seat| seat.definition().rules().workflow == request.rules.workflow).ok_or_else(|| {
                let message =
                    format!("the agent {} is no longer defined as it was when this run began", path.join("/"));
                Failure::new(FailureKind::Definition, message)
            })?;
        self.badges += 1;
        let badge = Badge { member, number: self.badges };
        Ok(Some(Station {
            node: self.node.clone(),
            line: self.line.clone(),
            seat,
            request: request.clone(),
            badge,
            tree,
        }))
    }

    pub(crate) fn note_progress(&mut self, member: MemberId) {
        if let Some(crew) = self.crews.get_mut(&member) {
            crew.crashes = 0;
        }
    }

    /// Schedules a restart, or fails the session if it has crashed too often.
    pub(crate) fn handle_crash(&mut self, machine: &mut Machine, badge: Badge, lost: Lost, reason: String) {
        let employed = self.employs(badge);
        let Some(crew) = self.crews.get_mut(&badge.member).filter(|_| employed) else { return };
        match lost {
            Lost::Agent => crew.agent = None,
            Lost::Executor => crew.executor = None,
        }
        crew.crashes += 1;
        let policy = self.node.settings.restart;
        if crew.crashes >= policy.max_crashes {
            return machine.handle_input(badge.member, Input::Failed(Crash { reason, count: crew.crashes }.failure()));
        }
        self.restarts.push((Instant::now() + policy.pause(crew.crashes), badge.member, lost, reason));
    }

    pub(crate) fn next_restart(&self) -> Option<Instant> {
        self.restarts.iter().map(|(at, ..)| *at).min()
    }

    pub(crate) fn restart_due(&mut self, machine: &mut Machine) {
        for (_, member, lost, reason) in self.restarts.extract_if(.., |(at, ..)| *at <= Instant::now()) {
            machine.handle_input(member, Input::Restarted(lost, reason));
        }
    }

    pub(crate) fn dismiss_all(&mut self) {
        self.crews.clear();
    }

    #[cfg(test)]
    pub(crate) fn kill(&self, member: MemberId, lost: Lost) {
        match lost {
            Lost::Agent => self.crews[&member].agent.as_ref().unwrap().1.kill(),
            Lost::Executor => self.crews[&member].executor.as_ref().unwrap().1.kill(),
        }
    }
}
