//! Which pages in a browser may ask, and what a browser may do with the answer.

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::api_error::ApiError;
use super::auth::bearer_token;
use super::{App, Server};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types worker";

pub(super) async fn check(server: App, mut request: Request, next: Next) -> Response {
    let origin = request.headers().get(header::ORIGIN);
    let cors_origin = origin.filter(|origin| server.cors_origins.iter().any(|listed| *origin == listed)).cloned();
    let is_preflight =
        request.method() == Method::OPTIONS && request.headers().contains_key(header::ACCESS_CONTROL_REQUEST_METHOD);
    let mut response = match check_site(&server, &request, cors_origin.is_some()) {
        Err(error) => error.into_response(),
        Ok(()) if is_preflight && cors_origin.is_some() => preflight(request.headers()),
        Ok(()) => {
            request.extensions_mut().insert(server.0.clone());
            next.run(request).await
        }
    };
    let (status, headers) = (response.status(), response.headers_mut());
    if status == StatusCode::UNAUTHORIZED {
        headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    if !server.cors_origins.is_empty() {
        headers.append(header::VARY, HeaderValue::from_static("Origin"));
    }
    if let Some(origin) = cors_origin {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        headers.insert(
            header::ACCESS_CONTROL_EXPOSE_HEADERS,
            HeaderValue::from_static("Retry-After, X-Session-Id, X-Should-Retry"),
        );
    }
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

/// A listed origin may send any header, since a host's authenticator may read any.
fn preflight(request: &HeaderMap) -> Response {
    let asked = request.get(header::ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let allowed = [
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, PUT, DELETE")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, asked.unwrap_or(HeaderValue::from_static("Authorization"))),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600")),
    ];
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// Any page in a user's browser can reach the server: directly, which shows in `Origin`, or by pointing its own name at
/// loopback, which shows in `Host`. A browser adds cookies to such a request by itself, but never a bearer token.
fn check_site(server: &Server, request: &Request, is_cors_origin: bool) -> Result<(), ApiError> {
    let headers = request.headers();
    let is_open = match &server.authenticator {
        None if server.token.is_some() => return Ok(()),
        None => true,
        Some(_) if bearer_token(headers).is_some() => return Ok(()),
        // A proxy may have changed `Host`.
        Some(_) if headers.get("sec-fetch-site").is_some_and(|site| site == "same-origin") => return Ok(()),
        Some(_) => false,
    };
    let is_listed = |site: &Authority| {
        server.hosts.iter().any(|host| [site.as_str(), site.host()].iter().any(|name| host.eq_ignore_ascii_case(name)))
    };
    let refuse = |header| {
        let advice = match is_open {
            true => "use the server's own address on this machine, or give it a token",
            false => "list it among the server's CORS origins",
        };
        ApiError::forbidden(format!("the request's {header} is foreign; {advice}"))
    };
    let host = match headers.get(header::HOST) {
        Some(host) => Authority::try_from(host.as_bytes()).ok(),
        None => request.uri().authority().cloned(),
    };
    if is_open && !host.as_ref().is_some_and(|host| crate::util::http::is_loopback(host.host()) || is_listed(host)) {
        return Err(refuse("Host"));
    }
    let Some(origin) = headers.get(header::ORIGIN).filter(|_| !is_cors_origin) else { return Ok(()) };
    let origin = Uri::try_from(origin.as_bytes()).ok().and_then(|origin| origin.into_parts().authority);
    let is_own = origin.is_some_and(|origin| is_listed(&origin) || Some(origin) == host);
    if is_own { Ok(()) } else { Err(refuse("Origin")) }
}
