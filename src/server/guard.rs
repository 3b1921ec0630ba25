//! Who may ask, and what a browser may do with the answer.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::api_error::ApiError;
use super::{App, Server, Token};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
    trusted-types 'none'";

pub(super) async fn check(server: App, request: Request, next: Next) -> Response {
    let verdict = match &server.token {
        Some(_) if is_public(request.uri().path()) => Ok(()),
        Some(token) => check_token(request.headers(), token),
        None => check_site(&server, &request),
    };
    let mut response = match verdict {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Whether a path says nothing of any session. The page that asks for the token is one.
pub(super) fn is_public(path: &str) -> bool {
    matches!(path, "/" | "/health" | "/openapi.json") || path.starts_with("/ui/")
}

fn check_token(headers: &HeaderMap, token: &Token) -> Result<(), ApiError> {
    let credentials = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
    if given.is_some_and(|given| token.matches(given)) {
        return Ok(());
    }
    Err(ApiError::new(StatusCode::UNAUTHORIZED, "send the server's token as `Authorization: Bearer TOKEN`"))
}

/// With no token, any page in the user's browser can reach the server: directly, which shows in `Origin`, or by
/// pointing its own name at loopback, which shows in `Host`.
fn check_site(server: &Server, request: &Request) -> Result<(), ApiError> {
    let is_listed = |site: &Authority| {
        server.hosts.iter().any(|host| [site.as_str(), site.host()].iter().any(|name| host.eq_ignore_ascii_case(name)))
    };
    let refuse = |header| {
        let advice = "use the server's own address on this machine, or give it a token";
        ApiError::new(StatusCode::FORBIDDEN, format!("the request's {header} is foreign; {advice}"))
    };
    let host = match request.headers().get(header::HOST) {
        Some(host) => Authority::try_from(host.as_bytes()).ok(),
        None => request.uri().authority().cloned(),
    };
    let host = host
        .filter(|host| crate::util::http::is_loopback(host.host()) || is_listed(host))
        .ok_or_else(|| refuse("Host"))?;
    let Some(origin) = request.headers().get(header::ORIGIN) else { return Ok(()) };
    let origin = Uri::try_from(origin.as_bytes()).ok().and_then(|origin| origin.into_parts().authority);
    if origin.is_some_and(|origin| origin == host || is_listed(&origin)) { Ok(()) } else { Err(refuse("Origin")) }
}
