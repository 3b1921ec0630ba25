//! Deciding on messages from the inbox.

use std::sync::Arc;

use super::{ActorCommand, Machine};
use crate::journal::{CallOutcome, CallResult, Event, InboxMessage, Replacement};
use crate::{CallId, MemberId, Outcome, RunId, SpanId, Status};

impl Machine {
    /// Records what a message asks for. One that no longer applies is ignored.
    pub(crate) fn handle_message(&mut self, message: InboxMessage) {
        let root = MemberId::ROOT;
        match message {
            InboxMessage::Start { request } if self.state.active(root).is_some() => {
                self.emit_on_run(root, Event::RunQueued { request })
            }
            InboxMessage::Start { request } => self.start_root_run(request),
            InboxMessage::Decide { call, approved, reason } => self.decide(call, approved, reason),
            InboxMessage::Cancel { run } => self.cancel(run),
            InboxMessage::Steer { input } => self.emit_on_run(root, Event::Steered { input }),
            InboxMessage::Reopen { run } => {
                let outcome =
                    self.state.run(root).filter(|last| last.request.run == run).and_then(|last| last.outcome.as_ref());
                if matches!(outcome, Some(Outcome::Failed(failure)) if failure.kind.is_resumable()) {
                    self.reopen(root);
                }
            }
            InboxMessage::Replace { replacement } => {
                self.cancel(None);
                let mut replacement = Arc::unwrap_or_clone(replacement);
                replacement.user = replacement.user.or_else(|| self.state.user.clone());
                replacement.unknown_writes.extend(self.state.unknown_writes.iter().cloned());
                self.replace_history(replacement);
            }
        }
    }

    pub(super) fn replace_history(&mut self, replacement: Replacement) {
        let span = self.state.run(MemberId::ROOT).map_or(SpanId(self.state.position + 1), |run| run.span);
        self.emit(MemberId::ROOT, span, Event::HistoryReplaced(Arc::new(replacement)));
    }

    fn decide(&mut self, call: CallId, approved: bool, reason: Option<String>) {
        let Some((id, _)) = self.state.pending.get(&call) else { return };
        let id = *id;
        let paused: Vec<_> =
            self.state.lineage(id).filter(|(_, run)| run.clock.is_paused()).map(|(id, _)| id).collect();
        paused.into_iter().for_each(|id| self.emit_on_run(id, Event::Resumed));
        self.emit_on_call(id, call, Event::ApprovalDecided { call, approved, reason: reason.clone() });
        if !approved {
            let reason = reason.map(|reason| format!(" Their reason: {reason}")).unwrap_or_default();
            let text = format!("A person denied this call, so it did not run.{reason}");
            self.finish_call(id, call, CallResult::new(CallOutcome::Denied, text));
        }
    }

    fn cancel(&mut self, only: Option<RunId>) {
        let is_meant = |run: RunId| only.is_none_or(|only| only == run);
        // The queue goes first, or its next run would start when the current one ends.
        for request in self.state.queue.clone().into_iter().filter(|request| is_meant(request.run)) {
            self.emit_on_run(MemberId::ROOT, Event::RunWithdrawn { run: request.run });
            let report = request.report(&self.state.session, Status::Cancelled);
            self.commands.push((MemberId::ROOT, ActorCommand::Report(Box::new(report))));
        }
        if self.state.active(MemberId::ROOT).is_some_and(|run| is_meant(run.request.run)) {
            self.finish_run(MemberId::ROOT, Outcome::Cancelled);
        }
    }
}
