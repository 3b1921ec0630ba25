//! Running other programs so that they see no keys, wait for no terminal and do not outlive us.

mod capture;
mod child;
mod command;
#[cfg(feature = "mcp")]
pub(crate) mod env_expand;
#[cfg(unix)]
mod reaper;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod tool;

pub use capture::Finished;
pub(crate) use child::{Child, Launch, Piped};
pub use command::{Command, EnvValue, ProcessError};
