//! How a run or a command ended, for a person.

use anyhow::Result;
use greenroom::text::shell_word;
use greenroom::view::SessionSummary;
use greenroom::{Pending, PendingKind, Report, SessionId, Status, Usage};

use super::{approval, counted, error, hint, is_interactive, note, print, shows_progress};
use crate::exit::Exit;

/// Prints the answer unless it was `streamed` already, or else says why there is none and what can be done.
pub(crate) fn print_outcome(report: &Report, streamed: &str, is_chat: bool) -> Result<()> {
    let session = report.session.shell_words();
    let resume = if is_chat { "/resume".to_owned() } else { format!("`greenroom resume {session}`") };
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
        Status::Waiting | Status::Sleeping => {
            report.error.iter().for_each(|failure| error(&format!("{} cannot go on: {failure}", report.agent)));
            print_pending(&report.session, &report.pending, is_chat);
        }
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

/// Shows the calls that wait for a person, and how to end their waits.
pub(crate) fn print_pending(session: &SessionId, pending: &[Pending], is_chat: bool) {
    // A person at the terminal has just seen them.
    if !is_interactive() {
        pending.iter().for_each(approval::show);
    }
    let (id, count) = (session.shell_words(), |kind| pending.iter().filter(|call| call.kind == kind).count());
    let (decide, answer) = if is_chat {
        ("/resume asks again".to_owned(), "the next message is the answer".to_owned())
    } else {
        (format!("run `greenroom approve {id}` or `greenroom deny {id}`"), format!("run `greenroom answer {id} TEXT`"))
    };
    for (kind, noun, how) in [(PendingKind::Approval, "call", decide), (PendingKind::Result, "answer", answer)] {
        if count(kind) > 0 {
            note(&format!("Waiting on {}: {how}.", counted(count(kind), noun)));
        }
    }
}

/// Says what a sleeping session waits for, and what wakes it.
pub(crate) fn print_sleep(summary: &SessionSummary, is_chat: bool) {
    let id = summary.session.shell_words();
    let how = match summary.signals.first() {
        Some(name) => format!("`greenroom signal {id} {} [JSON]` sends it", shell_word(name)),
        None if is_chat => "Then /resume carries on, or /cancel stops it now".to_owned(),
        None => format!("Then `greenroom resume {id}` or a server carries on"),
    };
    note(&format!("Sleeping until {}. {how}.", awaited(summary).join(" or ")));
}

/// What a session waits for.
pub(crate) fn awaited(summary: &SessionSummary) -> Vec<String> {
    let problem = summary.problem.iter().map(|problem| format!("an operator ({})", problem.kind));
    let people = summary.pending.iter().map(|call| format!("a person ({})", call.tool));
    let signals = summary.signals.iter().map(|name| format!("the signal {name}"));
    let answers = summary.asking.iter().map(|session| format!("the answer of {session}"));
    problem.chain(people).chain(signals).chain(answers).chain(summary.wake_at.map(|time| time.to_string())).collect()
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
