//! Built-in tools for an agent that works on files: reading, editing, searching, a sandboxed shell, SQL and the web.
//!
//! A [`Workspace`] is a folder with one rule for what is outside, secret or protected, and it makes the tools that
//! follow that rule. [`WebFetch`] and [`WebSearch`] stand alone.

mod access;
mod bash;
mod browse;
mod edit;
mod error;
mod grep;
mod list;
mod lock;
mod note_files;
mod notes;
mod read;
mod replace;
mod sandbox;
mod save;
mod sql;
mod sql_math;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod tools;
mod walk;
mod web;
mod workspace;

pub use browse::{TextFile, TreeNode};
pub use error::FileError;
pub use lock::{PathGuard, PathLock};
pub use notes::Notes;
pub use sandbox::Sandbox;
pub use web::{WebFetch, WebSearch};
pub use workspace::Workspace;

/// Instructions for an agent that has a [`Workspace`]'s tools.
pub const CODING_PROMPT: &str = "\
You are a software engineer working in the user's project folder. Paths are relative to it.
Look before you answer: find files and read them with your tools, and never guess what they hold.
Read a file before you edit it. Make the smallest change that does the job, in the style of the code around it.
After a change, run the tests. Fix the code rather than the tests, and add a test for new behaviour.
Finish with a short answer: what you found or changed, and what you could not check.";
