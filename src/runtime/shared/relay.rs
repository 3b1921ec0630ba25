//! What nodes tell each other about replies that are being written. Any of it may be lost, since the stored reply follows.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::subscriber::Delta;
use crate::{MemberId, SessionId, SpanId};

/// However it is escaped, a piece of this many bytes fits in one of a store's broadcasts.
const LARGEST_PIECE: usize = 1000;
const LONGEST_QUEUE: usize = 4096;

#[derive(Serialize, Deserialize)]
pub(crate) enum Relayed {
    /// Asks a tree's owner for a turn's reply from this byte on, and then for each piece as it comes.
    Follow {
        member: MemberId,
        turn: SpanId,
        from: usize,
    },
    Delta(Delta, String),
}

/// What waits to be sent to the other nodes.
#[derive(Default)]
pub(crate) struct RelayQueue {
    waiting: Mutex<Vec<(SessionId, Relayed)>>,
    notify: Notify,
}

impl RelayQueue {
    pub(super) fn push(&self, session: &SessionId, message: Relayed) {
        let mut waiting = self.waiting.lock();
        if waiting.len() < LONGEST_QUEUE {
            waiting.push((session.clone(), message));
            self.notify.notify_one();
        }
    }

    pub(super) fn push_delta(&self, session: &SessionId, mut delta: Delta, mut text: &str) {
        if let Some((_, Relayed::Delta(last, so_far))) = self.waiting.lock().iter_mut().rfind(|(of, _)| of == session)
            && last.after(so_far) == delta
            && so_far.len() + text.len() <= LARGEST_PIECE
        {
            return so_far.push_str(text);
        }
        loop {
            let (piece, rest) = text.split_at(text.floor_char_boundary(LARGEST_PIECE));
            self.push(session, Relayed::Delta(delta, piece.to_owned()));
            if rest.is_empty() {
                return;
            }
            (delta, text) = (delta.after(piece), rest);
        }
    }

    /// Waits until there is something to send, and takes all of it.
    pub(crate) async fn take(&self) -> Vec<(SessionId, Relayed)> {
        self.notify.notified().await;
        std::mem::take(&mut self.waiting.lock())
    }
}
