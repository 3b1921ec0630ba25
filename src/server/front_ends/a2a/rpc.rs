//! The JSON-RPC around A2A's methods.

use std::convert::Infallible;

use aide::OperationInput;
use aide::generate::GenContext;
use aide::openapi::Operation;
use aide::operation::ParamLocation::Header;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Error;
use crate::a2a::wire::{VERSION, VERSION_HEADER};
use crate::server::api_error::{ApiError, ApiResult};
use crate::server::extract::JsonBody;
use crate::server::openapi::add_text_parameter;
use crate::server::streams::EventStream;

/// JSON-RPC's error codes, and those that A2A adds.
pub(super) mod code {
    pub(crate) use crate::a2a::wire::code::INTERNAL;

    pub(crate) const PARSE: i64 = -32700;
    pub(crate) const INVALID_REQUEST: i64 = -32600;
    pub(crate) const NO_METHOD: i64 = -32601;
    pub(crate) const INVALID_PARAMS: i64 = -32602;
    pub(crate) const NO_TASK: i64 = -32001;
    pub(crate) const NOT_CANCELABLE: i64 = -32002;
    pub(crate) const NO_PUSH: i64 = -32003;
    pub(crate) const UNSUPPORTED: i64 = -32004;
    pub(crate) const VERSION: i64 = -32009;
}

pub(super) type RpcResult<T> = Result<T, RpcFault>;

#[derive(Deserialize, JsonSchema)]
pub(super) struct RpcRequest {
    /// `2.0`.
    jsonrpc: String,
    #[serde(default)]
    pub(super) id: Value,
    /// Such as `SendMessage`.
    pub(super) method: String,
    #[serde(default)]
    pub(super) params: Value,
}

impl RpcRequest {
    pub(super) fn read(body: ApiResult<JsonBody<Self>>) -> RpcResult<Self> {
        let JsonBody(request) = body.map_err(|error| match error.status {
            StatusCode::BAD_REQUEST => RpcFault::Rpc(code::PARSE, error.error),
            StatusCode::UNPROCESSABLE_ENTITY => RpcFault::Rpc(code::INVALID_REQUEST, error.error),
            _ => RpcFault::Http(error),
        })?;
        if request.jsonrpc != "2.0" || request.id.is_object() || request.id.is_array() {
            return Err(RpcFault::new(code::INVALID_REQUEST, "this is not a request of JSON-RPC 2.0"));
        }
        Ok(request)
    }
}

pub(super) struct VersionHeader(String);

impl VersionHeader {
    pub(super) fn check(&self) -> RpcResult<()> {
        if self.0.trim().split('.').take(2).eq(VERSION.split('.')) {
            return Ok(());
        }
        let advice = format!("this server speaks only A2A {VERSION}; send the header `A2A-Version: {VERSION}`");
        Err(RpcFault::Rpc(code::VERSION, advice))
    }
}

impl<S: Sync> FromRequestParts<S> for VersionHeader {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self(parts.headers.get(VERSION_HEADER).and_then(|it| it.to_str().ok()).unwrap_or_default().to_owned()))
    }
}

impl OperationInput for VersionHeader {
    fn operation_input(context: &mut GenContext, operation: &mut Operation) {
        add_text_parameter(context, operation, Header, "A2A-Version", "It must be `1.0`.");
    }
}

pub(super) enum RpcAnswer {
    Result(Value),
    Events(EventStream),
}

pub(super) enum RpcFault {
    Rpc(i64, String),
    /// What A2A leaves to HTTP: access, budgets, load and outages.
    Http(ApiError),
}

impl RpcFault {
    pub(super) fn new(code: i64, message: impl std::fmt::Display) -> Self {
        Self::Rpc(code, crate::text::excerpt(&message.to_string(), 800))
    }

    pub(super) fn no_push() -> Self {
        Self::new(code::NO_PUSH, "this server sends no push notifications; subscribe to the task, or poll it")
    }
}

impl From<ApiError> for RpcFault {
    fn from(error: ApiError) -> Self {
        match error.status {
            StatusCode::NOT_FOUND => Self::Rpc(code::NO_TASK, error.error),
            StatusCode::BAD_REQUEST => Self::Rpc(code::INVALID_PARAMS, error.error),
            StatusCode::CONFLICT => Self::Rpc(code::UNSUPPORTED, error.error),
            _ => Self::Http(error),
        }
    }
}

impl From<Error> for RpcFault {
    fn from(error: Error) -> Self {
        ApiError::from(error).into()
    }
}

pub(super) fn params<T: DeserializeOwned>(params: Value) -> RpcResult<T> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_json::from_value(params).map_err(|error| RpcFault::new(code::INVALID_PARAMS, error))
}

pub(super) fn result(id: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "result": result })
}

pub(super) fn error(id: &Value, code: i64, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}
