//! What has been used, from the ledger.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{OpenTo, Requester};
use super::api_error::ApiResult;
use super::extract::QueryParams;
use super::openapi::Routes;
use crate::Timestamp;
use crate::store::{UsageBy, UsageQuery};
use crate::types::time::rfc3339;
use crate::view::UsageRow;

pub(super) fn routes() -> Routes {
    Routes::new().get(OpenTo::Caller, "/api/usage", usage, "What has been used, even by sessions that are gone")
}

#[derive(Deserialize, JsonSchema)]
struct UsageFilter {
    /// What each row is for. The default is `tenant`.
    by: Option<UsageBy>,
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

#[derive(Serialize, JsonSchema)]
struct UsageTable {
    rows: Vec<UsageRow>,
}

async fn usage(requester: Requester, QueryParams(filter): QueryParams<UsageFilter>) -> ApiResult<Json<UsageTable>> {
    let query = UsageQuery { user: filter.user, from: filter.from, to: filter.to, ..UsageQuery::default() };
    Ok(Json(UsageTable { rows: requester.visible().usage_by(filter.by.unwrap_or(UsageBy::Tenant), query).await? }))
}
