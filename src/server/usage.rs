//! What has been used, from the ledger.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{OpenTo, Requester};
use super::api_error::ApiResult;
use super::extract::QueryParams;
use super::route_table::Routes;
use crate::store::{UsageBy, UsageQuery};
use crate::types::time::rfc3339;
use crate::view::UsageRow;
use crate::{BudgetUse, Caller, Timestamp};

/// Budgets are given for this many tenants and this many users: those who have used most tokens in `RECENT`.
const HEAVIEST: usize = 20;
const RECENT: Duration = Duration::from_secs(31 * 86_400);

pub(super) fn routes() -> Routes {
    Routes::new().get(OpenTo::Caller, "/api/usage", usage, "What has been used, even by sessions that are gone").get(
        OpenTo::Caller,
        "/api/budgets",
        budgets,
        "Budgets, with how much of each is used",
    )
}

#[derive(Deserialize, JsonSchema)]
struct UsageFilter {
    /// What each row is for. The default is `tenant`.
    by: Option<UsageBy>,
    /// `day` or `hour`, to have a row for each of those as well, with its `time`.
    per: Option<Period>,
    /// Only the usage of this user.
    user: Option<Arc<str>>,
    /// Only hours that begin at this time or later, in RFC 3339 or as a date in UTC.
    #[serde(default, deserialize_with = "rfc3339::deserialize_bound")]
    #[schemars(with = "Option<String>")]
    from: Option<Timestamp>,
    /// Only hours that begin before this time.
    #[serde(default, deserialize_with = "rfc3339::deserialize_bound")]
    #[schemars(with = "Option<String>")]
    to: Option<Timestamp>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Period {
    Day,
    Hour,
}

#[derive(Serialize, JsonSchema)]
struct UsageTable {
    rows: Vec<UsageRow>,
}

async fn usage(requester: Requester, QueryParams(filter): QueryParams<UsageFilter>) -> ApiResult<Json<UsageTable>> {
    let by = Vec::from_iter(filter.per.map(|period| match period {
        Period::Day => UsageBy::Day,
        Period::Hour => UsageBy::Hour,
    }));
    let query = UsageQuery { user: filter.user, from: filter.from, to: filter.to, by, ..UsageQuery::default() };
    Ok(Json(UsageTable { rows: requester.visible().usage_by(filter.by.unwrap_or(UsageBy::Tenant), query).await? }))
}

#[derive(Serialize, JsonSchema)]
struct BudgetList {
    /// A caller's own. An admin and the operator get those of the 20 tenants and 20 users who have used most lately.
    budgets: Vec<BudgetUse>,
}

async fn budgets(requester: Requester) -> ApiResult<Json<BudgetList>> {
    let runtime = requester.visible();
    let own = Caller::default().tenant(runtime.node.tenant().cloned().unwrap_or_default());
    let mut callers = vec![requester.caller().cloned().unwrap_or(own)];
    for by in
        [vec![UsageBy::Tenant], vec![UsageBy::Tenant, UsageBy::User]].into_iter().filter(|_| requester.has_tenant())
    {
        let query = UsageQuery { by, from: Some(runtime.node.now() - RECENT), ..UsageQuery::default() };
        let heaviest =
            runtime.usage(&query).await?.into_iter().k_smallest_by_key(HEAVIEST, |(_, it)| Reverse(it.total_tokens));
        callers.extend(heaviest.map(|(key, _)| Caller {
            user: Some(key.user).filter(|user| !user.is_empty()),
            ..Caller::default().tenant(key.tenant)
        }));
    }
    let mut budgets = Vec::<BudgetUse>::new();
    for caller in callers {
        let mut found = runtime.budgets(&caller).await?;
        found.retain(|new| budgets.iter().all(|known| (&known.tenant, &known.user) != (&new.tenant, &new.user)));
        budgets.extend(found);
    }
    Ok(Json(BudgetList { budgets }))
}
