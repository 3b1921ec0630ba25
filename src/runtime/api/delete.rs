//! Removing a session.

use super::Session;
use crate::journal::InboxMessage;
use crate::runtime::protocol::{TreeMessage, send};
use crate::store::{Head, Refusal, Write};
use crate::{Error, Timestamp};

impl Session {
    /// Removes the session and its whole tree from the store, stopping any run. Agents that wait for its answer are
    /// told, and the work that it has asked others for is cancelled.
    pub async fn delete(&self) -> Result<(), Error> {
        let head = self.head().await?;
        let has_ties = self.id.instance().is_some() || !head.summary.asking.is_empty() || head.summary.is_busy;
        // It goes all the same if nobody can do that for it, as when the store is full or the tree is damaged.
        let is_gone = has_ties
            && head.summary.damage().is_none()
            && matches!(
                tokio::time::timeout(self.node.settings.lease * 2, self.delete_when_done(head)).await,
                Ok(Ok(()))
            );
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
