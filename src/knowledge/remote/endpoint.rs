//! Sending texts to a model in batches that it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::model::{Model, ModelError, ModelErrorKind, Provider, SetupError};
use crate::text::estimate_tokens;
use crate::tool::meter;
use crate::{BoxError, Cost, Tokens};

/// A text this short that is still refused is not refused for its length.
const SHORTEST_CUT: usize = 128;

/// One model of a provider. Clones share what they learn of it.
#[derive(Debug, Clone)]
pub(super) struct BatchEndpoint {
    pub(super) provider: Provider,
    pub(super) model: String,
    /// `provider:model`.
    pub(super) id: String,
    /// Dollars for a million tokens.
    pub(super) price: f64,
    largest_batch: Arc<AtomicUsize>,
}

/// What a reply says that it used.
#[derive(Deserialize)]
struct BilledReply {
    #[serde(alias = "usageMetadata")]
    usage: BilledTokens,
}

#[derive(Deserialize)]
struct BilledTokens {
    #[serde(alias = "promptTokenCount")]
    prompt_tokens: Option<u64>,
    total_tokens: Option<u64>,
}

impl BatchEndpoint {
    pub(super) fn new(provider: Provider, model: &str, example: &str) -> Result<Self, SetupError> {
        let model = model.trim();
        if model.is_empty() {
            return Err(invalid(&provider, &format!("name its model, as in `{example}`")));
        }
        let (id, largest_batch) = (format!("{}:{model}", provider.name()), Arc::new(usize::MAX.into()));
        // These models cost little beside a turn, and many are local. An unknown price would make the whole run's cost
        // unknown, and so end any run that has a cost limit.
        let price = provider.model(model).ok().and_then(|model| model.info().price).map_or(0.0, |price| price.input);
        Ok(Self { provider, model: model.to_owned(), id, price, largest_batch })
    }

    /// The replies to `texts`, a batch at a time, each with the size of its batch. `request` gives a batch's body.
    ///
    /// Servers say in too many ways that a batch is too large, and never which text is. So a refused batch is halved
    /// until it passes, and that size is kept. If one text is to blame, it is cut instead.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        purpose: &str,
        path: &str,
        texts: &[&str],
        request: impl Fn(&[&str]) -> Value,
    ) -> Result<Vec<(usize, T)>, BoxError> {
        let known_size = || self.largest_batch.load(Ordering::Relaxed);
        let (mut texts, mut replies, mut done, mut size) = (texts.to_vec(), Vec::new(), 0, known_size());
        // Where the last batch that was refused ends. Once all of it has passed whole, its size was to blame.
        let (mut refused_end, mut is_cut) = (None, false);
        while done < texts.len() {
            let count = size.min(texts.len() - done);
            let (batch, started) = (&texts[done..done + count], Instant::now());
            match self.provider.post_json(path, &request(batch)).await {
                Ok(reply) => {
                    self.meter(purpose, batch, &reply, started.elapsed());
                    let reply =
                        serde_json::from_slice(&reply).map_err(|error| format!("its reply cannot be read: {error}"))?;
                    replies.push((count, reply));
                    done += count;
                    if std::mem::take(&mut is_cut) {
                        (size, refused_end) = (known_size(), None);
                    } else if refused_end.take_if(|end| done >= *end).is_some() {
                        self.largest_batch.fetch_min(size, Ordering::Relaxed);
                    }
                }
                Err(error) if !may_be_too_large(&error) => return Err(error.into()),
                Err(_) if count > 1 => (size, refused_end) = (count.div_ceil(2), Some(done + count)),
                Err(_) if texts[done].len() > SHORTEST_CUT => {
                    texts[done] = &texts[done][..texts[done].floor_char_boundary(texts[done].len() * 2 / 3)];
                    (size, is_cut) = (1, true);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(replies)
    }

    /// Tokens are estimated where the provider does not count them.
    fn meter(&self, purpose: &str, texts: &[&str], reply: &[u8], took: Duration) {
        let billed = serde_json::from_slice(reply)
            .ok()
            .and_then(|BilledReply { usage }| usage.prompt_tokens.max(usage.total_tokens));
        let input =
            billed.filter(|&billed| billed > 0).unwrap_or_else(|| texts.iter().map(|text| estimate_tokens(text)).sum());
        let cost = Cost::usd(input as f64 * self.price / 1e6);
        meter(purpose, &self.id, Tokens { input, ..Tokens::default() }, Some(cost), took);
    }
}

fn may_be_too_large(error: &ModelError) -> bool {
    error.unexplained || matches!(error.kind, ModelErrorKind::Overflow { .. })
}

pub(super) fn invalid(provider: &Provider, reason: &str) -> SetupError {
    SetupError::Invalid { provider: provider.name().into(), reason: reason.into() }
}
