//! Telling another service when a run ends or needs a person.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use reqwest::StatusCode;
use ring::hmac;

use crate::types::run_event::Subscription;
use crate::util::http::{cause, client_for, service_url};
use crate::{BoxError, EndpointError, RunEvent, Secret, Timestamp};

/// How long a receiver has to answer.
pub(crate) const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(15);
/// The least that Standard Webhooks allows.
const SHORTEST_KEY: usize = 24;

type Receiver = dyn Fn(Notice) -> BoxFuture<'static, Result<(), Undelivered>> + Send + Sync;

/// Why a receiver has not taken a message.
pub(crate) enum Undelivered {
    ForNow(String),
    ForGood(String),
}

/// One try at telling a webhook of one event.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Notice {
    /// It is the same on every try, so that a receiver can drop a repeat.
    pub id: String,
    /// A JSON object with the event's `type` and `timestamp`, the run's `tenant` and `user`, and its report as `data`.
    pub body: Arc<str>,
    /// When this try was made.
    pub sent_at: Timestamp,
}

/// Is told when a run ends or needs a person, once it is [given to a runtime](crate::RuntimeBuilder::webhook).
///
/// Each notice is stored in the commit that causes it, and is tried for about 30 days until it is taken.
#[derive(Clone, derive_more::Debug)]
#[debug("Webhook {{ name: {:?}, events: {:?}, .. }}", subscription.name, subscription.events)]
#[must_use]
pub struct Webhook {
    pub(crate) subscription: Subscription,
    pub(crate) receiver: Arc<Receiver>,
}

impl Webhook {
    /// Posts each notice to `url`, signed as Standard Webhooks has it. `secret` is `whsec_` and then the key in Base64.
    /// The address must be encrypted, or on this machine.
    pub fn new(name: impl Into<Arc<str>>, url: &str, secret: impl Into<Secret>) -> Result<Self, EndpointError> {
        Self::signed(name.into(), service_url(url, false)?, secret.into())
    }

    /// Like [`new`](Self::new), but it also takes `http://` for another host.
    pub fn allowing_http(
        name: impl Into<Arc<str>>,
        url: &str,
        secret: impl Into<Secret>,
    ) -> Result<Self, EndpointError> {
        Self::signed(name.into(), service_url(url, true)?, secret.into())
    }

    /// Passes each notice to your own code, for example to put it on a queue. After an error it is tried again.
    pub fn from_fn<F>(name: impl Into<Arc<str>>, take: impl Fn(Notice) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let receiver = move |notice| take(notice).map_err(|error| Undelivered::ForNow(error.to_string())).boxed();
        Self::on(name.into(), Arc::new(receiver))
    }

    /// Tells it only of these events. By default it is told of all.
    pub fn events(mut self, events: impl IntoIterator<Item = RunEvent>) -> Self {
        self.subscription.events = events.into_iter().collect();
        self
    }

    fn on(name: Arc<str>, receiver: Arc<Receiver>) -> Self {
        let events = vec![RunEvent::Completed, RunEvent::Failed, RunEvent::Cancelled, RunEvent::Waiting];
        Self { subscription: Subscription { name, events }, receiver }
    }

    fn signed(name: Arc<str>, url: reqwest::Url, secret: Secret) -> Result<Self, EndpointError> {
        let (client, signer) = (client_for(&url, WEBHOOK_TIMEOUT)?, Signer::new(secret)?);
        let receiver = move |notice: Notice| {
            let seconds = notice.sent_at.since(Timestamp::default()).as_secs();
            let request = client
                .post(url.clone())
                .header("content-type", "application/json")
                .header("webhook-id", &notice.id)
                .header("webhook-timestamp", seconds)
                .header("webhook-signature", signer.sign(&notice.id, seconds, &notice.body))
                .body(notice.body.to_string());
            let answer = |sent: reqwest::Result<reqwest::Response>| match sent.map(|response| response.status()) {
                Ok(status) if status.is_success() => Ok(()),
                Ok(status @ StatusCode::GONE) => Err(Undelivered::ForGood(format!("it answered {status}"))),
                Ok(status) => Err(Undelivered::ForNow(format!("it answered {status}"))),
                Err(error) => Err(Undelivered::ForNow(cause(&error.without_url()))),
            };
            request.send().map(answer).boxed()
        };
        Ok(Self::on(name, Arc::new(receiver)))
    }
}

struct Signer {
    key: hmac::Key,
    /// It is masked for as long as it is held.
    _secret: Secret,
}

impl Signer {
    fn new(secret: Secret) -> Result<Self, EndpointError> {
        let key = BASE64_STANDARD.decode(secret.expose().trim().trim_start_matches("whsec_"));
        let key = key.ok().filter(|key| key.len() >= SHORTEST_KEY).ok_or(EndpointError::InvalidSecret)?;
        Ok(Self { key: hmac::Key::new(hmac::HMAC_SHA256, &key), _secret: secret })
    }

    fn sign(&self, id: &str, seconds: u64, body: &str) -> String {
        format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&self.key, format!("{id}.{seconds}.{body}").as_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signature_is_the_one_that_the_python_package_standardwebhooks_makes() {
        let signer = Signer::new("whsec_Z3JlZW5yb29tLXRlc3Qtc2VjcmV0LTAx".into()).unwrap();
        assert_eq!(
            signer.sign("msg_1", 1_800_000_000, r#"{"a":1}"#),
            "v1,TaT91fjex2kXWf4zTpyiPgpJPhwjMw6L1dc4VGeq6/I="
        );
    }
}
