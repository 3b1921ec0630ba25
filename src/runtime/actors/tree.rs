//! The actor that owns one tree while it has work. Starting it from the journal is the only way that work ever
//! begins or carries on: after new input, an approval, a deadline, a panic, `kill -9` or a lost node.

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
use super::held_tree::{HeldTree, Stopped};
use super::observers::Observers;
use super::outbox::Deliveries;
use super::recovery::Recovery;
use crate::agent::Team;
use crate::journal::{InboxMessage, Outgoing};
use crate::machine::{ActorCommand, Input, Machine, TreeState};
use crate::runtime::protocol::TreeMessage;
use crate::store::{Commit, InboxItem, Receipt};
use crate::supervisor::Crash;
use crate::{MemberId, RunId, RuntimeEvent, Timestamp};

const STALL: Duration = Duration::from_millis(50);
/// How many messages may share one commit, so that a busy tree still makes progress.
const LARGEST_BATCH: usize = 256;

pub(crate) struct TreeActor {
    me: WeakRecipient<TreeMessage>,
    held: HeldTree,
    machine: Machine,
    children: Children,
    observers: Observers,
    deliveries: Deliveries,
    /// What the claim found, until the journal has been read.
    claimed: Option<Box<(Receipt, Option<Crash>)>>,
    recovery: Option<Box<Recovery>>,
    /// The root run whose agent has been looked up. It keeps that definition for as long as this actor lives.
    defined_for: Option<RunId>,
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
    /// The same moment on the node's clock and on Tokio's, which never jumps.
    epoch: (Timestamp, Instant),
}

impl TreeActor {
    pub(super) fn new(me: WeakRecipient<TreeMessage>, held: HeldTree, receipt: Receipt, crash: Option<Crash>) -> Self {
        Self {
            machine: Machine::new(TreeState::new(held.session().clone(), 0)),
            children: Children::new(me.clone(), held.node.clone(), held.watchers.clone()),
            observers: Observers::default(),
            deliveries: Deliveries::default(),
            claimed: Some(Box::new((receipt, crash))),
            recovery: None,
            defined_for: None,
            inbox_seen: 0,
            inbox_consumed: 0,
            unhandled: 1,
            must_commit: false,
            stalled: false,
            fenced: false,
            progressed: false,
            epoch: (held.node.now(), Instant::now()),
            me,
            held,
        }
    }

    pub(super) fn has_progressed(&self) -> bool {
        self.progressed
    }

    fn now(&self) -> Timestamp {
        self.epoch.0 + self.epoch.1.elapsed()
    }

    async fn load(&mut self, receipt: Receipt, crash: Option<Crash>) -> Result<(), Stopped> {
        let Self { held, observers, .. } = self;
        let state = held.load(&receipt, |entry| observers.recall(&held.node, held.session(), entry)).await?;
        if crash.is_some() {
            // The last life may have committed what it never told anyone.
            held.watchers.wake_all();
        }
        self.machine = Machine::new(state);
        let webhooks = held.node.settings.webhooks.iter().filter(|_| !held.session().is_trial());
        self.machine.subscribe(webhooks.map(|webhook| webhook.subscription.clone()).collect());
        self.machine.set_time(self.now());
        self.recovery = Recovery::begin(&self.held.node, &self.me, &mut self.machine, crash, receipt.taken_over);
        self.can_advance();
        self.take_receipt(receipt);
        Ok(())
    }

    /// Whether this node has the agent of the current or next run, and is not handing its work back.
    fn can_work(&mut self) -> bool {
        self.define(self.held.node.registry.team(self.machine.next_agent()))
    }

    fn define(&mut self, team: Option<Arc<Team>>) -> bool {
        let Some(team) = team.filter(|_| !self.held.node.draining.is_cancelled()) else {
            self.machine.undefine();
            self.defined_for = None;
            return false;
        };
        let (before, run) =
            (self.machine.state().position(), self.machine.state().request(MemberId::ROOT).map(|request| request.run));
        if std::mem::replace(&mut self.defined_for, run) != run || run.is_none() {
            self.children.define(team, &mut self.machine);
        }
        self.unhandled += usize::from(self.machine.state().position() > before);
        true
    }

    fn can_advance(&mut self) -> bool {
        self.recovery.take_if(|recovery| recovery.is_over(&self.machine));
        self.stalled = self.held.node.lease_expiring();
        let can_advance =
            self.can_work() && !self.stalled && !self.recovery.as_ref().is_some_and(|recovery| recovery.is_queued());
        self.recovery.iter_mut().filter(|_| can_advance).for_each(|recovery| recovery.record(&mut self.machine));
        can_advance
    }

    fn take_receipt(&mut self, receipt: Receipt) {
        self.take_inbox(receipt.inbox);
        self.machine.set_inbox_time(receipt.updated);
    }

    fn take_inbox(&mut self, inbox: Vec<InboxItem>) {
        for InboxItem { number, at, message } in inbox {
            if number > self.inbox_seen {
                self.inbox_seen = number;
                self.unhandled += 1;
                if let (InboxMessage::Start { request }, None) =
                    (&message, self.machine.state().request(MemberId::ROOT))
                {
                    self.define(self.held.node.registry.team(&request.agent));
                }
                if matches!(message, InboxMessage::Cancel { .. } | InboxMessage::CancelWorker { .. }) {
                    for (member, turn, text) in self.held.watchers.open_replies() {
                        self.machine.note_shown(member, turn, text);
                    }
                }
                self.machine.handle_message(message, at);
            }
        }
    }

    fn is_idle(&mut self) -> bool {
        // A command that ends with its run may be the last process for a while, so it tries the outside once.
        let is_draining = self.held.node.draining.is_cancelled();
        let can_stay = || !self.machine.is_running() && self.machine.state().queue().next().is_none();
        let is_first_try = |message: &Outgoing| message.is_for_outside() && message.retry.is_none();
        let has_messages =
            self.machine.due_messages().any(|message| !is_draining || (is_first_try(message) && can_stay()));
        let has_work = match self.can_work() {
            true => self.machine.is_running() || self.machine.must_see_inbox(),
            false => self.machine.is_writing(),
        };
        !has_messages && !has_work
    }

    /// Advances the machine, commits what it decided, and only then acts on it.
    async fn step(&mut self) -> Result<(), Stopped> {
        self.unhandled = 0;
        self.machine.set_time(self.now());
        self.children.restart_due(&mut self.machine);
        while self.can_advance() && self.machine.advance() {}
        self.machine.notify_of_waits();

        let (is_idle, decided) = (self.is_idle(), self.machine.take_decided());
        let must_commit = std::mem::take(&mut self.must_commit)
            || self.inbox_seen > self.inbox_consumed
            || self.machine.must_see_inbox();
        let mut receipt = None;
        if must_commit || is_idle || !decided.entries.is_empty() || decided.summary.is_some() {
            let commit = self.held.commit_of(decided, self.machine.state().position(), self.machine.now());
            let commit = Commit { consumed: self.inbox_seen, release: is_idle, ..commit };
            receipt = Some(self.held.commit(&commit).await?);
            if let Some(inspector) = &self.held.node.settings.inspector {
                inspector.committed(self.machine.state(), &commit.entries);
            }
            self.inbox_consumed = commit.consumed;
            self.held.watchers.publish(&commit.entries);
            if commit.summary.as_ref().is_some_and(|summary| summary.only_notifies) {
                self.held.watchers.wake_all();
            }
            commit.entries.iter().for_each(|entry| self.observers.observe(&self.held.node, self.held.session(), entry));
        }

        self.machine.set_time(self.now());
        let released = receipt.as_ref().is_some_and(|receipt| receipt.lease != Some(self.held.lease));
        if !released {
            self.deliveries.start(&self.held, &self.me, &self.machine);
        }
        self.carry_out_commands(released);
        if released {
            return Err(self.note_release());
        }
        receipt.into_iter().for_each(|receipt| self.take_receipt(receipt));
        Ok(())
    }

    fn carry_out_commands(&mut self, released: bool) {
        for (member, command) in self.machine.take_commands() {
            match command {
                ActorCommand::Report(report) => self.held.watchers.deliver(report),
                _ if released => {}
                command => {
                    if let Err(failure) = self.children.order(&self.machine, member, command) {
                        self.machine.handle_input(member, Input::Diverged(failure));
                        self.unhandled += 1;
                    }
                }
            }
        }
    }

    fn note_release(&self) -> Stopped {
        let (node, state) = (&self.held.node, self.machine.state());
        self.machine.next_deadline().into_iter().for_each(|deadline| node.timers.set(deadline));
        // The agent that it lacked may have been spawned since.
        if self.machine.is_running() || state.queue().next().is_some() {
            node.backlog.ring();
        }
        node.emit(|| RuntimeEvent::Parked { session: self.held.session().clone(), status: state.status() });
        Stopped
    }

    fn next_alarm(&mut self) -> Option<Instant> {
        if self.stalled {
            return Some(Instant::now() + STALL);
        }
        let is_queued = self.recovery.as_ref().is_some_and(|recovery| recovery.is_queued());
        let deadline = self.machine.next_deadline().filter(|_| !is_queued && self.can_work());
        // The journal's time is ahead of this node's if the last owner's clock was.
        let deadline = deadline.map(|at| if at <= self.machine.now() { self.epoch.0 } else { at });
        let deadline = deadline.and_then(|at| self.epoch.1.checked_add(at.since(self.epoch.0)));
        deadline.into_iter().chain(self.children.next_restart()).min()
    }

    async fn next_signal(
        &mut self,
        mailbox: &mut MailboxReceiver<Box<Self>>,
    ) -> Result<Option<Signal<Box<Self>>>, Stopped> {
        if let Some(claimed) = self.claimed.take() {
            Box::pin(self.load(claimed.0, claimed.1)).await?;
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

// kameo's future has room for many copies of its actor, which would be a tenth of a run's memory.
impl Actor for Box<TreeActor> {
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
        self.deliveries = Deliveries::default();
        self.observers.release(&self.held.node, self.held.session());
        Ok(())
    }
}

impl Message<TreeMessage> for Box<TreeActor> {
    type Reply = ();

    async fn handle(&mut self, message: TreeMessage, _: &mut Context<Self, ()>) {
        self.unhandled += 1;
        self.machine.set_time(self.now());
        match message {
            TreeMessage::Inbox(inbox) => self.take_inbox(inbox),
            TreeMessage::Found(incarnation, _) | TreeMessage::Crashed(incarnation, ..)
                if self.machine.is_stopping(incarnation.member) => {}
            TreeMessage::Found(incarnation, input) if self.children.is_current(incarnation) => {
                let (before, is_progress) = (self.machine.state().position(), input.is_progress());
                self.machine.handle_input(incarnation.member, input);
                if self.machine.state().position() > before && is_progress {
                    self.progressed = true;
                    self.children.note_progress(incarnation.member);
                }
            }
            TreeMessage::Crashed(incarnation, lost, reason) => {
                self.children.handle_crash(&mut self.machine, incarnation, lost, reason)
            }
            TreeMessage::Delivered(message, outcome) => self.deliveries.end(&mut self.machine, message, outcome),
            TreeMessage::Admitted(place) => {
                self.recovery.iter_mut().zip([place]).for_each(|(recovery, place)| recovery.admit(place))
            }
            TreeMessage::Check => self.must_commit = true,
            TreeMessage::Fenced => self.fenced = true,
            TreeMessage::Found(..) | TreeMessage::Wake => {}
            #[cfg(test)]
            TreeMessage::Kill(member, lost) => self.children.kill(member, lost),
        }
    }
}
