//! Confining commands to the workspace.

#[cfg(target_os = "linux")]
mod bubblewrap;
mod git;
#[cfg(target_os = "linux")]
mod landlock;
mod output;
mod policy;
#[cfg(target_os = "linux")]
mod reads;
#[cfg(target_os = "linux")]
mod seccomp;
mod survey;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
pub(super) mod undo;

use std::io;
use std::path::PathBuf;

pub(super) use policy::SandboxPolicy;

use self::survey::Survey;
use self::undo::Undo;
use crate::process::{Command, Launch};

/// What confines `bash` and other [sandboxed](super::Workspace::sandboxed) commands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sandbox {
    /// Linux namespaces, through the `bwrap` program. Beside limiting reads, writes and the network, it keeps the
    /// workspace's secrets hidden.
    Bubblewrap,
    /// The Linux security module, from kernel 6.2. It limits reads, writes and the network, but cannot hide anything
    /// inside the workspace.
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
            // A shortage must not lead to a weaker sandbox. The launch waits it out.
            Self::Bubblewrap => !matches!(bubblewrap::program(), Ok(None)),
            #[cfg(target_os = "linux")]
            Self::Landlock => landlock::is_available(),
            other => other == Self::None,
        }
    }

    /// What confines commands and what it leaves open, in words for the person who approves one.
    pub(super) fn describe(self, policy: &SandboxPolicy) -> String {
        let mut open = vec!["change or delete the workspace's other files, such as build scripts that you later run"];
        let name = match self {
            Self::None => return "No sandbox: the command can do all that you can, and read all your keys.".to_owned(),
            _ if !self.is_available() => {
                return format!("Sandbox: {self:?}, which does not work on this system, so the command will fail.");
            }
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => {
                open.extend([
                    "read and change the secrets and the store inside the workspace",
                    "use your other terminals and /dev/shm",
                    "change the modes of your files outside",
                    "leave a job running",
                ]);
                #[cfg(target_os = "linux")]
                open.extend((!landlock::stops_signals()).then_some("end your other programs"));
                "Landlock"
            }
        };
        open.extend(policy.network.then_some("send what it reads to any address, on this machine too"));
        let listed = |folders: &[PathBuf]| folders.iter().map(|it| format!(", {}", it.display())).collect::<String>();
        format!(
            "Sandbox: {name}. Writes only in the workspace{} and a temporary folder. Reads only there{} and in the \
             folders of the system and toolchains. {} Changes to the config, notes and git hooks are refused or \
             undone.\nLeft open: it can {}.",
            listed(&policy.writable),
            listed(&policy.rule.readable),
            if policy.network { "The network is open." } else { "No network." },
            open.join("; "),
        )
    }

    pub(super) fn launch(self, policy: &SandboxPolicy, command: &Command) -> io::Result<Launch> {
        let survey = Survey::of(&policy.rule)?;
        let (mut launch, read_only) = match self {
            Self::None => (command.to_launch(&[], true), Vec::new()),
            #[cfg(target_os = "linux")]
            Self::Bubblewrap if let Some(program) = bubblewrap::program()? => {
                bubblewrap::launch(program, policy, &survey, command)?
            }
            #[cfg(target_os = "linux")]
            Self::Landlock if landlock::is_available() => (landlock::launch(policy, &survey, command)?, Vec::new()),
            missing => return Err(io::Error::other(format!("the {missing:?} sandbox does not work on this system"))),
        };
        launch.cleanups.push(Box::new(output::masker(&policy.rule, &survey)));
        launch.cleanups.push(Box::new(Undo::begin(policy, &survey, read_only)));
        Ok(launch)
    }
}
