//! The machine under random interleavings of replies, results, messages and crashes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::journal::{
    Approval, CallPlan, Decision, Delegation, Entry, Event, InboxMessage, Manifest, ReplyMode, RunConfig, RunRequest,
    Signal, TurnRecord,
};
use crate::testing::audit;
use crate::tool::Effect;
use crate::{
    CallId, Failure, FailureKind, Limits, MemberId, Message, Part, Pending, PendingKind, RunId, Status, Timestamp,
    Tokens, ToolCall, TraceId,
};

/// Plays every part around a machine: the store, the actors, the model and the people.
struct World {
    random: StdRng,
    machine: Machine,
    journal: Vec<Arc<Entry>>,
    /// Orders that a live actor has yet to answer.
    in_flight: Vec<(MemberId, ActorCommand)>,
    /// What each call does to the world, and whether it needs approval.
    asked_for: BTreeMap<Arc<str>, (Effect, bool)>,
    approved: BTreeSet<CallId>,
    writes_run: BTreeSet<CallId>,
    time: Timestamp,
}

fn config() -> RunConfig {
    RunConfig {
        max_turns: 6,
        limits: Limits::default().depth(2).parallel_children(2).time(Duration::from_secs(40)),
        ..RunConfig::default()
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let kinds = [
            ("look", Effect::ReadOnly, false),
            ("put", Effect::Idempotent, false),
            ("pay", Effect::Write, false),
            ("gated", Effect::Write, true),
        ];
        Self {
            random: StdRng::seed_from_u64(seed),
            machine: Machine::new(TreeState::new("s".into(), 0)),
            journal: Vec::new(),
            in_flight: Vec::new(),
            asked_for: kinds.into_iter().map(|(name, effect, gated)| (name.into(), (effect, gated))).collect(),
            approved: BTreeSet::new(),
            writes_run: BTreeSet::new(),
            time: Timestamp(1),
        }
    }

    fn act(&mut self) {
        self.time = self.time + Duration::from_millis(self.random.random_range(0..2000));
        self.machine.set_time(self.time);
        let run = RunId(self.random.random());
        let latest = self.machine.state().latest_run();
        let message = match self.random.random_range(0..34) {
            kind @ 0..=2 => {
                let not_before = (kind == 2).then(|| self.time + Duration::from_secs(9));
                let request =
                    RunRequest { not_before, ..RunRequest::new(run, "lead".into(), "Go.".into(), TraceId(1)) };
                InboxMessage::Start { request: Arc::new(request) }
            }
            3 => InboxMessage::Cancel { run: latest, sender: None },
            4 => InboxMessage::Steer { input: "Also this.".into(), member: MemberId::ROOT, run: None },
            5 => InboxMessage::Reopen { run: latest },
            6 => InboxMessage::Signal(Signal::new("paid", &().into())),
            7..=11 => return self.decide(),
            12 | 13 => return self.deliver(),
            _ => return self.answer_one(),
        };
        self.machine.handle_message(message, self.time);
    }

    fn deliver(&mut self) {
        if let Some(id) = self.machine.state().outbox.front().map(|message| message.id) {
            self.machine.handle_delivery(id, self.random.random_bool(0.2).then(|| "it is full".to_owned()));
        }
    }

    /// Decides on a call that is pending, or that once was.
    fn decide(&mut self) {
        let requests = self.journal.iter().rev().filter_map(|entry| entry.event.pending());
        let Some(&Pending { call, kind, .. }) = requests.take(self.random.random_range(1..5)).last() else { return };
        let approved = self.random.random_bool(0.7);
        self.approved.extend(approved.then_some(call));
        let message = match kind {
            PendingKind::Approval => {
                InboxMessage::Decide { call, run: None, decision: Decision { approved, ..Decision::default() } }
            }
            PendingKind::Result => InboxMessage::Resolve { call, run: None, result: Box::default() },
        };
        self.machine.handle_message(message, self.time);
    }

    /// A call's end: mostly a result, and else a wait or a message.
    fn call_end(&mut self) -> CallEnd {
        let timeout = Duration::from_secs(self.random.random_range(1..20));
        let send = |reply| {
            let (to, agent, input) = ("other".into(), "other".into(), Some("Hello.".into()));
            vec![Dispatch {
                to,
                agent,
                is_shared: false,
                input,
                after: None,
                reply,
                timeout: Some(timeout),
                output_schema: None,
            }]
        };
        let (wait, sends) = match self.random.random_range(0..16) {
            0 => (Some(Wait::sleep(timeout)), Vec::new()),
            1 => (Some(Wait::signal("paid").timeout(timeout)), Vec::new()),
            2 => (Some(Wait::result("Where?").timeout(timeout)), Vec::new()),
            3 => (None, send(None)),
            4 => (None, send(Some(ReplyMode::Result))),
            _ => (None, Vec::new()),
        };
        CallEnd { wait, sends, ..CallEnd::default() }
    }

    fn answer_one(&mut self) {
        if self.in_flight.is_empty() {
            return;
        }
        let (member, command) = self.in_flight.swap_remove(self.random.random_range(0..self.in_flight.len()));
        let input = match command {
            ActorCommand::RunTool(order) => Input::CallEnded(order.call, Box::new(self.call_end())),
            _ if self.random.random_bool(0.05) => Input::Failed(Failure {
                transient: self.random.random(),
                ..Failure::new(FailureKind::Provider, "down")
            }),
            _ => self.reply(),
        };
        self.machine.handle_input(member, input);
    }

    fn reply(&mut self) -> Input {
        let (parts, planned): (Vec<_>, Vec<_>) = (0..self.random.random_range(0..4)).map(|_| self.call()).unzip();
        let (parts, verdict) = if parts.is_empty() {
            (vec![Part::text("Done.")], Verdict::Answer("Done.".into()))
        } else {
            (parts, Verdict::Calls(planned))
        };
        let (hash, model): (Arc<str>, Arc<str>) = ("m".into(), "test".into());
        let tokens = Tokens { input: 100, output: 10, ..Tokens::default() };
        Input::Replied(Box::new(CheckedReply {
            interventions: Vec::new(),
            record: Box::new(TurnRecord {
                is_local: false,
                model: model.clone(),
                manifest: hash.clone(),
                tokens,
                prompt_tokens: None,
                cost: None,
            }),
            manifest: Arc::new(Manifest { hash, model, system: String::new(), tools: Vec::new() }),
            parts,
            verdict,
            page: DEFAULT_PAGE,
        }))
    }

    fn call(&mut self) -> (Part, Planned) {
        let (name, planned) = match self.asked_for.iter().nth(self.random.random_range(0..5)) {
            Some((name, (effect, gated))) => {
                let approval =
                    gated.then(|| Approval { timeout: Some(Duration::from_secs(15)), ..Approval::default() });
                (name.clone(), Planned::Start(CallPlan::run(*effect), approval))
            }
            None => (
                "worker".into(),
                Planned::Start(CallPlan::Delegate(Box::new(Delegation::new("worker".into(), config()))), None),
            ),
        };
        // Providers omit and repeat their ids, and models repeat their arguments.
        let id = ["", "call_0", "call_1"][self.random.random_range(0..3)].into();
        let arguments = format!(r#"{{"task": "job {}"}}"#, self.random.random_range(0..3)).into();
        (Part::Call(ToolCall { id, name, arguments, echo: None }), planned)
    }

    /// Advances, commits and acts, unless a crash comes before or after the commit.
    fn step(&mut self, crashes: bool) {
        self.machine.define("lead".into(), config());
        self.machine.set_inbox_time(self.time);
        while self.machine.advance() {}
        let crash = if crashes { self.random.random_range(0..24) } else { u32::MAX };
        let Decided { entries, .. } = self.machine.take_decided();
        self.journal.extend(entries.into_iter().filter(|_| crash != 0));
        if crash <= 1 {
            self.machine = Machine::new(self.fold());
            self.machine.set_time(self.time);
            self.machine.recover("a crash", true);
            return self.in_flight.clear();
        }
        if crash == 2 {
            assert_eq!(self.fold(), *self.machine.state(), "the journal folds to another state than its owner has");
        }
        for (member, command) in self.machine.take_commands() {
            match &command {
                ActorCommand::Stop => self.in_flight.retain(|(other, _)| *other != member),
                ActorCommand::TakeTurn(order) => assert_acceptable(&order.history.messages),
                ActorCommand::RunTool(order) => {
                    assert!(!self.asked_for[&order.tool].1 || self.approved.contains(&order.call), "it ran unapproved");
                    assert!(order.is_repeatable || self.writes_run.insert(order.call), "a write ran twice");
                }
                _ => {}
            }
            self.in_flight.extend(
                matches!(command, ActorCommand::TakeTurn(_) | ActorCommand::RunTool(_)).then_some((member, command)),
            );
        }
        let (state, is_working) = (self.machine.state(), !self.in_flight.is_empty());
        match state.status() {
            Status::Running => assert!(is_working || !state.outbox.is_empty(), "a run is asleep"),
            Status::Sleeping => {
                assert!(!is_working && self.machine.next_deadline() > Some(self.time), "a run sleeps for ever")
            }
            _ => assert!(!is_working, "a run works while it waits"),
        }
    }

    /// What another process would make of the journal.
    fn fold(&self) -> TreeState {
        let whole_history =
            self.journal.iter().rposition(|entry| matches!(entry.event, Event::HistoryReplaced(_))).unwrap_or(0);
        let mut state = TreeState::new("s".into(), whole_history as u64);
        self.journal.iter().skip(whole_history).for_each(|entry| state.apply(entry));
        state
    }
}

/// What every provider demands of a request's messages.
fn assert_acceptable(messages: &[Message]) {
    let (mut seen, mut unanswered) = (BTreeSet::new(), VecDeque::new());
    for message in messages {
        match message {
            Message::Tool(result) => assert_eq!(unanswered.pop_front(), Some(&result.id)),
            _ => assert!(unanswered.is_empty(), "a call has no result"),
        }
        if let Message::Assistant(parts) = message {
            unanswered.extend(Part::calls_of(parts).map(|call| &call.id));
            assert!(unanswered.iter().all(|id| !id.is_empty() && seen.insert(*id)), "an id is missing or repeated");
        }
    }
    assert!(unanswered.is_empty() && matches!(messages[0], Message::User(_)));
    assert!(!matches!(messages.last(), Some(Message::Assistant(_))));
}

#[test]
fn no_interleaving_breaks_a_promise() {
    let (mut writes, mut kinds) = (0, BTreeSet::new());
    for seed in 0..150 {
        let mut world = World::new(seed);
        for _ in 0..150 {
            (0..world.random.random_range(1..3)).for_each(|_| world.act());
            world.step(true);
        }
        world.machine.handle_message(InboxMessage::Cancel { run: None, sender: None }, world.time);
        world.step(false);
        audit(&world.journal).unwrap_or_else(|violation| panic!("seed {seed}: {violation}"));
        assert_eq!(world.fold(), *world.machine.state(), "seed {seed}");
        writes += world.writes_run.len();
        for entry in world.journal.iter().filter(|_| seed < 30) {
            let stored = serde_json::to_value(entry).unwrap();
            assert_eq!(serde_json::from_str::<Entry>(&stored.to_string()).unwrap(), **entry);
            kinds.insert(stored["type"].to_string());
        }
    }
    assert!(writes > 500 && kinds.len() >= 23, "the test covers too little: {writes} writes, {kinds:?}");
}
