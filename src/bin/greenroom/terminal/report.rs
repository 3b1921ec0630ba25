//! How a run or a command ended, for a person.

use anyhow::Result;
use greenroom::{Report, Status, Usage};

use super::{approval, counted, error, hint, is_interactive, note, print, shell_word, shows_progress};
use crate::exit::Exit;

/// Prints the answer unless it was `streamed` already, or else says why there is none and what can be done.
pub(crate) fn print_outcome(report: &Report, streamed: &str, is_chat: bool) -> Result<()> {
    let session = shell_word(report.session.as_str());
    let (decide, resume) = if is_chat {
        ("/resume asks again".to_owned(), "/resume".to_owned())
    } else {
        let decide = format!("run `greenroom approve {session}` or `greenroom deny {session}`");
        (decide, format!("`greenroom resume {session}`"))
    };
    match report.status {
        Status::Completed => {
            let answer = report.text().unwrap_or_default();
            if streamed.is_empty() || streamed.trim() != answer.trim() {
                print(answer.strip_suffix("\r\n").or_else(|| answer.strip_suffix('\n')).unwrap_or(&answer))?;
            }
            for source in &report.sources {
                let place = source.place.as_ref().map(|place| format!(" ({place})")).unwrap_or_default();
                hint(&format!("[{}] {}{place}", source.n, source.source));
            }
        }
        Status::Waiting => {
            // A person at the terminal has just seen them.
            if !is_interactive() {
                report.pending.iter().for_each(approval::show);
            }
            note(&format!("Waiting on {}: {decide}.", counted(report.pending.len(), "call")));
        }
        Status::Sleeping => note(&format!("Sleeping: {resume} carries on.")),
        Status::Cancelled => note("Cancelled."),
        Status::Failed | Status::Running => {
            let Some(failure) = &report.error else { return Ok(()) };
            error(&format!("{} failed ({}): {failure}", report.agent, failure.kind));
            if failure.kind.is_resumable() {
                note(&format!("Once that is put right, {resume} carries on."));
            }
        }
    }
    Ok(())
}

/// Prints `failure` with its causes, and gives the exit code that goes with it.
pub(crate) fn print_error(failure: &anyhow::Error) -> Exit {
    let mut message = String::new();
    // Many errors quote their source, and some do not.
    for cause in failure.chain().map(ToString::to_string) {
        if !message.contains(&cause) {
            message += if message.is_empty() { "" } else { ": " };
            message += &cause;
        }
    }
    error(&message);
    failure.into()
}

/// Tells a person who is watching which session that was, and what it used.
pub(crate) fn print_footer(report: &Report) {
    if shows_progress() {
        hint(&format!("session {} · {}", report.session, usage(&report.usage)));
    }
}

pub(crate) fn usage(usage: &Usage) -> String {
    let cached = if usage.cached_tokens > 0 { format!(" ({} cached)", usage.cached_tokens) } else { String::new() };
    format!(
        "{} · {} · {} tokens in{cached}, {} out · {}",
        counted(usage.llm_calls, "turn"),
        counted(usage.tool_calls, "call"),
        usage.input_tokens,
        usage.output_tokens,
        usage.cost.map_or_else(|| "cost unknown".to_owned(), |cost| cost.to_string()),
    )
}
