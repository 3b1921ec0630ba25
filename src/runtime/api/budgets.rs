//! How much of their budgets callers have used.

use std::sync::Arc;

use serde::Serialize;

use super::Runtime;
use crate::{Caller, Cost, Error, Usage};

/// One [`Budget`](crate::Budget) of one tenant or user, with what counts against it now.
#[derive(Debug, Clone, PartialEq, Serialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct BudgetUse {
    /// The tenant.
    pub tenant: Arc<str>,
    /// The user, unless it is the whole tenant's budget.
    pub user: Option<Arc<str>>,
    /// How far back it counts.
    pub period_seconds: u64,
    /// Its bound on cost.
    #[serde(rename = "cost_usd")]
    pub cost: Option<Cost>,
    /// Its bound on tokens.
    pub total_tokens: Option<u64>,
    /// Its bound on requests.
    pub model_calls: Option<u64>,
    /// What has been used in the period.
    pub used: Usage,
}

impl Runtime {
    /// The budgets that bind `caller`: their tenant's, and their own if they are a user. A handle that is held to
    /// another tenant or user gives none.
    pub async fn budgets(&self, caller: &Caller) -> Result<Vec<BudgetUse>, Error> {
        let is_in_reach = self.node.tenant().is_none_or(|tenant| *tenant == caller.tenant)
            && self.node.owner().is_none_or(|owner| Some(owner) == caller.user.as_ref());
        let Some(budgets) = self.node.settings.budgets.as_ref().filter(|_| is_in_reach) else { return Ok(Vec::new()) };
        let mut uses = Vec::new();
        // What the whole tenant has used is not one user's to see.
        for budget in budgets.of(caller).into_iter().filter(|budget| budget.is_per_user || self.node.owner().is_none())
        {
            uses.push(BudgetUse {
                tenant: caller.tenant.clone(),
                user: caller.user.clone().filter(|_| budget.is_per_user),
                period_seconds: budget.period.as_secs(),
                cost: budget.cost,
                total_tokens: budget.total_tokens,
                model_calls: budget.model_calls,
                used: budgets.used_of(&budget, caller, self.node.now()).await?,
            });
        }
        Ok(uses)
    }
}
