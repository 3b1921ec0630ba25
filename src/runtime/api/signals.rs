//! Telling a session that something has happened.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::Serialize;
use serde_json::Value;

use super::Session;
use crate::Error;
use crate::journal::{InboxMessage, Signal};
use crate::runtime::input::{check_name, check_size};
use crate::store::Post;
use crate::tool::mask_json;
use crate::types::id::stable_hash;
use crate::util::json_depth::check_nesting;

const LARGEST_SIGNAL: usize = 1 << 20;

impl Session {
    /// Ends one wait for the signal of this name, and gives it `data`. If nothing waits for it yet, it is kept until
    /// something does. A session keeps a thousand.
    pub fn signal(&self, name: impl Into<Arc<str>>, data: impl Serialize) -> SignalBuilder {
        SignalBuilder { session: self.clone(), name: name.into(), data: serde_json::to_value(data), key: None }
    }
}

/// A signal that is stored when it is awaited.
#[derive(Debug)]
#[must_use = "a signal is not sent until it is awaited"]
pub struct SignalBuilder {
    session: Session,
    name: Arc<str>,
    data: Result<Value, serde_json::Error>,
    key: Option<String>,
}

impl SignalBuilder {
    /// Makes it idempotent: in one session, a second signal of the same name and key is dropped.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    async fn send(self) -> Result<(), Error> {
        let Self { session, name, data, key } = self;
        let mut data = data.map_err(Error::unwritable)?;
        check_name(&name, "signal's name")?;
        check_nesting(&data).map_err(Error::InvalidInput)?;
        mask_json(&mut data);
        let signal = Signal::new(name.trim(), &data);
        check_size(&signal.payload, LARGEST_SIGNAL)?;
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
