//! The list to which each section adds its routes, which puts an access check on every one.

use std::sync::Arc;

use aide::axum::{ApiRouter, routing};
use aide::operation::OperationHandler;
use aide::{OperationInput, OperationOutput};
use axum::handler::Handler;
use axum::middleware::from_fn;

use super::Server;
use super::access::OpenTo;
use super::openapi::describe_access;

/// Routes that are described in the spec. Each admits only those whom its [`OpenTo`] names.
pub(super) struct Routes(pub(super) ApiRouter<Arc<Server>>);

macro_rules! method {
    ($name:ident, $with:ident) => {
        pub(super) fn $name<H, I, O, T: 'static>(self, access: OpenTo, path: &str, handler: H, summary: &str) -> Self
        where
            H: Handler<T, Arc<Server>> + OperationHandler<I, O>,
            I: OperationInput,
            O: OperationOutput,
        {
            let route = routing::$with(handler, |mut operation| {
                describe_access(operation.inner_mut(), access);
                operation.summary(summary)
            });
            Self(self.0.api_route(path, route.route_layer(from_fn(move |request, next| access.admit(request, next)))))
        }
    };
}

impl Routes {
    pub(super) fn new() -> Self {
        Self(ApiRouter::new())
    }

    method!(get, get_with);
    method!(post, post_with);
    method!(put, put_with);
    method!(delete, delete_with);

    pub(super) fn merge(self, routes: Self) -> Self {
        Self(self.0.merge(routes.0))
    }

    /// Adds `routes`, filed under `tag`.
    pub(super) fn section(self, tag: &str, routes: Self) -> Self {
        Self(self.0.merge(routes.0.with_path_items(|path| path.tag(tag))))
    }
}
