//! Running other programs so that they see no keys, wait for no terminal and do not outlive us.

mod capacity;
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
