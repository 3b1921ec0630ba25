//! Running other programs so that they see no keys, wait for no terminal and do not outlive us.

mod capture;
mod child;
mod command;
#[cfg(test)]
#[cfg(unix)]
mod tests;
mod tool;
#[cfg(unix)]
mod warden;

pub use capture::Finished;
pub(crate) use child::{Child, Launch, Piped};
pub use command::{Command, EnvValue, ProcessError};
