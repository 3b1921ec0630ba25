//! Where a body's steps meet what the journal and the machine say of them.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use crate::journal::{CallPlan, Effect, WorkflowStep};
use crate::machine::{BodyEvent, CallEnd, CallOrder, ReachedStep, RecordedStep, StepEnd};
use crate::{CallId, Failure, FailureKind};

/// How long a body that seems to have strayed is given, in case it only waits for something that is not a step.
const GRACE: Duration = Duration::from_secs(1);

pub(super) enum StepCommand {
    Run(CallOrder),
    End(Box<StepEnd>),
}

/// How strictly a step must have the input that it was recorded with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InputRule {
    Same,
    /// Once it has been opened it goes on with the recorded input, so only a finished one must have the same.
    SameOnceEnded,
    Any,
}

#[derive(Default)]
struct StepSlot {
    recorded: Option<WorkflowStep>,
    /// Whether it is recorded, and the body is expected to reach it.
    is_expected: bool,
    abandoned_after: Option<Duration>,
    is_reached: bool,
    /// Whether the body has taken its result, or dropped it.
    is_closed: bool,
    has_ended: bool,
    command: Option<StepCommand>,
    waker: Option<Waker>,
}

/// A step that the machine has yet to hear of.
struct Unannounced {
    /// Steps are announced in the order in which they were made, since `select!` polls them in a random one.
    number: u64,
    reached: Box<ReachedStep>,
}

#[derive(Default)]
pub(super) struct StepSlots {
    slots: HashMap<Arc<str>, StepSlot>,
    /// The results that the body has not been given, in the order in which they were recorded.
    ends: VecDeque<(Arc<str>, Box<StepEnd>)>,
    /// The recorded steps, in order, from the first that the body has not reached.
    expected: VecDeque<Arc<str>>,
    unannounced: Vec<Unannounced>,
    events: Vec<BodyEvent>,
    /// The steps that the body waits for, and those of them that it dropped when it last ran.
    open: usize,
    dropped_before: Vec<Arc<str>>,
    made: u64,
    signals: HashMap<Arc<str>, u64>,
    pub(super) heard: u64,
    pub(super) divergence: Option<Failure>,
}

/// Stops the run, and names the step.
pub(super) fn divergence(key: &Arc<str>, problem: impl std::fmt::Display) -> Failure {
    let cure = "Roll the code back, or mark the change with `cx.patched`, and the run carries on";
    Failure {
        step: Some(key.clone()),
        ..Failure::new(FailureKind::Definition, format!("the step {key:?} {problem}. {cure}"))
    }
}

impl StepSlots {
    pub(super) fn new(steps: Vec<RecordedStep>) -> Self {
        let (mut table, mut ends) = (Self::default(), Vec::new());
        for RecordedStep { step, end, is_optional, abandoned_after } in steps {
            let (key, has_ended, is_marker) = (step.key.clone(), end.is_some(), step.plan == CallPlan::Settled);
            let is_expected = !is_optional && !is_marker;
            ends.extend(end.filter(|_| abandoned_after.is_none() && !is_marker).map(|end| (key.clone(), end)));
            table.expected.extend(is_expected.then(|| key.clone()));
            table.slots.insert(
                key,
                StepSlot { recorded: Some(step), is_expected, abandoned_after, has_ended, ..StepSlot::default() },
            );
        }
        ends.sort_by_key(|(_, (position, _))| *position);
        table.ends = ends.into_iter().map(|(key, (_, end))| (key, end)).collect();
        table
    }

    pub(super) fn next_number(&mut self) -> u64 {
        self.made += 1;
        self.made
    }

    /// How many waits for this signal the body has made, this one included.
    pub(super) fn count_signal(&mut self, name: &Arc<str>) -> u64 {
        let count = self.signals.entry(name.clone()).or_default();
        *count += 1;
        *count
    }

    pub(super) fn recorded(&self, key: &str) -> Option<&WorkflowStep> {
        self.slots.get(key)?.recorded.as_ref()
    }

    /// Notes that the body has reached a step. `false` if it had before.
    pub(super) fn reach(&mut self, number: u64, reached: ReachedStep, rule: InputRule) -> bool {
        let (step, slot) = (&reached.step, self.slots.entry(reached.step.key.clone()).or_default());
        if std::mem::replace(&mut slot.is_reached, true) {
            return false;
        }
        self.open += 1;
        if let Some(recorded) = &slot.recorded {
            let is_same_kind = match (&recorded.plan, &step.plan) {
                (CallPlan::Delegate(before), CallPlan::Delegate(now)) => before.agent == now.agent,
                (before, now) => std::mem::discriminant(before) == std::mem::discriminant(now),
            };
            let input_matters = rule == InputRule::Same || (rule == InputRule::SameOnceEnded && slot.has_ended);
            if !is_same_kind {
                self.divergence
                    .get_or_insert(divergence(&step.key, "was recorded as another kind of step, or for another agent"));
            } else if input_matters && recorded.input != step.input {
                let problem = "was recorded with another input (clocks, files and random numbers belong inside a step)";
                self.divergence.get_or_insert(divergence(&step.key, problem));
            }
        }
        if slot.abandoned_after.is_some() {
            self.dropped_before.push(step.key.clone());
        } else if !slot.has_ended {
            self.unannounced.push(Unannounced { number, reached: Box::new(reached) });
        }
        true
    }

    /// Whether the change of this name applies to the run. It does unless the body is replaying steps from before it.
    pub(super) fn patched(&mut self, name: &str) -> bool {
        let key: Arc<str> = format!("patched:{name}").into();
        if let Some(marker) = self.recorded(&key) {
            return &*marker.input.text == "true";
        }
        let applies = self.first_unreached().is_none();
        let marker = WorkflowStep::new(key.clone(), applies.to_string().into(), CallPlan::Settled);
        self.slots.insert(key, StepSlot { recorded: Some(marker.clone()), has_ended: true, ..StepSlot::default() });
        self.events.push(BodyEvent::Reached(Box::new(ReachedStep { step: marker, approval: None, end: None })));
        applies
    }

    pub(super) fn poll_command(&mut self, key: &str, waker: &Waker) -> Poll<StepCommand> {
        let Some(slot) = self.slots.get_mut(key) else { return Poll::Pending };
        slot.waker = Some(waker.clone());
        let command = slot.command.take().filter(|_| self.divergence.is_none());
        if matches!(command, Some(StepCommand::End(_))) {
            (slot.is_closed, self.open) = (true, self.open - 1);
        }
        command.map_or(Poll::Pending, Poll::Ready)
    }

    /// Notes that the body has dropped a step's future.
    pub(super) fn drop_step(&mut self, key: &Arc<str>) {
        let Some(slot) = self.slots.get_mut(key).filter(|slot| !slot.is_closed) else { return };
        (slot.is_closed, self.open) = (true, self.open - 1);
        self.dropped_before.retain(|other| other != key);
        let is_unheard_of = self.unannounced.extract_if(.., |step| step.reached.step.key == *key).count() > 0;
        if slot.abandoned_after.is_none() && (slot.recorded.is_some() || !is_unheard_of) {
            self.events.push(BodyEvent::Abandoned(key.clone()));
        }
    }

    pub(super) fn push_event(&mut self, event: BodyEvent) {
        self.events.push(event);
    }

    /// Notes how a step's code ended. With no other step open there is no order to settle, so the body need not wait
    /// for the commit: its next step shares that one.
    pub(super) fn end_code(&mut self, key: Arc<str>, call: CallId, end: CallEnd) {
        if self.open == 1 && end.sends.is_empty() && end.wait.is_none() {
            self.deliver(key, Box::new(StepEnd { result: end.result.clone(), ..StepEnd::default() }));
        }
        self.events.push(BodyEvent::Ended(call, Box::new(end)));
    }

    pub(super) fn deliver(&mut self, key: Arc<str>, end: Box<StepEnd>) {
        if !std::mem::replace(&mut self.slots.entry(key.clone()).or_default().has_ended, true) {
            self.ends.push_back((key, end));
        }
    }

    pub(super) fn command(&mut self, key: &str, command: StepCommand) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.command = Some(command);
            slot.waker.take().into_iter().for_each(Waker::wake);
        }
    }

    /// Gives the body the oldest result that it waits for, if there is one.
    pub(super) fn release_next(&mut self) -> bool {
        while let Some(at) =
            self.ends.iter().position(|(key, _)| self.slots.get(key).is_some_and(|slot| slot.is_reached))
        {
            let open = self.ends.remove(at).filter(|(key, _)| self.slots.get(key).is_some_and(|slot| !slot.is_closed));
            if let Some((key, end)) = open {
                self.command(&key, StepCommand::End(end));
                return true;
            }
        }
        false
    }

    pub(super) fn first_unreached(&mut self) -> Option<Arc<str>> {
        let is_unreached =
            |key: &Arc<str>| self.slots.get(key).is_some_and(|slot| slot.is_expected && !slot.is_reached);
        while self.expected.pop_front_if(|key| !is_unreached(key)).is_some() {}
        self.expected.front().cloned()
    }

    /// What the run is stopped for if the body stays as it is for that long.
    pub(super) fn likely_divergence(&mut self) -> Option<(Failure, Duration)> {
        if let Some(key) = self.dropped_before.first().filter(|_| self.dropped_before.len() == self.open) {
            let waited = self.slots.get(key)?.abandoned_after?;
            return Some((divergence(key, "was dropped before, and the workflow now waits for it"), waited + GRACE));
        }
        let unreached = self.first_unreached()?;
        let only_reads = |step: &ReachedStep| {
            matches!(step.step.plan, CallPlan::Run { effect: Effect::ReadOnly, .. }) && step.end.is_none()
        };
        let mut steps = self.unannounced.iter().map(|step| &*step.reached);
        let new = steps.find(|reached| self.recorded(&reached.step.key).is_none() && !only_reads(reached))?;
        let problem = format!("is new, while the recorded step {unreached:?} has not been reached, as after a rename");
        Some((divergence(&new.step.key, problem), GRACE))
    }

    /// What code steps have done, which must be recorded whatever becomes of the body.
    pub(super) fn take_results(&mut self) -> Vec<BodyEvent> {
        self.events.extract_if(.., |event| matches!(event, BodyEvent::Ended(..))).collect()
    }

    /// All that the machine has yet to hear.
    pub(super) fn take_events(&mut self) -> Vec<BodyEvent> {
        self.unannounced.sort_by_key(|step| step.number);
        let is_inserted = self.first_unreached().is_some();
        self.unannounced.iter_mut().for_each(|step| step.reached.step.is_inserted = is_inserted);
        self.events.drain(..).chain(self.unannounced.drain(..).map(|step| BodyEvent::Reached(step.reached))).collect()
    }

    /// Whether the body waits for a step that can end.
    pub(super) fn is_waiting(&self) -> bool {
        self.open > self.dropped_before.len()
    }
}
