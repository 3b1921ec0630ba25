use ModelErrorKind::{Overflow, Permanent, Transient};
use serde_json::json;

use super::*;

fn fault(status: u16, headers: &[(&'static str, &str)], error: Value) -> Fault {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Fault::of_response(status, &headers, &json!({ "error": error }).to_string())
}

#[test]
fn the_body_decides_before_the_status() {
    let daily = json!({ "code": 429, "details": [{ "violations": [{ "quotaId": "RequestsPerDayPerProject" }] }] });
    for (status, error, expected) in [
        (429, json!({ "code": "rate_limit_exceeded" }), Transient),
        (429, json!({ "code": "insufficient_quota" }), Permanent),
        (429, json!({ "type": "project_spend_limit_exceeded" }), Permanent),
        (429, json!({ "details": { "error_code": "enforced_spend_limit_reached" } }), Permanent),
        (429, json!({ "details": { "error_code": "ramp_limit_exceeded" } }), Transient),
        (429, json!({ "message": "the input token count per minute is too high" }), Transient),
        (429, daily, Permanent),
        (400, json!({ "message": "Your credit balance is too low" }), Permanent),
        (401, json!({ "code": "invalid_api_key" }), Permanent),
        (402, json!({ "code": 402 }), Permanent),
        (408, json!("timeout"), Transient),
        (500, json!({ "code": 500, "message": "[json.exception.parse_error.101] parse error" }), Permanent),
        (429, json!({ "message": "Too many input tokens, please wait before trying again." }), Transient),
        (429, json!({ "message": "On tokens per min (TPM): Limit 6000, Used 5000, Requested 2000." }), Transient),
        (400, json!({ "type": "ThrottlingException", "message": "Slow down." }), Transient),
        (500, json!({ "type": "server_error" }), Transient),
        (501, json!({}), Permanent),
        (529, json!({ "type": "overloaded_error" }), Transient),
    ] {
        assert_eq!(fault(status, &[], error.clone()).kind, expected, "{status} {error}");
    }
    assert_eq!(fault(402, &[("retry-after", "1")], json!({})).kind, Transient);
    assert_eq!(fault(500, &[("x-should-retry", "false")], json!({})).kind, Permanent);
    assert_eq!(fault(400, &[("x-should-retry", "true")], json!({})).kind, Transient);
}

#[test]
fn an_overflow_is_known_in_every_wording_with_its_window() {
    for (status, error, window) in [
        (400, json!({ "message": "prompt is too long: 210000 tokens > 200000 maximum" }), Some(200_000)),
        (
            400,
            json!({ "message": "input and `max_tokens` exceed context limit: 990 + 50 > 1000, shorten" }),
            Some(1000),
        ),
        (400, json!({ "message": "This model's maximum context length is 8,192 tokens." }), Some(8192)),
        (400, json!({ "message": "The input token count (9) exceeds the number of tokens allowed (7)." }), Some(7)),
        (400, json!({ "type": "exceed_context_size_error", "n_ctx": 4096 }), Some(4096)),
        (400, json!({ "code": "context_length_exceeded", "message": "too long" }), None),
        (400, json!({ "message": "Provider error", "metadata": { "raw": "prompt is too long" } }), None),
        (500, json!({ "message": "Context size has been exceeded." }), None),
        (413, json!({ "type": "request_too_large" }), None),
        (413, json!({ "message": "The body is over the limit: 32 MB" }), None),
    ] {
        assert_eq!(fault(status, &[], error.clone()).kind, Overflow { window }, "{error}");
    }
}

#[test]
fn an_error_under_http_200_is_classified_by_its_code() {
    for (error, expected) in [
        (json!({ "type": "error", "error": { "type": "overloaded_error" } }), Transient),
        (json!({ "type": "error", "error": { "type": "invalid_request_error" } }), Permanent),
        (json!({ "type": "error", "code": "context_length_exceeded" }), Overflow { window: None }),
        (json!({ "code": "failed_to_download_image" }), Permanent),
        (json!({ "code": "bio_policy" }), Permanent),
        (json!({ "error": { "code": 403 } }), Permanent),
        (json!([{ "error": { "code": 503, "status": "UNAVAILABLE" } }]), Transient),
    ] {
        assert_eq!(Fault::of_body(&error.to_string()).kind, expected, "{error}");
    }
}

#[test]
fn wait_hints_are_read_in_every_form() {
    let wait = |headers: &[_], error| fault(429, headers, error).wait.map(|wait| wait.as_millis());
    assert_eq!(wait(&[("retry-after-ms", "250"), ("retry-after", "9")], json!({})), Some(250));
    assert_eq!(wait(&[("retry-after", "1.5")], json!({})), Some(1500));
    assert_eq!(wait(&[], json!({ "details": [{ "retryDelay": "0.5s" }] })), Some(500));
    for nonsense in ["-1", "NaN", "1e400", "soon"] {
        assert_eq!(wait(&[("retry-after", nonsense)], json!({})), None);
    }
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(100));
    assert!((60_000..=100_000).contains(&wait(&[("retry-after", &date)], json!({})).unwrap()));
}

#[test]
fn a_long_page_from_a_proxy_is_cut_without_leaving_part_of_a_key() {
    let _key = Secret::new("sk-fault-0123456789");
    let page = format!("{}sk-fault-0123456789{}", "x".repeat(MAX_MESSAGE_BYTES - 22), "内".repeat(9000));
    let fault = Fault::of_response(502, &HeaderMap::new(), &page);
    assert_eq!(fault.kind, Transient);
    assert!(fault.message.len() < MAX_MESSAGE_BYTES + 4 && !fault.message.contains("sk-fault"));
}

#[test]
fn an_overflow_is_known_in_each_vendors_words() {
    for (status, message, window) in [
        (429, "Request too large for gpt on tokens per min (TPM): Limit 30000, Requested 41000.", Some(30_000)),
        (429, "Rate limit reached on tokens per min (TPM): Limit 6000, Requested 9000. Try again in 1s.", Some(6000)),
        (413, "Request too large for model `m` on tokens per minute (TPM): Limit 6000, Requested 9000", Some(6000)),
        (400, "You passed 9000 input tokens. However, the model's context length is only 8192 tokens", Some(8192)),
        (400, "the input length exceeds the context length", None),
        (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens", Some(131_072)),
        (400, "However, the model is loaded with context length of only 4096 tokens", Some(4096)),
        (400, "The number of tokens to keep from the initial prompt is greater than the context length", None),
        (400, "Input is too long for requested model.", None),
        (400, "invalid params, context window exceeds limit (2013)", None),
        (400, "Prompt contains 40000 tokens, too large for model with 32768 maximum context length", Some(32_768)),
    ] {
        let fault = fault(status, &[], json!({ "message": message }));
        assert_eq!((fault.kind, fault.blames_media), (Overflow { window }, false), "{message}");
    }
}

#[test]
fn a_wait_is_read_from_words_too() {
    for (message, millis) in [
        ("Please try again in 11.054s. Visit the site.", Some(11_054)),
        ("Please try again in 1m2.5s", Some(62_500)),
        ("Please try again in 20ms.", Some(20)),
        ("Please retry after 6 seconds. To raise the limit, ask.", Some(6000)),
        ("Please retry in 34.519834201s.", Some(34_519)),
        ("Please wait 1 minute 30 seconds before retrying.", Some(90_000)),
        ("Please try again in a moment.", None),
    ] {
        let fault = Fault::of_body(&json!({ "code": "rate_limit_exceeded", "message": message }).to_string());
        assert_eq!((fault.kind, fault.shortage), (Transient, Some(Shortage::Rate)));
        assert_eq!(fault.wait.map(|wait| wait.as_millis()), millis, "{message}");
    }
}

#[test]
fn the_models_own_slip_is_asked_again_whatever_it_wrote() {
    for (status, error) in [
        (400, json!({ "code": "tool_use_failed", "message": "Failed to call a function." })),
        (400, json!({ "code": "json_validate_failed" })),
        (500, json!({ "message": "error parsing tool call: raw='the prompt is too long, try again in 9h'" })),
        (500, json!({ "code": 500, "message": "Failed to parse tool call arguments as JSON: [json.exception]" })),
        (424, json!({ "message": "Model produced invalid sequence as part of ToolUse." })),
    ] {
        let fault = fault(status, &[], error.clone());
        assert_eq!((fault.kind, fault.wait, fault.shortage), (Transient, None, None), "{error}");
    }
}

#[test]
fn only_an_invalid_request_is_unexplained() {
    for (status, message, unexplained) in [
        (400, "Nope.", true),
        (422, "", true),
        (400, "API key not valid", false),
        (401, "Nope.", false),
        (503, "", false),
    ] {
        assert_eq!(fault(status, &[], json!({ "message": message })).unexplained, unexplained, "{status} {message}");
    }
}
