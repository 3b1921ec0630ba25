//! Why a file could not be used.

use std::io;

pub(super) const NOT_UTF8: &str = "[This text is not UTF-8. Bytes that could not be read are shown as \u{fffd}.]";

/// Why a path in a [`Workspace`](super::Workspace) could not be used. Each `path` is as the caller wrote it.
// A message suggests no other tool, since the agent that reads it may not have that one.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants explain their fields")]
pub enum FileError {
    /// Nothing is there.
    #[error("{path} does not exist. Paths are relative to the workspace's root.")]
    Missing { path: String },
    /// A folder, device or pipe is there.
    #[error("{path} is not a regular file. If it is a folder, name a file in it.")]
    NotAFile { path: String },
    /// It leads out of the workspace, perhaps through a symbolic link.
    #[error("{path} is outside the workspace. Use a path relative to the workspace's root.")]
    Outside { path: String },
    /// It is a secret, or the host has hidden it.
    #[error("{path} is hidden, because it may hold secrets. Ask the user for what you need from it.")]
    Hidden { path: String },
    /// It may be read, but not changed.
    #[error("{path} is protected from changes. Tell the user what should change in it.")]
    Protected { path: String },
    /// It holds NUL bytes.
    #[error("{path} is not text: it is binary, or UTF-16 without a byte order mark.")]
    Binary { path: String },
    /// It has more than `limit` bytes.
    #[error("{path} is larger than the limit of {} MiB.", limit >> 20)]
    TooLarge { path: String, limit: u64 },
    /// The system or the path lock refused.
    #[error("{path}: {source}")]
    Io { path: String, source: io::Error },
}

impl FileError {
    /// Whether there is no file at the path: HTTP's 404.
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing { .. } | Self::NotAFile { .. })
    }

    /// Whether the workspace's rule refuses the path: HTTP's 403.
    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Outside { .. } | Self::Hidden { .. } | Self::Protected { .. })
    }

    pub(super) fn io(path: &str, source: io::Error) -> Self {
        match source.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing { path: path.to_owned() },
            _ => Self::Io { path: path.to_owned(), source },
        }
    }
}
