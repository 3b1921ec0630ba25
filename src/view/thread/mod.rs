//! A session as a chat shows it: what was said, what was called, and what was asked of people.
//!
//! A page that follows a session and one that is loaded later get their items from the same fold, so they cannot differ.

mod calls;
mod fold;
mod item;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub(crate) use item::ThreadItem;
use item::{InputState, ReplyState};

use crate::{CallId, MemberId, RunId};

/// Items keep their places, so a reader needs only those that [have changed](Self::take_changed).
#[derive(Debug, Default)]
pub(crate) struct ChatThread {
    /// An item that has been taken away leaves its place empty.
    items: Vec<Option<ThreadItem>>,
    changed: BTreeSet<usize>,
    /// The root run in progress.
    run: Option<RunId>,
    speaker: Arc<str>,
    /// The root's turn in progress.
    reply: Option<usize>,
    has_replied: bool,
    /// The item that tells how the last run ended, until anything follows it.
    end: Option<usize>,
    queued: HashMap<RunId, usize>,
    calls: HashMap<CallId, usize>,
    held: HashMap<CallId, Vec<usize>>,
    /// The call that each worker serves.
    served: HashMap<MemberId, usize>,
}

impl ChatThread {
    /// The root run in progress.
    pub(crate) fn run(&self) -> Option<RunId> {
        self.run
    }

    /// The places that have changed since this was last asked, each with what it holds now.
    pub(crate) fn take_changed(&mut self) -> impl Iterator<Item = (usize, Option<&ThreadItem>)> {
        std::mem::take(&mut self.changed).into_iter().map(|place| (place, self.items[place].as_ref()))
    }

    /// Shows more of the root's turn in progress. The entry that closes the turn has the last word.
    pub(crate) fn push_text(&mut self, more: &str) {
        if let Some(ThreadItem::Reply { text, .. }) = self.edit(self.reply) {
            text.push_str(more);
        }
    }

    pub(crate) fn discard_text(&mut self) {
        if let Some(ThreadItem::Reply { text, .. }) = self.edit(self.reply) {
            text.clear();
        }
    }

    fn add(&mut self, item: ThreadItem) -> usize {
        self.changed.insert(self.items.len());
        self.items.push(Some(item));
        self.items.len() - 1
    }

    fn edit(&mut self, place: Option<usize>) -> Option<&mut ThreadItem> {
        self.changed.insert(place?);
        self.items[place?].as_mut()
    }

    fn remove(&mut self, place: Option<usize>) -> Option<ThreadItem> {
        self.changed.insert(place?);
        self.items[place?].take()
    }

    fn note(&mut self, text: impl Into<String>) {
        self.add(ThreadItem::Note { text: text.into() });
    }

    fn open_reply(&mut self) {
        let reply = ThreadItem::Reply { agent: self.speaker.clone(), text: String::new(), state: ReplyState::Writing };
        self.reply = Some(self.add(reply));
    }

    /// Ends the root's turn, if it has one. One that leaves no words is taken away.
    fn close_reply(&mut self, words: &str, end: ReplyState) {
        let place = self.reply.take();
        if words.trim().is_empty() {
            self.remove(place);
        } else if let Some(ThreadItem::Reply { text, state, .. }) = self.edit(place) {
            (*text, *state) = (words.to_owned(), end);
        }
    }

    /// Notes why the turn in progress, if there is one, begins again.
    fn restart_reply(&mut self, why: String) {
        let was_open = self.reply.is_some();
        self.close_reply("", ReplyState::Whole);
        self.note(why);
        if was_open {
            self.open_reply();
        }
    }

    /// Takes queued input out of the queue, and shows it where that happened.
    fn dequeue(&mut self, run: RunId, now: InputState) {
        let place = self.queued.remove(&run);
        if let Some(ThreadItem::Input(mut input)) = self.remove(place) {
            input.state = now;
            self.add(ThreadItem::Input(input));
        }
    }
}
