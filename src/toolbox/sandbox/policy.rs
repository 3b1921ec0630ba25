//! What a sandbox must allow and forbid.
#![cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux has sandboxes"))]

use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;

use crate::toolbox::access::{Access, AccessRule};

pub(in crate::toolbox) struct SandboxPolicy {
    pub(in crate::toolbox) rule: AccessRule,
    /// What the rule was made from, which no link can change.
    pub(in crate::toolbox) overrides: Vec<(PathBuf, Access)>,
    pub(in crate::toolbox) dir: Arc<Dir>,
    pub(in crate::toolbox) network: bool,
    /// Beside the root. Absolute, and without links when they were granted.
    pub(in crate::toolbox) writable: Vec<PathBuf>,
}

impl SandboxPolicy {
    /// The root and the folders granted beside it, as far as they exist and have not become links.
    pub(super) fn writable_folders(&self) -> Vec<PathBuf> {
        let granted = self.writable.iter().filter(|folder| folder.canonicalize().is_ok_and(|real| real == **folder));
        granted.chain([&self.rule.root]).cloned().collect()
    }

    /// Points a command at its temporary folder, also for the caches that some tools cannot do without.
    pub(super) fn use_temporary_folder(&self, command: &mut std::process::Command, folder: &Path) {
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
