//! The `web_fetch` tool.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use encoding_rs::Encoding;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, ClientBuilder, Response, Url};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::address::{PRIVATE, PublicOnly, is_public, may_go_to_proxy};
use crate::Media;
use crate::text::shorten;
use crate::tool::{IntoTool, Output, Tool, ToolError};
use crate::toolbox::error::NOT_UTF8;
use crate::types::media::{MAX_PDF_BYTES, MediaType};
use crate::util::html;
use crate::util::http::{cause, client_builder, is_loopback, read_body};

const LARGEST_PAGE: usize = 1_000_000;
const MOST_REDIRECTS: usize = 10;
const DEFAULT_SECONDS: u64 = 30;
const MOST_SECONDS: u64 = 110;

/// The `web_fetch` tool, which reads a page as Markdown.
///
/// It refuses loopback, private and link-local addresses, judging the resolved address at every redirect. It goes
/// through the proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` name.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct WebFetch {
    allowed: Vec<String>,
    guarded: OnceLock<Result<Client, String>>,
    open: OnceLock<Result<Client, String>>,
    proxied: OnceLock<Result<Client, String>>,
}

#[derive(Deserialize, JsonSchema)]
struct FetchArguments {
    url: String,
    /// Seconds
    timeout: Option<u64>,
}

impl WebFetch {
    /// A tool for the public internet only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Also allows a private host, written as in a URL: `wiki.internal` for any port, or `127.0.0.1:8080` for one.
    pub fn allow(mut self, host: impl Into<String>) -> Self {
        self.allowed.push(host.into());
        self
    }

    async fn fetch(&self, address: &str) -> Result<Output, ToolError> {
        let invalid = |error| format!("That is not a full URL ({error}). Write it like https://example.com/page.");
        let mut url = Url::parse(address.trim()).map_err(invalid)?;
        for _ in 0..=MOST_REDIRECTS {
            let failed = |why: String| format!("Cannot fetch from {}: {why}.", url.host_str().unwrap_or("there"));
            let request = self.client_for(&url).await.map_err(failed)?.get(url.clone());
            let request = request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8");
            let response = request.send().await.map_err(|error| failed(cause(&error)))?;
            match response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) {
                Some(location) => {
                    let next = url.join(&String::from_utf8_lossy(location.as_bytes()));
                    url = next.map_err(|error| failed(format!("it redirects to an invalid URL ({error})")))?;
                }
                None => return to_output(url, response).await,
            }
        }
        Err(format!("The page redirects more than {MOST_REDIRECTS} times.").into())
    }

    async fn client_for(&self, url: &Url) -> Result<&Client, String> {
        if !["http", "https"].contains(&url.scheme()) {
            return Err("only http and https are supported".to_owned());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err("a URL may not hold a user name or password".to_owned());
        }
        let host = url.host_str().unwrap_or_default();
        let with_port = format!("{host}:{}", url.port_or_known_default().unwrap_or_default());
        let allowed =
            self.allowed.iter().any(|it| it.eq_ignore_ascii_case(host) || it.eq_ignore_ascii_case(&with_port));
        // A literal address never reaches the resolver. Parsing has already turned `127.1` into `127.0.0.1`.
        if !allowed && host.trim_matches(['[', ']']).parse().is_ok_and(|address| !is_public(address)) {
            return Err(PRIVATE.to_owned());
        }
        let build = |builder: ClientBuilder| builder.build().map_err(|error| cause(&error));
        let has_proxy = url.as_str().parse().is_ok_and(|uri| Matcher::from_env().intercept(&uri).is_some());
        let client = match (has_proxy && !is_loopback(host), allowed) {
            (true, false) if !may_go_to_proxy(url).await => return Err(PRIVATE.to_owned()),
            (true, _) => self.proxied.get_or_init(|| build(client_builder())),
            (false, true) => self.open.get_or_init(|| build(client_builder().no_proxy())),
            (false, false) => self.guarded.get_or_init(|| build(client_builder().no_proxy().dns_resolver(PublicOnly))),
        };
        client.as_ref().map_err(String::clone)
    }
}

async fn to_output(url: Url, response: Response) -> Result<Output, ToolError> {
    let status = response.status();
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let kind = kind.to_ascii_lowercase();
    let attached = status.is_success() && MediaType::ALL.iter().any(|known| kind.starts_with(known.as_str()));
    let body = read_body(response, if attached { MAX_PDF_BYTES } else { LARGEST_PAGE }).await;
    let (body, cut) = body.map_err(|error| format!("{url} broke off: {}.", cause(&error)))?;
    let details = json!({ "url": url.as_str(), "status": status.as_u16() });
    if attached {
        let whole = if cut { Err("it is larger than 20 MiB".to_owned()) } else { Ok(body) };
        let media = whole.and_then(|body| Media::from_bytes(body).map_err(|error| error.to_string()));
        let media = media.map_err(|why| format!("{url} cannot be attached: {why}"))?;
        return Ok(Output::text(format!("{url} is attached.")).attach(media).details(details));
    }
    let text = tokio::task::spawn_blocking(move || to_text(&body, &kind)).await?;
    if !status.is_success() {
        return Err(format!("{url} answered {status}.\n{}", shorten(&text.unwrap_or_default(), 500)).into());
    }
    let text = text.map_err(|why| format!("{url} cannot be read: {why}."))?;
    let ending = if cut { "\n[The page was cut at 1,000,000 bytes.]" } else { "" };
    Ok(Output::text(format!("{url}\n\n{text}{ending}")).details(details))
}

/// A body as text for a model. `kind` is the lower-case `Content-Type`.
fn to_text(body: &[u8], kind: &str) -> Result<String, String> {
    let label = kind.split(';').find_map(|part| part.trim().strip_prefix("charset="));
    let encoding = label.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let (text, _, damaged) = encoding.unwrap_or_else(|| html::guess_encoding(body)).decode(body);
    if text.contains('\0') {
        return Err(format!("it is binary ({kind})"));
    }
    let text = if kind.contains("html") { html::to_markdown(&text)? } else { text.into_owned() };
    Ok(if damaged { format!("{text}\n{NOT_UTF8}") } else { text })
}

impl IntoTool for WebFetch {
    fn into_tool(self) -> Tool {
        let fetcher = Arc::new(self);
        let body = move |FetchArguments { url, timeout }, _| {
            let (fetcher, seconds) = (fetcher.clone(), timeout.unwrap_or(DEFAULT_SECONDS).clamp(1, MOST_SECONDS));
            async move {
                let fetched = tokio::time::timeout(Duration::from_secs(seconds), fetcher.fetch(&url)).await;
                fetched.map_err(|_| format!("The page did not arrive within {seconds} s."))?
            }
        };
        Tool::new("web_fetch", "Read a web page as Markdown.", body).read_only().external()
    }
}
