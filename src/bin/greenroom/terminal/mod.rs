//! All that is written to and read from the person's terminal.
//!
//! Results go to standard output, and everything else to standard error. Every function here takes plain text and
//! makes it [`printable`], so nothing that a model, tool or file says can drive the terminal.

pub(crate) mod approval;
mod input;
pub(crate) mod progress;
pub(crate) mod report;

use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::Result;
use console::{Alignment, Style, Term, measure_text_width, pad_str};
use greenroom::Secret;
use greenroom::text::{printable, printable_json};
use parking_lot::Mutex;
use serde::Serialize;

pub(crate) use self::input::{LONGEST_INPUT_MIB, Line, ask, is_interactive, is_yes, read_message, remember_modes};

const ERASE_LINE: &str = "\r\x1b[2K";

static CURSOR: Mutex<Cursor> = Mutex::new(Cursor::LineStart);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cursor {
    LineStart,
    /// After streamed text.
    MidLine,
    /// After the status line, which is erased before anything else is written.
    Status,
}

/// Whether anyone is watching.
pub(crate) fn shows_progress() -> bool {
    io::stderr().is_terminal()
}

/// There is nowhere left to report that standard error cannot be written.
fn write_stderr(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// A reader that has gone, as `head` does, is not an error.
fn write_stdout(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

fn on_fresh_line<T>(write: impl FnOnce() -> T) -> T {
    let mut cursor = CURSOR.lock();
    match std::mem::replace(&mut *cursor, Cursor::LineStart) {
        Cursor::LineStart => {}
        Cursor::MidLine => write_stderr("\n"),
        Cursor::Status => write_stderr(ERASE_LINE),
    }
    write()
}

/// Ends streamed text, and erases the status line.
pub(crate) fn finish_line() {
    on_fresh_line(|| ());
}

/// Writes a line of the command's result to standard output.
pub(crate) fn print(text: &str) -> Result<()> {
    on_fresh_line(|| write_stdout(&format!("{}\n", printable(text))))
}

/// Writes lines of the command's result, each in its style if standard output is a terminal.
pub(crate) fn print_styled(lines: impl Iterator<Item = (Style, String)>) -> Result<()> {
    let text: String = lines.map(|(style, line)| format!("{}\n", style.apply_to(printable(&line)))).collect();
    on_fresh_line(|| write_stdout(&text))
}

/// Writes the command's result in columns.
pub(crate) fn print_table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result<()> {
    let rows: Vec<_> = [titles.map(str::to_owned)].into_iter().chain(rows).collect();
    let widest = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(widest);
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| pad_str(cell, width, Alignment::Left, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    });
    print(&lines.collect::<Vec<_>>().join("\n"))
}

/// Writes the command's result as JSON.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print(&json(value)?)
}

/// JSON that means the same as any other encoding of `value`, and has nothing for [`printable`] to change.
fn json(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(printable_json(&serde_json::to_string_pretty(value)?).into_owned())
}

fn paint(style: &Style, text: &str) -> String {
    style.clone().for_stderr().apply_to(printable(text)).to_string()
}

/// Writes one line to standard error, in pieces that each have a style.
fn styled(pieces: &[(&Style, &str)]) {
    let line: String = pieces.iter().map(|(style, text)| paint(style, text)).collect();
    on_fresh_line(|| write_stderr(&(line + "\n")));
}

/// Says something that is not the result.
pub(crate) fn note(text: &str) {
    styled(&[(&Style::new(), text)]);
}

/// Says something of little weight.
pub(crate) fn hint(text: &str) {
    styled(&[(&Style::new().dim(), text)]);
}

pub(crate) fn warn(text: &str) {
    styled(&[(&Style::new().yellow().bold(), "warning: "), (&Style::new(), &Secret::mask(text))]);
}

pub(crate) fn error(text: &str) {
    styled(&[(&Style::new().red().bold(), "error: "), (&Style::new(), &Secret::mask(text))]);
}

/// Adds to the text that is being streamed.
fn stream(text: &str, to_stdout: bool) {
    let mut cursor = CURSOR.lock();
    if *cursor == Cursor::Status {
        write_stderr(ERASE_LINE);
    }
    if to_stdout {
        let _ = write_stdout(&printable(text));
    } else {
        write_stderr(&paint(&Style::new().dim(), text));
    }
    *cursor = if text.ends_with('\n') { Cursor::LineStart } else { Cursor::MidLine };
}

/// Shows `text` below everything else until more is written. Streamed text is not interrupted for it.
pub(crate) fn status(text: &str) {
    let mut cursor = CURSOR.lock();
    if *cursor != Cursor::MidLine && shows_progress() && !console::is_dumb() {
        write_stderr(&format!("{ERASE_LINE}{}", paint(&Style::new().dim(), &one_line(text, width() - 1))));
        *cursor = Cursor::Status;
    }
}

fn width() -> usize {
    usize::from(Term::stderr().size().1).max(20)
}

/// The start of `text`, on one line of at most `columns`.
pub(crate) fn one_line(text: &str, columns: usize) -> String {
    let start: String = text.trim_start().chars().take(columns * 4).collect();
    let line = printable(&start).split_whitespace().collect::<Vec<_>>().join(" ");
    console::truncate_str(&line, columns, "…").into_owned()
}

/// As in "1 call" and "2 calls".
pub(crate) fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_meaning_without_control_characters() {
        let value = serde_json::json!({ "text": "a\x1b[2J\u{9b}b\u{202e}\u{7f}東\n" });
        let text = json(&value).expect("a value is JSON");
        assert_eq!(printable(&text), text);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&text).ok(), Some(value));
    }

    #[test]
    fn a_summary_fits_its_columns_whatever_the_script() {
        assert_eq!(one_line("  東京の\n天気は晴れ", 10), "東京の 天…");
        assert_eq!(one_line("a\x1b[2Jb", 40), "a\\u{1b}[2Jb");
    }
}
