//! A tree's journal as a file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use serde::{Deserialize, Serialize};

use super::excerpt::RunExcerpt;
use crate::journal::{Entry, Event, FORMAT_VERSION};
use crate::util::fs::bounded::read_at_most;
use crate::util::fs::private_file;
use crate::view::Trace;
use crate::{Error, MemberId, RunId, Session, SessionId, text};

const LARGEST_FILE: u64 = 1 << 30;
/// Far beyond any real team, and shallow enough for a fold's stack.
const DEEPEST: usize = 400;

/// The whole journal of a tree, outside any store.
///
/// As a file it is JSON Lines: `{"greenroom": FORMAT, "session": ID}`, then one [`Entry`] to a line. It holds all that
/// models and tools said.
#[derive(Debug, Clone, PartialEq)]
pub struct Recording {
    session: SessionId,
    entries: Vec<Arc<Entry>>,
}

#[derive(Serialize, Deserialize)]
struct RecordingHeader {
    greenroom: u32,
    session: SessionId,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    tenant: String,
}

impl RecordingHeader {
    fn of(session: &SessionId) -> Self {
        Self { greenroom: FORMAT_VERSION, session: session.clone(), tenant: session.tenant().to_owned() }
    }
}

/// A file that cannot be read as a recording.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RecordingError {
    /// The file could not be read, or is over 1 GiB.
    #[error("cannot read the recording {}: {source}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// Why.
        source: io::Error,
    },
    /// It does not start with a recording's header.
    #[error("this is not a recording; make one with `greenroom export SESSION`")]
    NotARecording,
    /// A later release wrote it.
    #[error("the recording has format {0}, and this greenroom reads up to {FORMAT_VERSION}; upgrade it")]
    TooNew(u32),
    /// A line is not the entry that belongs there.
    #[error("line {line} of the recording is damaged: {problem}")]
    Damaged {
        /// The line, from 1.
        line: usize,
        /// What is wrong with it.
        problem: String,
    },
}

impl Recording {
    /// All that `session` has recorded so far.
    pub async fn of(session: &Session) -> Result<Self, Error> {
        Ok(Self { session: session.id().clone(), entries: session.entries().await? })
    }

    /// One root run of `session`. Of the runs before it, this holds only the conversation as that run found it.
    pub async fn of_run(session: &Session, run: RunId) -> Result<Self, Error> {
        let mut excerpt = RunExcerpt::new(session.id().clone(), run);
        session.visit_entries(0, |entry| excerpt.push(entry)).await?;
        let entries = excerpt.into_entries().ok_or_else(|| Error::UnknownRun(session.id().clone(), run))?;
        Ok(Self { session: session.id().clone(), entries })
    }

    /// The file that [`write`](Self::write) would make of `session`, a piece at a time, for a journal of any size.
    pub async fn stream(session: &Session) -> Result<BoxStream<'static, Result<String, Error>>, Error> {
        let header = line(&RecordingHeader::of(session.id()));
        let pages = session
            .entry_pages()
            .await?
            .map(|page| page?.iter().map(line).collect::<Result<_, _>>().map_err(Error::unwritable));
        Ok(stream::iter([header.map_err(Error::unwritable)]).chain(pages).boxed())
    }

    /// The file that [`write`](Self::write) would make, a line at a time.
    pub fn into_stream(self) -> BoxStream<'static, Result<String, Error>> {
        let header = line(&RecordingHeader::of(&self.session));
        let lines = [header].into_iter().chain(self.entries.into_iter().map(|entry| line(&entry)));
        stream::iter(lines).map(|line| line.map_err(Error::unwritable)).boxed()
    }

    /// Reads a file in UTF-8, or in UTF-16 with a byte order mark. This blocks.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, RecordingError> {
        let read =
            || read_at_most(File::open(&path)?, LARGEST_FILE)?.ok_or_else(|| io::Error::other("it is over 1 GiB"));
        Self::parse(&read().map_err(|source| RecordingError::Unreadable { path: path.as_ref().to_owned(), source })?)
    }

    /// Reads a file's bytes. A last line that was cut off is left out, with a warning.
    pub fn parse(bytes: &[u8]) -> Result<Self, RecordingError> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        // A file that was cut off may end in half a character.
        let malformed = malformed && !text.ends_with(char::REPLACEMENT_CHARACTER);
        let mut lines = text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()).peekable();
        let header = lines.next().and_then(|(text, _)| serde_json::from_str::<RecordingHeader>(text).ok());
        let RecordingHeader { greenroom: format, session, tenant } = header.ok_or(RecordingError::NotARecording)?;
        if format > FORMAT_VERSION {
            return Err(RecordingError::TooNew(format));
        }
        let (mut entries, mut shape) = (Vec::new(), Shape::default());
        while let Some((text, line)) = lines.next() {
            let damaged = |problem| RecordingError::Damaged { line, problem };
            match serde_json::from_str(text) {
                Ok(_) if malformed && text.contains(char::REPLACEMENT_CHARACTER) => {
                    return Err(damaged("it is not UTF-8 text; export it again".to_owned()));
                }
                Ok(entry) => entries.push(Arc::new(shape.check(entry).map_err(damaged)?)),
                Err(error) if error.is_eof() && lines.peek().is_none() => {
                    tracing::warn!("line {line} of the recording is cut off, and is left out");
                }
                Err(error) => return Err(damaged(error.to_string().replace(" at line 1 ", " at "))),
            }
        }
        Ok(Self { session: session.in_tenant(&tenant), entries })
    }

    /// Writes it as JSON Lines. Control characters are escaped, so the text cannot drive a terminal.
    pub fn write(&self, to: impl Write) -> io::Result<()> {
        let mut to = BufWriter::new(to);
        write_line(&mut to, &RecordingHeader::of(&self.session))?;
        self.entries.iter().try_for_each(|entry| write_line(&mut to, entry))?;
        to.flush()
    }

    /// Writes it to a file. A new file is readable by its owner only. This blocks.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        self.write(private_file::options().create(true).truncate(true).open(path)?)
    }

    /// The session that it was taken from.
    pub fn session(&self) -> &SessionId {
        &self.session
    }

    /// Its journal, for the functions of [`view`](crate::view).
    pub fn entries(&self) -> &[Arc<Entry>] {
        &self.entries
    }
}

fn write_line(to: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    to.write_all(line(value)?.as_bytes())
}

fn line(value: &impl Serialize) -> serde_json::Result<String> {
    Ok(format!("{}\n", text::printable_json(&serde_json::to_string(value)?)))
}

/// Checks what a fold relies on: no entry is missing, and the sessions form a tree of bounded depth.
#[derive(Default)]
struct Shape {
    trace: Trace,
    depths: HashMap<MemberId, usize>,
}

impl Shape {
    fn check(&mut self, entry: Entry) -> Result<Entry, String> {
        // A journal that has been cut begins with a whole history.
        let is_cut = self.trace.position() == 0
            && matches!(entry.event, Event::HistoryReplaced(_))
            && entry.position < u64::MAX / 2;
        let expected = if is_cut { entry.position.max(1) } else { self.trace.position() + 1 };
        if entry.position != expected {
            return Err(format!("it holds entry {}, where entry {expected} belongs", entry.position));
        }
        if let Event::RunStarted { parent_call, .. } = &entry.event {
            let depth = match parent_call {
                None if entry.member.is_root() => Some(0),
                Some(parent_call) if parent_call.member < entry.member => {
                    self.depths.get(&parent_call.member).map(|depth| depth + 1)
                }
                _ => None,
            };
            let depth = depth.ok_or("its run is not started by a session above it")?;
            if *self.depths.entry(entry.member).or_insert(depth) != depth {
                return Err("its session has moved in the tree".to_owned());
            }
        }
        self.trace.push(&entry);
        let depth = self.trace.steps().last().map(|step| step.depth / 2).max(self.depths.get(&entry.member).copied());
        if depth > Some(DEEPEST) {
            return Err(format!("its sessions nest more than {DEEPEST} deep"));
        }
        Ok(entry)
    }
}
