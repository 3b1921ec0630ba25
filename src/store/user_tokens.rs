//! Where a user's tokens for other services are kept: in one setting, outside every journal.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{NodeId, Refusal, Store, StoreError, Write};
use crate::RestartPolicy;
use crate::util::digest::short_hash;

const MOST_FAULTS: u32 = 6;

/// One user's entries, by the service that each is for. They share a setting, so that erasing finds them all.
#[derive(Clone)]
pub(crate) struct UserTokens {
    store: Arc<dyn Store>,
    key: String,
    /// Whether it waits out an outage of the store, however long.
    is_patient: bool,
}

/// Tells a user from every other, of any tenant or store, for as long as their [`UserTokens`] are held.
#[cfg(feature = "mcp")]
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TokenHolder(usize, String);

impl UserTokens {
    /// Runs that name no user have tokens of their own in each tenant.
    pub(crate) fn of(store: Arc<dyn Store>, tenant: &str, user: Option<&str>) -> Self {
        // No tenant's own setting can begin with this character.
        let key = format!("\u{1f}tokens-{}", short_hash(json!([tenant, user]).to_string().as_bytes(), 32));
        Self { store, key, is_patient: false }
    }

    /// For runs, which never fail because the store is away, and for a new refresh token, which must not be lost.
    #[cfg(feature = "mcp")]
    pub(crate) fn patient(self) -> Self {
        Self { is_patient: true, ..self }
    }

    #[cfg(feature = "mcp")]
    pub(crate) fn holder(&self) -> TokenHolder {
        TokenHolder(Arc::as_ptr(&self.store).addr(), self.key.clone())
    }

    /// Applies `change`, and again if another process wrote first. What changes nothing is only a read.
    pub(crate) async fn update<T>(
        &self,
        mut change: impl FnMut(&mut Map<String, Value>) -> T,
    ) -> Result<T, StoreError> {
        // The last write, for as long as it is not known whether that landed.
        let (mut faults, mut unsure) = (0, None);
        loop {
            match self.try_update(&mut change, &mut unsure).await {
                Ok(Some(done)) => return Ok(done),
                Ok(None) => {}
                Err(error) if error.is_transient() && (self.is_patient || faults < MOST_FAULTS) => {
                    faults += 1;
                    tokio::time::sleep(RestartPolicy::default().pause(faults)).await;
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn try_update<T>(
        &self,
        change: impl FnOnce(&mut Map<String, Value>) -> T,
        unsure: &mut Option<(Option<String>, T)>,
    ) -> Result<Option<T>, StoreError> {
        let expected = self.store.setting(&self.key).await?;
        if let Some((_, done)) = unsure.take().filter(|(written, _)| *written == expected) {
            return Ok(Some(done));
        }
        let mut entries = expected.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let done = change(&mut entries);
        let value = (!entries.is_empty()).then(|| Value::Object(entries).to_string());
        if value == expected {
            return Ok(Some(done));
        }
        *unsure = Some((value.clone(), done));
        let swap = Write::Swap { key: self.key.clone(), expected, value };
        let answer = self.store.write(NodeId(0), [swap].into()).await?.pop();
        match (answer, unsure.take()) {
            (Some(Ok(_)), written) => Ok(written.map(|(_, done)| done)),
            (Some(Err(Refusal::Changed)), _) => Ok(None),
            _ => Err(StoreError::Other("the store does not take `Write::Swap`, which tokens need".to_owned())),
        }
    }
}
