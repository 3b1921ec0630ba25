//! What is known of one model: its window, its prices and its quirks.

use std::collections::BTreeMap;

use conflate::Merge;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{Cost, Tokens};

/// Facts about a model. Whatever is left unset comes from the [`Catalog`](super::Catalog), or stays unknown.
#[derive(Debug, Clone, Default, PartialEq, Deserialize, Merge)]
#[serde(default, deny_unknown_fields)]
#[merge(strategy = conflate::option::overwrite_none)]
pub struct Profile {
    /// How many tokens a request and its reply may have together.
    pub context_window: Option<u64>,
    /// The output limit of a request that sets none.
    pub max_output_tokens: Option<u64>,
    /// What tokens cost.
    pub price: Option<Price>,
    /// A prompt of more tokens than this is billed, with its reply, at `long_price`.
    pub long_prompt: Option<u64>,
    /// What tokens cost in a request with a long prompt.
    pub long_price: Option<Price>,
    /// Whether it reads images. If not, each is replaced by a note. The default is true.
    pub images: Option<bool>,
    /// Whether it reads PDFs. If not, each is replaced by a note. The default is true.
    pub pdfs: Option<bool>,
    /// How far the provider can enforce an output schema.
    pub structured_output: Option<StructuredOutput>,
    /// The longest call id that it takes. The default is 64.
    pub max_call_id_length: Option<usize>,
    /// Chat Completions: the name of the output limit. The default is `max_tokens`.
    pub max_tokens_field: Option<String>,
    /// Chat Completions: whether a message with calls must have `reasoning_content`, even if it is empty.
    pub needs_reasoning_content: Option<bool>,
    /// Chat Completions: whether usage is asked for with `stream_options`. The default is true.
    pub stream_options: Option<bool>,
    /// Whether an assistant's turn must come between results and a user's words. Unset, a refusal shows it.
    pub alternating_roles: Option<bool>,
    /// Whether a call id must be nine letters and digits. Unset, a refusal shows it.
    pub short_call_ids: Option<bool>,
    /// Whether the server silently cuts a prompt that is too long. Unset, only a large cut is believed.
    pub cuts_prompts: Option<bool>,
    /// The reasoning effort to send for `none`, to a model that cannot go without.
    pub lowest_effort: Option<String>,
    /// Whether to mark Claude's prompt for caching. The default is true in Anthropic's format, and false in Chat
    /// Completions.
    pub prompt_caching: Option<bool>,
    /// Anthropic: tokens of thinking for each reasoning effort, on a model that has no adaptive thinking.
    pub thinking_budgets: Option<BTreeMap<String, u64>>,
    /// Fields to merge into every request body. A null removes a field.
    #[merge(skip)]
    pub body: Map<String, Value>,
}

impl Profile {
    /// This profile, with `base` for whatever it leaves unset.
    pub(super) fn over(mut self, base: &Self) -> Self {
        let mut base = base.clone();
        let own = std::mem::replace(&mut self.body, std::mem::take(&mut base.body));
        overlay(&mut self.body, own);
        // A price list is replaced whole, so that one's own price is never mixed with the catalog's long one.
        if self.price.is_some() {
            (base.long_prompt, base.long_price) = (None, None);
        }
        self.merge(base);
        self
    }

    /// What is wrong with the prices, if anything. A negative one would let a run slip under its cost limit.
    pub(super) fn price_fault(&self) -> Option<&'static str> {
        let mut rates = self.price.iter().chain(&self.long_price).flat_map(Price::rates);
        if rates.any(|rate| !rate.is_finite() || rate < 0.0) {
            return Some("a price must be zero or more");
        }
        (self.long_prompt.is_some() != self.long_price.is_some())
            .then_some("`long_prompt` and `long_price` go together")
    }

    /// The cost of one request, if the price is known.
    pub(super) fn cost(&self, tokens: Tokens) -> Option<Cost> {
        let is_long = self.long_prompt.is_some_and(|start| tokens.input > start);
        let [input, cached, cache_write, output] = self.long_price.filter(|_| is_long).or(self.price)?.rates();
        let fresh = tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write);
        let millionths = fresh as f64 * input
            + tokens.cached as f64 * cached
            + tokens.cache_write as f64 * cache_write
            + tokens.output as f64 * output;
        Some(Cost::usd(millionths / 1e6))
    }
}

/// Puts `new` over `old`, field by field where both are objects.
pub(super) fn overlay(old: &mut Map<String, Value>, new: Map<String, Value>) {
    for (name, value) in new {
        match (old.entry(name).or_insert(Value::Null), value) {
            (Value::Object(old), Value::Object(new)) => overlay(old, new),
            (old, new) => *old = new,
        }
    }
}

/// US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    /// Of the prompt.
    pub input: f64,
    /// Of the reply, reasoning included.
    pub output: f64,
    /// Of the prompt, when read from the cache. The default is `input`.
    pub cached: Option<f64>,
    /// Of the prompt, when written to the cache. The default is `input`.
    pub cache_write: Option<f64>,
}

impl Price {
    /// A price with no rates of its own for the cache.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cached: None, cache_write: None }
    }

    fn rates(&self) -> [f64; 4] {
        [self.input, self.cached.unwrap_or(self.input), self.cache_write.unwrap_or(self.input), self.output]
    }
}

/// How far a provider can enforce an output schema. The runtime validates the answer in every case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StructuredOutput {
    /// It takes a schema in any request.
    Schema,
    /// It takes a schema, but then calls no tools, so one is sent only in a request without them.
    #[default]
    SchemaWithoutTools,
    /// It can only be asked for some JSON object.
    JsonObject,
    /// It knows of the schema from the prompt alone.
    Prompt,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tiered() -> Profile {
        let price = Price { cached: Some(0.2), cache_write: Some(2.5), ..Price::new(2.0, 10.0) };
        let long_price = Some(Price::new(4.0, 15.0));
        Profile { price: Some(price), long_prompt: Some(10_000), long_price, ..Profile::default() }
    }

    #[test]
    fn each_kind_of_token_is_billed_at_its_own_rate() {
        let tokens = Tokens { input: 10_000, cached: 6_000, cache_write: 3_000, output: 500, reasoning: 100 };
        // 1,000 at $2, 6,000 at $0.20, 3,000 at $2.50 and 500 at $10 a million.
        assert_eq!(tiered().cost(tokens), Some(Cost::usd(0.0157)));
        assert_eq!(tiered().cost(Tokens { input: 20_000, output: 1_000, ..Tokens::default() }), Some(Cost::usd(0.095)));
        assert_eq!(Profile::default().cost(tokens), None);
    }

    #[test]
    fn a_price_of_ones_own_replaces_every_tier() {
        let own = Profile { price: Some(Price::new(1.0, 1.0)), ..Profile::default() }.over(&tiered());
        assert_eq!(own.cost(Tokens { input: 1_000_000, ..Tokens::default() }), Some(Cost::usd(1.0)));
    }
}
