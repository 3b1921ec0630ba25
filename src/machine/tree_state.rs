//! What a tree's journal says, and the questions that it answers.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;

use serde_json::Value;

use super::run_state::{CallState, Member, RunState};
use super::{Ask, History, StepEnd};
use crate::journal::{RunRequest, TreeSummary};
use crate::{CallId, MemberId, Message, Outcome, Pending, Report, RunId, SessionId, SpanId, Status, Timestamp};

/// The fold of one tree's journal. Only [`apply`](Self::apply) changes it.
#[derive(Debug, PartialEq)]
pub(crate) struct TreeState {
    pub(super) session: SessionId,
    pub(super) position: u64,
    pub(super) last_at: Timestamp,
    pub(super) members: BTreeMap<MemberId, Box<Member>>,
    pub(super) queue: VecDeque<Arc<RunRequest>>,
    pub(super) pending: BTreeMap<CallId, (MemberId, Pending)>,
    /// Writes of unknown outcome, as tool and arguments.
    pub(super) unknown_writes: Vec<(Arc<str>, Value)>,
    pub(super) manifests: HashSet<Arc<str>>,
    /// Active runs that have a time limit.
    pub(super) timed: BTreeSet<MemberId>,
    pub(super) agent: Arc<str>,
    pub(super) user: Option<Arc<str>>,
    pub(super) title: String,
    pub(super) fold_after: u64,
    /// Whether the last entry changed the tree's summary.
    pub(super) summary_changed: bool,
}

impl TreeState {
    /// A state that expects the entries after `position`, which is 0 or a `fold_after`.
    pub(crate) fn new(session: SessionId, position: u64) -> Self {
        Self {
            session,
            position,
            last_at: Timestamp::default(),
            members: BTreeMap::from([(MemberId::ROOT, Box::default())]),
            queue: VecDeque::new(),
            pending: BTreeMap::new(),
            unknown_writes: Vec::new(),
            manifests: HashSet::new(),
            timed: BTreeSet::new(),
            agent: "".into(),
            user: None,
            title: String::new(),
            fold_after: position,
            summary_changed: false,
        }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// The agent of the current or last run.
    pub(crate) fn agent(&self) -> &Arc<str> {
        &self.agent
    }

    pub(crate) fn status(&self) -> Status {
        self.run(MemberId::ROOT).map_or(Status::Completed, RunState::status)
    }

    /// The current or last root run.
    pub(crate) fn latest_run(&self) -> Option<RunId> {
        self.run(MemberId::ROOT).map(|run| run.request.run)
    }

    /// The request of session `id`'s active run.
    pub(crate) fn request(&self, id: MemberId) -> Option<&Arc<RunRequest>> {
        self.active(id).map(|run| &run.request)
    }

    pub(crate) fn history(&self, id: MemberId) -> Option<&History> {
        self.members.get(&id).map(|member| &member.history)
    }

    /// The conversation that a workflow's body is started with.
    pub(crate) fn earlier_messages(&self, id: MemberId) -> Vec<Message> {
        self.history(id).map(History::earlier).unwrap_or_default()
    }

    /// Writes of unknown outcome, as tool and arguments.
    pub(crate) fn unknown_writes(&self) -> &[(Arc<str>, Value)] {
        &self.unknown_writes
    }

    /// The agents from the root down to session `id`.
    pub(crate) fn path(&self, id: MemberId) -> Vec<Arc<str>> {
        let mut path: Vec<_> = self.lineage(id).map(|(_, run)| run.request.agent.clone()).collect();
        path.reverse();
        path
    }

    /// What session `id`'s turn under `span` needs to know.
    pub(crate) fn ask_of(&self, id: MemberId, span: SpanId) -> Option<Ask> {
        let (run, history) = self.active(id).zip(self.history(id))?;
        Some(Ask {
            span,
            history: history.transcript.clone(),
            tools: run.tools.clone(),
            overflows: history.overflows.clone(),
            sources: history.sources.len(),
            corrections: run.corrections,
        })
    }

    /// The name of a workflow's step and how it ended, if it has.
    pub(crate) fn step_end(&self, id: MemberId, call: CallId) -> Option<(Arc<str>, Box<StepEnd>)> {
        let step = self.run(id)?.call(call)?;
        let CallState::Done(result) = &step.state else { return None };
        let (outcome, changes) = step.child_end.as_deref().cloned().unzip();
        let end = StepEnd { result: (**result).clone(), outcome, changes: changes.unwrap_or_default() };
        Some((step.tool.clone(), Box::new(end)))
    }

    /// The report on `wanted`, if that is the latest root run or a queued one.
    pub(crate) fn report(&self, wanted: RunId) -> Option<Report> {
        let Some(run) = self.run(MemberId::ROOT).filter(|run| run.request.run == wanted) else {
            let queued = self.queue.iter().find(|request| request.run == wanted)?;
            return Some(queued.report(&self.session, Status::Running));
        };
        let (output, error) = match &run.outcome {
            Some(Outcome::Completed(answer)) => (Some(answer.clone()), None),
            Some(Outcome::Failed(failure)) => (None, Some(failure.clone())),
            Some(Outcome::Cancelled) | None => (None, None),
        };
        Some(Report {
            output,
            error,
            usage: run.usage,
            pending: self.pending_calls(),
            sources: run.sources.clone(),
            attempts: run.attempts.clone(),
            messages: self.history(MemberId::ROOT).map(History::added).unwrap_or_default(),
            ..run.request.report(&self.session, run.status())
        })
    }

    pub(super) fn summary(&self) -> TreeSummary {
        let run = self.run(MemberId::ROOT);
        let steers = self.active(MemberId::ROOT).map_or(0, |run| run.steers.len());
        TreeSummary {
            agent: self.agent.clone(),
            run: self.latest_run(),
            status: self.status(),
            title: self.title.clone(),
            pending: self.pending_calls(),
            queued: (self.queue.len() + steers) as u64,
            usage: run.map(|run| run.usage).unwrap_or_default(),
            fold_after: self.fold_after,
        }
    }

    fn pending_calls(&self) -> Vec<Pending> {
        self.pending.values().map(|(_, pending)| pending.clone()).collect()
    }

    pub(super) fn run(&self, id: MemberId) -> Option<&RunState> {
        self.members.get(&id)?.run.as_ref()
    }

    pub(super) fn active(&self, id: MemberId) -> Option<&RunState> {
        self.run(id).filter(|run| run.outcome.is_none())
    }

    /// The run of session `id`, then those above it.
    pub(super) fn lineage(&self, id: MemberId) -> impl Iterator<Item = (MemberId, &RunState)> {
        let with_run = |id| Some((id, self.run(id)?));
        std::iter::successors(with_run(id), move |(_, run)| with_run(run.parent_call?.member))
    }
}
