//! The keys by which a session drops what it has been sent before.

use super::Session;
use crate::types::id::stable_hash;
#[cfg(feature = "server")]
use crate::{
    Error, RunId,
    journal::InboxMessage,
    store::{LabelKey, Post, Refusal},
};

impl Session {
    /// What the store knows a run, a decision or a result by, when it was given `key`.
    pub(super) fn stored_key(&self, key: &str) -> u64 {
        stable_hash([self.id.as_str().as_bytes(), key.as_bytes()])
    }

    pub(super) fn steering_key(&self, key: &str) -> u64 {
        stable_hash([b"steer", self.id.as_str().as_bytes(), key.as_bytes()])
    }
}

#[cfg(feature = "server")]
impl Session {
    /// The run that was started with this key, if one was.
    pub(crate) async fn run_with_key(&self, key: &str) -> Result<Option<RunId>, Error> {
        self.look_up(self.stored_key(key)).await
    }

    /// Whether the session has had anything with this key.
    pub(crate) async fn has_key(&self, key: &str) -> Result<bool, Error> {
        Ok(self.run_with_key(key).await?.is_some() || self.look_up(self.steering_key(key)).await?.is_some())
    }

    /// Stores a key by itself.
    pub(crate) async fn add_key(&self, key: &str) -> Result<(), Error> {
        self.node.write(self.only_key(self.stored_key(key)).into()).await.map(drop)
    }

    async fn look_up(&self, key: u64) -> Result<Option<RunId>, Error> {
        // With no quota, a message is taken only as a repeat, which stores nothing.
        let quota = Some((LabelKey::exchange(self.id.tenant(), RunId(0)), 0));
        match self.node.try_write(Post { quota, ..self.only_key(key) }.into()).await? {
            Ok(receipt) => Ok(receipt.duplicate),
            Err(Refusal::OverQuota) => Ok(None),
            Err(refusal) => Err(Error::refused(&self.id, refusal)),
        }
    }

    fn only_key(&self, key: u64) -> Post {
        Post { key: Some(key), ..self.node.post(&self.id, InboxMessage::KeyOnly) }
    }
}
