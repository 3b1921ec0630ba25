//! Where a body's steps wait for the machine's orders.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::{Poll, Waker};

use parking_lot::Mutex;

use crate::machine::{CallOrder, StepEnd};

pub(super) enum StepCommand {
    Run(CallOrder),
    End(Box<StepEnd>),
}

#[derive(Default)]
struct StepSlot {
    reached: bool,
    /// An order can come before the body has reached its step again.
    order: Option<StepCommand>,
    waiter: Option<Waker>,
}

#[derive(Default)]
struct SlotTable {
    slots: HashMap<Arc<str>, StepSlot>,
    reached: u64,
    heard: u64,
    waiting: usize,
}

#[derive(Default)]
pub(super) struct StepSlots(Mutex<SlotTable>);

impl StepSlots {
    /// Notes that the body has reached this step. `false` if it had before.
    pub(super) fn reach(&self, key: &Arc<str>) -> bool {
        let mut state = self.0.lock();
        state.reached += 1;
        !std::mem::replace(&mut state.slots.entry(key.clone()).or_default().reached, true)
    }

    pub(super) fn post(&self, key: Arc<str>, order: StepCommand) {
        let mut state = self.0.lock();
        state.heard += 1;
        let slot = state.slots.entry(key).or_default();
        slot.order = Some(order);
        if let Some(waiter) = slot.waiter.take() {
            state.waiting -= 1;
            waiter.wake();
        }
    }

    pub(super) async fn next_order(&self, key: &Arc<str>) -> StepCommand {
        std::future::poll_fn(|context| {
            let mut state = self.0.lock();
            let slot = state.slots.entry(key.clone()).or_default();
            if let Some(order) = slot.order.take() {
                return Poll::Ready(order);
            }
            if slot.waiter.replace(context.waker().clone()).is_none() {
                state.waiting += 1;
            }
            Poll::Pending
        })
        .await
    }

    /// If any step is waiting: how many orders were heard, and how many steps reached.
    pub(super) fn progress_while_waiting(&self) -> Option<(u64, u64)> {
        let state = self.0.lock();
        (state.waiting > 0).then_some((state.heard, state.reached))
    }
}
