//! Bounds on what a tenant or a user may use in a period.

use std::time::Duration;

use super::usage::{Cost, Usage};

/// Bounds on what one tenant, or one user of a tenant, may use in a period that ends now. They hold across sessions and
/// processes. The ledger counts by the hour, so a period reaches back to the start of an hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Budget {
    pub(crate) is_per_user: bool,
    pub(crate) period: Duration,
    pub(crate) cost: Option<Cost>,
    pub(crate) total_tokens: Option<u64>,
    pub(crate) model_calls: Option<u64>,
}

impl Budget {
    /// A budget for each tenant, with no bounds yet.
    pub fn per_tenant(period: Duration) -> Self {
        Self { is_per_user: false, period, cost: None, total_tokens: None, model_calls: None }
    }

    /// A budget for each user, with no bounds yet. It does not apply to runs that name no user.
    pub fn per_user(period: Duration) -> Self {
        Self { is_per_user: true, ..Self::per_tenant(period) }
    }

    /// No request starts once this much is spent. Every model needs a known price.
    pub fn cost(self, cost: Cost) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// No request starts once this many tokens are used.
    pub fn total_tokens(self, tokens: u64) -> Self {
        Self { total_tokens: Some(tokens), ..self }
    }

    /// No request starts once this many have been answered.
    pub fn model_calls(self, calls: u64) -> Self {
        Self { model_calls: Some(calls), ..self }
    }

    /// The bound that `used` has reached, in words.
    pub(crate) fn reached_by(&self, used: &Usage) -> Option<String> {
        let calls = self.model_calls.filter(|most| used.llm_calls >= *most).map(|most| format!("{most} model calls"));
        let tokens = self.total_tokens.filter(|most| used.total_tokens >= *most).map(|most| format!("{most} tokens"));
        calls.or(tokens).or(self.cost.filter(|most| used.cost >= Some(*most)).map(|most| most.to_string()))
    }
}
