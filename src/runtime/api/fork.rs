//! Branching a session.

use std::sync::Arc;

use super::Session;
use crate::journal::{Entry, Event, Origin, Replacement, any_event};
use crate::machine::TreeState;
use crate::view::Trace;
use crate::{Error, SessionId};

impl Session {
    /// A new session whose conversation is this one's just after its first `at` replies, with their results. Nothing
    /// runs again, and this session is left as it is. Carry on with [`run`](Self::run).
    ///
    /// Replies are numbered as in [`Step::turn`](crate::view::Step::turn). A fork of a workflow keeps the workflow's
    /// inputs and answers, and the conversations in its named sessions; its next run starts the body afresh.
    pub async fn fork(&self, at: usize, new_id: impl Into<SessionId>) -> Result<Self, Error> {
        let fork = Self { id: new_id.into().in_tenant(self.id.tenant()), ..self.clone() };
        fork.id.check()?;
        match fork.head().await {
            Err(Error::UnknownSession(_)) => {}
            Err(error) => return Err(error),
            Ok(_) => {
                return Err(Error::InvalidInput(format!("session {:?} exists already; fork to a new id", fork.id)));
            }
        }
        let replacement = history_after(&self.id, &self.entries().await?, at).map_err(Error::InvalidInput)?;
        fork.replace_history(replacement).await?;
        Ok(fork)
    }
}

fn history_after(session: &SessionId, entries: &[Arc<Entry>], turn: usize) -> Result<Replacement, String> {
    if entries.is_empty() {
        return Err(format!("session {session:?} has recorded nothing yet"));
    }
    let trace = Trace::of(entries);
    let replies: Vec<_> = trace.steps().iter().filter_map(|step| step.turn.zip(step.closed)).collect();
    let position = replies.iter().find(|(number, _)| *number == turn).map(|(_, position)| *position);
    let reply = entries.iter().find(|entry| Some(entry.position) == position);
    if turn > 0 && reply.is_none() {
        return Err(format!("session {session:?} has no turn {turn}; fork at 0 to {}", replies.len()));
    }

    let mut state = TreeState::new(session.clone(), 0);
    let is_settled = |state: &TreeState| {
        reply.is_none_or(|reply| state.position() >= reply.position && !state.awaits_results(reply.member))
    };
    let mut rest = entries.iter().peekable();
    // What follows the results, such as a workflow's answer, is kept up to the next thing that anyone says.
    let moves_on = |entry: &Entry| match entry.event {
        Event::TurnStarted | Event::Replied { .. } | Event::Corrected { .. } => true,
        Event::RunStarted { .. } | Event::HistoryReplaced(_) => reply.is_some(),
        any_event! {
            RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnRetried | ReplyDiscarded | Compacted
            | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided | CallStarted
            | CallFinished | Paused | Resumed | Restarted | RunFinished | RunReopened | HistoryCut | CallParked
            | CallWoken | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
            | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | ScheduleChanged | ScheduleRemoved
            | ModelUsed
        } => false,
    };
    while let Some(entry) = rest.next_if(|entry| !(is_settled(&state) && moves_on(entry))) {
        state.apply(entry);
    }
    if !is_settled(&state) {
        return Err(format!("calls of turn {turn} have no result yet; let them finish, or fork at {}", turn - 1));
    }
    let mut replacement = state.snapshot(Origin::Fork { session: session.clone(), turn });

    // The world is not forked: a later write of unknown outcome may have taken effect for the branch too.
    rest.for_each(|entry| state.apply(entry));
    replacement.unknown_writes = state.unknown_writes().to_vec();
    Ok(replacement)
}
