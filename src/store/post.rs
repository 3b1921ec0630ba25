//! Which messages an inbox takes. The races between those who post are settled here, in the store's own order.

use super::{InboxItem, LabelKey, Ownership, Post, Posted, Refusal, TreeChange, TreeRecord};
use crate::journal::InboxMessage;
use crate::{CallId, PendingKind, RunId, Settlement, Status, Usage};

/// How much input may wait for one tree, in bytes.
const MOST_WAITING: u64 = 64 << 20;

impl TreeRecord {
    pub(super) fn post(&mut self, post: &Post) -> Result<TreeChange<'static>, Refusal> {
        let at = self.updated.max(post.at);
        match &post.message {
            InboxMessage::Decide { call, run, .. } => self.check_pending(post, *call, *run, PendingKind::Approval)?,
            InboxMessage::Resolve { call, run, .. } => self.check_pending(post, *call, *run, PendingKind::Result)?,
            // Saying these twice in a row means no more than saying them once, and nothing else bounds them.
            InboxMessage::Cancel { .. } | InboxMessage::Reopen { .. } | InboxMessage::Replace { .. }
                if self.inbox.last().is_some_and(|last| last.message == post.message) && post.key.is_none() =>
            {
                return Ok(TreeChange { header: true, ..TreeChange::default() });
            }
            message if post.max_waiting.is_some_and(|most| !self.has_room_for(message, most)) => {
                return Err(Refusal::QueueFull);
            }
            _ => {}
        }
        let mut run = RunId(0);
        if let InboxMessage::Start { request } = &post.message {
            run = request.run;
            if request.not_before.is_none() {
                self.last_posted = Some(run);
                if self.summary.status.is_finished() {
                    self.summary.earlier_usage = self.summary.total_usage();
                    let summary = &mut self.summary;
                    (summary.agent, summary.run) = (request.agent.clone(), Some(run));
                    (summary.status, summary.usage, summary.problem) = (Status::Running, Usage::default(), None);
                }
            }
        }
        self.posted += 1;
        self.inbox.push(InboxItem { number: self.posted, at, message: post.message.clone() });
        self.updated = at;

        let mut labels = post.labels.clone();
        // The sum is unique in the tree, and lies beyond the journal's end, so a cut of what came before leaves it.
        labels.extend(post.quota.map(|(key, _)| key.at(self.position + self.posted)));
        labels.extend(self.take_user(post).map(|key| key.at(0)));
        // An admin's run in another's session is found when the admin is erased.
        if let (InboxMessage::Start { request }, Ownership::Require(owner)) = (&post.message, &post.ownership) {
            let guest = request.options.user.iter().filter(|user| *user != owner);
            labels.extend(guest.map(|user| LabelKey::user(post.session.tenant(), user).at(0)));
        }
        let once = Vec::from_iter(post.key.map(|key| Posted { key, run, at }));
        Ok(TreeChange { posted: 1, once, labels, header: true, ..TreeChange::default() })
    }

    /// Notes whose tree it is now. Gives the label of a user who may be new to it.
    fn take_user(&mut self, post: &Post) -> Option<LabelKey> {
        let named = match (&post.message, &post.ownership) {
            (_, Ownership::Require(user)) => Some(user),
            (InboxMessage::Start { request }, _) => request.options.user.as_ref(),
            (InboxMessage::Replace { replacement }, _) => replacement.user.as_ref(),
            (InboxMessage::Schedule { schedule: Some(schedule), .. }, _) => schedule.options.user.as_ref(),
            _ => None,
        };
        let new = named.filter(|user| self.user.as_ref() != Some(user));
        if !self.is_owned && post.ownership != Ownership::Shared && new.is_some() {
            self.user = new.cloned();
        }
        self.is_owned |= post.ownership != Ownership::Follow;
        new.map(|user| LabelKey::user(post.session.tenant(), user))
    }

    fn has_room_for(&self, message: &InboxMessage, most: u64) -> bool {
        let in_journal = if message.is_kept() { self.summary.kept } else { self.summary.queued };
        let in_inbox = self.inbox.iter().filter(|item| item.message.is_kept() == message.is_kept()).count();
        let bytes = self.inbox.iter().map(|item| item.message.weight() as u64).sum::<u64>();
        in_journal.saturating_add(in_inbox as u64) < most && self.summary.waiting_bytes + bytes < MOST_WAITING
    }

    fn check_pending(&self, post: &Post, call: CallId, run: Option<RunId>, kind: PendingKind) -> Result<(), Refusal> {
        let at = self.updated.max(post.at);
        let refuse = |instead| Err(Refusal::NotPending(Some(instead)));
        let Some(pending) = self.summary.pending.iter().find(|pending| pending.call == call) else {
            return Err(Refusal::NotPending(None));
        };
        let settles = |item: &InboxItem| match &item.message {
            InboxMessage::Decide { call: other, decision, .. } if *other == call => {
                Some(if decision.approved { Settlement::Approved } else { Settlement::Denied })
            }
            InboxMessage::Resolve { call: other, .. } if *other == call => Some(Settlement::Answered),
            InboxMessage::Cancel { run: None, sender: None } => Some(Settlement::Cancelled),
            InboxMessage::Cancel { run: run @ Some(_), .. } if *run == self.summary.run => Some(Settlement::Cancelled),
            InboxMessage::Replace { .. } => Some(Settlement::Cancelled),
            _ => None,
        };
        match self.inbox.iter().find_map(settles) {
            _ if run.is_some() && run != self.summary.run => refuse(Settlement::OtherRun),
            Some(instead) => refuse(instead),
            None if post.requested_at.is_some_and(|time| time != pending.requested_at) => {
                refuse(Settlement::OtherRequest)
            }
            None if pending.expires_at.is_some_and(|expiry| expiry <= at) => refuse(Settlement::Expired),
            None if pending.kind != kind => refuse(Settlement::OtherKind),
            None => Ok(()),
        }
    }
}
