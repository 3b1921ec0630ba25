//! A response's body as text for a model.

use encoding_rs::Encoding;

use crate::toolbox::read::NOT_UTF8;
use crate::util::html;

/// `kind` is the lower-case `Content-Type`.
pub(super) fn to_text(body: &[u8], kind: &str) -> Result<String, String> {
    let label = kind.split(';').find_map(|part| part.trim().strip_prefix("charset="));
    let encoding = label.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let (text, _, damaged) = encoding.unwrap_or_else(|| html::guess_encoding(body)).decode(body);
    if text.contains('\0') {
        return Err(format!("it is binary ({kind})"));
    }
    let text = if kind.contains("html") { html::to_markdown(&text)? } else { text.into_owned() };
    Ok(if damaged { format!("{text}\n{NOT_UTF8}") } else { text })
}
