//! Confining commands to the workspace.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod landlock;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::io;

use super::Workspace;
use crate::process::{Command, Launch};

/// What confines `bash` and other [sandboxed](Workspace::sandboxed) commands.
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
}

impl Workspace {
    /// `command` in the sandbox that `bash` gets. It runs in the root, or in its own folder taken from there.
    pub fn sandboxed(&self, command: Command) -> Command {
        let dir = command.working_dir().map_or_else(|| self.root().to_owned(), |dir| self.root().join(dir));
        let workspace = self.clone();
        command.dir(dir).confined(move |command| workspace.launch(command))
    }

    /// What confines commands and how far, in words for the person who approves one.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(super) fn describe_sandbox(&self) -> String {
        let granted = self.0.network.then_some("The network is open.");
        let extra: String = self.0.writable.iter().map(|folder| format!(", {}", folder.display())).collect();
        let writes = format!("Writes only in the workspace{extra} and a temporary folder.");
        match self.sandbox_in_use() {
            Sandbox::None => "No sandbox: the command can do all that you can.".to_owned(),
            #[cfg(target_os = "linux")]
            Sandbox::Bubblewrap if Sandbox::Bubblewrap.is_available() => format!(
                "Sandbox: bubblewrap. {writes} {} Secrets and the store are hidden; the config, notes and git hooks \
                 are read-only.",
                granted.unwrap_or("No network.")
            ),
            #[cfg(target_os = "linux")]
            Sandbox::Landlock if landlock::is_available() => format!(
                "Sandbox: Landlock. {writes} {} Secrets, the store, the config and git hooks are NOT guarded; \
                 bubblewrap would guard them.",
                granted.unwrap_or_else(landlock::describe_network)
            ),
            missing => format!("Sandbox: {missing:?}, which does not work on this system, so the command will fail."),
        }
    }

    pub(super) fn sandbox_in_use(&self) -> Sandbox {
        self.0.sandbox.unwrap_or_else(Sandbox::best)
    }

    fn launch(&self, command: &Command) -> io::Result<Launch> {
        match self.sandbox_in_use() {
            Sandbox::None => Ok(Launch::new(command.to_std(&[]))),
            #[cfg(target_os = "linux")]
            Sandbox::Bubblewrap if let Some(program) = bubblewrap::program() => {
                bubblewrap::launch(program, self, command)
            }
            #[cfg(target_os = "linux")]
            Sandbox::Landlock if landlock::is_available() => landlock::launch(self, command),
            missing => Err(io::Error::other(format!("the {missing:?} sandbox does not work on this system"))),
        }
    }

    /// The root and the folders granted beside it, as far as they exist.
    #[cfg(target_os = "linux")]
    fn writable_folders(&self) -> Vec<std::path::PathBuf> {
        let granted = self.0.writable.iter().filter_map(|folder| self.root().join(folder).canonicalize().ok());
        granted.chain([self.root().to_owned()]).collect()
    }

    /// Points a command at its temporary folder, also for the caches that some tools cannot do without.
    #[cfg(target_os = "linux")]
    fn use_temporary_folder(&self, command: &mut std::process::Command, folder: &std::path::Path) {
        command.env("TMPDIR", folder);
        let (home, writable) = (std::env::home_dir().unwrap_or_default(), self.writable_folders());
        for (name, usual) in
            [("GOCACHE", ".cache/go-build"), ("UV_CACHE_DIR", ".cache/uv"), ("npm_config_cache", ".npm")]
        {
            let given = command.get_envs().any(|(set, _)| set == name);
            if !given && !writable.iter().any(|granted| home.join(usual).starts_with(granted)) {
                command.env(name, folder.join(usual));
            }
        }
    }
}
