//! Showing a pending call in full, and asking for a decision or a result.

use anyhow::Result;
use console::Style;
use greenroom::text::printable;
use greenroom::{Pending, PendingKind};
use serde_json::Value;

use super::{Line, is_yes, note, shows_progress, styled, width};

const HELP: &str = "Type y to run it, n to refuse it (the agent is told any reason), or l to leave it waiting.";

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Approve,
    Deny(String),
    Answer(String),
    Later,
    Cancel,
}

pub(crate) async fn ask(pending: &Pending) -> Result<Decision> {
    show(pending);
    if pending.kind == PendingKind::Result {
        return Ok(match super::ask("Answer (nothing leaves it for later): ").await? {
            Line::Text(answer) if !answer.trim().is_empty() => Decision::Answer(answer),
            Line::Text(_) | Line::End => Decision::Later,
            Line::Interrupted => Decision::Cancel,
        });
    }
    loop {
        match super::ask("Allow? [y]es, [n]o [REASON], [l]ater: ").await? {
            Line::Text(answer) if let Some(decision) = read(&answer) => return Ok(decision),
            Line::Text(_) => note(HELP),
            Line::End => return Ok(Decision::Later),
            Line::Interrupted => return Ok(Decision::Cancel),
        }
    }
}

fn read(answer: &str) -> Option<Decision> {
    let (word, rest) = answer.trim().split_once([' ', ',', ':']).unwrap_or((answer.trim(), ""));
    match word.to_lowercase().as_str() {
        "n" | "no" => Some(Decision::Deny(rest.trim().to_owned())),
        "l" | "later" => Some(Decision::Later),
        // "yes, but only the first" is not a yes.
        _ => is_yes(answer).then_some(Decision::Approve),
    }
}

/// Nothing is cut, and every line is behind a bar, so that no argument can pass for the prompt's own words.
pub(super) fn show(pending: &Pending) {
    let (frame, plain, bold, dim) = (Style::new().yellow(), Style::new(), Style::new().bold(), Style::new().dim());
    let framed = |indent: &str, style: &Style, text: &str| {
        let columns = if shows_progress() { width() - indent.len() - 2 } else { usize::MAX };
        for line in printable(text).split('\n') {
            for (n, row) in rows(line, columns).into_iter().enumerate() {
                styled(&[(&frame, if n == 0 { "│ " } else { "┆ " }), (&plain, indent), (style, row)]);
            }
        }
    };
    let agent = if pending.path.is_empty() { pending.agent.to_string() } else { pending.path.join(" › ") };
    let call = format!("  (call {})", pending.call);
    let verb = if pending.kind == PendingKind::Result { " waits for the result of " } else { " asks to use " };
    styled(&[(&frame, "┌ "), (&bold, &agent), (&plain, verb), (&bold, &pending.tool), (&dim, &call)]);
    for (name, json) in pending.arguments.fields() {
        match &pending.arguments[&name] {
            Value::String(text) if text.contains('\n') => {
                framed("", &plain, &format!("{}:", name.escape_debug()));
                framed("    ", &plain, text);
            }
            Value::String(text) if text.trim() == text && !text.is_empty() => {
                framed("", &plain, &format!("{}: {text}", name.escape_debug()));
            }
            _ => framed("", &plain, &format!("{}: {json}", name.escape_debug())),
        }
    }
    if !pending.arguments.is_object() {
        framed("", &plain, pending.arguments.as_str());
    }
    if let Some(preview) = &pending.preview {
        framed("", &plain, "");
        for line in preview.lines() {
            let style = match line.chars().next() {
                Some('+') => Style::new().green(),
                Some('-') => Style::new().red(),
                Some('@') => Style::new().cyan(),
                _ => Style::new(),
            };
            framed("", &style, line);
        }
    }
    let expiry = pending.expires_at.map(|time| format!("  (expires at {time})")).unwrap_or_default();
    styled(&[(&frame, "└ "), (&frame, &pending.reason.replace('\n', " ")), (&dim, &expiry)]);
}

/// `line` in rows of at most `columns`, broken after a space where there is one. No character is lost.
fn rows(line: &str, columns: usize) -> Vec<&str> {
    let (mut rows, mut rest) = (Vec::new(), line);
    loop {
        let mut used = 0;
        let overflow = rest.char_indices().find(|(_, c)| {
            used += if *c == '\t' { 8 } else { console::measure_text_width(c.encode_utf8(&mut [0; 4])) };
            used > columns
        });
        let Some((end, _)) = overflow.filter(|(end, _)| *end > 0) else { break };
        let (row, after) = rest.split_at(rest[..end].rfind(' ').map_or(end, |space| space + 1));
        rows.push(row);
        rest = after;
    }
    rows.push(rest);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_is_wrapped_whole() {
        assert_eq!(rows("rm -rf 東京東京東京 x", 8), ["rm -rf ", "東京東京", "東京 x"]);
        assert_eq!(rows("", 8), [""]);
    }

    #[test]
    fn only_a_plain_yes_approves() {
        assert_eq!(read(" YES "), Some(Decision::Approve));
        assert_eq!(read("no, use git mv"), Some(Decision::Deny("use git mv".to_owned())));
        assert_eq!(read("l"), Some(Decision::Later));
        assert_eq!(["", "yes but not the second", "yy", "nope"].map(read), [None, None, None, None]);
    }
}
