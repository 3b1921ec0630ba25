//! Writing a tree's state out as one event, and starting a fold from that.

use std::sync::Arc;

use super::run_state::Member;
use super::{History, TreeState};
use crate::journal::{Carried, Entry, NamedHistory, Origin, Replacement, Signal, json_weight};
use crate::{CallId, MemberId, Message, Part};

/// A stretch of the journal this short is as quick to read as a checkpoint.
const SHORTEST_STRETCH: usize = 64 << 10;

impl TreeState {
    /// The conversations of the root and its named sessions as they stand, less any reply that still lacks results.
    pub(crate) fn snapshot(&self, origin: Origin) -> Replacement {
        let mut histories = Vec::new();
        let mut unvisited = vec![(Vec::<Arc<str>>::new(), MemberId::ROOT)];
        while let Some((path, id)) = unvisited.pop() {
            let Some(Member { history, named, speaker, .. }) = self.members.get(&id).map(Box::as_ref) else { continue };
            unvisited.extend(named.iter().map(|(name, id)| ([&path[..], std::slice::from_ref(name)].concat(), *id)));
            let mut messages = history.for_model.messages.to_vec();
            messages.pop_if(|last| has_calls(last));
            histories.push(NamedHistory { path, messages, sources: history.sources.clone(), speaker: speaker.clone() });
        }
        let mut histories = histories.into_iter();
        let root = histories.next().map(|root| (root.messages, root.sources, root.speaker));
        let (messages, sources, speaker) = root.unwrap_or_default();
        Replacement {
            user: self.user.clone(),
            sources,
            unknown_writes: self.unknown_writes.clone(),
            named: histories.collect(),
            carried: Some(Box::new(Carried { speaker, ..Carried::default() })),
            ..Replacement::new(origin, self.agent.clone(), messages)
        }
    }

    /// All that a fold needs to go on from here, less the input that waits in the queue.
    pub(crate) fn excerpt_start(&self) -> Replacement {
        let mut start = self.snapshot(Origin::Checkpoint);
        self.carry(&mut start);
        start.carried.iter_mut().for_each(|carried| carried.queue.clear());
        start
    }

    /// Adds to `replacement` what must outlast it. A checkpoint changes nothing, so it keeps the most.
    pub(super) fn carry(&self, replacement: &mut Replacement) {
        let carried = replacement.carried.get_or_insert_default();
        (carried.previous, carried.usage) = (self.fold_after, self.earlier_usage);
        carried.usage += self.run(MemberId::ROOT).map(|run| run.usage).unwrap_or_default();
        carried.requests.clone_from(&self.requests);
        carried.began_after = if replacement.origin == Origin::Checkpoint { self.began_after } else { self.position };
        carried.queue = self.queue.iter().cloned().collect();
        carried.schedules = self.schedules.values().cloned().collect();
        carried.outbox = self.outbox.iter().cloned().collect();
        if let Some(root) = self.members.get(&MemberId::ROOT).filter(|_| replacement.origin == Origin::Checkpoint) {
            (carried.title, carried.steers) = (self.title.clone(), root.steers.clone());
            carried.signals = self.signals.iter().cloned().collect();
            root.history.carry(carried);
        }
    }

    /// Whether waking would read much less from a checkpoint here than from the last. Since each is written only after
    /// twice its size in entries, they add at most half to a journal.
    pub(super) fn needs_checkpoint(&self) -> bool {
        let histories = || self.members.values().map(|member| &member.history);
        let waiting = || {
            self.queue
                .iter()
                .map(|request| request.weight())
                .chain(self.signals.iter().map(Signal::weight))
                .chain(self.schedules.values().map(|state| state.schedule.weight()))
                .chain(self.outbox.iter().map(|message| message.weight()))
                .chain(self.unknown_writes.iter().map(|(_, arguments)| json_weight(arguments)))
        };
        let size = || histories().map(History::weight).chain(waiting()).sum::<usize>();
        self.history(MemberId::ROOT).is_some_and(|history| history.summarised)
            || (self.stretch_bytes > SHORTEST_STRETCH && self.stretch_bytes > SHORTEST_STRETCH + 3 * size())
    }

    /// Whether calls of session `id`'s last reply lack results.
    pub(crate) fn awaits_results(&self, id: MemberId) -> bool {
        self.history(id).and_then(|history| history.for_model.messages.last()).is_some_and(has_calls)
    }

    pub(super) fn apply_replacement(&mut self, entry: &Entry, replacement: &Replacement) {
        let carried = replacement.carried.as_deref().cloned().unwrap_or_default();
        let history = History::restored(&replacement.messages, &replacement.sources, &carried);
        let root = Member { history, steers: carried.steers, speaker: carried.speaker, ..Member::default() };
        *self = Self {
            members: [(MemberId::ROOT, Box::new(root))].into(),
            queue: carried.queue.into(),
            signals: carried.signals.into(),
            schedules: carried.schedules.into_iter().map(|state| (state.schedule.name.clone(), state)).collect(),
            outbox: carried.outbox.into(),
            unknown_writes: replacement.unknown_writes.clone(),
            agent: replacement.agent.clone(),
            user: replacement.user.clone(),
            title: carried.title,
            earlier_usage: carried.usage,
            requests: carried.requests.or_else(|| (entry.position == 1).then(Default::default)),
            began_after: carried.began_after,
            ..Self::new(self.session.clone(), entry.position.saturating_sub(1))
        };
        for (index, named) in (0..).zip(&replacement.named) {
            self.restore_named(MemberId(CallId { position: entry.position, index }), named);
        }
    }

    fn restore_named(&mut self, id: MemberId, NamedHistory { path, messages, sources, speaker }: &NamedHistory) {
        let Some((name, above)) = path.split_last() else { return };
        let owner = above.iter().try_fold(MemberId::ROOT, |id, name| self.members.get(&id)?.named.get(name).copied());
        let Some(owner) = owner.and_then(|owner| self.members.get_mut(&owner)) else { return };
        owner.named.insert(name.clone(), id);
        let history = History::restored(messages, sources, &Carried::default());
        self.members.insert(id, Box::new(Member { history, speaker: speaker.clone(), ..Member::default() }));
    }
}

fn has_calls(message: &Message) -> bool {
    matches!(message, Message::Assistant(parts) if Part::calls_of(parts).next().is_some())
}
