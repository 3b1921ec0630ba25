//! Branching a session.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Session;
use crate::journal::{Entry, Event, Origin, Replacement, any_event};
use crate::machine::TreeState;
use crate::{Error, MemberId, SessionId};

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
        fork.replace_history(self.history_after(at).await?).await?;
        Ok(fork)
    }

    pub(crate) async fn history_after(&self, turn: usize) -> Result<Replacement, Error> {
        let (session, trace) = (&self.id, self.trace().await?);
        let refuse = |why| Err(Error::InvalidInput(why));
        if trace.position() == 0 {
            return refuse(format!("session {session:?} has recorded nothing yet"));
        }
        let replies: Vec<_> = trace.steps().iter().filter_map(|step| step.turn.zip(step.closed)).collect();
        let reply = replies.iter().find(|(number, _)| *number == turn).map(|(_, position)| *position);
        if turn > 0 && reply.is_none() {
            return refuse(format!("session {session:?} has no turn {turn}; fork at 0 to {}", replies.len()));
        }

        let (mut state, mut speaker, mut forked) = (TreeState::new(session.clone(), 0), None, None);
        let mut users = BTreeSet::new();
        let snapshot = |state: &TreeState, speaker: Option<MemberId>| {
            let is_settled = reply.is_none() || speaker.is_some_and(|member| !state.awaits_results(member));
            is_settled.then(|| state.snapshot(Origin::Fork { session: session.clone(), turn }))
        };
        self.visit_entries(0, |entry| {
            if forked.is_none() && moves_on(entry, reply.is_some()) {
                forked = snapshot(&state, speaker);
            }
            if forked.is_none() {
                users.extend(users_in(&entry.event).into_iter().cloned());
            }
            speaker = speaker.or(Some(entry.member).filter(|_| Some(entry.position) == reply));
            state.apply(entry);
        })
        .await?;
        let Some(forked) = forked.or_else(|| snapshot(&state, speaker)) else {
            return refuse(format!(
                "calls of turn {turn} have no result yet; let them finish, or fork at {}",
                turn - 1
            ));
        };
        // A fork of a shared instance must not go to whoever spoke last.
        let keeps_owner = session.instance().is_some() || self.node.owner().is_some();
        let user = if keeps_owner { self.head().await?.user } else { forked.user.clone() };
        let earlier_users = users.into_iter().filter(|earlier| user.as_ref() != Some(earlier)).collect();
        // The world is not forked: a later write of unknown outcome may have taken effect for the branch too.
        Ok(Replacement { user, earlier_users, unknown_writes: state.unknown_writes().to_vec(), ..forked })
    }
}

/// What follows a reply's results, such as a workflow's answer, is kept up to the next thing that anyone says.
fn moves_on(entry: &Entry, keeps_replies: bool) -> bool {
    match entry.event {
        Event::TurnStarted | Event::Replied { .. } | Event::Corrected { .. } => true,
        Event::RunStarted { .. } | Event::HistoryReplaced(_) => keeps_replies,
        any_event! {
            RunQueued | RunWithdrawn | InputAccepted | ManifestRecorded | TurnRetried | ReplyDiscarded | Compacted
            | Steered | StepOpened | StepReopened | AttemptRecorded | ApprovalRequested | ApprovalDecided | CallStarted
            | CallFinished | Paused | Resumed | Restarted | RunFinished | RunReopened | HistoryCut | CallParked
            | CallWoken | StepAbandoned | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked
            | RunUnblocked | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved
            | ModelUsed | Intervened | RequestEdited
        } => false,
    }
}

fn users_in(event: &Event) -> Vec<&Arc<str>> {
    if let Event::HistoryReplaced(replacement) = event {
        return replacement.earlier_users.iter().chain(&replacement.user).collect();
    }
    if let Event::RunStarted { request, .. } = event { Vec::from_iter(&request.options.user) } else { Vec::new() }
}
