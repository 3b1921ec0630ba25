//! Holding callers to their budgets, by the ledger that all nodes share.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::store_retry::retry_store;
use crate::middleware::ModelRequest;
use crate::store::ledger::HOUR;
use crate::store::{Store, StoreError, UsageBy, UsageQuery};
use crate::{Budget, Caller, Failure, FailureKind, Middleware, Timestamp, Usage};

pub(crate) const BUDGET: &str = "budget";

pub(crate) type BudgetRule = dyn Fn(&Caller) -> Vec<Budget> + Send + Sync;
/// A tenant, perhaps a user, and the start of a period.
type Account = (Arc<str>, Option<Arc<str>>, Timestamp);

pub(crate) struct Budgets {
    store: Arc<dyn Store>,
    rules: Vec<Box<BudgetRule>>,
    /// What was used before an hour that is long enough ago for all of it to be in the ledger. Without these sums,
    /// every request would add up its whole period.
    settled: Mutex<(Timestamp, BTreeMap<Account, Usage>)>,
}

impl Budgets {
    pub(crate) fn new(store: Arc<dyn Store>, rules: Vec<Box<BudgetRule>>) -> Self {
        Self { store, rules, settled: Mutex::default() }
    }

    pub(crate) fn of(&self, caller: &Caller) -> Vec<Budget> {
        let all = self.rules.iter().flat_map(|rule| rule(caller));
        all.filter(|budget| !budget.is_per_user || caller.user.is_some()).collect()
    }

    /// The budget that `caller` has reached, in words.
    pub(crate) async fn reached(&self, caller: &Caller, now: Timestamp) -> Result<Option<String>, StoreError> {
        for budget in self.of(caller) {
            let used = self.used_of(&budget, caller, now).await?;
            if let Some(bound) = budget.reached_by(&used) {
                let (whose, period) =
                    (if budget.is_per_user { "user" } else { "tenant" }, humantime::format_duration(budget.period));
                return Ok(Some(format!("the {whose} has reached the budget of {bound} in {period}")));
            }
        }
        Ok(None)
    }

    pub(crate) async fn used_of(&self, budget: &Budget, caller: &Caller, now: Timestamp) -> Result<Usage, StoreError> {
        let user = caller.user.clone().filter(|_| budget.is_per_user);
        self.used((caller.tenant.clone(), user, hour_of(now - budget.period)), now).await
    }

    async fn used(&self, account: Account, now: Timestamp) -> Result<Usage, StoreError> {
        let last_hour = Timestamp(hour_of(now).0.saturating_sub(HOUR));
        let known = {
            let (before, sums) = &mut *self.settled.lock();
            if std::mem::replace(before, last_hour) != last_hour {
                sums.clear();
            }
            sums.get(&account).copied()
        };
        let mut used = match known {
            Some(known) => known,
            None => self.sum(&account, account.2, Some(last_hour)).await?,
        };
        if let (before, sums) = &mut *self.settled.lock()
            && *before == last_hour
        {
            sums.insert(account.clone(), used);
        }
        used += self.sum(&account, account.2.max(last_hour), None).await?;
        Ok(used)
    }

    /// The sum, with the cost of what has a known price.
    async fn sum(
        &self,
        (tenant, user, _): &Account,
        from: Timestamp,
        to: Option<Timestamp>,
    ) -> Result<Usage, StoreError> {
        let by = vec![UsageBy::Model, UsageBy::Hour];
        let query = UsageQuery { tenant: Some(tenant.clone()), user: user.clone(), from: Some(from), to, by };
        let mut sum = Usage::default();
        for usage in self.store.usage(&query).await?.into_values() {
            sum += Usage { cost: Some(usage.cost.unwrap_or_default()), ..usage };
        }
        Ok(sum)
    }

    /// Why `caller` can have no more work done now, if they cannot. This waits for a store that is away.
    pub(crate) async fn check(&self, caller: &Caller, now: Timestamp) -> Result<(), Failure> {
        match retry_store(|| self.reached(caller, now)).await {
            Ok(reached) => reached.map_or(Ok(()), |message| Err(Failure::new(FailureKind::Limit, message))),
            Err(error) => Err(Failure::new(FailureKind::Provider, format!("the budget cannot be checked: {error}"))),
        }
    }

    /// The check on each request. It goes last, so it sees the model that is asked, and lets a cached reply pass.
    pub(crate) fn middleware(self: Arc<Self>, clock: Arc<dyn Fn() -> Timestamp + Send + Sync>) -> Middleware {
        Middleware::new(BUDGET).instead_of_model(move |request: Arc<ModelRequest>| {
            let (budgets, now) = (self.clone(), clock());
            async move {
                let (caller, model) = (request.run().caller(), request.model.info());
                if !model.priced && budgets.of(caller).iter().any(|budget| budget.cost.is_some()) {
                    let message =
                        format!("there is a budget for cost, but the price of {} is unknown; state one", model.id);
                    return Err(Failure::new(FailureKind::Definition, message).into());
                }
                budgets.check(caller, now).await?;
                Ok(None)
            }
        })
    }
}

fn hour_of(time: Timestamp) -> Timestamp {
    Timestamp(time.0 - time.0 % HOUR)
}
