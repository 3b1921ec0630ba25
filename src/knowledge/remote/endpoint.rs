//! Sending texts to a model in batches that it takes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::BoxError;
use crate::model::{ModelError, ModelErrorKind, Provider, SetupError};

/// A text this short that is still refused is not refused for its length.
const SHORTEST_CUT: usize = 128;

/// One model of a provider. Clones share what they learn of it.
#[derive(Debug, Clone)]
pub(super) struct BatchEndpoint {
    pub(super) provider: Provider,
    pub(super) model: String,
    /// `provider:model`.
    pub(super) id: String,
    largest_batch: Arc<AtomicUsize>,
}

impl BatchEndpoint {
    pub(super) fn new(provider: Provider, model: &str, example: &str) -> Result<Self, SetupError> {
        let model = model.trim();
        if model.is_empty() {
            return Err(invalid(&provider, &format!("name its model, as in `{example}`")));
        }
        let (id, largest_batch) = (format!("{}:{model}", provider.name()), Arc::new(usize::MAX.into()));
        Ok(Self { provider, model: model.to_owned(), id, largest_batch })
    }

    /// The replies to `texts`, a batch at a time, each with the size of its batch. `request` gives a batch's body.
    ///
    /// Servers say in too many ways that a batch is too large, and never which text is. So a refused batch is halved
    /// until it passes, and that size is kept. If one text is to blame, it is cut instead.
    pub(super) async fn send<T: DeserializeOwned>(
        &self,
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
            match self.provider.post_json(path, &request(&texts[done..done + count])).await {
                Ok(reply) => {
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
}

fn may_be_too_large(error: &ModelError) -> bool {
    error.unexplained || matches!(error.kind, ModelErrorKind::Overflow { .. })
}

pub(super) fn invalid(provider: &Provider, reason: &str) -> SetupError {
    SetupError::Invalid { provider: provider.name().into(), reason: reason.into() }
}
