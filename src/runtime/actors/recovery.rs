//! Picking up a run whose actors were lost, without letting one that kills its process take down every node in turn.
//!
//! A dead process does not say which run killed it. So the runs that keep being there when one dies are carried on
//! in ever smaller groups, and at last one at a time. Only a run that goes on dying alone is given up.

use kameo::actor::WeakRecipient;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::task::AbortOnDropHandle;

use crate::machine::{Input, Machine};
use crate::runtime::protocol::{TreeMessage, send};
use crate::runtime::shared::state::{NodeState, RECOVERY_SLOTS};
use crate::supervisor::Crash;
use crate::{MemberId, RunId, Status};

/// How many deaths of its process, with no progress between them, fail a run.
const MOST_DEATHS: u32 = 8;
const PROCESS_DIED: &str = "its process stopped";

/// What is left to do about a run that was under way when its journal ended.
pub(super) struct Recovery {
    run: Option<RunId>,
    /// Why its work was lost, until that has been recorded.
    unrecorded: Option<(String, bool)>,
    queued: Option<AbortOnDropHandle<()>>,
    _place: Option<OwnedSemaphorePermit>,
}

impl Recovery {
    pub(super) fn begin(
        node: &NodeState,
        tree: &WeakRecipient<TreeMessage>,
        machine: &mut Machine,
        crash: Option<Crash>,
        taken_over: bool,
    ) -> Option<Box<Self>> {
        let deaths = if taken_over { machine.state().crashes() + 1 } else { 0 };
        let death =
            Crash { reason: "its process died each time. Put that right, and resume it".to_owned(), count: deaths };
        let (run, was_running) = (machine.state().latest_run(), machine.state().status() == Status::Running);
        let reason = crash.as_ref().map_or(PROCESS_DIED, |crash| &crash.reason).to_owned();
        let last = crash
            .filter(|crash| crash.count >= node.settings.restart.max_crashes)
            .or(Some(death).filter(|_| was_running && deaths >= MOST_DEATHS));
        if let Some(last) = last {
            machine.recover(&reason, taken_over);
            machine.handle_input(MemberId::ROOT, Input::Failed(last.failure()));
            return None;
        }
        let share = match deaths {
            ..=2 => None,
            3 => Some(1),
            4 => Some(RECOVERY_SLOTS / 8),
            _ => Some(RECOVERY_SLOTS),
        };
        let queued = share.filter(|_| was_running).map(|share| {
            let (place, tree) = (node.recovery_slots.clone().acquire_many_owned(share), tree.clone());
            AbortOnDropHandle::new(tokio::spawn(async move {
                if let (Ok(place), Some(tree)) = (place.await, tree.upgrade()) {
                    send(&tree, TreeMessage::Admitted(place));
                }
            }))
        });
        was_running.then(|| Box::new(Self { run, unrecorded: Some((reason, taken_over)), queued, _place: None }))
    }

    /// Whether the run waits for a recovery slot.
    pub(super) fn is_queued(&self) -> bool {
        self.queued.is_some()
    }

    pub(super) fn admit(&mut self, place: OwnedSemaphorePermit) {
        (self.queued, self._place) = (None, Some(place));
    }

    /// Records the loss, once the run is about to go on.
    pub(super) fn record(&mut self, machine: &mut Machine) {
        if let Some((reason, crashed)) = self.unrecorded.take() {
            machine.recover(&reason, crashed);
        }
    }

    /// Whether the run has ended, or has made progress.
    pub(super) fn is_over(&self, machine: &Machine) -> bool {
        let state = machine.state();
        state.latest_run() != self.run
            || state.status().is_finished()
            || (self.unrecorded.is_none() && state.crashes() == 0)
    }
}
