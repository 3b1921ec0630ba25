//! Turning a server's result into what the model reads.

use rmcp::model::{CallToolResult, ContentBlock, ResourceContents};

use crate::text::shorten;
use crate::tool::{Output, ToolError};
use crate::{Media, Secret};

const LONGEST_RESULT: usize = 1 << 20;
const MOST_ATTACHMENTS: usize = 8;

/// At most `limit` bytes of `text`, without control characters other than line ends and tabs. Secrets are masked
/// first, since half of one would not be recognised later.
pub(super) fn plain_text(text: &str, limit: usize) -> String {
    let text = text.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\r' | '\t'), "");
    shorten(&Secret::mask(&text), limit).into_owned()
}

/// `result` within the limits, whichever client it came from.
pub(super) fn bounded(result: Result<Output, ToolError>) -> Result<Output, ToolError> {
    let mut output = result.map_err(|error| {
        let message = plain_text(error.message(), LONGEST_RESULT);
        if error.is_outcome_unknown() { ToolError::outcome_unknown(message) } else { ToolError::new(message) }
    })?;
    let mut text = plain_text(&output.content.text, LONGEST_RESULT);
    if output.content.text.len() > LONGEST_RESULT {
        text.push_str("\n[The result was cut at 1 MiB. Ask for less.]");
    }
    if output.content.media.len() > MOST_ATTACHMENTS {
        output.content.media.truncate(MOST_ATTACHMENTS);
        text.push_str(&format!("\n[Only the first {MOST_ATTACHMENTS} attachments are shown.]"));
    }
    output.content.text = text.into();
    Ok(output)
}

pub(super) fn output_of(result: CallToolResult) -> Result<Output, ToolError> {
    let mut output = Output::default();
    let has_text = result.content.iter().any(|block| matches!(block, ContentBlock::Text(_)));
    // Servers repeat structured content in a text block, so the model needs it only where they do not.
    let structured = result.structured_content.filter(|_| !has_text).map(|value| value.to_string());
    let blocks = result.content.into_iter().filter_map(|block| describe(block, &mut output.content.media));
    let text = blocks.chain(structured).collect::<Vec<_>>().join("\n");
    if result.is_error == Some(true) {
        return Err(ToolError::new(if text.is_empty() { "The tool failed and gave no reason." } else { &text }));
    }
    let is_empty = text.is_empty() && output.content.media.is_empty();
    output.content.text = if is_empty { "The tool returned nothing.".into() } else { text.into() };
    Ok(output)
}

/// The text for one block, unless it could be attached instead.
fn describe(block: ContentBlock, media: &mut Vec<Media>) -> Option<String> {
    let mut attach = |what: &str, base64: &str| {
        let attached = Media::from_base64(base64);
        attached.map(|attachment| media.push(attachment)).err().map(|why| format!("[{what} was left out: {why}]"))
    };
    match block {
        ContentBlock::Text(block) => Some(block.text),
        ContentBlock::Image(image) => attach("An image", &image.data),
        ContentBlock::ResourceLink(link) => Some(format!("[Resource {}: {}]", link.name, link.uri)),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => Some(format!("[Resource {uri}]\n{text}")),
            ResourceContents::BlobResourceContents { uri, blob, .. } => attach(&format!("The resource {uri}"), &blob),
            _ => Some("[A resource of an unknown kind was left out.]".to_owned()),
        },
        _ => Some("[Audio or other content that the model cannot read was left out.]".to_owned()),
    }
}
