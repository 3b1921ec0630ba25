//! What a conversation has used since its count was last reset.

use axum::Json;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::cookie::{Cookie, SESSION_PREFIX};
use crate::journal::RequestTally;
use crate::model::Price;
use crate::server::App;
use crate::server::access::Requester;
use crate::server::api_error::{ApiError, ApiResult, if_stored};
use crate::server::response::Confirmation;
use crate::{Cost, Error, Runtime, Session, SessionId, Timestamp, Tokens};

#[derive(Serialize, JsonSchema)]
pub(super) struct ChatUsage {
    /// Answered model requests, those of workers included.
    total_requests: u64,
    /// It stands in for the totals while there are no requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'static str>,
    #[serde(flatten)]
    totals: Option<Totals>,
    context: ContextUse,
}

#[derive(Serialize, JsonSchema)]
struct Totals {
    tokens: TokenTotals,
    cache: CacheUse,
    cost_estimate_usd: CostEstimate,
    recent_records: Vec<UsageRecord>,
}

#[derive(Serialize, JsonSchema)]
struct TokenTotals {
    /// Without the cache's reads and writes.
    input: u64,
    output: u64,
    cache_creation: u64,
    cache_read: u64,
    total_input: u64,
}

#[derive(Serialize, JsonSchema)]
struct CacheUse {
    hit_rate_percent: f64,
    requests_with_cache_hit: u64,
    requests_with_cache_write: u64,
}

/// What is not known is null.
#[derive(Serialize, JsonSchema)]
struct CostEstimate {
    input: Option<f64>,
    output: Option<f64>,
    cache_write: Option<f64>,
    cache_read: Option<f64>,
    total: Option<f64>,
    saved_by_cache: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct UsageRecord {
    /// In RFC 3339.
    timestamp: String,
    input_tokens: u64,
    output_tokens: u64,
    cache_creation_input_tokens: u64,
    cache_read_input_tokens: u64,
    total_input_tokens: u64,
    cache_hit_rate: f64,
}

#[derive(Serialize, JsonSchema)]
struct ContextUse {
    /// The input and output of the default agent's last request.
    current_tokens: u64,
    /// Null if it is not known.
    context_window: Option<u64>,
    usage_percent: Option<f64>,
}

/// What had been used when the count was reset.
#[derive(Serialize, Deserialize)]
struct UsageMark {
    /// A session that is pruned and made again starts from nothing.
    created: Timestamp,
    requests: RequestTally,
}

pub(super) async fn usage(server: App, requester: Requester, cookie: Cookie) -> ApiResult<Json<ChatUsage>> {
    let session = required_session(&cookie)?;
    let mark = requester.own().setting(&mark_key(session.id())).await?.unwrap_or_default();
    let requests = if_stored(requests_since(&session, &mark).await)?.unwrap_or_default();
    let (current_tokens, context_window) = (requests.context_tokens(), server.context_window());
    let usage_percent = context_window.map(|window| percent(current_tokens, window));
    let price = server.agent.model_info().and_then(|model| model.price);
    Ok(Json(ChatUsage {
        total_requests: requests.count,
        message: (requests.count == 0).then_some("No requests yet."),
        totals: (requests.count > 0).then(|| totals(&requests, price)),
        context: ContextUse { current_tokens, context_window, usage_percent },
    }))
}

async fn requests_since(session: &Session, mark: &str) -> Result<RequestTally, Error> {
    let created = session.head().await?.created;
    // Format 1 marked the position and time of the last entry.
    let place = mark.split_once('@').and_then(|(position, at)| position.parse().ok().zip(at.parse().ok()));
    if let Some((position, _)) = place.filter(|(_, at)| created <= Timestamp(*at)) {
        let mut requests = RequestTally::default();
        return session.visit_entries(position, |entry| requests.push(entry)).await.map(|()| requests);
    }
    let earlier = serde_json::from_str(mark).ok().filter(|mark: &UsageMark| mark.created == created);
    Ok(session.request_tally().await?.since(&earlier.map(|mark| mark.requests).unwrap_or_default()))
}

pub(super) async fn reset_usage(requester: Requester, cookie: Cookie) -> ApiResult<Json<Confirmation>> {
    let session = required_session(&cookie)?;
    if let Some(head) = if_stored(session.head().await)? {
        let mark = UsageMark { created: head.created, requests: session.request_tally().await? };
        requester.own().set_setting(mark_key(session.id()), Some(json!(mark).to_string())).await?;
    }
    Ok(Json(Confirmation::new("Usage is counted from here.")))
}

pub(in crate::server) async fn forget_usage_reset(runtime: &Runtime, session: &SessionId) -> Result<(), Error> {
    if session.as_str().starts_with(SESSION_PREFIX) {
        runtime.set_setting(mark_key(session), None).await
    } else {
        Ok(())
    }
}

fn required_session(cookie: &Cookie) -> ApiResult<Session> {
    cookie.session().ok_or_else(|| ApiError::bad_request("there is no session cookie; send a message first"))
}

fn mark_key(session: &SessionId) -> String {
    format!("chat.usage_reset.{session}")
}

fn totals(requests: &RequestTally, price: Option<Price>) -> Totals {
    let tokens = &requests.tokens;
    Totals {
        tokens: TokenTotals {
            input: uncached(tokens),
            output: tokens.output,
            cache_creation: tokens.cache_write,
            cache_read: tokens.cached,
            total_input: tokens.input,
        },
        cache: CacheUse {
            hit_rate_percent: percent(tokens.cached, tokens.input),
            requests_with_cache_hit: requests.cache_reads,
            requests_with_cache_write: requests.cache_writes,
        },
        cost_estimate_usd: cost_shares(tokens, requests.cost().map(Cost::as_usd), price),
        recent_records: requests.recent.iter().map(|request| usage_record(request.at, &request.tokens)).collect(),
    }
}

/// A journal holds only a request's whole cost, so the total is split in the proportions of `price`.
fn cost_shares(tokens: &Tokens, total: Option<f64>, price: Option<Price>) -> CostEstimate {
    let shares = total.zip(price).map(|(total, price)| {
        let read_rate = price.cached.unwrap_or(price.input);
        let listed = [
            (uncached(tokens), price.input),
            (tokens.output, price.output),
            (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
            (tokens.cached, read_rate),
            (tokens.cached, price.input - read_rate),
        ]
        .map(|(count, rate)| count as f64 * rate);
        let sum: f64 = listed[..4].iter().sum();
        listed.map(|share| Some(if sum > 0.0 { round(total * share / sum, 6) } else { 0.0 }))
    });
    let [input, output, cache_write, cache_read, saved_by_cache] = shares.unwrap_or_default();
    CostEstimate { input, output, cache_write, cache_read, total: total.map(|total| round(total, 6)), saved_by_cache }
}

fn usage_record(at: Timestamp, tokens: &Tokens) -> UsageRecord {
    UsageRecord {
        timestamp: at.to_string(),
        input_tokens: uncached(tokens),
        output_tokens: tokens.output,
        cache_creation_input_tokens: tokens.cache_write,
        cache_read_input_tokens: tokens.cached,
        total_input_tokens: tokens.input,
        cache_hit_rate: percent(tokens.cached, tokens.input),
    }
}

fn uncached(tokens: &Tokens) -> u64 {
    tokens.input.saturating_sub(tokens.cached).saturating_sub(tokens.cache_write)
}

fn percent(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { round(100.0 * part as f64 / whole as f64, 2) }
}

fn round(value: f64, decimals: i32) -> f64 {
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_is_split_as_the_prices_are() {
        let tokens = Tokens { input: 1000, cached: 600, cache_write: 200, output: 100, reasoning: 0 };
        let price = Price { input: 3.0, output: 15.0, cached: Some(0.3), cache_write: Some(3.75) };
        // Twice what the prices would give.
        let expected = json!({
            "input": 0.0012, "output": 0.003, "cache_write": 0.0015, "cache_read": 0.00036,
            "total": 0.00606, "saved_by_cache": 0.00324,
        });
        assert_eq!(json!(cost_shares(&tokens, Some(0.00606), Some(price))), expected);
    }
}
