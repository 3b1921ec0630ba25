//! Tells what a failed attempt means. The body decides before the status, which providers use loosely.

use std::fmt;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{ModelError, ModelErrorKind};
use crate::Secret;
use crate::text::shorten;

const MAX_MESSAGE_BYTES: usize = 2000;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size_error",
    "prompt is too long",
    "maximum context length",
    "exceeds the context window",
    "exceed context limit",
    "reduce the length of the messages",
    "exceeded max context length",
    "exceeded model token limit",
    "longer than the model's context length",
    "context size has been exceeded",
    "input token count",
    "number of tokens allowed",
    "range of input length",
    "too large to process",
];
/// What comes just before the window's size in a message about an overflow.
const BEFORE_WINDOW: &[&str] =
    &["maximum context length is ", "tokens > ", "tokens allowed (", "tokens allowed ", "context length (", "limit: "];
const NO_CREDIT: &[&str] = &[
    "insufficient_quota",
    "billing_hard_limit_reached",
    "credit_balance_exhausted",
    "spend_limit_exceeded",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "spend_limit_reached",
    "billing_error",
    "credit balance is too low",
    "api usage limits",
    "exceeded_current_quota_error",
];
/// Lasting faults that llama.cpp reports as 500.
const LASTING: &[&str] = &["json.exception", "failed to parse tool call", "is not supported", "not_supported_error"];
/// The codes that mean a bad request when an error comes inside a stream, where there is no status.
const BAD_REQUEST: &[&str] = &[
    "invalid_",
    "authentication_error",
    "permission_",
    "not_found",
    "request_too_large",
    "_policy",
    "image",
    "data_residency",
];
const THROTTLED: &[&str] = &["rate_limit", "overloaded", "resource_exhausted"];
const MEDIA: &[&str] = &["image", "pdf", "document", "media", "mime", "multimodal", "vision", "file_data", "file_uri"];
/// Ordinary words that have one of those inside them.
const NOT_MEDIA: &[&str] = &["immediate", "intermediate", "documentation", "provision", "revision", "division"];
const STALE_REASONING: &[&str] = &[
    "bound to a different conversation",
    "invalid `signature`",
    "blocks in the latest assistant message cannot be modified",
    "invalid_encrypted_content",
    "thought signature is not valid",
    "corrupted thought signature",
];

/// One failed attempt.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) kind: ModelErrorKind,
    pub(super) message: String,
    /// How long the provider asked us to wait.
    pub(super) wait: Option<Duration>,
    /// The provider has too much to do, so every session should hold back.
    pub(super) throttled: bool,
    /// An attachment is to blame, if the request had any.
    pub(super) blames_media: bool,
    /// The provider will not take its own earlier reasoning back.
    pub(super) blames_reasoning: bool,
}

impl Fault {
    fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        // Masked before it is cut, or half a key could be left.
        let message = shorten(&Secret::mask(&message.to_string()), MAX_MESSAGE_BYTES).into_owned();
        Self { kind, message, wait: None, throttled: false, blames_media: false, blames_reasoning: false }
    }

    pub(super) fn transient(message: impl fmt::Display) -> Self {
        Self::new(ModelErrorKind::Transient, message)
    }

    pub(super) fn permanent(message: impl fmt::Display) -> Self {
        Self::new(ModelErrorKind::Permanent, message)
    }

    pub(super) fn too_large(what: &str, limit: usize) -> Self {
        Self::permanent(format_args!("the {what} is larger than the limit of {} MiB", limit >> 20))
    }

    /// A reply or event that is not what the wire format promises.
    pub(super) fn malformed(error: impl fmt::Display, text: &str) -> Self {
        let text = Secret::mask(text.trim());
        Self::transient(format_args!("the reply could not be read ({error}): {}", shorten(&text, 200)))
    }

    /// A response whose status is not success.
    pub(super) fn of_response(status: u16, headers: &HeaderMap, body: &str) -> Self {
        if (300..400).contains(&status) {
            return Self::permanent(format_args!(
                "HTTP {status}: redirects are not followed, to keep the key safe; set the base URL to the final address"
            ));
        }
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let wait = header("retry-after-ms").and_then(|text| seconds(text).map(|wait| wait / 1000)).or_else(|| {
            let text = header("retry-after")?;
            seconds(text).or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
        });
        let should_retry = header("x-should-retry").and_then(|text| text.parse().ok());
        Self::classify(Some(status), wait, should_retry, body)
    }

    /// An error that came under HTTP 200.
    pub(super) fn of_body(body: &str) -> Self {
        Self::classify(None, None, None, body)
    }

    fn classify(http_status: Option<u16>, wait: Option<Duration>, should_retry: Option<bool>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let root = json.get(0).unwrap_or(&json);
        let error = root.get("error").filter(|error| !error.is_null()).unwrap_or(root);
        let said = [&error["message"], error, &root["detail"]].into_iter().find_map(Value::as_str);
        let mut said = said.unwrap_or(body).trim().to_owned();
        // OpenRouter passes on the words of the provider behind it here.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            said = format!("{said}: {upstream}");
        }
        let codes = [&error["code"], &error["type"], &error["status"], &error["details"]["error_code"]];
        let codes: Vec<&str> = codes.into_iter().filter_map(Value::as_str).filter(|code| *code != "error").collect();
        let (code_text, text) = (codes.join(" ").to_lowercase(), format!("{} {said}", codes.join(" ")).to_lowercase());
        let mentions = |signs: &[&str]| signs.iter().any(|sign| text.contains(sign));
        let coded = |signs: &[&str]| signs.iter().any(|sign| code_text.contains(sign));

        let stated = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let stated = stated.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        let status = http_status.or(stated).unwrap_or(if coded(BAD_REQUEST) { 400 } else { 500 });
        let details = || error["details"].as_array().into_iter().flatten();
        let wait =
            wait.or_else(|| details().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)));
        let daily_quota = details()
            .flat_map(|detail| detail["violations"].as_array().into_iter().flatten())
            .any(|violation| violation["quotaId"].as_str().is_some_and(|quota| quota.contains("PerDay")));

        let kind = if status != 429 && mentions(OVERFLOW) {
            ModelErrorKind::Overflow { window: error["n_ctx"].as_u64().or_else(|| window_in(&text)) }
        } else if status == 413 || coded(&["request_too_large"]) {
            ModelErrorKind::Overflow { window: None }
        } else if daily_quota || mentions(NO_CREDIT) || (status == 500 && mentions(LASTING)) {
            ModelErrorKind::Permanent
        } else if should_retry.unwrap_or(match status {
            402 => wait.is_some(),
            501 | 505 => false,
            _ => matches!(status, 408 | 409 | 429 | 500..),
        }) {
            ModelErrorKind::Transient
        } else {
            ModelErrorKind::Permanent
        };

        let label = match (http_status, codes.first()) {
            (Some(status), Some(code)) => format!("HTTP {status} {code}"),
            (Some(status), None) => format!("HTTP {status}"),
            (None, code) => code.unwrap_or(&"error").to_string(),
        };
        let bad_request = kind == ModelErrorKind::Permanent && matches!(status, 400 | 415 | 422 | 500);
        Self {
            wait,
            throttled: matches!(status, 429 | 529) || coded(THROTTLED) || wait.is_some(),
            blames_media: status == 413
                || (bad_request && mentions_media(&text))
                || (status == 404 && mentions(&["image input"])),
            blames_reasoning: bad_request && mentions(STALE_REASONING),
            ..Self::new(kind, if said.is_empty() { label } else { format!("{label}: {said}") })
        }
    }

    pub(super) fn with_note(self, note: impl fmt::Display) -> Self {
        Self { message: format!("{} ({note})", self.message), ..self }
    }

    pub(super) fn into_error(self, source: &str) -> ModelError {
        ModelError::new(self.kind, format_args!("{source}: {}", self.message))
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

fn window_in(message: &str) -> Option<u64> {
    BEFORE_WINDOW.iter().find_map(|lead| {
        let (_, rest) = message.split_once(lead)?;
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
        // In "limit: 1000 + 500 > 1200" the first number is the prompt's size.
        let digits = if rest.starts_with(" +") { rest.split_once("> ")?.1.split([',', ' ']).next()? } else { digits };
        digits.replace(',', "").parse().ok().filter(|window| *window > 0)
    })
}

fn mentions_media(lowercase: &str) -> bool {
    let plain = NOT_MEDIA.iter().fold(lowercase.to_owned(), |text, word| text.replace(word, ""));
    MEDIA.iter().any(|sign| plain.contains(sign))
}

#[cfg(test)]
mod tests;
