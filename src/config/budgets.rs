//! What each tenant and user may use.

use std::time::Duration;

use super::ConfigError;
use super::tables::{BudgetTable, BudgetsTable};
use crate::{Budget, Cost};

impl BudgetsTable {
    pub(super) fn budgets(&self) -> impl Iterator<Item = Budget> {
        let of_tenants = self.tenant.iter().map(|table| table.budget(Budget::per_tenant));
        of_tenants.chain(self.user.iter().map(|table| table.budget(Budget::per_user)))
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        let is_empty = |it: &BudgetTable| it.cost.is_none() && it.total_tokens.is_none() && it.model_calls.is_none();
        for (key, table) in [("budgets.tenant", &self.tenant), ("budgets.user", &self.user)] {
            if table.as_ref().is_some_and(is_empty) {
                return Err(ConfigError::invalid(
                    key,
                    "it bounds nothing; set `cost`, `total_tokens` or `model_calls`",
                ));
            }
        }
        Ok(())
    }
}

impl BudgetTable {
    fn budget(&self, new: fn(Duration) -> Budget) -> Budget {
        let budget = self.cost.iter().fold(new(self.per.0), |budget, dollars| budget.cost(Cost::usd(dollars.0)));
        let budget = self.total_tokens.into_iter().fold(budget, Budget::total_tokens);
        self.model_calls.into_iter().fold(budget, Budget::model_calls)
    }
}
