//! The queue of one who follows a tree as it happens.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use crate::journal::Entry;
use crate::{CallId, MemberId, SpanId};

/// A subscriber that falls this many bytes behind loses its place, and catches up from the journal.
const LONGEST_QUEUE: usize = 1 << 20;

/// Someone who wants everything as it happens.
#[derive(Default)]
pub(crate) struct Subscriber {
    /// What it has yet to take, and the size of that.
    queue: Mutex<(VecDeque<LiveUpdate>, usize)>,
    pub(crate) notify: Notify,
}

pub(crate) enum LiveUpdate {
    Entry(Arc<Entry>),
    Delta(Delta, String),
    Progress(MemberId, CallId, String),
    /// The journal may have entries that did not come this way.
    Stale,
    /// Items were dropped here.
    Overrun,
}

impl LiveUpdate {
    fn weight(&self) -> usize {
        match self {
            Self::Entry(entry) => entry.event.weight(),
            Self::Delta(_, text) | Self::Progress(.., text) => size_of::<Self>() + text.len(),
            Self::Stale | Self::Overrun => size_of::<Self>(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Delta {
    pub(crate) member: MemberId,
    pub(crate) turn: SpanId,
    pub(crate) kind: DeltaKind,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum DeltaKind {
    Text { offset: usize },
    Reasoning,
    Discard,
}

impl Delta {
    /// Where the piece after this one would stand, if this one says `text`.
    pub(super) fn after(self, text: &str) -> Self {
        match self.kind {
            DeltaKind::Text { offset } => Self { kind: DeltaKind::Text { offset: offset + text.len() }, ..self },
            DeltaKind::Reasoning | DeltaKind::Discard => self,
        }
    }
}

impl Subscriber {
    pub(crate) fn pop(&self) -> Option<LiveUpdate> {
        let (queue, bytes) = &mut *self.queue.lock();
        queue.pop_front().inspect(|item| *bytes -= item.weight())
    }

    pub(super) fn push(&self, item: LiveUpdate) {
        let (queue, bytes) = &mut *self.queue.lock();
        if *bytes >= LONGEST_QUEUE {
            (*queue, *bytes) = ([LiveUpdate::Overrun].into(), LiveUpdate::Overrun.weight());
        }
        if !matches!((queue.back(), &item), (Some(LiveUpdate::Stale), LiveUpdate::Stale)) {
            *bytes += item.weight();
            queue.push_back(item);
        }
        self.notify.notify_one();
    }

    /// Pieces that the reader has not yet taken are joined, so a burst costs one update.
    pub(super) fn push_delta(&self, delta: Delta, text: &str) {
        if let (queue, bytes @ ..LONGEST_QUEUE) = &mut *self.queue.lock()
            && let Some(LiveUpdate::Delta(last, so_far)) = queue.back_mut()
            && last.after(so_far) == delta
        {
            *bytes += text.len();
            return so_far.push_str(text);
        }
        self.push(LiveUpdate::Delta(delta, text.to_owned()));
    }
}
