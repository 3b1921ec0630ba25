//! Copying a tree's conversations out, and into another tree.

use std::sync::Arc;

use super::run_state::Member;
use super::{History, TreeState};
use crate::journal::{NamedHistory, Origin, Replacement};
use crate::{MemberId, Message, Part};

impl TreeState {
    /// The conversations of the root and its named sessions as they stand, less any reply that still lacks results.
    pub(crate) fn snapshot(&self, origin: Origin) -> Replacement {
        let mut histories = Vec::new();
        let mut unvisited = vec![(Vec::<Arc<str>>::new(), MemberId::ROOT)];
        while let Some((path, id)) = unvisited.pop() {
            let Some(Member { history, named, .. }) = self.members.get(&id).map(Box::as_ref) else { continue };
            unvisited.extend(named.iter().map(|(name, id)| ([&path[..], std::slice::from_ref(name)].concat(), *id)));
            let mut messages = history.transcript.messages.to_vec();
            messages.pop_if(|last| has_calls(last));
            histories.push(NamedHistory { path, messages, sources: history.sources.clone() });
        }
        let mut histories = histories.into_iter();
        let (messages, sources) = histories.next().map(|root| (root.messages, root.sources)).unwrap_or_default();
        let (agent, unknown_writes) = (self.agent.clone(), self.unknown_writes.clone());
        Replacement {
            origin,
            agent,
            user: self.user.clone(),
            messages,
            sources,
            unknown_writes,
            named: histories.collect(),
        }
    }

    /// Whether calls of session `id`'s last reply lack results.
    pub(crate) fn awaits_results(&self, id: MemberId) -> bool {
        self.history(id).and_then(|history| history.transcript.messages.last()).is_some_and(has_calls)
    }

    pub(super) fn restore_named(&mut self, id: MemberId, NamedHistory { path, messages, sources }: &NamedHistory) {
        let Some((name, above)) = path.split_last() else { return };
        let owner = above.iter().try_fold(MemberId::ROOT, |id, name| self.members.get(&id)?.named.get(name).copied());
        let Some(owner) = owner.and_then(|owner| self.members.get_mut(&owner)) else { return };
        owner.named.insert(name.clone(), id);
        let history = History::default().replaced_by(messages, sources);
        self.members.insert(id, Box::new(Member { history, ..Member::default() }));
    }
}

fn has_calls(message: &Message) -> bool {
    matches!(message, Message::Assistant(parts) if Part::calls_of(parts).next().is_some())
}
