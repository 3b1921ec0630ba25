//! What a conversation has used since its count was last reset.

use axum::Json;
use schemars::JsonSchema;
use serde::Serialize;

use super::cookie::{Cookie, SESSION_PREFIX};
use crate::journal::{Entry, TurnRecord};
use crate::model::Price;
use crate::server::api_error::{ApiError, ApiResult, if_stored};
use crate::server::response::Confirmation;
use crate::server::{App, Server};
use crate::{Error, Runtime, Session, SessionId, Timestamp, Tokens};

const RECENT_RECORDS: usize = 5;
/// Chat clients need an estimate even where the price is not known.
const ASSUMED_PRICE: Price = Price { input: 3.0, output: 15.0, cached: Some(0.3), cache_write: Some(3.75) };

#[derive(Serialize, JsonSchema)]
pub(super) struct ChatUsage {
    /// Answered model requests, those of workers included.
    total_requests: usize,
    /// It stands in for the totals while there are no requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'static str>,
    #[serde(flatten)]
    totals: Option<Totals>,
    context: ContextUse,
}

#[derive(Default, Serialize, JsonSchema)]
struct Totals {
    tokens: TokenTotals,
    cache: CacheUse,
    cost_estimate_usd: CostEstimate,
    recent_records: Vec<UsageRecord>,
}

#[derive(Default, Serialize, JsonSchema)]
struct TokenTotals {
    /// Without the cache's reads and writes.
    input: u64,
    output: u64,
    cache_creation: u64,
    cache_read: u64,
    total_input: u64,
}

#[derive(Default, Serialize, JsonSchema)]
struct CacheUse {
    hit_rate_percent: f64,
    requests_with_cache_hit: usize,
    requests_with_cache_write: usize,
}

#[derive(Default, Serialize, JsonSchema)]
struct CostEstimate {
    input: f64,
    output: f64,
    cache_write: f64,
    cache_read: f64,
    total: f64,
    saved_by_cache: f64,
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
    context_window: u64,
    usage_percent: f64,
}

pub(super) async fn usage(server: App, cookie: Cookie) -> ApiResult<Json<ChatUsage>> {
    let session = required_session(&server, &cookie)?;
    let entries = if_stored(session.entries().await)?.unwrap_or_default();
    let mark = server.runtime.setting(&mark_key(session.id())).await?;
    let is_mark = |entry: &Entry| mark.as_deref() == Some(&mark_of(entry));
    let counted = entries.rsplit(|entry| is_mark(entry)).next().unwrap_or_default();
    let requests: Vec<_> = counted.iter().filter_map(|entry| Some((&**entry, entry.event.record()?))).collect();

    let last = requests.iter().rfind(|(entry, _)| entry.member.is_root()).map(|(_, record)| record.tokens);
    let current_tokens = last.map_or(0, |tokens| tokens.input.saturating_add(tokens.output));
    let context_window = server.context_window();
    let price = server.agent.definition().model_info().and_then(|model| model.price).unwrap_or(ASSUMED_PRICE);
    Ok(Json(ChatUsage {
        total_requests: requests.len(),
        message: requests.is_empty().then_some("No requests yet."),
        totals: (!requests.is_empty()).then(|| totals(&requests, price)),
        context: ContextUse { current_tokens, context_window, usage_percent: percent(current_tokens, context_window) },
    }))
}

pub(super) async fn reset_usage(server: App, cookie: Cookie) -> ApiResult<Json<Confirmation>> {
    let session = required_session(&server, &cookie)?;
    if let Some(last) = if_stored(session.entries().await)?.unwrap_or_default().last() {
        server.runtime.set_setting(mark_key(session.id()), Some(mark_of(last))).await?;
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

fn required_session(server: &Server, cookie: &Cookie) -> ApiResult<Session> {
    cookie.session(server).ok_or_else(|| ApiError::bad_request("there is no session cookie; send a message first"))
}

fn mark_key(session: &SessionId) -> String {
    format!("chat.usage_reset.{session}")
}

/// The time is part of it, since a session that is pruned and made again has the same positions.
fn mark_of(entry: &Entry) -> String {
    format!("{}@{}", entry.position, entry.at.0)
}

fn totals(requests: &[(&Entry, &TurnRecord)], price: Price) -> Totals {
    let sum = |count: fn(&Tokens) -> u64| requests.iter().map(|(_, it)| count(&it.tokens)).fold(0, u64::saturating_add);
    let having = |count: fn(&Tokens) -> u64| requests.iter().filter(|(_, it)| count(&it.tokens) > 0).count();
    let shares: Vec<_> = requests.iter().map(|(_, record)| cost_shares(record, price)).collect();
    let dollars = |share: fn(&CostEstimate) -> f64| round(shares.iter().map(share).sum(), 6);
    let recent = &requests[requests.len().saturating_sub(RECENT_RECORDS)..];
    Totals {
        tokens: TokenTotals {
            input: sum(uncached),
            output: sum(|tokens| tokens.output),
            cache_creation: sum(|tokens| tokens.cache_write),
            cache_read: sum(|tokens| tokens.cached),
            total_input: sum(|tokens| tokens.input),
        },
        cache: CacheUse {
            hit_rate_percent: percent(sum(|tokens| tokens.cached), sum(|tokens| tokens.input)),
            requests_with_cache_hit: having(|tokens| tokens.cached),
            requests_with_cache_write: having(|tokens| tokens.cache_write),
        },
        cost_estimate_usd: CostEstimate {
            input: dollars(|cost| cost.input),
            output: dollars(|cost| cost.output),
            cache_write: dollars(|cost| cost.cache_write),
            cache_read: dollars(|cost| cost.cache_read),
            total: dollars(|cost| cost.total),
            saved_by_cache: dollars(|cost| cost.saved_by_cache),
        },
        recent_records: recent.iter().map(|(entry, record)| usage_record(entry.at, &record.tokens)).collect(),
    }
}

/// A journal holds only a request's whole cost, so that is split in the proportions of `price`.
fn cost_shares(record: &TurnRecord, price: Price) -> CostEstimate {
    let (tokens, read_rate) = (&record.tokens, price.cached.unwrap_or(price.input));
    let listed = [
        (uncached(tokens), price.input),
        (tokens.output, price.output),
        (tokens.cache_write, price.cache_write.unwrap_or(price.input)),
        (tokens.cached, read_rate),
        (tokens.cached, price.input - read_rate),
    ]
    .map(|(count, rate)| count as f64 * rate / 1e6);
    let estimate: f64 = listed[..4].iter().sum();
    let total = record.cost.map_or(estimate, |cost| cost.as_usd());
    let scale = if estimate > 0.0 { total / estimate } else { 0.0 };
    let [input, output, cache_write, cache_read, saved_by_cache] = listed.map(|share| share * scale);
    CostEstimate { input, output, cache_write, cache_read, total, saved_by_cache }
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
