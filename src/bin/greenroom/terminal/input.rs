//! Reading what the person types.

use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use greenroom::Secret;
use parking_lot::Mutex;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use crate::exit::UsageError;

const HISTORY_LINES: usize = 1000;
pub(crate) const LONGEST_INPUT_MIB: u64 = 8;

pub(crate) enum Line {
    Text(String),
    /// Ctrl-C.
    Interrupted,
    /// Ctrl-D, or the end of a pipe.
    End,
}

/// Whether there is a person to ask.
pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Gives what puts the terminal back as it is now, for an exit in the middle of a line that is being edited.
pub(crate) fn remember_modes() -> impl FnOnce() + Send {
    #[cfg(unix)]
    let modes = rustix::termios::tcgetattr(io::stdin()).ok();
    move || {
        // From the background, a change of modes would suspend the process.
        #[cfg(unix)]
        if let Some(modes) = modes
            && rustix::termios::tcgetpgrp(io::stdin()) == Ok(rustix::process::getpgrp())
        {
            let _ = rustix::termios::tcsetattr(io::stdin(), rustix::termios::OptionalActions::Now, &modes);
        }
    }
}

pub(crate) fn is_yes(answer: &str) -> bool {
    ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes))
}

/// Asks a question. What was typed before it could be seen is no answer to it.
pub(crate) async fn ask(question: &'static str) -> Result<Line> {
    super::finish_line();
    #[cfg(unix)]
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    tokio::task::spawn_blocking(move || edit(question, None)).await?
}

/// Reads one message of a conversation: with editing and `history` at a terminal, or else a line of a pipe.
pub(crate) async fn read_message(prompt: &'static str, history: Option<PathBuf>) -> Result<Line> {
    super::finish_line();
    if io::stdin().is_terminal() {
        return tokio::task::spawn_blocking(move || edit(prompt, history)).await?;
    }
    tokio::select! {
        line = tokio::task::spawn_blocking(piped_line) => line?,
        Ok(()) = tokio::signal::ctrl_c() => Ok(Line::End),
    }
}

fn piped_line() -> Result<Line> {
    type Decoded = BufReader<DecodeReaderBytes<io::Stdin, Vec<u8>>>;
    static PIPE: LazyLock<Mutex<Decoded>> = LazyLock::new(|| {
        BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin())).into()
    });
    let mut line = Vec::new();
    if PIPE.lock().by_ref().take((LONGEST_INPUT_MIB << 20) + 1).read_until(b'\n', &mut line)? == 0 {
        return Ok(Line::End);
    }
    let text = greenroom::text::read(&*line, LONGEST_INPUT_MIB);
    let text = text.map_err(|error| UsageError(format!("cannot read the input: {error}")))?;
    Ok(Line::Text(text.trim_end_matches('\n').to_owned()))
}

/// An editor takes over Ctrl-C for as long as it lives, so each line gets a new one.
fn edit(prompt: &str, history: Option<PathBuf>) -> Result<Line> {
    // The prompt goes to the terminal itself, since standard output may be a pipe.
    let config = Config::builder().behavior(Behavior::PreferTerm).max_history_size(HISTORY_LINES)?.build();
    let mut editor = DefaultEditor::with_config(config)?;
    // A history that cannot be read or written is no reason to lose the line.
    let _ = history.as_ref().map(|path| editor.load_history(path));
    match editor.readline(prompt) {
        Ok(text) => {
            let _ = history
                .map(|path| editor.add_history_entry(Secret::mask(&text)).and_then(|_| editor.append_history(&path)));
            Ok(Line::Text(text))
        }
        Err(ReadlineError::Interrupted) => Ok(Line::Interrupted),
        Err(ReadlineError::Eof) => Ok(Line::End),
        Err(error) => Err(error.into()),
    }
}
