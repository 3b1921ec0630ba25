//! The actor that owns one tree while it has work. Starting it from the journal is the only way that work ever
//! begins or carries on: after new input, an approval, a panic, `kill -9` or a lost node.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kameo::Actor;
use kameo::actor::{ActorRef, WeakActorRef, WeakRecipient};
use kameo::error::ActorStopReason;
use kameo::mailbox::{MailboxReceiver, Signal};
use kameo::message::{Context, Message};
use tokio::time::Instant;

use super::children::Children;
use super::observers::Observers;
use crate::machine::{ActorCommand, Input, Machine, TreeState};
use crate::runtime::protocol::TreeMessage;
use crate::runtime::shared::reading::read_page;
use crate::runtime::shared::state::{NodeState, STORE_RETRY};
use crate::runtime::shared::watchers::Watchers;
use crate::store::{Commit, InboxItem, Lease, Receipt, StoreError, Write};
use crate::supervisor::Crash;
use crate::{MemberId, SessionId, Status, Timestamp};

const STALL: Duration = Duration::from_millis(50);
/// How many messages may share one commit, so that a busy tree still makes progress.
const LARGEST_BATCH: usize = 256;

pub(crate) struct TreeActor {
    node: Arc<NodeState>,
    session: SessionId,
    lease: Lease,
    watchers: Watchers,
    machine: Machine,
    children: Children,
    observers: Observers,
    /// What the claim found, until the journal has been read.
    claimed: Option<(Receipt, Option<Crash>)>,
    /// The number of the last message that the machine has seen, and of the last whose effects are committed.
    inbox_seen: u64,
    inbox_consumed: u64,
    /// How many messages have come since the machine last advanced.
    unhandled: usize,
    must_commit: bool,
    /// Whether the machine was kept from advancing because the node's lease was running out.
    stalled: bool,
    fenced: bool,
    progressed: bool,
    /// The same moment on the system's clock and on Tokio's, which never jumps.
    epoch: (Timestamp, Instant),
}

/// The tree's actor has nothing more to do.
struct Stopped;

impl TreeActor {
    pub(crate) fn new(
        me: WeakRecipient<TreeMessage>,
        node: Arc<NodeState>,
        session: SessionId,
        lease: Lease,
        receipt: Receipt,
        crash: Option<Crash>,
    ) -> Self {
        let watchers = node.watchers.open(&session).owned();
        Self {
            machine: Machine::new(TreeState::new(session.clone(), 0)),
            children: Children::new(me, node.clone(), watchers.clone()),
            observers: Observers::default(),
            claimed: Some((receipt, crash)),
            inbox_seen: 0,
            inbox_consumed: 0,
            unhandled: 1,
            must_commit: false,
            stalled: false,
            fenced: false,
            progressed: false,
            epoch: (Timestamp::now(), Instant::now()),
            node,
            session,
            lease,
            watchers,
        }
    }

    pub(super) fn has_progressed(&self) -> bool {
        self.progressed
    }

    fn now(&self) -> Timestamp {
        self.epoch.0 + self.epoch.1.elapsed()
    }

    fn can_work(&self) -> bool {
        !self.node.draining.is_cancelled() && self.children.know(self.machine.state().agent())
    }

    async fn load(&mut self, receipt: Receipt, crash: Option<Crash>) -> Result<(), Stopped> {
        let mut failures = 0;
        let mut state = TreeState::new(self.session.clone(), receipt.fold_after);
        while state.position() < receipt.position {
            match read_page(&*self.node.store, &self.session, state.position()).await {
                Ok(entries) if entries.is_empty() => {
                    if matches!(self.node.store.heads(std::slice::from_ref(&self.session)).await.as_deref(), Ok([None]))
                    {
                        return Err(Stopped);
                    }
                    let damage = format!("the journal of {} ends before entry {}", self.session, receipt.position);
                    self.wait_for_store(StoreError::Damaged(damage), &mut failures).await?;
                }
                Ok(entries) => entries.iter().for_each(|entry| {
                    state.apply(entry);
                    self.observers.recall(&self.node, &self.session, entry);
                }),
                Err(error) => self.wait_for_store(error, &mut failures).await?,
            }
        }
        if failures > 0 {
            self.watchers.report_fault(None);
        }
        self.machine = Machine::new(state);
        self.machine.set_time(self.now());
        if self.can_work() {
            self.machine.recover(crash.as_ref().map_or("its process stopped", |crash| &crash.reason));
        }
        if let Some(crash) = crash.filter(|crash| crash.count >= self.node.settings.restart.max_crashes) {
            self.machine.handle_input(MemberId::ROOT, Input::Failed(crash.failure()));
        }
        self.take_inbox(receipt.inbox);
        Ok(())
    }

    /// Pauses after a failure of the store. Work waits for it, but callers hear of a fault that needs a person.
    async fn wait_for_store(&self, error: StoreError, failures: &mut u32) -> Result<(), Stopped> {
        *failures += 1;
        if *failures == 1 {
            tracing::warn!("session {} is held up: {error}", self.session);
        }
        if !error.is_transient() {
            self.watchers.report_fault(Some(error));
            if self.node.draining.is_cancelled() {
                return Err(Stopped);
            }
        }
        tokio::time::sleep(STORE_RETRY.pause(*failures)).await;
        Ok(())
    }

    fn take_inbox(&mut self, inbox: Vec<InboxItem>) {
        for InboxItem { number, message } in inbox {
            if number > self.inbox_seen {
                self.inbox_seen = number;
                self.unhandled += 1;
                self.machine.handle_message(message);
            }
        }
    }

    /// Advances the machine, commits what it decided, and only then acts on it.
    async fn step(&mut self) -> Result<(), Stopped> {
        self.unhandled = 0;
        self.machine.set_time(self.now());
        self.children.restart_due(&mut self.machine);
        self.stalled = self.node.lease_expiring();
        while !self.stalled && self.can_work() && self.machine.advance() {}
        let is_idle =
            self.machine.state().status() != Status::Running || (!self.can_work() && !self.machine.is_writing());
        let (entries, summary) = self.machine.take_entries();

        let mut receipt = None;
        if !entries.is_empty()
            || is_idle
            || self.inbox_seen > self.inbox_consumed
            || std::mem::take(&mut self.must_commit)
        {
            let commit = Commit {
                session: self.session.clone(),
                lease: self.lease,
                after: self.machine.state().position() - entries.len() as u64,
                entries,
                consumed: self.inbox_seen,
                summary,
                at: self.now(),
                release: is_idle,
            };
            receipt = Some(self.commit(&commit).await?);
            self.inbox_consumed = commit.consumed;
            self.watchers.publish(&commit.entries);
            commit.entries.iter().for_each(|entry| self.observers.observe(&self.node, &self.session, entry));
        }

        let released = receipt.as_ref().is_some_and(|receipt| receipt.lease != Some(self.lease));
        for (member, command) in self.machine.take_commands() {
            match command {
                ActorCommand::Report(report) => self.watchers.deliver(report),
                _ if released => {}
                command => {
                    if let Err(failure) = self.children.order(&self.machine, member, command) {
                        self.machine.handle_input(member, Input::Failed(failure));
                        self.unhandled += 1;
                    }
                }
            }
        }
        if released {
            return Err(Stopped);
        }
        self.take_inbox(receipt.map(|receipt| receipt.inbox).unwrap_or_default());
        Ok(())
    }

    /// A commit is idempotent, so one that may or may not have landed is simply sent again.
    async fn commit(&self, commit: &Commit) -> Result<Receipt, Stopped> {
        let mut failures = 0;
        loop {
            match self.node.submit(Write::Commit(commit.clone())).await {
                Ok(answer) => {
                    if failures > 0 {
                        self.watchers.report_fault(None);
                    }
                    return answer.map_err(|_| Stopped);
                }
                Err(error) => Box::pin(self.wait_for_store(error, &mut failures)).await?,
            }
        }
    }

    fn next_alarm(&self) -> Option<Instant> {
        if self.stalled {
            return Some(Instant::now() + STALL);
        }
        let deadline = self.machine.next_deadline().filter(|_| self.can_work());
        let deadline = deadline.and_then(|at| self.epoch.1.checked_add(at.since(self.epoch.0)));
        deadline.into_iter().chain(self.children.next_restart()).min()
    }

    async fn next_signal(&mut self, mailbox: &mut MailboxReceiver<Self>) -> Result<Option<Signal<Self>>, Stopped> {
        if let Some((receipt, crash)) = self.claimed.take() {
            Box::pin(self.load(receipt, crash)).await?;
        }
        while !self.fenced {
            if self.unhandled < LARGEST_BATCH
                && let Ok(signal) = mailbox.try_recv()
            {
                return Ok(Some(signal));
            }
            if self.unhandled > 0 {
                self.step().await?;
                continue;
            }
            let Some(alarm) = self.next_alarm() else { return Ok(mailbox.recv().await) };
            match Box::pin(tokio::time::timeout_at(alarm, mailbox.recv())).await {
                Ok(signal) => return Ok(signal),
                Err(_) => self.unhandled += 1,
            }
        }
        Err(Stopped)
    }
}

impl Actor for TreeActor {
    type Args = Self;
    type Error = Infallible;

    // The journal is read in `next`, where a kill can interrupt it.
    async fn on_start(actor: Self, _: ActorRef<Self>) -> Result<Self, Infallible> {
        Ok(actor)
    }

    async fn next(
        &mut self,
        _: WeakActorRef<Self>,
        mailbox: &mut MailboxReceiver<Self>,
    ) -> Result<Option<Signal<Self>>, Infallible> {
        Ok(self.next_signal(mailbox).await.unwrap_or(None))
    }

    async fn on_stop(&mut self, _: WeakActorRef<Self>, _: ActorStopReason) -> Result<(), Infallible> {
        self.children.stop_all();
        self.observers.release(&self.node, &self.session);
        self.watchers.disown();
        Ok(())
    }
}

impl Message<TreeMessage> for TreeActor {
    type Reply = ();

    async fn handle(&mut self, message: TreeMessage, _: &mut Context<Self, ()>) {
        self.unhandled += 1;
        self.machine.set_time(self.now());
        match message {
            TreeMessage::Inbox(inbox) => self.take_inbox(inbox),
            TreeMessage::Found(incarnation, input) if self.children.is_current(incarnation) => {
                let (before, is_retry) = (self.machine.state().position(), matches!(input, Input::Retried(_)));
                self.machine.handle_input(incarnation.member, input);
                if self.machine.state().position() > before && !is_retry {
                    self.progressed = true;
                    self.children.note_progress(incarnation.member);
                }
            }
            TreeMessage::Crashed(incarnation, lost, reason) => {
                self.children.handle_crash(&mut self.machine, incarnation, lost, reason)
            }
            TreeMessage::Check => self.must_commit = true,
            TreeMessage::Fenced => self.fenced = true,
            TreeMessage::Found(..) | TreeMessage::Wake => {}
            #[cfg(test)]
            TreeMessage::Kill(member, lost) => self.children.kill(member, lost),
        }
    }
}
