//! Keeping personal data from a provider.

use std::sync::{Arc, LazyLock};

use regex::{Captures, NoExpand, Regex};
use serde_json::Value;

use super::Middleware;
use crate::{Message, Part};

type Rule = dyn Fn(&str) -> String + Send + Sync;

/// Middleware that puts a label such as `[EMAIL]` in the place of whatever matches, in the instructions and messages of
/// every request. The journal and the tools keep the real words. Attachments are not looked into.
#[derive(Clone, Default, derive_more::Debug)]
#[debug("Redact {{ .. }}")]
#[must_use]
pub struct Redact {
    rules: Vec<Arc<Rule>>,
    replies: bool,
    results: bool,
}

/// A regular expression that cannot be used.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("the pattern cannot be used: {0}")]
pub struct InvalidPattern(String);

fn fixed(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}

impl Redact {
    /// Nothing is redacted yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts `[EMAIL]` in the place of email addresses.
    pub fn emails(self) -> Self {
        static EMAIL: LazyLock<Regex> = LazyLock::new(|| fixed(r"\w[\w.%+'-]*@[\w-]+(?:\.[\w-]+)+"));
        self.rule(|text| EMAIL.replace_all(text, "[EMAIL]").into_owned())
    }

    /// Puts `[CARD]` in the place of payment card numbers whose check digit is right.
    pub fn card_numbers(self) -> Self {
        static GROUPS: LazyLock<Regex> = LazyLock::new(|| fixed(r"[0-9]{3,}(?:[ \u{a0}-][0-9]{3,})*"));
        self.rule(|text| GROUPS.replace_all(text, |groups: &Captures<'_>| without_cards(&groups[0])).into_owned())
    }

    /// Puts `label` in the place of whatever matches the regular expression `pattern`.
    pub fn pattern(self, pattern: &str, label: impl Into<String>) -> Result<Self, InvalidPattern> {
        let (pattern, label) = (Regex::new(pattern).map_err(|error| InvalidPattern(error.to_string()))?, label.into());
        if pattern.is_match("") {
            return Err(InvalidPattern("it matches empty text".to_owned()));
        }
        Ok(self.rule(move |text| pattern.replace_all(text, NoExpand(&label)).into_owned()))
    }

    /// Adds a rule of your own, which gives a text as it may be sent.
    pub fn rule(mut self, rule: impl Fn(&str) -> String + Send + Sync + 'static) -> Self {
        self.rules.push(Arc::new(rule));
        self
    }

    /// Also redacts the words of replies, before they are stored or shown.
    pub fn replies(self) -> Self {
        Self { replies: true, ..self }
    }

    /// Also redacts the results of tools, before they are stored.
    pub fn results(self) -> Self {
        Self { results: true, ..self }
    }

    fn text<T: AsRef<str> + From<String>>(&self, text: &mut T) {
        let redacted = self.rules.iter().fold(text.as_ref().to_owned(), |text, rule| rule(&text));
        if redacted != text.as_ref() {
            *text = redacted.into();
        }
    }

    fn json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                for (mut name, mut field) in std::mem::take(fields) {
                    self.text(&mut name);
                    self.json(&mut field);
                    fields.insert(name, field);
                }
            }
            Value::Number(number) => {
                let mut text = number.to_string();
                self.text(&mut text);
                if text != number.to_string() {
                    *value = text.into();
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// JSON is redacted value by value, so that it stays JSON and its escapes hide nothing.
    fn text_or_json(&self, text: &mut Arc<str>) {
        if let Ok(before @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
            let mut after = before.clone();
            self.json(&mut after);
            if after != before {
                *text = after.to_string().into();
                return;
            }
        }
        self.text(text);
    }

    fn message(&self, message: &mut Message) {
        match message {
            Message::User(content) => self.text_or_json(&mut content.text),
            Message::Tool(result) => self.text_or_json(&mut result.content.text),
            // Reasoning is signed, and was made from requests that were redacted.
            Message::Assistant(parts) => Arc::make_mut(parts).iter_mut().for_each(|part| match part {
                Part::Text { text, .. } => self.text(text),
                Part::Call(call) => self.text_or_json(&mut call.arguments),
                Part::Reasoning { .. } => {}
            }),
        }
    }
}

/// Groups of digits, with each run of whole groups that is a card's number replaced.
fn without_cards(mut groups: &str) -> String {
    let (mut kept, is_gap) = (String::new(), |c: char| !c.is_ascii_digit());
    while !groups.is_empty() {
        let ends = groups.match_indices(is_gap).map(|(end, _)| end).chain([groups.len()]);
        let card_end = ends.take(6).find(|end| is_card(&groups[..*end]));
        let end = card_end.or_else(|| groups.split_inclusive(is_gap).next().map(str::len)).unwrap_or(groups.len());
        kept.push_str(if card_end.is_some() { "[CARD]" } else { &groups[..end] });
        groups = &groups[end..];
    }
    kept
}

fn is_card(text: &str) -> bool {
    let digits: Vec<_> = text.chars().filter_map(|c| c.to_digit(10)).collect();
    let weighted = digits.iter().rev().zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    text.starts_with(['2', '3', '4', '5', '6'])
        && (13..=19).contains(&digits.len())
        && weighted.map(|n| n / 10 + n % 10).sum::<u32>() % 10 == 0
}

impl From<Redact> for Middleware {
    fn from(redact: Redact) -> Self {
        let rules = redact.clone();
        let mut middleware = Self::new("redact").before_model(move |mut request| {
            rules.text(&mut request.system);
            request.messages.iter_mut().for_each(|message| rules.message(message));
            async { Ok(request) }
        });
        if redact.replies {
            let rules = redact.clone();
            middleware = middleware.after_model(move |mut reply, _| {
                for part in &mut reply.parts {
                    if let Part::Text { text, .. } = part {
                        rules.text(text);
                    }
                }
                async { Ok(reply) }
            });
        }
        if redact.results {
            middleware = middleware.after_call(move |mut result, _| {
                redact.text_or_json(&mut result.content.text);
                result.passages.iter_mut().for_each(|passage| redact.text(&mut passage.text));
                result.details.iter_mut().for_each(|details| redact.json(details));
                async { Ok(result) }
            });
        }
        middleware
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_and_cards_are_found_as_people_and_programs_write_them() {
        let redact = Redact::new().emails().card_numbers();
        for (text, expected) in [
            ("Write to <Zoë.O'Neil+x@Exämple.co.uk>.", "Write to <[EMAIL]>."),
            ("Order 123 4111 1111 1111 1111 737, or 3782-822463-10005", "Order 123 [CARD] 737, or [CARD]"),
            (r#"{"card": 4111111111111111, "to": "a\u0040b.io"}"#, r#"{"card":"[CARD]","to":"[EMAIL]"}"#),
            ("4111 1111 1111 1112 at 1700000000000, @ada", "4111 1111 1111 1112 at 1700000000000, @ada"),
            (r#"{ "spaced": 1 }"#, r#"{ "spaced": 1 }"#),
        ] {
            let mut text = Arc::from(text);
            redact.text_or_json(&mut text);
            assert_eq!(&*text, expected);
        }
        assert!(Redact::new().pattern("(", "").is_err() && Redact::new().pattern("a*", "").is_err());
    }
}
