//! Token counts, as OpenAI and Anthropic write them.

use serde::Deserialize;

/// The counts of OpenAI Responses, or of Anthropic, which has fields of its own for the cache.
#[derive(Deserialize)]
pub(super) struct Counts {
    pub(super) input_tokens: Option<u64>,
    pub(super) output_tokens: Option<u64>,
    pub(super) input_tokens_details: Option<CountDetails>,
    pub(super) output_tokens_details: Option<CountDetails>,
    pub(super) cache_read_input_tokens: Option<u64>,
    pub(super) cache_creation_input_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
pub(super) struct CountDetails {
    pub(super) cached_tokens: Option<u64>,
    pub(super) cache_write_tokens: Option<u64>,
    pub(super) reasoning_tokens: Option<u64>,
    pub(super) thinking_tokens: Option<u64>,
}
