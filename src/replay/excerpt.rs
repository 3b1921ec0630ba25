//! One run of a journal, as a journal of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::journal::{Entry, Event, Manifest};
use crate::machine::TreeState;
use crate::{MemberId, RunId, SessionId};

/// It is given a whole journal, an entry at a time, and keeps only one run's.
pub(super) struct RunExcerpt {
    run: RunId,
    /// The tree as it was when the run began.
    before: TreeState,
    /// Instructions and tools that earlier runs recorded, and that this one may name.
    manifests: BTreeMap<Arc<str>, Arc<Manifest>>,
    entries: Vec<Arc<Entry>>,
    has_ended: bool,
}

impl RunExcerpt {
    pub(super) fn new(session: SessionId, run: RunId) -> Self {
        let (manifests, entries) = Default::default();
        Self { run, before: TreeState::new(session, 0), manifests, entries, has_ended: false }
    }

    pub(super) fn push(&mut self, entry: &Arc<Entry>) {
        let request =
            if let Event::RunStarted { request, parent_call: None } = &entry.event { Some(request) } else { None };
        let starts = request.map(|request| request.first_run());
        if self.entries.is_empty() && starts != Some(self.run) {
            self.manifests.extend(entry.event.manifest().map(|manifest| (manifest.hash.clone(), manifest.clone())));
            return self.before.apply(entry);
        }
        self.has_ended |= starts.is_some_and(|run| run != self.run);
        self.entries.extend((!self.has_ended).then(|| entry.clone()));
    }

    /// The run's entries, after those that stand in for all before it. There are none if the run never began.
    pub(super) fn into_entries(mut self) -> Option<Vec<Arc<Entry>>> {
        let is_end = |entry: &Arc<Entry>| entry.member.is_root() && matches!(entry.event, Event::RunFinished { .. });
        if self.has_ended {
            self.entries.truncate(self.entries.iter().rposition(is_end)? + 1);
        }
        let first = self.entries.first()?.clone();
        let history = Event::HistoryReplaced(Arc::new(self.before.excerpt_start()));
        let manifests = self.manifests.into_values().map(|manifest| Event::ManifestRecorded { manifest });
        // Each of these stands for at least one earlier entry, so there are positions for all of them.
        let events: Vec<_> = [history].into_iter().chain(manifests).collect();
        let start = (1..first.position).rev().zip(events.into_iter().rev()).map(|(position, event)| {
            Arc::new(Entry { position, at: first.at, member: MemberId::ROOT, span: first.span, event })
        });
        Some(Vec::from_iter(start).into_iter().rev().chain(self.entries).collect())
    }
}
