//! Deciding on messages from the inbox.

use std::sync::Arc;

use super::{LabelKind, Machine};
use crate::journal::{Event, InboxMessage, Replacement, RunRequest};
use crate::{MemberId, Outcome, PendingKind, RunId, SessionId, Status, Timestamp};

impl Machine {
    /// Records what a message that was posted `at` asks for. One that no longer applies is ignored.
    pub(crate) fn handle_message(&mut self, message: InboxMessage, at: Timestamp) {
        let root = MemberId::ROOT;
        // A schedule that was removed during downtime must not first fire for that downtime.
        if let InboxMessage::Schedule { name, schedule: None } = &message {
            self.set_schedule(name.clone(), None);
        }
        // A race is judged by when the message was posted, however late the tree has woken.
        self.end_waits(at.min(self.now));
        match message {
            InboxMessage::Start { request } => self.submit(request),
            InboxMessage::Decide { call, decision, .. } => self.decide(call, decision, at),
            InboxMessage::Resolve { call, result, .. } => {
                self.pending_in(call, PendingKind::Result)
                    .into_iter()
                    .for_each(|id| self.end_wait(id, call, (*result).clone()));
            }
            InboxMessage::Signal(signal) => self.receive_signal(signal),
            InboxMessage::Answer { run, outcome } => self.receive_answer(run, &outcome),
            InboxMessage::Cancel { run, sender } => self.cancel(run, sender.as_ref()),
            InboxMessage::CancelWorker { member } if !member.is_root() && self.state.active(member).is_some() => {
                self.resume_clocks(member);
                self.finish_run(member, Outcome::Cancelled);
            }
            InboxMessage::Steer { run: Some(run), .. }
                if self.state.request(root).is_none_or(|request| request.first_run() != run) => {}
            InboxMessage::Steer { input, member, .. } if member.is_root() || self.state.active(member).is_some() => {
                self.emit_on_run(member, Event::Steered { input });
            }
            InboxMessage::Schedule { name, schedule: schedule @ Some(_) } => self.set_schedule(name, schedule),
            InboxMessage::Reopen { run: Some(run) } => {
                let failure =
                    self.state.run(root).filter(|last| last.request.first_run() == run).and_then(|last| last.failure());
                if failure.is_some_and(|failure| failure.kind.is_resumable()) {
                    self.reopen(root);
                }
            }
            InboxMessage::Replace { replacement } => {
                self.cancel(None, None);
                let mut replacement = Arc::unwrap_or_clone(replacement);
                replacement.user = replacement.user.or_else(|| self.state.user.clone());
                replacement.unknown_writes.retain(|write| !self.state.unknown_writes.contains(write));
                replacement.unknown_writes.extend(self.state.unknown_writes.iter().cloned());
                self.replace_history(replacement);
            }
            InboxMessage::CancelWorker { .. }
            | InboxMessage::Steer { .. }
            | InboxMessage::Schedule { .. }
            | InboxMessage::Reopen { run: None }
            | InboxMessage::KeyOnly
            | InboxMessage::Unreadable => {}
        }
    }

    pub(super) fn replace_history(&mut self, mut replacement: Replacement) {
        self.state.carry(&mut replacement);
        // A fold no longer passes these runs, so they need another way to be found.
        let start = self.state.fold_after + 1;
        self.decided.labels.extend(self.state.stretch_runs.iter().map(|run| (LabelKind::Run(*run), start)));
        self.emit_on_run(MemberId::ROOT, Event::HistoryReplaced(Arc::new(replacement)));
    }

    fn cancel(&mut self, only: Option<RunId>, sender: Option<&SessionId>) {
        let is_meant = |request: &Arc<RunRequest>| {
            only.is_none_or(|run| run == request.first_run()) && (sender.is_none() || sender == request.sender())
        };
        for request in self.state.queue.clone().into_iter().filter(is_meant) {
            self.emit_on_run(MemberId::ROOT, Event::RunWithdrawn { run: request.run });
            self.reply(&request, &Outcome::Cancelled);
            self.announce_end(&request, request.report(&self.state.session, Status::Cancelled));
        }
        if self.state.request(MemberId::ROOT).is_some_and(is_meant) {
            self.finish_run(MemberId::ROOT, Outcome::Cancelled);
        }
    }
}
