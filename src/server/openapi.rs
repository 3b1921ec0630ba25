//! The OpenAPI spec, which aide reads off the handlers' arguments and results.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::generate::GenContext;
use aide::openapi::{self, MediaType, OpenApi, Operation, Response, SecurityRequirement, SecurityScheme, StatusCode};
use aide::operation::{ParamLocation, add_parameters, parameters_from_schema};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::json_schema;

use super::Server;
use super::access::OpenTo;
use super::api_error::ApiError;

/// The router for `routes`, and their spec.
pub(super) fn with_spec(routes: fn() -> ApiRouter<Arc<Server>>) -> (Router<Arc<Server>>, OpenApi) {
    // aide collects schemas in a thread-local, which must not mix ours with those of a host that uses it too.
    let built = std::thread::spawn(move || {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        aide::generate::in_context(|context| context.schema = settings.into_generator());
        let (scheme, extensions) = ("bearer".into(), Default::default());
        let bearer = SecurityScheme::Http { scheme, bearer_format: None, description: None, extensions };
        let mut spec = OpenApi::default();
        let router = routes().finish_api_with(&mut spec, |api| {
            api.title("greenroom")
                .version(env!("CARGO_PKG_VERSION"))
                .server(openapi::Server { url: ".".into(), ..Default::default() })
                .security_scheme("token", bearer)
                .default_response::<Json<ApiError>>()
        });
        add_ids(&mut spec);
        (router, spec)
    });
    built.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn add_ids(spec: &mut OpenApi) {
    for (path, item) in spec.paths.iter_mut().flat_map(|paths| &mut paths.paths) {
        for (method, operation) in item.as_item_mut().into_iter().flat_map(aide::util::iter_operations_mut) {
            let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !["", "api"].contains(word));
            operation.operation_id = Some([method].into_iter().chain(words).collect::<Vec<_>>().join("_"));
        }
    }
}

pub(super) fn describe_access(operation: &mut Operation, access: OpenTo) {
    operation.extensions.insert("x-access".into(), serde_json::json!(access));
    if access != OpenTo::Public {
        // The empty choice is a server that has no token.
        operation.security = vec![[("token".into(), Vec::new())].into(), SecurityRequirement::new()];
        let description = "The tenant that the operator means. A caller can name only their own.";
        aide::generate::in_context(|it| add_text_parameter(it, operation, ParamLocation::Query, "tenant", description));
    }
}

/// Describes an optional header, cookie or part of the query.
pub(super) fn add_text_parameter(
    context: &mut GenContext,
    operation: &mut Operation,
    location: ParamLocation,
    name: &str,
    description: &str,
) {
    let schema = json_schema!({ "properties": { name: { "type": "string", "description": description } } });
    let parameters = parameters_from_schema(context, schema, location);
    add_parameters(context, operation, parameters);
}

/// What a handler may answer, by status.
pub(super) type Responses = Vec<(Option<StatusCode>, Response)>;

/// Describes a 200 whose body is not JSON.
pub(super) fn ok_with(media_type: &str, description: &str) -> Responses {
    let content = [(media_type.into(), MediaType::default())].into();
    vec![(Some(StatusCode::Code(200)), Response { description: description.into(), content, ..Response::default() })]
}
