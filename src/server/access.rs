//! Who may use a route, and what each of them can reach through it.

use std::sync::Arc;
use std::time::Duration;

use aide::OperationIo;
use axum::extract::{FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use futures::FutureExt;
use futures::future::BoxFuture;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::api_error::{ApiError, ApiResult, if_stored};
use super::auth::{AuthError, bearer_token};
use super::state::Server;
use crate::store::StoreError;
use crate::types::session_id::check_name;
use crate::{AgentHandle, Caller, Error, Runtime, Session, SessionId};

/// The role that has its whole tenant.
const ADMIN: &str = "admin";
/// What a decision records as its author when the server's token made it.
const OPERATOR: &str = "operator";
/// How often the credentials of an open stream are checked again.
const RECHECK: Duration = Duration::from_secs(60);

/// Who may use a route. No route can be added without one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum OpenTo {
    /// Anyone. Its handler is given no [`Requester`], and so reaches no session.
    Public,
    /// Any caller, for what is their own.
    Caller,
    /// The session's owner, and the tenant's admins.
    Owner,
    /// Those, and whoever may decide one of the session's pending calls.
    Approver,
    /// The tenant's admins.
    Admin,
    /// Nobody but the operator, who may also use every other route.
    Operator,
}

impl OpenTo {
    /// Passes the request on to its handler with its [`Requester`], or refuses it.
    pub(super) async fn admit(self, request: Request, next: Next) -> ApiResult<Response> {
        if self == Self::Public {
            return Ok(next.run(request).await);
        }
        let (mut parts, body) = request.into_parts();
        let server = parts.extensions.get::<Arc<Server>>().ok_or_else(|| ApiError::internal("the guard is missing"))?;
        let requester = Requester::identify(server, &parts, self).await?;
        match self {
            Self::Admin if !requester.has_tenant() => return Err(ApiError::forbidden("this needs the role `admin`")),
            Self::Operator if requester.caller.is_some() => {
                return Err(ApiError::forbidden("this concerns all tenants, so it needs the server's own token"));
            }
            _ => drop(parts.extensions.insert(requester)),
        }
        Ok(next.run(Request::from_parts(parts, body)).await)
    }
}

/// Whoever makes a request. Handlers reach sessions, instances and schedules only through this.
#[derive(Clone, OperationIo)]
#[aide(input)]
pub(super) struct Requester {
    /// There is none for the operator, who is everyone on a server that authenticates nobody.
    caller: Option<Caller>,
    /// The name that their decisions are recorded under.
    name: Option<Arc<str>>,
    own: Runtime,
    /// The only agents that callers may use, if the server lists any.
    agents: Option<Arc<[String]>>,
    access: OpenTo,
}

#[derive(Deserialize)]
struct TenantChoice {
    tenant: Option<Arc<str>>,
}

impl Requester {
    async fn identify(server: &Server, request: &Parts, access: OpenTo) -> ApiResult<Self> {
        let has_token =
            server.token.as_ref().zip(bearer_token(&request.headers)).is_some_and(|(own, given)| own.matches(given));
        let caller = match &server.authenticator {
            Some(authenticate) if !has_token => Some(checked(authenticate(request.clone()).await?)?),
            None if !has_token && server.token.is_some() => {
                return Err(AuthError::unauthorized("send the server's token as `Authorization: Bearer TOKEN`").into());
            }
            _ => None,
        };
        let (whole, asked) = (&server.whole_runtime, Query::<TenantChoice>::try_from_uri(&request.uri)?.0.tenant);
        let named = asked.as_ref().filter(|tenant| !tenant.is_empty());
        named.iter().try_for_each(|tenant| check_name(tenant, "tenant"))?;
        let own_tenant = caller.as_ref().map(|caller| &caller.tenant);
        // A server whose runtime is held to one tenant serves no other.
        if ![whole.node.tenant(), own_tenant, named].into_iter().flatten().all_equal() {
            return Err(ApiError::forbidden("that tenant cannot be reached with these credentials"));
        }
        let (name, own) = match &caller {
            Some(caller) => (caller.user.clone(), whole.for_caller(caller.clone())),
            None => {
                let asked = asked.filter(|_| whole.node.tenant().is_none());
                (has_token.then(|| OPERATOR.into()), asked.map_or_else(|| whole.clone(), |it| whole.for_tenant(it)))
            }
        };
        Ok(Self { caller, name, own, agents: server.caller_agents.clone(), access })
    }

    /// The caller, unless this is the operator.
    pub(super) fn caller(&self) -> Option<&Caller> {
        self.caller.as_ref()
    }

    pub(super) fn user(&self) -> Option<&Arc<str>> {
        self.caller()?.user.as_ref()
    }

    /// Whether they are an admin or the operator.
    pub(super) fn has_tenant(&self) -> bool {
        self.caller().is_none_or(|caller| caller.has_role(ADMIN))
    }

    /// The runtime for what they start: a caller's sessions, instances and schedules are their own.
    pub(super) fn own(&self) -> &Runtime {
        &self.own
    }

    /// The runtime for what they look up, which for an admin is the whole tenant's.
    pub(super) fn visible(&self) -> Runtime {
        self.caller().filter(|_| self.has_tenant()).map_or_else(|| self.own.clone(), |_| self.own.whole_tenant())
    }

    pub(super) fn may_use(&self, agent: &str) -> bool {
        self.has_tenant() || self.agents.as_ref().is_none_or(|names| names.iter().any(|name| name == agent))
    }

    /// The agent of this name on `runtime`, which is their [own](Self::own) or [visible](Self::visible) one. An agent
    /// that they may not use counts as unknown.
    pub(super) fn agent(&self, runtime: &Runtime, name: &str) -> ApiResult<AgentHandle> {
        let unknown = || format!("there is no agent {:?}; /api/agents lists them", crate::text::shorten(name, 80));
        runtime.agent(name).filter(|_| self.may_use(name)).ok_or_else(|| ApiError::not_found(unknown()))
    }

    /// The agent that a body or a query names, or else the server's default. An unknown one is a bad request.
    pub(super) fn chosen_agent(&self, server: &Server, name: Option<&str>) -> ApiResult<AgentHandle> {
        let found = self.agent(&self.own, name.unwrap_or(server.agent.name()));
        found.map_err(|unknown| ApiError::bad_request(unknown.error))
    }

    /// The session of this id, if it is theirs or they have the tenant. Any other counts as unknown.
    pub(super) async fn session(&self, id: SessionId) -> ApiResult<Session> {
        let own = self.own.session(&id);
        // Messages between agents give a user instances of agents that they may not use themselves.
        if self.agents.is_some()
            && !self.has_tenant()
            && if_stored(own.head().await)?.is_some_and(|head| !self.may_use(&head.summary.agent))
        {
            return Err(Error::UnknownSession(id).into());
        }
        if self.caller.is_none() || !self.has_tenant() {
            return Ok(own);
        }
        // An admin acts under their own name, and the session keeps its owner.
        let owner = match self.own.whole_tenant().session(&id).head().await {
            Ok(head) => head.user,
            Err(Error::UnknownSession(_)) => self.user().cloned(),
            Err(Error::Store(StoreError::Damaged(_))) => None,
            Err(error) => return Err(error.into()),
        };
        Ok(self.own.reaching(owner).session(id))
    }

    /// The runtime in which to look for calls that they may decide. Only a route for approvers is given it.
    pub(super) fn for_approvals(&self) -> ApiResult<Runtime> {
        match self.access {
            OpenTo::Approver if self.caller.is_some() => Ok(self.own.whole_tenant()),
            OpenTo::Approver => Ok(self.own.clone()),
            _ => Err(ApiError::internal("the route is not one for approvers")),
        }
    }

    /// The name that a request goes under, given the one that it states. Only the operator may speak for another.
    pub(super) fn name_or(&self, stated: Option<Arc<str>>) -> ApiResult<Option<Arc<str>>> {
        self.check_user(stated.as_deref())?;
        Ok(stated.or_else(|| self.name.clone()))
    }

    /// Refuses a caller who names another user than themselves.
    pub(super) fn check_user(&self, stated: Option<&str>) -> ApiResult<()> {
        if self.user().zip(stated).is_some_and(|(own, stated)| **own != *stated) {
            return Err(ApiError::forbidden("the request names another user than its credentials do; leave that out"));
        }
        Ok(())
    }

    /// Resolves once the credentials of `request` have expired, or no longer give the same reach.
    pub(super) fn revoked(&self, server: &Server, request: &Parts) -> BoxFuture<'static, ()> {
        let Some((first, authenticate)) = self.caller.clone().zip(server.authenticator.clone()) else {
            return std::future::pending().boxed();
        };
        let request = request.clone();
        Box::pin(async move {
            loop {
                tokio::time::sleep(RECHECK).await;
                match authenticate(request.clone()).await {
                    Ok(now) if (&now.tenant, &now.user, &now.roles) == (&first.tenant, &first.user, &first.roles) => {}
                    Err(AuthError::Unavailable(_)) => {}
                    _ => return,
                }
            }
        })
    }
}

/// A caller with no user would be held to no owner.
fn checked(caller: Caller) -> Result<Caller, AuthError> {
    let tenant = if caller.tenant.is_empty() { Ok(()) } else { check_name(&caller.tenant, "tenant") };
    let names = tenant.and(check_name(caller.user.as_deref().unwrap_or_default(), "user's name"));
    names.map(|()| caller).map_err(|error| AuthError::unauthorized(format!("the credentials name no caller: {error}")))
}

impl<S: Sync> FromRequestParts<S> for Requester {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        parts.extensions.get().cloned().ok_or_else(|| ApiError::internal("the route does not say who may use it"))
    }
}
