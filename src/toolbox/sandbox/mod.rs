//! Confining commands to the workspace.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
mod policy;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::io;

pub(super) use policy::SandboxPolicy;

use crate::process::{Command, Launch};

/// What confines `bash` and other [sandboxed](super::Workspace::sandboxed) commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sandbox {
    /// Linux namespaces, through the `bwrap` program. Beside limiting writes and the network, it keeps hidden paths
    /// hidden and protected ones read-only.
    Bubblewrap,
    /// The Linux security module, from kernel 6.2. It limits writes and, from 6.7, the network. It cannot hide or
    /// protect anything inside the workspace.
    Landlock,
    /// Nothing: a command can do all that its user can.
    None,
}

impl Sandbox {
    /// The strongest one that works here. The first call tries them, which blocks for some milliseconds.
    pub fn best() -> Self {
        [Self::Bubblewrap, Self::Landlock].into_iter().find(|sandbox| sandbox.is_available()).unwrap_or(Self::None)
    }

    /// Whether it works here. A `bwrap` that may not make namespaces, as in most containers, does not.
    pub fn is_available(self) -> bool {
        match self {
            #[cfg(target_os = "linux")]
            Self::Bubblewrap => bubblewrap::program().is_some(),
            #[cfg(target_os = "linux")]
            Self::Landlock => landlock::is_available(),
            other => other == Self::None,
        }
    }

    /// What confines commands and how far, in words for the person who approves one.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(super) fn describe(self, policy: &SandboxPolicy) -> String {
        let granted = policy.network.then_some("The network is open.");
        let extra: String = policy.writable.iter().map(|folder| format!(", {}", folder.display())).collect();
        let writes = format!("Writes only in the workspace{extra} and a temporary folder.");
        match self {
            Self::None => "No sandbox: the command can do all that you can.".to_owned(),
            #[cfg(target_os = "linux")]
            Self::Bubblewrap if self.is_available() => format!(
                "Sandbox: bubblewrap. {writes} {} Secrets and the store are hidden; the config, notes and git hooks \
                 are read-only.",
                granted.unwrap_or("No network.")
            ),
            #[cfg(target_os = "linux")]
            Self::Landlock if landlock::is_available() => format!(
                "Sandbox: Landlock. {writes} {} Secrets, the store, the config and git hooks are NOT guarded; \
                 bubblewrap would guard them.",
                granted.unwrap_or_else(landlock::describe_network)
            ),
            missing => format!("Sandbox: {missing:?}, which does not work on this system, so the command will fail."),
        }
    }

    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(super) fn launch(self, policy: &SandboxPolicy, command: &Command) -> io::Result<Launch> {
        match self {
            Self::None => Ok(command.to_launch(&[])),
            #[cfg(target_os = "linux")]
            Self::Bubblewrap if let Some(program) = bubblewrap::program() => {
                bubblewrap::launch(program, policy, command)
            }
            #[cfg(target_os = "linux")]
            Self::Landlock if landlock::is_available() => landlock::launch(policy, command),
            missing => Err(io::Error::other(format!("the {missing:?} sandbox does not work on this system"))),
        }
    }
}
