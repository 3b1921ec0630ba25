//! Erasing a user.

use axum::Json;
use schemars::JsonSchema;
use serde::Deserialize;

use super::access::{OpenTo, Requester};
use super::api_error::ApiResult;
use super::extract::PathParams;
use super::route_table::Routes;
use crate::Erasure;

pub(super) fn routes() -> Routes {
    Routes::new().delete(OpenTo::Admin, "/api/users/{id}", erase, "Remove all that is kept of a user of the tenant")
}

#[derive(Deserialize, JsonSchema)]
struct UserName {
    /// The user, as their credentials name them.
    id: String,
}

async fn erase(requester: Requester, PathParams(UserName { id }): PathParams<UserName>) -> ApiResult<Json<Erasure>> {
    Ok(Json(requester.visible().erase_user(&id).await?))
}
