//! Telling a session that something has happened.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;

use super::Session;
use crate::Error;
use crate::journal::{InboxMessage, Signal};
use crate::runtime::input::{check_name, storable_json};
use crate::store::Post;
use crate::types::id::stable_hash;

const LARGEST_SIGNAL: usize = 1 << 20;

impl Session {
    /// Ends one wait for the signal of this name, and gives it `data`. If nothing waits for it yet, it is kept until
    /// something does. A session keeps a thousand.
    pub fn signal(&self, name: impl Into<Arc<str>>, data: impl Serialize) -> SignalBuilder {
        SignalBuilder { session: self.clone(), name: name.into(), data: serde_json::to_string(&data), key: None }
    }
}

/// A signal that is stored when it is awaited.
#[derive(Debug)]
#[must_use = "a signal is not sent until it is awaited"]
pub struct SignalBuilder {
    session: Session,
    name: Arc<str>,
    data: Result<String, serde_json::Error>,
    key: Option<String>,
}

impl SignalBuilder {
    /// Makes it idempotent: in one session, a second signal of the same name and key is dropped.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    async fn send(self) -> Result<(), Error> {
        let Self { session, name, data, key } = self;
        check_name(&name, "signal's name")?;
        let signal = Signal { name: name.trim().into(), payload: storable_json(data, LARGEST_SIGNAL)?.0.into() };
        let key = key.map(|key| stable_hash([b"signal", signal.name.as_bytes(), key.as_bytes()]));
        let create = session.agent.as_ref().map(|agent| session.creation(agent)).transpose()?.flatten();
        let (node, message) = (&session.node, InboxMessage::Signal(signal));
        let max_waiting = Some(node.settings.most_waiting(&message));
        node.write(Post { key, create, max_waiting, ..node.post(&session.id, message) }.into()).await.map(drop)
    }
}

impl IntoFuture for SignalBuilder {
    type Output = Result<(), Error>;
    type IntoFuture = BoxFuture<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.send().boxed()
    }
}
