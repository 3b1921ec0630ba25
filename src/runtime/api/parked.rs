//! Waiting for a parked run for as long as it will soon go on by itself.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::select_all;

use super::{Run, Session};
use crate::runtime::shared::store_retry::Backoff;
use crate::runtime::shared::watchers::{Waiter, Watchers};
use crate::store::Head;
use crate::{Error, Report, RunId, SessionId, Status};

/// Sessions that this process carries on, each with what tells of a change in it.
type Held = BTreeMap<SessionId, (Arc<Waiter>, Watchers)>;

/// What the sessions behind a sleeping run are about to do.
enum WakeState {
    /// One of them goes on soon.
    Moving,
    /// They have changed since they were last read.
    Unsure,
    Still,
}

impl<T> Run<T> {
    /// Like [`until_parked`](Self::until_parked), but stays through a sleep that ends within `patience`. It also stays for the
    /// answers of the agents that the run has asked, unless those park for longer, and carries their runs on if no
    /// other process does. This suits a program that exits when its run can only wait.
    pub async fn until_parked_beyond(&self, patience: Duration) -> Result<Report, Error> {
        let (mut held, mut seen, mut backoff) = (Held::new(), Vec::new(), Backoff::default());
        loop {
            let waiters = held.values().map(|(waiter, _)| waiter).chain([&self.watch.waiter]);
            let waiters: Vec<_> = waiters.cloned().collect();
            let woken = select_all(waiters.iter().map(|waiter| Box::pin(waiter.notify.notified())));
            let report = self.until_parked().await?;
            if report.status != Status::Sleeping {
                return Ok(report);
            }
            self.session().node.check_alive(&self.watch.watchers)?;
            match self.session().wake_state(patience, &mut held, &mut seen).await {
                Ok(WakeState::Moving) => drop(woken.await),
                Ok(WakeState::Unsure) => {}
                Ok(WakeState::Still) => return Ok(report),
                Err(Error::Store(error)) if error.is_transient() => {
                    backoff.wait().await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns only once the run [sleeps beyond](Self::until_parked_beyond) `patience`. A run's [updates](Self::updates) go on
    /// through any sleep, so race this against reading them.
    pub async fn until_asleep_beyond(&self, patience: Duration) -> Result<Report, Error> {
        loop {
            let woken = self.watch.waiter.notify.notified();
            match self.until_parked_beyond(patience).await? {
                report if report.status == Status::Sleeping => return Ok(report),
                _ => woken.await,
            }
        }
    }
}

impl Session {
    /// The sessions whose answers this one waits for, directly or through others. This reads only the store's index.
    pub async fn asked_sessions(&self) -> Result<Vec<Head>, Error> {
        Ok(self.with_asked().await?.into_iter().skip(1).filter(|head| self.node.can_see(head)).collect())
    }

    async fn with_asked(&self) -> Result<Vec<Head>, Error> {
        let (mut heads, mut known, mut next) = (vec![self.head().await?], BTreeSet::from([self.id.clone()]), 0);
        while next < heads.len() {
            let asks = heads[next..].iter().flat_map(|head| &head.summary.asking);
            let asked = asks.map(|ask| ask.session.in_tenant(self.id.tenant()));
            let asked: Vec<_> = asked.filter(|session| known.insert(session.clone())).collect();
            next = heads.len();
            if !asked.is_empty() {
                heads.extend(self.node.store.heads(&asked).await?.into_iter().flatten());
            }
        }
        Ok(heads)
    }

    /// An answer may pass from one session to the next between two reads, so all is still only if it was `seen` so.
    async fn wake_state(&self, patience: Duration, held: &mut Held, seen: &mut Vec<Head>) -> Result<WakeState, Error> {
        let (heads, known, mut is_moving) = (self.with_asked().await?, held.len(), false);
        for head in &heads {
            let session = Self { id: head.session.clone(), agent: None, ..self.unowned() };
            if !held.contains_key(&session.id) {
                let watchers = self.node.watchers.open(&session.id);
                held.insert(session.id.clone(), (watchers.wait_for(RunId(0)), watchers));
                session.take_if_free(head).await?;
            }
            is_moving = is_moving || session.goes_on_within(head, patience).await?;
        }
        Ok(match std::mem::replace(seen, heads) == *seen {
            _ if held.len() > known => WakeState::Unsure,
            _ if is_moving => WakeState::Moving,
            true => WakeState::Still,
            false => WakeState::Unsure,
        })
    }

    async fn goes_on_within(&self, head: &Head, patience: Duration) -> Result<bool, Error> {
        let (summary, now) = (&head.summary, self.node.now());
        let only_sleeps = summary.status != Status::Waiting && summary.signals.is_empty() && summary.asking.is_empty();
        let goes_on = match summary.wake_at {
            _ if head.has_work() => true,
            None => false,
            Some(time) if time <= now => true,
            Some(time) if !only_sleeps || time > now + patience => false,
            Some(_) if summary.schedules.is_empty() => true,
            // The session may wake only for a tick.
            Some(_) if summary.status.is_finished() => false,
            Some(_) => self.report().await?.wake_at.is_some_and(|time| time <= now + patience),
        };
        Ok(goes_on && self.missing_agent(&summary.agent).await?.is_none())
    }
}
