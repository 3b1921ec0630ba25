//! Removing a session.

use futures::future::OptionFuture;

use super::Session;
use crate::journal::InboxMessage;
use crate::runtime::protocol::{TreeMessage, send};
use crate::runtime::shared::retention::purge_if_room;
use crate::store::{Head, Refusal, StoreError, Write};
use crate::{Error, Timestamp};

impl Session {
    /// Removes the session and its whole tree from the store, stopping any run. Agents that wait for its answer are
    /// told, and the work that it has asked others for is cancelled.
    ///
    /// The store is [purged](crate::Runtime::purge) before this returns.
    pub async fn delete(&self) -> Result<(), Error> {
        match self.remove().await {
            // An earlier call may have removed it, and failed to purge.
            removed @ (Ok(()) | Err(Error::UnknownSession(_))) => {
                purge_if_room(&self.node).await?;
                removed
            }
            failed => failed,
        }
    }

    /// Like [`delete`](Self::delete), but only if the session has nothing left to do. Says whether it was deleted.
    pub async fn delete_if_idle(&self) -> Result<bool, Error> {
        self.head().await?;
        match self.node.try_write(Write::Prune { session: self.id.clone(), before: Timestamp::LATEST }).await? {
            Ok(_) => self.node.watchers.open(&self.id).wake_all(),
            Err(Refusal::Busy) => return Ok(false),
            Err(refusal) => return Err(Error::refused(&self.id, refusal)),
        }
        Ok(purge_if_room(&self.node).await.map(|()| true)?)
    }

    pub(super) async fn remove(&self) -> Result<(), Error> {
        let head = match self.head().await {
            Err(Error::Store(StoreError::Damaged(_))) if self.node.owner().is_none() => None,
            head => Some(head?),
        };
        let has_ties = |head: &Head| {
            let summary = &head.summary;
            summary.damage().is_none()
                && (self.id.instance().is_some() || !summary.asking.is_empty() || summary.is_busy || summary.has_jobs)
        };
        let patience = self.node.settings.lease * 2;
        let ending = head.filter(has_ties).map(|head| tokio::time::timeout(patience, self.delete_when_done(head)));
        let is_late = |_| StoreError::Unavailable("the session's work has not stopped yet".to_owned()).into();
        let is_gone = match OptionFuture::from(ending).await.map(|ended| ended.map_err(is_late).flatten()) {
            Some(Ok(())) => true,
            // Those who have asked an instance would wait for ever.
            Some(Err(error))
                if self.id.instance().is_some() && !matches!(error, Error::Store(StoreError::Damaged(_))) =>
            {
                return Err(error);
            }
            // Any other goes all the same, as when the store is full.
            Some(Err(_)) | None => false,
        };
        if !is_gone {
            self.node.write(Write::Delete { session: self.id.clone() }).await?;
        }
        // Its work is to stop now, rather than at its next commit.
        self.node.trees.get(&self.id).iter().for_each(|(_, tree)| send(tree, TreeMessage::Check));
        self.node.watchers.open(&self.id).wake_all();
        Ok(())
    }

    /// Ends the session's work, and deletes it in a way that is refused if more has come.
    async fn delete_when_done(&self, mut head: Head) -> Result<(), Error> {
        loop {
            match self.node.try_write(Write::Prune { session: self.id.clone(), before: Timestamp::LATEST }).await? {
                Ok(_) | Err(Refusal::Missing) => return Ok(()),
                Err(Refusal::Busy) => {}
                Err(refusal) => return Err(Error::refused(&self.id, refusal)),
            }
            for state in &head.summary.schedules {
                self.post(InboxMessage::Schedule { name: state.schedule.name.clone(), schedule: None }).await?;
            }
            self.cancel().await?;
            head = self.until(|head| head.unread == 0 && !head.summary.is_busy).await?;
        }
    }
}
