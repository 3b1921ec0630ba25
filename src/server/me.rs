//! Who the server takes a client for, so that a page can offer only what they may do.

use std::sync::Arc;

use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;

use super::App;
use super::access::{OpenTo, Requester};
use super::route_table::Routes;
use crate::Timestamp;

pub(super) fn routes() -> Routes {
    Routes::new().get(OpenTo::Caller, "/api/me", me, "Who these credentials name, and what they may do")
}

#[derive(Serialize, JsonSchema)]
struct Me {
    /// It is null for the operator.
    user: Option<Arc<str>>,
    tenant: Arc<str>,
    roles: Vec<Arc<str>>,
    /// Whether they reach all of the tenant's sessions, as its admins and the operator do.
    has_tenant: bool,
    /// Whether they can choose another tenant.
    has_all_tenants: bool,
    /// The signals that they can send to their own sessions even without that.
    owner_signals: Vec<String>,
    can_diagnose: bool,
    /// The server's time.
    now: Timestamp,
}

async fn me(server: App, requester: Requester) -> Json<Me> {
    let node = &requester.own().node;
    Json(Me {
        user: requester.user().cloned(),
        tenant: node.tenant().cloned().unwrap_or_default(),
        roles: requester.caller().map(|caller| caller.roles.clone()).unwrap_or_default(),
        has_tenant: requester.has_tenant(),
        has_all_tenants: requester.caller().is_none() && server.whole_runtime.node.tenant().is_none(),
        owner_signals: server.owner_signals.clone(),
        can_diagnose: server.doctor.is_some(),
        now: node.now(),
    })
}
