//! The actor that owns one tree while it has work. Starting it from the journal is the only way that work ever
//! begins or carries on: after new input, an approval, a panic, `kill -9` or a lost node.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use kameo::Actor;
use kameo::actor::{ActorRef, WeakActorRef};
use kameo::error::ActorStopReason;
use kameo::mailbox::{MailboxReceiver, Signal};
use kameo::message::{Context, Message};
use tokio::time::Instant;

use super::children::{Children, Incarnation};
use super::observers::Observers;
use super::supervisor::TreeStopped;
use crate::machine::{ActorCommand, ActorKind, Input, Machine};
use crate::runtime::node::Node;
use crate::runtime::shared::reading::read_page;
use crate::runtime::shared::watchers::Watchers;
use crate::store::{Commit, InboxItem, Lease, Receipt, StoreError, Write};
use crate::{Failure, FailureKind, MemberId, RestartPolicy, SessionId, Status, Timestamp};

/// How often a store that is away is tried again.
pub(crate) const STORE_RETRY: RestartPolicy =
    RestartPolicy::unlimited(Duration::from_millis(50), Duration::from_secs(1));
const STALL: Duration = Duration::from_millis(50);
/// How many messages may share one commit, so that a busy tree still makes progress.
const LARGEST_BATCH: usize = 256;

/// How a tree's actor has crashed since it last made progress.
#[derive(Clone)]
pub(crate) struct Crash {
    pub(crate) reason: String,
    pub(crate) count: u32,
}

pub(crate) struct TreeActor {
    node: Arc<Node>,
    session: SessionId,
    lease: Lease,
    watchers: Watchers,
    machine: Machine,
    children: Children,
    observers: Observers,
    /// What the claim found, until the journal has been read.
    claimed: Option<(Receipt, Option<Crash>)>,
    /// The number of the last letter that the machine has seen, and of the last whose effects are committed.
    mail_seen: u64,
    mail_consumed: u64,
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

/// Everything that a tree is told.
pub(crate) enum TreeMessage {
    Inbox(Vec<InboxItem>),
    /// One of its sessions' actors has found something out.
    Found(Incarnation, Input),
    /// One of those actors has crashed.
    Crashed(Incarnation, ActorKind, String),
    /// The runtime's state has changed.
    Wake,
    /// The lease may be gone: find out.
    Check,
    /// The lease is gone.
    Fenced,
    #[cfg(test)]
    Kill(MemberId, ActorKind),
}

/// The tree's actor has nothing more to do.
struct Done;

impl TreeActor {
    pub(crate) fn new(
        me: WeakActorRef<Self>,
        node: Arc<Node>,
        session: SessionId,
        lease: Lease,
        receipt: Receipt,
        crash: Option<Crash>,
    ) -> Self {
        let watchers = node.watchers.open(&session).owned();
        Self {
            machine: Machine::new(session.clone(), receipt.fold_after),
            children: Children::new(me, node.clone(), watchers.clone()),
            observers: Observers::default(),
            claimed: Some((receipt, crash)),
            mail_seen: 0,
            mail_consumed: 0,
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

    fn now(&self) -> Timestamp {
        self.epoch.0 + self.epoch.1.elapsed()
    }

    fn can_work(&self) -> bool {
        !self.node.draining.is_cancelled() && self.children.know(self.machine.agent())
    }

    async fn load(&mut self, receipt: Receipt, crash: Option<Crash>) -> Result<(), Done> {
        let mut failures = 0;
        while self.machine.position() < receipt.position {
            match read_page(&*self.node.store, &self.session, self.machine.position()).await {
                Ok(entries) if entries.is_empty() => {
                    if matches!(self.node.store.heads(std::slice::from_ref(&self.session)).await.as_deref(), Ok([None]))
                    {
                        return Err(Done);
                    }
                    let damage = format!("the journal of {} ends before entry {}", self.session, receipt.position);
                    self.wait_for_store(StoreError::Damaged(damage), &mut failures).await?;
                }
                Ok(entries) => entries.iter().for_each(|entry| {
                    self.machine.apply(entry);
                    self.observers.recall(&self.node, &self.session, entry);
                }),
                Err(error) => self.wait_for_store(error, &mut failures).await?,
            }
        }
        if failures > 0 {
            self.watchers.report_fault(None);
        }
        self.machine.set_time(self.now());
        if self.can_work() {
            self.machine.recover(crash.as_ref().map_or("its process stopped", |crash| &crash.reason));
        }
        if let Some(crash) = crash.filter(|crash| crash.count >= self.node.settings.restart.max_crashes) {
            self.machine.handle_input(MemberId::ROOT, Input::Failed(crash.failure()));
        }
        self.take_mail(receipt.mail);
        Ok(())
    }

    /// Pauses after a failure of the store. Work waits for it, but callers hear of a fault that needs a person.
    async fn wait_for_store(&self, error: StoreError, failures: &mut u32) -> Result<(), Done> {
        *failures += 1;
        if *failures == 1 {
            tracing::warn!("session {} is held up: {error}", self.session);
        }
        if !error.is_transient() {
            self.watchers.report_fault(Some(error));
            if self.node.draining.is_cancelled() {
                return Err(Done);
            }
        }
        tokio::time::sleep(STORE_RETRY.pause(*failures)).await;
        Ok(())
    }

    fn take_mail(&mut self, mail: Vec<InboxItem>) {
        for InboxItem { number, message } in mail {
            if number > self.mail_seen {
                self.mail_seen = number;
                self.unhandled += 1;
                self.machine.handle_message(message);
            }
        }
    }

    /// Advances the machine, commits what it decided, and only then acts on it.
    async fn step(&mut self) -> Result<(), Done> {
        self.unhandled = 0;
        self.machine.set_time(self.now());
        self.children.restart_due(&mut self.machine);
        self.stalled = self.node.lease_expiring();
        while !self.stalled && self.can_work() && self.machine.advance() {}
        let is_idle = self.machine.status() != Status::Running || (!self.can_work() && !self.machine.is_writing());
        let (entries, summary) = self.machine.take_entries();

        let mut receipt = None;
        if !entries.is_empty()
            || is_idle
            || self.mail_seen > self.mail_consumed
            || std::mem::take(&mut self.must_commit)
        {
            let commit = Commit {
                session: self.session.clone(),
                lease: self.lease,
                after: self.machine.position() - entries.len() as u64,
                entries,
                consumed: self.mail_seen,
                summary,
                at: self.now(),
                release: is_idle,
            };
            receipt = Some(self.commit(&commit).await?);
            self.mail_consumed = commit.consumed;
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
            return Err(Done);
        }
        self.take_mail(receipt.map(|receipt| receipt.mail).unwrap_or_default());
        Ok(())
    }

    /// A commit is idempotent, so one that may or may not have landed is simply sent again.
    async fn commit(&self, commit: &Commit) -> Result<Receipt, Done> {
        let mut failures = 0;
        loop {
            match self.node.submit(Write::Commit(commit.clone())).await {
                Ok(answer) => {
                    if failures > 0 {
                        self.watchers.report_fault(None);
                    }
                    return answer.map_err(|_| Done);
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

    async fn next_signal(&mut self, mailbox: &mut MailboxReceiver<Self>) -> Result<Option<Signal<Self>>, Done> {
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
        Err(Done)
    }
}

impl Crash {
    pub(crate) fn failure(&self) -> Failure {
        Failure::new(FailureKind::Crashed, format!("it crashed {} times without progress: {}", self.count, self.reason))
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

    async fn on_stop(&mut self, _: WeakActorRef<Self>, reason: ActorStopReason) -> Result<(), Infallible> {
        self.children.stop_all();
        self.observers.release(&self.node, &self.session);
        self.watchers.disown();
        if let Some(actors) = self.node.started() {
            let crash = (!reason.is_normal()).then(|| reason.to_string());
            let (node, session) = (self.node.clone(), self.session.clone());
            let stopped = TreeStopped { node, session, lease: self.lease, crash, progressed: self.progressed };
            let _ = actors.supervisor.tell(stopped).try_send();
        }
        Ok(())
    }
}

impl Message<TreeMessage> for TreeActor {
    type Reply = ();

    async fn handle(&mut self, message: TreeMessage, _: &mut Context<Self, ()>) {
        self.unhandled += 1;
        self.machine.set_time(self.now());
        match message {
            TreeMessage::Inbox(mail) => self.take_mail(mail),
            TreeMessage::Found(incarnation, input) if self.children.is_current(incarnation) => {
                let (before, is_retry) = (self.machine.position(), matches!(input, Input::Retried(_)));
                self.machine.handle_input(incarnation.member, input);
                if self.machine.position() > before && !is_retry {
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
