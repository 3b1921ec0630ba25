//! A router that writes its own OpenAPI spec.

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::handler::Handler;
use axum::http::header;
use axum::routing::{MethodFilter, get, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::api_error::ApiError;
use super::guard::is_public;
use super::{App, Server};

/// An argument or result of a handler.
pub(super) trait Describe {
    /// Adds what it takes from the request or gives to the response.
    fn describe(_: &mut Operation<'_>) {}
}

impl Describe for App {}

/// A handler whose arguments and result describe themselves. `T` is as in axum's [`Handler`].
pub(super) trait Signature<T> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! signature {
    ($($argument:ident)*) => {
        impl<F, R, M, $($argument: Describe),*> Signature<(M, $($argument,)*)> for F
        where
            F: Fn($($argument),*) -> R,
            R: Future<Output: Describe>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                R::Output::describe(operation);
            }
        }
    };
}

signature!();
signature!(A);
signature!(A B);
signature!(A B C);
signature!(A B C D);
signature!(A B C D E);

/// One method on one path, as it is being described.
pub(super) struct Operation<'a> {
    schemas: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    spec: Value,
}

impl Operation<'_> {
    pub(super) fn schema<T: JsonSchema>(&mut self) -> Value {
        self.schemas.subschema_for::<T>().to_value()
    }

    /// Each field of `T` as a parameter.
    pub(super) fn fields<T: JsonSchema>(&mut self, place: &str) {
        let object = T::json_schema(self.schemas).to_value();
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let required = object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            self.parameters.push(json!({ "in": place, "name": name, "required": required, "schema": schema }));
        }
    }

    /// An optional parameter that is text.
    pub(super) fn text(&mut self, place: &str, name: &str, description: &str) {
        let schema = json!({ "type": "string" });
        self.parameters.push(json!({ "in": place, "name": name, "description": description, "schema": schema }));
    }

    pub(super) fn body(&mut self, media_type: &str, schema: Value) {
        self.spec["requestBody"] = json!({ "required": true, "content": { media_type: { "schema": schema } } });
    }

    pub(super) fn response(&mut self, status: &str, description: &str, media_type: &str, schema: Value) {
        self.spec["responses"][status] =
            json!({ "description": description, "content": { media_type: { "schema": schema } } });
    }
}

/// The API's routes so far, and their spec.
pub(super) struct Routes {
    router: Router<Arc<Server>>,
    schemas: SchemaGenerator,
    paths: Value,
    tag: &'static str,
}

impl Routes {
    pub(super) fn new() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
        Self { router: Router::new(), schemas: settings.into_generator(), paths: json!({}), tag: "" }
    }

    /// Files the routes that follow under `tag`.
    pub(super) fn section(self, tag: &'static str) -> Self {
        Self { tag, ..self }
    }

    pub(super) fn get<H, T: 'static>(self, path: &str, handler: H, summary: &str) -> Self
    where
        H: Handler<T, Arc<Server>> + Signature<T>,
    {
        self.add(("get", MethodFilter::GET), path, handler, summary)
    }

    pub(super) fn post<H, T: 'static>(self, path: &str, handler: H, summary: &str) -> Self
    where
        H: Handler<T, Arc<Server>> + Signature<T>,
    {
        self.add(("post", MethodFilter::POST), path, handler, summary)
    }

    pub(super) fn delete<H, T: 'static>(self, path: &str, handler: H, summary: &str) -> Self
    where
        H: Handler<T, Arc<Server>> + Signature<T>,
    {
        self.add(("delete", MethodFilter::DELETE), path, handler, summary)
    }

    fn add<H, T: 'static>(mut self, method: (&str, MethodFilter), path: &str, handler: H, summary: &str) -> Self
    where
        H: Handler<T, Arc<Server>> + Signature<T>,
    {
        let words = path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !["", "api"].contains(word));
        let id = [method.0].into_iter().chain(words).collect::<Vec<_>>().join("_");
        let spec = json!({ "operationId": id, "summary": summary, "tags": [self.tag] });
        let mut operation = Operation { schemas: &mut self.schemas, parameters: Vec::new(), spec };
        H::describe(&mut operation);
        let error = operation.schema::<ApiError>();
        operation.response("default", "A refusal or a fault.", "application/json", error);
        let Operation { parameters, mut spec, .. } = operation;
        spec["parameters"] = parameters.into();
        // The empty choice is a server that has no token.
        spec["security"] = if is_public(path) { json!([]) } else { json!([{ "token": [] }, {}]) };
        self.paths[path][method.0] = spec;
        Self { router: self.router.route(path, on(method.1, handler)), ..self }
    }

    /// The router, which also serves the spec at `/openapi.json`.
    pub(super) fn finish(mut self) -> Router<Arc<Server>> {
        let spec = json!({
            "openapi": "3.1.0",
            "info": { "title": "greenroom", "version": env!("CARGO_PKG_VERSION") },
            "servers": [{ "url": "." }],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            },
        });
        let response = ([(header::CONTENT_TYPE, "application/json")], Bytes::from(spec.to_string()));
        self.router.route("/openapi.json", get(move || std::future::ready(response.clone())))
    }
}
