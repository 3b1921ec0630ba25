//! Tells what a failed attempt means. The body decides before the status, which providers use loosely.

mod wording;

use std::fmt;
use std::time::{Duration, SystemTime};

use reqwest::header::HeaderMap;
use serde_json::Value;
pub(super) use wording::Remedy;
use wording::has_any;

use super::{ModelError, ModelErrorKind};
use crate::Secret;
use crate::text::shorten;

const MAX_MESSAGE_BYTES: usize = 2000;

/// One failed attempt.
#[derive(Debug)]
pub(super) struct Fault {
    pub(super) kind: ModelErrorKind,
    pub(super) message: String,
    /// How long the provider asked us to wait.
    pub(super) wait: Option<Duration>,
    /// What this request is short of, which others may have got.
    pub(super) shortage: Option<Shortage>,
    /// An attachment is to blame, if the request had any.
    pub(super) blames_media: bool,
    pub(super) remedy: Option<Remedy>,
    /// The request was called invalid, in words that are not known here.
    pub(super) unexplained: bool,
    /// The tokens that a minute allows, if the request was refused although none of them were used.
    pub(super) unused_rate: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Shortage {
    /// The provider has too much to do, so every session should hold back.
    Rate,
    /// This process can open no more connections.
    Descriptors,
}

impl Fault {
    pub(super) fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        // Masked before it is cut, or half a key could be left.
        let message = shorten(&Secret::mask(&message.to_string()), MAX_MESSAGE_BYTES).into_owned();
        Self {
            kind,
            message,
            wait: None,
            shortage: None,
            blames_media: false,
            remedy: None,
            unexplained: false,
            unused_rate: None,
        }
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

    /// A reply or event that is not what the wire format promises. The server would only send the like again.
    pub(super) fn malformed(error: impl fmt::Display, text: &str) -> Self {
        let text = Secret::mask(text.trim());
        let error = error.to_string();
        let error = Secret::mask(&error);
        Self::permanent(format_args!("the reply could not be read ({}): {}", shorten(&error, 200), shorten(&text, 200)))
    }

    /// A reply or event that was cut or garbled on its way, which another attempt may be spared.
    pub(super) fn damaged(error: impl fmt::Display, text: &str) -> Self {
        Self { kind: ModelErrorKind::Transient, ..Self::malformed(error, text) }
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
        // Mistral refuses a request that is larger than a minute's tokens like any other, but with all of them left.
        let rate = header("x-ratelimit-limit-tokens-minute").filter(|_| status == 429);
        let untouched = rate.filter(|_| rate == header("x-ratelimit-remaining-tokens-minute"));
        let unused_rate = untouched.and_then(|rate| rate.parse().ok()).filter(|rate| *rate > 0);
        Self { unused_rate, ..Self::classify(Some(status), wait, should_retry, body) }
    }

    /// An error that came under HTTP 200.
    pub(super) fn of_body(body: &str) -> Self {
        Self::classify(None, None, None, body)
    }

    fn classify(http_status: Option<u16>, wait: Option<Duration>, should_retry: Option<bool>, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let root = json.get(0).unwrap_or(&json);
        let error = root.get("error").filter(|error| !error.is_null()).unwrap_or(root);
        let said = [&error["message"], error, &root["detail"], &root["Message"]].into_iter().find_map(Value::as_str);
        let mut said = said.unwrap_or(body).trim().to_owned();
        // OpenRouter passes on the words of the provider behind it here.
        if let Some(upstream) = error["metadata"]["raw"].as_str() {
            said = format!("{said}: {upstream}");
        }
        let codes = [&error["code"], &error["type"], &error["status"], &error["details"]["error_code"]];
        let codes: Vec<&str> = codes.into_iter().filter_map(Value::as_str).filter(|code| *code != "error").collect();
        let (code_text, text) = (codes.join(" ").to_lowercase(), format!("{} {said}", codes.join(" ")).to_lowercase());
        let (mentions, coded) = (|signs| has_any(&text, signs), |signs| has_any(&code_text, signs));

        let stated = error["code"].as_u64().or_else(|| error["code"].as_str()?.parse().ok());
        let stated = stated.and_then(|code| u16::try_from(code).ok()).filter(|code| (400..600).contains(code));
        let status = http_status.or(stated).unwrap_or(if coded(wording::BAD_REQUEST) { 400 } else { 500 });
        // The words may be an echo of the request, so they count only where no status says more.
        let is_limited = status == 429
            || coded(wording::RATE_LIMIT)
            || (matches!(status, 400 | 403 | 500) && mentions(wording::RATE_LIMIT));
        let details = || error["details"].as_array().into_iter().flatten();
        let wait =
            wait.or_else(|| details().find_map(|detail| seconds(detail["retryDelay"].as_str()?.strip_suffix('s')?)));
        let daily_quota = details()
            .flat_map(|detail| detail["violations"].as_array().into_iter().flatten())
            .any(|violation| violation["quotaId"].as_str().is_some_and(|quota| quota.contains("PerDay")));

        let is_refused = matches!(status, 400 | 415 | 422 | 500) && !is_limited;
        // A slip comes with the model's own text, which may hold any of the words below.
        let is_slip = mentions(wording::SLIP);
        let is_too_large = if is_limited { wording::is_over_the_rate(&text) } else { mentions(wording::OVERFLOW) };
        let remedy = wording::remedy_in(&text).filter(|_| is_refused && !is_slip);

        let kind = if is_slip {
            ModelErrorKind::Transient
        } else if status == 413 || coded(&["request_too_large"]) || is_too_large {
            // The limit in a 413 is one of bytes, unless it says otherwise.
            let named = wording::window_in(&text).filter(|_| status != 413 || text.contains("token"));
            ModelErrorKind::Overflow { window: error["n_ctx"].as_u64().or(named) }
        } else if daily_quota
            || remedy.is_some()
            || mentions(wording::NO_CREDIT)
            || (status == 500 && mentions(wording::LASTING))
        {
            ModelErrorKind::Permanent
        } else if should_retry.unwrap_or(match status {
            402 => wait.is_some(),
            501 | 505 => false,
            _ => is_limited || matches!(status, 408 | 409 | 500..),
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
        let is_invalid = kind == ModelErrorKind::Permanent && is_refused;
        let wait = wait.or_else(|| wording::wait_in(&text).filter(|_| !is_slip));
        let is_busy = is_limited || status == 529 || coded(wording::BUSY) || wait.is_some();
        Self {
            wait,
            shortage: (is_busy && !is_slip).then_some(Shortage::Rate),
            blames_media: (status == 413 && kind == ModelErrorKind::Overflow { window: None })
                || (is_invalid && (wording::mentions_media(&text) || mentions(&["payload size"])))
                || (status == 404 && mentions(&["image input"])),
            remedy,
            unexplained: is_invalid && !mentions(wording::EXPLAINED) && !mentions(wording::NO_CREDIT),
            ..Self::new(kind, if said.is_empty() { label } else { format!("{label}: {said}") })
        }
    }

    pub(super) fn with_note(self, note: impl fmt::Display) -> Self {
        Self { message: format!("{} ({note})", self.message), ..self }
    }

    pub(super) fn into_error(self, source: &str) -> ModelError {
        let error = ModelError::new(self.kind, format_args!("{source}: {}", self.message));
        ModelError { retry_after: self.wait, unexplained: self.unexplained, ..error }
    }
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}

#[cfg(test)]
mod tests;
