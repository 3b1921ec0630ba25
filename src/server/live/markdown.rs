//! Markdown as a tree of known elements, so that a page can show a model's words without ever parsing HTML.

use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Alignment, Event, HeadingLevel, Options, Parser, Tag, TextMergeStream};
use serde::Serialize;

const MOST_BYTES: usize = 1 << 20;
/// Deeper elements are dropped, and their text is kept.
const DEEPEST: usize = 24;

/// Text, or an element.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub(super) enum MarkdownNode {
    Text(String),
    Element(MarkdownElement),
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub(super) struct MarkdownElement {
    /// The name of an HTML element that runs and loads nothing. An image becomes a link.
    tag: &'static str,
    /// A link's address, which is `http`, `https` or `mailto`.
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// The first number of an ordered list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    /// A table cell's alignment, unless that is the default: `center` or `right`.
    #[serde(skip_serializing_if = "Option::is_none")]
    align: Option<&'static str>,
    children: Vec<MarkdownNode>,
}

/// There are none for a text that is over the limit.
pub(super) fn nodes(text: &str) -> Option<Vec<MarkdownNode>> {
    if text.len() > MOST_BYTES {
        return None;
    }
    let mut columns = Vec::new();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let (mut above, mut open, mut dropped) = (Vec::new(), MarkdownElement::default(), 0);
    let words = |text: &str| MarkdownNode::Text(text.to_owned());
    let leaf = |tag, children| MarkdownNode::Element(MarkdownElement { tag, children, ..MarkdownElement::default() });
    for event in TextMergeStream::new(Parser::new_ext(text, options)) {
        match event {
            Event::Start(_) if above.len() == DEEPEST => dropped += 1,
            Event::End(_) if dropped > 0 => dropped -= 1,
            Event::Start(tag) => {
                let mut inner = element(&tag, open.tag);
                match tag {
                    Tag::Table(alignments) => columns = alignments,
                    Tag::TableCell => inner.align = columns.get(open.children.len()).and_then(alignment),
                    _ => {}
                }
                above.push(std::mem::replace(&mut open, inner));
            }
            Event::End(_) => {
                let closed = std::mem::replace(&mut open, above.pop().unwrap_or_default());
                open.children.push(MarkdownNode::Element(closed));
            }
            Event::Text(text) if above.iter().chain([&open]).all(|it| !["a", "pre"].contains(&it.tag)) => {
                open.children.extend(with_links(&text));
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
    Some(open.children)
}

fn alignment(column: &Alignment) -> Option<&'static str> {
    match column {
        Alignment::Center => Some("center"),
        Alignment::Right => Some("right"),
        Alignment::None | Alignment::Left => None,
    }
}

/// Plain words, with a link for each address among them.
fn with_links(text: &str) -> Vec<MarkdownNode> {
    let node = |span: linkify::Span<'_>| {
        let words = MarkdownNode::Text(span.as_str().to_owned());
        if span.kind().is_none() || !is_plain_address(span.as_str()) {
            return words;
        }
        let href = Some(span.as_str().to_owned());
        MarkdownNode::Element(MarkdownElement { tag: "a", href, children: vec![words], ..MarkdownElement::default() })
    };
    LinkFinder::new().kinds(&[LinkKind::Url]).spans(text).map(node).collect()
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
