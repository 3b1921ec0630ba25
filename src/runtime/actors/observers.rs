//! Passing a tree's entries to hooks.

use std::collections::HashMap;

use crate::agent::Seat;
use crate::journal::{Entry, Event};
use crate::runtime::node::Node;
use crate::util::panic::contain_now;
use crate::{MemberId, SessionId};

#[derive(Default)]
pub(crate) struct Observers {
    /// The seat of each session in the current root run. Empty unless an agent of its team has a hook.
    seats: HashMap<MemberId, Seat>,
}

impl Observers {
    pub(crate) fn recall(&mut self, node: &Node, session: &SessionId, entry: &Entry) {
        self.follow(node, entry);
        node.settings.hooks.iter().for_each(|hook| call(|| hook.recall(session, entry)));
    }

    pub(crate) fn observe(&mut self, node: &Node, session: &SessionId, entry: &Entry) {
        self.follow(node, entry);
        let of_agents = self.seats.get(&entry.member).into_iter().flat_map(Seat::chain).flat_map(|agent| &agent.hooks);
        node.settings.hooks.iter().chain(of_agents).for_each(|hook| call(|| hook.observe(session, entry)));
    }

    pub(crate) fn release(&self, node: &Node, session: &SessionId) {
        node.settings.hooks.iter().for_each(|hook| call(|| hook.release(session)));
    }

    fn follow(&mut self, node: &Node, entry: &Entry) {
        let Event::RunStarted { request, opener } = &entry.event else { return };
        let seat = match opener {
            Some(opener) => self.seats.get(&opener.member).and_then(|parent| parent.worker(&request.agent)),
            None => {
                self.seats.clear();
                let team = node.team(&request.agent);
                team.filter(|team| team.definitions().any(|agent| !agent.hooks.is_empty())).map(Seat::lead)
            }
        };
        self.seats.extend(seat.map(|seat| (entry.member, seat)));
    }
}

pub(crate) fn call(hook: impl FnOnce()) {
    if let Err(panic) = contain_now(hook) {
        tracing::error!("a hook panicked: {panic}");
    }
}
