//! Runs other programs safely.
//!
//! A [`Command`] starts a program that sees none of your API keys, cannot wait for a terminal, and does not outlive this
//! process. You can [run](Command::run) it yourself, [make it a tool](Command::into_tool), or use it as a
//! [guardrail](crate::guardrail).

mod capacity;
mod capture;
mod child;
mod command;
#[cfg(unix)]
mod reaper;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod tool;

#[cfg(feature = "toolbox")]
pub(crate) use capacity::is_shortage;
pub use capture::Finished;
#[cfg(feature = "mcp")]
pub(crate) use child::Child;
#[cfg(feature = "toolbox")]
pub(crate) use child::Cleanup;
pub(crate) use child::{Launch, Piped};
#[cfg(all(feature = "toolbox", target_os = "linux"))]
pub(crate) use command::CERTIFICATE_VARIABLES;
pub use command::{Command, EnvValue, ProcessError};
