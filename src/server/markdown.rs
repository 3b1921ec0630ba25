//! Markdown as a tree of known elements, so that a page can show a model's words without ever parsing HTML.

use axum::Json;
use axum::http::StatusCode;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::access::OpenTo;
use super::api_error::{ApiError, ApiResult, blocking};
use super::extract::JsonBody;
use super::openapi::Routes;

const MOST_BYTES: usize = 1 << 20;
/// Deeper elements are dropped, and their text is kept.
const DEEPEST: usize = 24;

pub(super) fn routes() -> Routes {
    Routes::new().post(OpenTo::Caller, "/api/markdown", parse, "Markdown as elements that are safe to show")
}

#[derive(Deserialize, JsonSchema)]
struct MarkdownText {
    /// At most 1 MiB.
    text: String,
}

/// Text, or an element.
#[derive(Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
enum MarkdownNode {
    Text(String),
    Element(MarkdownElement),
}

#[derive(Debug, Default, PartialEq, Serialize, JsonSchema)]
struct MarkdownElement {
    /// The name of an HTML element that runs and loads nothing. An image becomes a link.
    tag: &'static str,
    /// A link's address, which is `http`, `https` or `mailto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// The first number of an ordered list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    children: Vec<MarkdownNode>,
}

async fn parse(JsonBody(markdown): JsonBody<MarkdownText>) -> ApiResult<Json<Vec<MarkdownNode>>> {
    if markdown.text.len() > MOST_BYTES {
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "the text is over the limit of 1 MiB"));
    }
    Ok(Json(blocking(move || nodes(&markdown.text)).await?))
}

fn nodes(text: &str) -> Vec<MarkdownNode> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut above, mut open, mut dropped) = (Vec::new(), MarkdownElement::default(), 0);
    let words = |text: &str| MarkdownNode::Text(text.to_owned());
    let leaf = |tag, children| MarkdownNode::Element(MarkdownElement { tag, children, ..MarkdownElement::default() });
    for event in Parser::new_ext(text, options) {
        match event {
            Event::Start(_) if above.len() == DEEPEST => dropped += 1,
            Event::End(_) if dropped > 0 => dropped -= 1,
            Event::Start(tag) => {
                let inner = element(&tag, open.tag);
                above.push(std::mem::replace(&mut open, inner));
            }
            Event::End(_) => {
                let closed = std::mem::replace(&mut open, above.pop().unwrap_or_default());
                open.children.push(MarkdownNode::Element(closed));
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => open.children.push(words(&text)),
            Event::Code(code) => open.children.push(leaf("code", vec![words(&code)])),
            Event::SoftBreak | Event::HardBreak => open.children.push(leaf("br", Vec::new())),
            Event::Rule => open.children.push(leaf("hr", Vec::new())),
            Event::TaskListMarker(done) => open.children.push(words(if done { "☑ " } else { "☐ " })),
            // These extensions are off.
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }
    open.children
}

fn element(tag: &Tag<'_>, parent: &str) -> MarkdownElement {
    let named = |tag| MarkdownElement { tag, ..MarkdownElement::default() };
    match tag {
        Tag::Paragraph => named("p"),
        // The page has the top heading.
        Tag::Heading { level: HeadingLevel::H1, .. } => named("h2"),
        Tag::Heading { level: HeadingLevel::H2, .. } => named("h3"),
        Tag::Heading { .. } => named("h4"),
        Tag::BlockQuote(_) => named("blockquote"),
        Tag::CodeBlock(_) | Tag::HtmlBlock => named("pre"),
        Tag::List(None) => named("ul"),
        Tag::List(start) => MarkdownElement { start: *start, ..named("ol") },
        Tag::Item => named("li"),
        Tag::Table(_) => named("table"),
        Tag::TableHead => named("thead"),
        Tag::TableRow => named("tr"),
        Tag::TableCell => named(if parent == "thead" { "th" } else { "td" }),
        Tag::Emphasis => named("em"),
        Tag::Strong => named("strong"),
        Tag::Strikethrough => named("del"),
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } if is_plain_address(dest_url) => {
            MarkdownElement { href: Some(dest_url.to_string()), ..named("a") }
        }
        _ => named("span"),
    }
}

fn is_plain_address(address: &str) -> bool {
    let scheme = address.split_once(':').map_or("", |(scheme, _)| scheme);
    ["http", "https", "mailto"].iter().any(|plain| plain.eq_ignore_ascii_case(scheme))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn markup_stays_text_and_nothing_is_loaded() {
        let text = "<b>x</b> [a](javascript:alert(1)) ![b](https://example.com/b.png)";
        let children = json!([
            "<b>", "x", "</b>", " ",
            { "tag": "span", "children": ["a"] }, " ",
            { "tag": "a", "href": "https://example.com/b.png", "children": ["b"] },
        ]);
        assert_eq!(json!(nodes(text)), json!([{ "tag": "p", "children": children }]));
    }

    #[test]
    fn deep_nesting_is_flattened_and_keeps_its_text() {
        let json = json!(nodes(&format!("{}deep\n\nafter", ">".repeat(50_000)))).to_string();
        assert_eq!(json.matches("blockquote").count(), DEEPEST);
        assert!(json.contains(r#"["deep"]"#) && json.contains(r#"["after"]"#), "{json}");
    }
}
