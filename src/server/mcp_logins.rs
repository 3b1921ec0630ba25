//! Callers signing in to the MCP servers that their agents use.
//!
//! The authorization server sends the browser back to the app, which posts that address here with the user's own
//! credentials. A public callback would let one user have another sign in for them.

use axum::Json;
use axum::http::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::{OpenTo, Requester};
use super::api_error::{ApiError, ApiResult};
use super::extract::{JsonBody, PathParams};
use super::response::Confirmation;
use super::route_table::Routes;
use super::{App, Server};
use crate::Error;
use crate::mcp::{McpError, McpServer};

const LONGEST_URL: usize = 8192;

pub(super) fn routes() -> Routes {
    Routes::new()
        .get(OpenTo::Caller, "/api/mcp", list, "The MCP servers that need a sign-in, and whether the caller has one")
        .post(OpenTo::Caller, "/api/mcp/{server}/login", begin, "Begin signing the caller in to an MCP server")
        .post(OpenTo::Caller, "/api/mcp/{server}/callback", finish, "Finish the caller's sign-in")
        .delete(OpenTo::Caller, "/api/mcp/{server}/login", end, "Sign the caller out of an MCP server")
}

#[derive(Serialize, JsonSchema)]
struct McpLogins {
    servers: Vec<McpLogin>,
}

#[derive(Serialize, JsonSchema)]
struct McpLogin {
    name: String,
    logged_in: bool,
}

async fn list(server: App, requester: Requester) -> ApiResult<Json<McpLogins>> {
    let mut servers = Vec::new();
    for mcp in &server.mcp_logins {
        servers.push(McpLogin { name: mcp.name().to_owned(), logged_in: mcp.is_logged_in(requester.own()).await? });
    }
    Ok(Json(McpLogins { servers }))
}

#[derive(Deserialize, JsonSchema)]
struct McpServerName {
    /// The MCP server.
    server: String,
}

impl McpServerName {
    fn find<'a>(&self, server: &'a Server) -> ApiResult<&'a McpServer> {
        let found = server.mcp_logins.iter().find(|mcp| mcp.name() == self.server);
        found.ok_or_else(|| ApiError::not_found("no MCP server of that name takes a sign-in; /api/mcp lists them"))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewLogin {
    /// The page of your app to which the browser is sent back. It is https, or http on loopback.
    redirect_url: String,
}

#[derive(Serialize, JsonSchema)]
struct BegunLogin {
    /// Where to send the user's browser, within 15 minutes.
    url: String,
}

async fn begin(
    server: App,
    requester: Requester,
    PathParams(name): PathParams<McpServerName>,
    JsonBody(NewLogin { redirect_url }): JsonBody<NewLogin>,
) -> ApiResult<Json<BegunLogin>> {
    Ok(Json(BegunLogin { url: name.find(&server)?.begin_login(requester.own(), bounded(&redirect_url)?).await? }))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LoginCallback {
    /// The whole address at which the browser came back, with its query.
    url: String,
}

async fn finish(
    server: App,
    requester: Requester,
    PathParams(name): PathParams<McpServerName>,
    JsonBody(LoginCallback { url }): JsonBody<LoginCallback>,
) -> ApiResult<Json<Confirmation>> {
    name.find(&server)?.finish_login(requester.own(), bounded(&url)?).await?;
    Ok(Json(Confirmation::new("You are signed in.")))
}

async fn end(
    server: App,
    requester: Requester,
    PathParams(name): PathParams<McpServerName>,
) -> ApiResult<Json<Confirmation>> {
    name.find(&server)?.logout(requester.own()).await?;
    Ok(Json(Confirmation::new("You are signed out.")))
}

fn bounded(url: &str) -> ApiResult<&str> {
    Some(url).filter(|url| url.len() <= LONGEST_URL).ok_or_else(|| ApiError::bad_request("the url is over 8 KiB long"))
}

impl From<McpError> for ApiError {
    fn from(error: McpError) -> Self {
        match error {
            McpError::Store(error) => Error::from(error).into(),
            McpError::UnknownLogin { .. } => Self::new(StatusCode::CONFLICT, error),
            McpError::Login { .. } => Self::bad_request(error),
            _ => Self::internal(error),
        }
    }
}
