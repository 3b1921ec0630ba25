//! The words in which providers refuse, in lower case. They have no shared codes, so words are all there is to go by.

use std::time::Duration;

pub(super) const OVERFLOW: &[&str] = &[
    // OpenAI, and those who copy it.
    "context_length_exceeded",
    "context length exceeded",
    "maximum context length",
    "exceeds the context",
    "reduce the length of the",
    "tokens exceed the configured limit",
    // Anthropic, Bedrock, Mistral and Zhipu.
    "prompt is too long",
    "exceed context limit",
    "input is too long",
    "input tokens exceeded",
    "too many input tokens",
    "prompt_too_long",
    "prompt too long",
    "prompt exceeds max",
    "context_window_exceeded",
    "request too large",
    // Gemini.
    "input token count",
    "number of tokens allowed",
    // llama.cpp, Ollama, vLLM, SGLang, LM Studio and TGI.
    "exceed_context_size_error",
    "exceeds the available context",
    "context size has been exceeded",
    "too large to process",
    "exceeded max context length",
    "context length is only",
    "than the model's context length",
    "than the maximum model length",
    "greater than the context length",
    "context length of only",
    "tokens + `max_new_tokens` must be",
    // xAI, MiniMax, Moonshot, DashScope and OpenRouter.
    "maximum prompt length",
    "context window exceeds limit",
    "exceeded model token limit",
    "range of input length",
    "maximum allowed input length",
];
/// What comes just before the window's size in a message about an overflow.
const BEFORE_WINDOW: &[&str] = &[
    "maximum context length is ",
    "maximum context length of ",
    "maximum prompt length is ",
    "maximum model length of ",
    "context length is only ",
    "context length of only ",
    "context length (",
    "for model with ",
    "tokens > ",
    "tokens allowed (",
    "tokens allowed ",
    "limit: ",
    "configured limit of ",
    ": limit ",
];
pub(super) const NO_CREDIT: &[&str] = &[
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
/// The server could not read what its own model wrote.
pub(super) const SLIP: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "json_validate_failed",
    "failed_generation",
    "failed to call a function",
    "tool call validation failed",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
    "tokens remaining in message header",
    "model produced invalid",
    "model generated invalid",
    "model generated a tool call",
    "model output became abnormal",
];
/// Lasting faults that llama.cpp reports as 500.
pub(super) const LASTING: &[&str] = &["json.exception", "is not supported", "not_supported_error"];
/// The codes that mean a bad request when an error comes inside a stream, where there is no status.
pub(super) const BAD_REQUEST: &[&str] = &[
    "invalid_",
    "badrequest",
    "authentication_error",
    "permission_",
    "not_found",
    "request_too_large",
    "_policy",
    "image",
    "data_residency",
];
/// Bad requests that have nothing to do with size.
pub(super) const EXPLAINED: &[&str] =
    &["api key", "api_key", "authentication", "permission_", "not_found", "_policy", "content_filter"];
pub(super) const RATE_LIMIT: &[&str] = &["rate_limit", "rate limit", "throttl", "too many requests"];
pub(super) const BUSY: &[&str] = &["overloaded", "resource_exhausted"];
const BEFORE_WAIT: &[&str] = &["try again in ", "try again after ", "retry in ", "retry after ", "please wait "];
const MEDIA: &[&str] = &["image", "pdf", "document", "media", "mime", "multimodal", "vision", "file_data", "file_uri"];
/// Ordinary words that have one of those inside them.
const NOT_MEDIA: &[&str] = &["immediate", "intermediate", "documentation", "provision", "revision", "division"];

/// A change to how a request is written, after which a server that refused it may take it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::model) enum Remedy {
    DropReasoning,
    SendReasoningContent,
    AlternateRoles,
    FoldSystemPrompt,
    ShortenCallIds,
    DropToolChoice,
}

/// Each remedy, with the words that call for it. The first that fits is taken.
const REMEDIES: &[(Remedy, &[&str])] = &[
    (Remedy::DropToolChoice, &["tool_choice", "tool choice", "toolchoice"]),
    (Remedy::SendReasoningContent, &["reasoning_content is missing", "missing `reasoning_content`", "be passed back"]),
    (
        Remedy::DropReasoning,
        &[
            "bound to a different conversation",
            "invalid `signature`",
            "blocks in the latest assistant message cannot be modified",
            "invalid_encrypted_content",
            "thought signature is not valid",
            "corrupted thought signature",
            "reasoning_content",
            "'reasoning' is unsupported",
        ],
    ),
    (Remedy::FoldSystemPrompt, &["system role not supported", "developer instruction is not enabled"]),
    (Remedy::ShortenCallIds, &["with a length of 9", "strings with length 9"]),
    (Remedy::AlternateRoles, &["must alternate", "should alternate", "unexpected role", "successive user"]),
];

pub(super) fn has_any(text: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| text.contains(sign))
}

pub(super) fn remedy_in(message: &str) -> Option<Remedy> {
    REMEDIES.iter().find(|(_, signs)| has_any(message, signs)).map(|(remedy, _)| *remedy)
}

/// Whether one request passes a rate limit by itself, so that no wait would help.
pub(super) fn is_over_the_rate(message: &str) -> bool {
    let counts = number_after(message, "requested ").zip(number_after(message, "limit "));
    message.contains("too large")
        || message.contains("token") && counts.is_some_and(|((asked, _), (limit, _))| asked > limit)
}

/// The number above zero that follows `lead`, and the text after it.
fn number_after<'a>(message: &'a str, lead: &str) -> Option<(u64, &'a str)> {
    message.split(lead).skip(1).find_map(|rest| {
        let (digits, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(rest.len()));
        Some((digits.replace(',', "").parse().ok().filter(|number| *number > 0)?, rest))
    })
}

pub(super) fn window_in(message: &str) -> Option<u64> {
    BEFORE_WINDOW.iter().find_map(|lead| {
        let (number, rest) = number_after(message, lead)?;
        // In "limit: 1000 + 500 > 1200" the first number is the prompt's size.
        Some(if rest.starts_with(" +") { number_after(rest, "> ")?.0 } else { number })
    })
}

/// The wait in "try again in 1m2.5s" or "retry after 6 seconds".
pub(super) fn wait_in(message: &str) -> Option<Duration> {
    BEFORE_WAIT.iter().find_map(|lead| {
        let words: Vec<_> = message.split_once(lead)?.1.split_whitespace().take(4).collect();
        let mut longest_first = (1..=words.len()).rev().map(|count| words[..count].join(" "));
        longest_first.find_map(|time| humantime::parse_duration(time.trim_end_matches(['.', ',', ';', ')', '"'])).ok())
    })
}

pub(super) fn mentions_media(message: &str) -> bool {
    has_any(&NOT_MEDIA.iter().fold(message.to_owned(), |text, word| text.replace(word, "")), MEDIA)
}
