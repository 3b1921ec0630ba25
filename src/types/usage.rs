//! Tokens, calls and money.

use std::fmt;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// The tokens of one model request, as its provider reported them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tokens {
    /// The whole prompt, including what was read from or written to the cache.
    pub input: u64,
    /// The part of `input` that was read from the cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cached: u64,
    /// The part of `input` that was written to the cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
    /// The whole reply, including reasoning.
    pub output: u64,
    /// The part of `output` that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning: u64,
}

/// An amount of US dollars, kept in billionths so that sums are exact. In JSON it is a number of dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(from = "f64", into = "f64")]
pub struct Cost(u64);

impl Cost {
    /// That many dollars. A negative amount is zero.
    pub fn usd(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as u64)
    }

    /// The amount in dollars.
    pub fn as_usd(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl From<f64> for Cost {
    fn from(dollars: f64) -> Self {
        Self::usd(dollars)
    }
}

impl From<Cost> for f64 {
    fn from(cost: Cost) -> Self {
        cost.as_usd()
    }
}

impl std::ops::Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "${:.4}", self.as_usd())
    }
}

/// What a run has used, together with every run below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Model requests that were answered, summaries included.
    pub llm_calls: u64,
    /// Calls that were started, delegations included.
    pub tool_calls: u64,
    /// Prompt tokens, including cached ones.
    pub input_tokens: u64,
    /// Prompt tokens read from a cache.
    pub cached_tokens: u64,
    /// Prompt tokens written to a cache.
    pub cache_write_tokens: u64,
    /// Reply tokens, including reasoning.
    pub output_tokens: u64,
    /// Input and output together.
    pub total_tokens: u64,
    /// The price of it all, or `None` if any request went to a model whose price is unknown.
    #[serde(rename = "cost_usd")]
    pub cost: Option<Cost>,
}

impl Default for Usage {
    fn default() -> Self {
        // Nothing used has a known cost.
        let free = Self::of_request(Tokens::default(), Some(Cost::default()));
        Self { llm_calls: 0, ..free }
    }
}

impl Usage {
    /// Its numbers in a form that adds up column by column. The last counts the parts whose cost is unknown.
    pub fn to_counts(self) -> [u64; 8] {
        let (nanos, unpriced) = self.cost.map_or((0, 1), |cost| (cost.0, 0));
        let Self { llm_calls, tool_calls, input_tokens, cached_tokens, cache_write_tokens, output_tokens, .. } = self;
        [llm_calls, tool_calls, input_tokens, cached_tokens, cache_write_tokens, output_tokens, nanos, unpriced]
    }

    /// The reverse of [`to_counts`](Self::to_counts).
    pub fn from_counts([llm_calls, tool_calls, input, cached, cache_write, output, nanos, unpriced]: [u64; 8]) -> Self {
        let tokens = Tokens { input, cached, cache_write, output, reasoning: 0 };
        Self { llm_calls, tool_calls, ..Self::of_request(tokens, (unpriced == 0).then_some(Cost(nanos))) }
    }

    pub(crate) fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    /// The usage of one answered request.
    pub(crate) fn of_request(tokens: Tokens, cost: Option<Cost>) -> Self {
        Self {
            llm_calls: 1,
            tool_calls: 0,
            input_tokens: tokens.input,
            cached_tokens: tokens.cached,
            cache_write_tokens: tokens.cache_write,
            output_tokens: tokens.output,
            total_tokens: tokens.input.saturating_add(tokens.output),
            cost,
        }
    }
}

impl AddAssign for Usage {
    // The counts come from providers, so an absurd one must not overflow.
    fn add_assign(&mut self, other: Self) {
        self.llm_calls += other.llm_calls;
        self.tool_calls += other.tool_calls;
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(other.cached_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.total_tokens = self.total_tokens.saturating_add(other.total_tokens);
        self.cost = self.cost.zip(other.cost).map(|(ours, theirs)| ours + theirs);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unknown_price_makes_the_total_unknown() {
        let tokens = Tokens { input: 100, output: 10, ..Tokens::default() };
        let mut usage = Usage::default();
        usage += Usage::of_request(tokens, Some(Cost::usd(0.1)));
        usage += Usage::of_request(tokens, Some(Cost::usd(0.2)));
        assert_eq!((usage.total_tokens, usage.cost), (220, Some(Cost::usd(0.3))));
        usage += Usage::of_request(tokens, None);
        assert_eq!((usage.llm_calls, usage.cost), (3, None));
    }
}
