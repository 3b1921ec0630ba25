//! A record that a test keeps outside the runtime: what the store accepted, and what was then done in the world.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use super::audit::audit_so_far;
use super::{Violation, audit_trees};
use crate::journal::{CallOutcome, Entry, Event, InboxMessage};
use crate::machine::{CallOrder, Inspector, TreeState};
use crate::store::{Commit, Lease, Post, Receipt, Refusal, Write};
use crate::{Failure, MemberId, SessionId, SpanId};

/// Whole journals, by session.
pub(super) type Trees = BTreeMap<SessionId, Vec<Arc<Entry>>>;

#[derive(Default)]
pub(super) struct WriteLog(pub(super) Mutex<Records>);

#[derive(Default)]
pub(super) struct Records {
    pub(super) trees: BTreeMap<SessionId, TreeLog>,
    pub(super) deleted: Vec<(SessionId, TreeLog)>,
    /// Each call and turn, by its span.
    work: HashMap<SpanId, WorkCounts>,
    /// The first promise that was broken, and where.
    pub(super) broken: Option<(Option<SessionId>, String)>,
}

/// What the store has accepted for one tree.
#[derive(Default)]
pub(super) struct TreeLog {
    pub(super) entries: Vec<Arc<Entry>>,
    messages: Vec<InboxMessage>,
    keys: BTreeSet<u64>,
    lease: Option<Lease>,
    open_turns: BTreeMap<MemberId, SpanId>,
}

/// How often the journal has allowed something to be done, and how often it was.
#[derive(Default)]
struct WorkCounts {
    allowed: u32,
    /// A parked call that wakes runs its next part.
    parts: u32,
    done: u32,
}

impl WriteLog {
    /// Notes how the store answered a write.
    pub(super) fn note(&self, write: &Write, answer: &Result<Receipt, Refusal>) {
        let (Some(session), Ok(receipt), mut records) = (write.session(), answer, self.0.lock()) else { return };
        let noted = match write {
            Write::Post(post) => records.trees.entry(session.clone()).or_default().note_post(post, receipt),
            Write::Commit(commit) => records.note_commit(commit),
            Write::Delete { .. } | Write::Prune { .. } => {
                let log = records.trees.remove_entry(session);
                return records.deleted.extend(log);
            }
            _ => Ok(()),
        };
        if let (Some(log), Some(_)) = (records.trees.get_mut(session), write.claim().and(receipt.lease)) {
            log.lease = receipt.lease;
        }
        noted.unwrap_or_else(|problem| records.fail(Some(session), problem));
    }

    /// Checks all that can be checked once every run has ended, given the journals as the store now has them.
    pub(super) fn check_ended(&self, stored: &Trees) -> Result<(), Violation> {
        let mut records = self.0.lock();
        if let Err((session, problem)) = records.check_trees(stored) {
            records.fail(session.as_ref(), problem);
        }
        records.broken.as_ref().map_or(Ok(()), |(session, problem)| {
            Err(Violation(session.as_ref().map_or(problem.clone(), |session| format!("session {session}: {problem}"))))
        })
    }
}

impl Records {
    pub(super) fn fail(&mut self, session: Option<&SessionId>, problem: impl Into<String>) {
        self.broken.get_or_insert((session.cloned(), problem.into()));
    }

    fn note_commit(&mut self, commit: &Commit) -> Result<(), String> {
        let log = self.trees.get_mut(&commit.session).ok_or("a commit was accepted for a tree that does not exist")?;
        if log.lease != Some(commit.lease) {
            return Err("a commit was accepted from an owner that had been replaced".to_owned());
        }
        if commit.after != log.entries.len() as u64 {
            let is_repeat = log.entries.get(commit.after as usize..) == Some(&commit.entries[..]);
            return if is_repeat { Ok(()) } else { Err("a commit was acknowledged, and not stored".to_owned()) };
        }
        for entry in &commit.entries {
            log.allow(entry, &mut self.work);
        }
        log.entries.extend_from_slice(&commit.entries);
        Ok(())
    }

    fn check_trees(&self, stored: &Trees) -> Result<(), (Option<SessionId>, String)> {
        let within = |session: &SessionId| {
            let session = session.clone();
            move |problem| (Some(session), problem)
        };
        for (session, log) in &self.trees {
            // Retention may have cut the start.
            if !stored
                .get(session)
                .is_some_and(|entries| log.entries.ends_with(entries) && entries.is_empty() == log.entries.is_empty())
            {
                return Err(within(session)("the store does not hold what it acknowledged".to_owned()));
            }
            super::audit(&log.entries)
                .map_err(|Violation(problem)| problem)
                .and_then(|()| log.check_messages())
                .map_err(within(session))?;
        }
        for (session, log) in &self.deleted {
            audit_so_far(&log.entries).map_err(|Violation(problem)| problem).map_err(within(session))?;
        }
        // What was sent to a deleted session, or by one, may have gone with it.
        let whole = self.trees.iter().filter(|(session, _)| self.deleted.iter().all(|(other, _)| other != *session));
        let whole = whole.map(|(session, log)| (session.clone(), log.entries.clone()));
        audit_trees(&whole.collect()).map_err(|Violation(problem)| (None, problem))
    }

    fn find_span(&self, span: SpanId) -> Option<SessionId> {
        self.trees
            .iter()
            .find(|(_, log)| log.entries.iter().any(|entry| entry.span == span))
            .map(|(session, _)| session.clone())
    }
}

impl TreeLog {
    fn note_post(&mut self, post: &Post, receipt: &Receipt) -> Result<(), String> {
        let is_new = post.key.is_none_or(|key| self.keys.insert(key));
        match (is_new, receipt.duplicate) {
            (true, Some(_)) => return Err("a new message was dropped as a repeat".to_owned()),
            (false, None) => return Err("a message was taken twice".to_owned()),
            (true, None) => self.messages.push(post.message.clone()),
            (false, Some(_)) => {}
        }
        Ok(())
    }

    /// Counts the work that `entry` allows. A request may be sent again only after its loss has been recorded.
    fn allow(&mut self, entry: &Entry, work: &mut HashMap<SpanId, WorkCounts>) {
        let event = &entry.event;
        if matches!(event, Event::TurnStarted) {
            self.open_turns.insert(entry.member, entry.span);
        } else if matches!(
            event,
            Event::Replied { .. } | Event::ReplyDiscarded { .. } | Event::Compacted(_) | Event::RunFinished { .. }
        ) {
            self.open_turns.remove(&entry.member);
        }
        if matches!(event, Event::TurnStarted | Event::CallStarted { .. }) {
            work.entry(entry.span).or_default().allowed += 1;
        } else if matches!(event, Event::CallWoken { .. }) {
            work.entry(entry.span).or_default().parts += 1;
        } else if matches!(event, Event::Restarted { .. } | Event::RunUnblocked) {
            let is_lost =
                |member: &MemberId| *member == entry.member || matches!(event, Event::Restarted { tree: true, .. });
            self.open_turns
                .iter()
                .filter(|(member, _)| is_lost(member))
                .for_each(|(_, turn)| work.entry(*turn).or_default().allowed += 1);
        }
    }

    /// Whether each message that the store acknowledged has had its effect.
    fn check_messages(&self) -> Result<(), String> {
        let events = || self.entries.iter().map(|entry| &entry.event);
        let was_stopped = |id| {
            let stopped = [CallOutcome::NotStarted, CallOutcome::Interrupted, CallOutcome::Unknown];
            events().filter_map(Event::result).any(|(call, result)| call == id && stopped.contains(&result.outcome))
        };
        let mut signals =
            events().filter_map(|event| if let Event::SignalReceived(signal) = event { Some(signal) } else { None });
        let root_events = self.entries.iter().filter(|entry| entry.member.is_root()).map(|entry| &entry.event);
        let mut steers = root_events
            .filter_map(|event| if let Event::Steered { input } = event { Some(input) } else { None })
            .peekable();
        for message in &self.messages {
            let took_effect = match message {
                InboxMessage::Start { request: asked } => events().any(|event| {
                    matches!(event, Event::RunQueued { request } | Event::RunStarted { request, .. } if request.run == asked.run)
                }),
                InboxMessage::Signal(signal) => signals.next() == Some(signal),
                // Steering for one run is dropped if that run has ended, and its sender is told so.
                InboxMessage::Steer { input, member, run } if member.is_root() => {
                    steers.next_if_eq(&input).is_some() || run.is_some()
                }
                InboxMessage::Decide { call: id, decision: made, .. } => {
                    was_stopped(*id) || events().any(|event| matches!(event, Event::ApprovalDecided { call, decision, .. } if call == id && decision == made))
                }
                InboxMessage::Resolve { call: id, result: given, .. } => {
                    was_stopped(*id)
                        || events().any(|event| {
                            matches!(event, Event::CallFinished { call, result, .. } | Event::CallWoken { call, result } if call == id && result.outcome == given.outcome)
                        })
                }
                _ => true,
            };
            if !took_effect {
                return Err(format!(
                    "this was acknowledged, and had no effect: {}",
                    crate::text::shorten(&serde_json::json!(message).to_string(), 300)
                ));
            }
        }
        if signals.next().is_some() || steers.next().is_some() {
            Err("a signal or steering took effect twice".to_owned())
        } else {
            Ok(())
        }
    }
}

impl Inspector for WriteLog {
    fn body_starts(&self, order: &CallOrder) {
        let mut records = self.0.lock();
        let counts = records.work.entry(order.span).or_default();
        counts.done += 1;
        let problem = match order.is_repeatable {
            false if counts.done > counts.parts + 1 => "is a write, and started twice",
            _ if counts.done > counts.allowed => "started before the journal said so",
            _ => return,
        };
        let session = records.find_span(order.span);
        records.fail(session.as_ref(), format!("call {} of {} {problem}", order.call, order.tool));
    }

    fn request_starts(&self, turn: SpanId) -> Result<(), Failure> {
        let mut records = self.0.lock();
        let counts = records.work.entry(turn).or_default();
        counts.done += 1;
        if counts.done > counts.allowed {
            let session = records.find_span(turn);
            records.fail(
                session.as_ref(),
                format!("the request of turn {turn} was paid for again, or before the journal allowed it"),
            );
        }
        Ok(())
    }

    /// Compares the owner's state with what another process would make of the stored journal.
    fn committed(&self, state: &TreeState, entries: &[Arc<Entry>]) {
        let mut records = self.0.lock();
        let journal = records.trees.get(state.session()).and_then(|log| log.entries.get(..state.position() as usize));
        let Some(journal) = journal.filter(|journal| entries.last().is_some_and(|last| journal.last() == Some(last)))
        else {
            return;
        };
        let start = journal.iter().rposition(|entry| matches!(entry.event, Event::HistoryReplaced(_))).unwrap_or(0);
        let stored = serde_json::to_vec(&journal[start..]).and_then(|json| serde_json::from_slice::<Vec<Entry>>(&json));
        let mut folded = TreeState::new(state.session().clone(), start as u64);
        stored.iter().flatten().for_each(|entry| folded.apply(entry));
        if folded != *state {
            records.fail(
                Some(state.session()),
                format!("at entry {}, the journal folds to another state than its owner has", state.position()),
            );
        }
    }
}
