//! The `web_search` tool.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::Client;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::Secret;
use crate::text::shorten;
use crate::tool::{IntoTool, Tool, ToolError};
use crate::util::http::{cause, client_for, read_body, service_url};

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST_ANSWER: usize = 4 << 20;
const SHOWN_OF_A_RESULT: usize = 1500;

/// The `web_search` tool, on the Tavily API.
#[derive(Debug, Clone)]
#[must_use]
pub struct WebSearch {
    key: Secret,
    base_url: String,
    client: OnceLock<Result<Client, String>>,
}

#[derive(Deserialize, JsonSchema)]
struct SearchArguments {
    query: String,
    max_results: Option<u32>,
    topic: Option<Topic>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Topic {
    General,
    News,
    Finance,
}

#[derive(Deserialize)]
struct SearchResponse {
    answer: Option<String>,
    results: Vec<WebHit>,
}

#[derive(Deserialize)]
struct WebHit {
    url: String,
    title: Option<String>,
    content: Option<String>,
}

impl WebSearch {
    /// Searches with this Tavily API key, which people usually keep in `TAVILY_API_KEY`.
    pub fn tavily(key: impl Into<Secret>) -> Self {
        Self { key: key.into(), base_url: "https://api.tavily.com".to_owned(), client: OnceLock::new() }
    }

    /// Sends searches, and the key, to another server with the same API.
    pub fn base_url(self, base_url: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), ..self }
    }

    async fn search(&self, arguments: SearchArguments) -> Result<String, ToolError> {
        if arguments.query.trim().is_empty() {
            return Err("The query is empty.".into());
        }
        let build = || {
            let client = service_url(&self.base_url, true).and_then(|url| client_for(&url, TIMEOUT));
            client.map_err(|error| format!("The search service cannot be used: {error}."))
        };
        let client = self.client.get_or_init(build).as_ref()?;
        let request = client.post(format!("{}/search", self.base_url.trim_end_matches('/'))).json(&json!({
            "query": arguments.query,
            "max_results": arguments.max_results.unwrap_or(5).clamp(1, 20),
            "topic": arguments.topic.unwrap_or(Topic::General),
            "include_answer": true,
        }));
        let failed = |error| format!("The search failed: {}.", cause(&error));
        let response = request.bearer_auth(self.key.expose()).send().await.map_err(failed)?;
        let status = response.status();
        let (body, _) = read_body(response, LARGEST_ANSWER).await.map_err(failed)?;
        if !status.is_success() {
            let said = String::from_utf8_lossy(&body);
            return Err(format!("The search service answered {status}: {}", shorten(&Secret::mask(&said), 500)).into());
        }
        let SearchResponse { answer, results } = serde_json::from_slice(&body)
            .map_err(|error| format!("The search service's answer could not be read: {error}"))?;
        if results.is_empty() {
            return Ok("No results. Try other words.".to_owned());
        }
        let hits = results.into_iter().map(|WebHit { url, title, content }| {
            let (title, content) = (title.unwrap_or_default(), content.unwrap_or_default());
            format!("{title}\n{url}\n{}", shorten(&content, SHOWN_OF_A_RESULT))
        });
        Ok(answer.map(|answer| format!("Summary: {answer}")).into_iter().chain(hits).collect::<Vec<_>>().join("\n\n"))
    }
}

impl IntoTool for WebSearch {
    fn into_tool(self) -> Tool {
        let searcher = Arc::new(self);
        let body = move |arguments, _| {
            let searcher = searcher.clone();
            async move { searcher.search(arguments).await }
        };
        Tool::new("web_search", "Search the web.", body).read_only().external()
    }
}
