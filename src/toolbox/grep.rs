//! The `grep_search` tool.

use std::fmt::Write;
use std::io;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::{Walk, globs};
use super::{FileError, Workspace};
use crate::text::shorten;
use crate::tool::{Context, ToolError};

const MOST_RESULTS: usize = 2000;
const MOST_CONTEXT_LINES: usize = 20;
const SHOWN_OF_A_LINE: usize = 300;
const LONGEST_LINE: usize = 32 << 20;
const MOST_FAULTS_SHOWN: usize = 5;
const LOCK_FILES: [&str; 4] = ["*.lock", "package-lock.json", "pnpm-lock.yaml", "go.sum"];

#[derive(Deserialize, JsonSchema)]
pub(super) struct GrepArguments {
    pattern: String,
    path: Option<String>,
    /// Globs, like *.rs
    include: Option<Vec<String>>,
    exclude_dirs: Option<Vec<String>>,
    case_sensitive: Option<bool>,
    whole_word: Option<bool>,
    context_lines: Option<usize>,
    max_results: Option<usize>,
}

pub(super) fn search(workspace: &Workspace, arguments: GrepArguments, context: Context) -> Result<String, ToolError> {
    let rule = workspace.rule();
    let start = rule.readable(arguments.path.as_deref().unwrap_or("."))?;
    workspace.metadata(&start)?;
    let (matcher, mut searcher) = (matcher(&arguments)?, searcher(&arguments));
    let (included, lock_files) = (globs(arguments.include.unwrap_or_default())?, globs(LOCK_FILES)?);
    let exclude_dirs = globs(arguments.exclude_dirs.unwrap_or_default())?;
    let limit = arguments.max_results.unwrap_or(100).clamp(1, MOST_RESULTS);
    let mut found = Found { matcher: &matcher, file: String::new(), text: String::new(), matches: 0, limit };
    let mut faults = Vec::new();

    let entries = Walk { dot_files: true, exclude_dirs, ..Walk::default() }.run(rule, &start);
    for entry in entries.take_while(|_| !context.is_cancelled()).filter(|entry| !entry.is_dir && !entry.is_link) {
        let path = &entry.place.relative;
        // Deeper down, a folder named `build` is as likely to be source.
        let built = start.name == "." && entry.depth > 1 && (path.starts_with("dist") || path.starts_with("build"));
        let wanted = if included.is_empty() { !built && !lock_files.is_match(path) } else { included.is_match(path) };
        if !wanted && entry.depth > 0 {
            continue;
        }
        found.file.clone_from(&entry.place.name);
        let searched = workspace.open_file(&entry.place).and_then(|file| {
            searcher.search_file(&matcher, &file, &mut found).map_err(|error| FileError::io(&entry.place.name, error))
        });
        if let Err(error @ FileError::Io { .. }) = searched
            && faults.len() < MOST_FAULTS_SHOWN
        {
            faults.push(format!("\n[Could not search {error}]"));
        }
        if found.matches > limit {
            let _ = write!(found.text, "[Stopped at {limit} matches. Narrow the search or raise max_results.]");
            break;
        }
    }
    let none = "No matches. Binary, ignored, lock and build files are skipped; give a path to search an ignored one.";
    Ok(format!("{}{}", if found.matches == 0 { none } else { found.text.trim_end_matches('\n') }, faults.concat()))
}

fn matcher(arguments: &GrepArguments) -> Result<RegexMatcher, String> {
    RegexMatcherBuilder::new()
        .case_insensitive(arguments.case_sensitive == Some(false))
        .word(arguments.whole_word == Some(true))
        .multi_line(true)
        .crlf(true)
        .build(&arguments.pattern)
        .map_err(|error| format!("{error}\nA pattern matches within one line. Escape ( ) [ ] {{ }} . * + ? with \\."))
}

fn searcher(arguments: &GrepArguments) -> Searcher {
    let around = arguments.context_lines.unwrap_or(0).min(MOST_CONTEXT_LINES);
    SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(LONGEST_LINE))
        .before_context(around)
        .after_context(around)
        .build()
}

/// Results in grep's own format: `file:line:text` for a match and `file-line-text` around it.
struct Found<'a> {
    matcher: &'a RegexMatcher,
    file: String,
    text: String,
    matches: usize,
    limit: usize,
}

impl Found<'_> {
    fn push(&mut self, separator: char, number: Option<u64>, line: &[u8], from: usize) {
        let shown = String::from_utf8_lossy(&line[from..line.len().min(from + 2 * SHOWN_OF_A_LINE)]);
        let shown = shown.trim_end_matches(['\r', '\n']);
        let (gap, shown) = if from == 0 { ("", shown) } else { ("…", shown.trim_start_matches('\u{fffd}')) };
        let (number, shown) = (number.unwrap_or(0), shorten(shown, SHOWN_OF_A_LINE));
        let _ = writeln!(self.text, "{}{separator}{number}{separator}{gap}{shown}", self.file);
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        self.matches += 1;
        if self.matches > self.limit {
            return Ok(false);
        }
        // In a long line, show the part with the match.
        let far = self.matcher.find(found.bytes()).ok().flatten().filter(|hit| hit.end() > SHOWN_OF_A_LINE);
        let from = far.map_or(0, |hit| hit.start().saturating_sub(SHOWN_OF_A_LINE / 3));
        self.push(':', found.line_number(), found.bytes(), from);
        Ok(true)
    }

    fn context(&mut self, _: &Searcher, around: &SinkContext<'_>) -> io::Result<bool> {
        self.push('-', around.line_number(), around.bytes(), 0);
        Ok(true)
    }
}
