//! A tree's journal, as its owner reads and extends it.

use std::sync::Arc;

use crate::journal::Entry;
use crate::machine::{Decided, LabelKind, Spent, TreeState};
use crate::runtime::shared::reading::read_page;
use crate::runtime::shared::state::NodeState;
use crate::runtime::shared::store_retry::{Backoff, retry_store};
use crate::runtime::shared::watchers::Watchers;
use crate::store::{Commit, LabelKey, Lease, Receipt, SETTLEMENT_PERIODS, StoreError, UsageKey, Write};
use crate::{RuntimeEvent, SessionId, Timestamp};

/// One tree under one lease.
#[derive(Clone)]
pub(super) struct HeldTree {
    pub(super) node: Arc<NodeState>,
    pub(super) watchers: Watchers,
    pub(super) lease: Lease,
}

/// The tree's actor has nothing more to do.
pub(super) struct Stopped;

impl HeldTree {
    pub(super) fn session(&self) -> &SessionId {
        self.watchers.session()
    }

    /// Folds the journal as far as the claim found it to go. A tree whose journal is damaged is set aside.
    pub(super) async fn load(&self, receipt: &Receipt, mut recall: impl FnMut(&Entry)) -> Result<TreeState, Stopped> {
        let (mut state, mut backoff) = (TreeState::new(self.session().clone(), receipt.fold_after), Backoff::default());
        while state.position() < receipt.position {
            let damage = match read_page(&*self.node.store, self.session(), state.position()).await {
                Ok(entries) if entries.is_empty() => {
                    format!("the journal of {} ends before entry {}", self.session(), receipt.position)
                }
                Ok(entries) => {
                    for entry in entries {
                        state.apply(&entry);
                        recall(&entry);
                    }
                    continue;
                }
                Err(StoreError::Damaged(damage)) => damage,
                Err(error) => {
                    self.wait_for_store(error, &mut backoff).await?;
                    continue;
                }
            };
            return Err(self.set_aside(receipt.position, damage).await);
        }
        if backoff.failures() > 0 {
            self.watchers.report_fault(None);
        }
        Ok(state)
    }

    async fn set_aside(&self, position: u64, damage: String) -> Stopped {
        let Ok(Some(mut head)) = retry_store(|| self.node.head(self.session())).await else { return Stopped };
        head.summary.set_aside(&damage);
        let decided = Decided { summary: Some(Box::new(head.summary)), ..Decided::default() };
        let _ = self.commit(&Commit { release: true, ..self.commit_of(decided, position, self.node.now()) }).await;
        Stopped
    }

    /// The commit that brings the journal up to `position`.
    pub(super) fn commit_of(
        &self,
        Decided { entries, summary, spent, labels }: Decided,
        position: u64,
        at: Timestamp,
    ) -> Commit {
        let session = self.session();
        let label = |(kind, position)| match kind {
            LabelKind::Run(run) => vec![LabelKey::run(session, run).at(position)],
            LabelKind::Trace(trace) => vec![LabelKey::trace(session.tenant(), trace).at(position)],
            LabelKind::Settlement(at) => {
                SETTLEMENT_PERIODS.map(|period| LabelKey::settlement(session.tenant(), period, at).at(position)).into()
            }
        };
        let row = |Spent { at, user, agent, model, usage }| {
            let tenant = if session.tenant().is_empty() { Arc::default() } else { session.tenant().into() };
            (UsageKey::new(tenant, at, user.unwrap_or_default(), agent, model.unwrap_or_default()), usage)
        };
        Commit {
            summary,
            labels: labels.into_iter().flat_map(label).collect(),
            spent: spent.into_iter().map(row).collect(),
            ..Commit::new(session.clone(), self.lease, position - entries.len() as u64, entries, at)
        }
    }

    /// Returns once `commit` is in the store. It is idempotent, so one that may have landed is simply sent again.
    pub(super) async fn commit(&self, commit: &Commit) -> Result<Receipt, Stopped> {
        let mut backoff = Backoff::default();
        let answer = loop {
            match self.node.submit(Write::Commit(commit.clone())).await {
                Ok(answer) => break answer,
                Err(error) => Box::pin(self.wait_for_store(error, &mut backoff)).await?,
            }
        };
        if backoff.failures() > 0 {
            self.watchers.report_fault(None);
        }
        let receipt = match answer {
            Ok(receipt) => receipt,
            // An earlier try may have given up the lease.
            Err(_) if backoff.failures() > 0 && Box::pin(self.has_landed(commit)).await => Receipt::default(),
            Err(_) => return Err(Stopped),
        };
        if let Some(problem) =
            commit.summary.as_ref().and_then(|summary| summary.problem.as_deref()).filter(|_| receipt.lease.is_none())
        {
            tracing::warn!("session {} is stopped: {}", self.session(), crate::text::printable(&problem.message));
            self.node.emit(|| RuntimeEvent::Stopped { session: self.session().clone(), problem: problem.clone() });
        }
        Ok(receipt)
    }

    async fn has_landed(&self, commit: &Commit) -> bool {
        let Some(last) = commit.entries.last() else { return false };
        let stored = retry_store(|| self.node.store.read(self.session(), last.position - 1, 1)).await;
        stored.is_ok_and(|stored| {
            stored.iter().any(|entry| (entry.position, entry.at, entry.span) == (last.position, last.at, last.span))
        })
    }

    /// Pauses after a failure of the store. Work waits for it, but callers hear of a fault that needs a person.
    async fn wait_for_store(&self, error: StoreError, backoff: &mut Backoff) -> Result<(), Stopped> {
        if backoff.failures() == 0 {
            tracing::warn!("session {} is held up: {error}", self.session());
        }
        if !error.is_transient() {
            self.watchers.report_fault(Some(error));
            if self.node.draining.is_cancelled() {
                return Err(Stopped);
            }
        }
        backoff.wait().await;
        Ok(())
    }
}
