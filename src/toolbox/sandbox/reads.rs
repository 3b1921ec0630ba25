//! What a command may read outside the workspace: the system and toolchains, and none of the person's own files.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use super::survey::Survey;
use super::{SandboxPolicy, git};
use crate::process::{CERTIFICATE_VARIABLES, Command};
use crate::toolbox::access::Access;
use crate::util::fs::secret_file::SECRET_PATHS;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /home/linuxbrew \
    /run/current-system /var/lib/dpkg /var/lib/apt /var/lib/rpm /var/lib/ca-certificates /var/lib/texmf \
    /var/cache/fontconfig /etc/resolv.conf";
const AT_HOME: &str = ".cargo .rustup go .pyenv .virtualenvs .conda/envs miniconda3 miniforge3 anaconda3 micromamba \
    .nvm .volta .bun .deno .npm .yarn .rbenv .rvm .gem .asdf .sdkman .m2/repository .m2/wrapper .gradle/caches \
    .gradle/wrapper .gradle/jdks .ivy2/cache .dotnet .nuget/packages .ghcup .stack .cabal .opam .julia .nix-profile \
    .local/bin .local/lib .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/pipx .local/share/mise \
    .local/share/pnpm .local/share/fnm .local/share/virtualenvs .local/share/gem .config/mise .config/go .tool-versions \
    .cache/go-build .cache/pip .cache/uv .cache/pypoetry .cache/node .cache/yarn .cache/ms-playwright .cache/pre-commit \
    .gitconfig .config/git";
const TOOLCHAIN_VARIABLES: &str =
    "CARGO_HOME RUSTUP_HOME VIRTUAL_ENV CONDA_PREFIX PYENV_ROOT NVM_DIR GOPATH GOROOT JAVA_HOME";
/// Readable by root.
const SYSTEM_SECRETS: &str = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private \
    /etc/ssh/ssh_host_rsa_key /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key";

/// Each readable path as programs name it, and where it really is.
pub(super) fn readable(policy: &SandboxPolicy, command: &Command) -> BTreeSet<(PathBuf, PathBuf)> {
    let (home, writable) = (env::home_dir().unwrap_or_default(), policy.writable_folders());
    let mut paths: Vec<PathBuf> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    paths.extend(AT_HOME.split_whitespace().map(|name| home.join(name)));
    let variables = ["PATH", TOOLCHAIN_VARIABLES, CERTIFICATE_VARIABLES].into_iter().flat_map(str::split_whitespace);
    for value in variables.filter_map(|name| command.variable(name)) {
        for path in env::split_paths(&value) {
            // A toolchain keeps its libraries beside its programs.
            let is_toolchain = |folder: &&Path| folder.join("lib").is_dir() && !folder.ends_with(".local");
            paths.extend(path.parent().filter(|_| path.ends_with("bin")).filter(is_toolchain).map(Path::to_owned));
            paths.push(path);
        }
    }
    paths.extend(command.argv().first().map(PathBuf::from));
    paths.extend(shared_repository(&policy.rule.root));

    // A command could have made a link of anything that lies in a folder where it writes.
    let is_writable =
        |path: &Path| path.canonicalize().is_ok_and(|real| writable.iter().any(|it| real.starts_with(it)));
    paths.retain(|path| path.is_absolute() && path.exists() && !path.ancestors().any(is_writable));
    let real_home = home.canonicalize().unwrap_or(home);
    let found = paths.into_iter().filter_map(|path| Some((path.clone(), path.canonicalize().ok()?)));
    let granted = policy.rule.readable.iter().filter(|folder| folder.canonicalize().is_ok_and(|real| real == **folder));
    found.filter(|(_, real)| !real_home.starts_with(real)).chain(granted.map(|it| (it.clone(), it.clone()))).collect()
}

/// The `.git` folder that the workspace belongs to, if it is a worktree or submodule.
fn shared_repository(root: &Path) -> Option<PathBuf> {
    let pointer = Some(root.join(".git")).filter(|pointer| pointer.is_file())?;
    let text = std::fs::File::open(&pointer).and_then(|file| crate::text::read(file, 1)).ok()?;
    git::target(&pointer, &text)?.ancestors().find(|folder| git::is_git_folder(folder)).map(Path::to_owned)
}

/// Everything to hide, in the workspace or outside it, by where it really is.
pub(super) fn hidden(policy: &SandboxPolicy, survey: &Survey) -> BTreeSet<PathBuf> {
    let (rule, home) = (&policy.rule, env::home_dir().unwrap_or_default());
    let mut paths: Vec<_> = SECRET_PATHS.split_whitespace().map(|name| home.join(name)).collect();
    paths.extend(SYSTEM_SECRETS.split_whitespace().map(PathBuf::from));
    if let Some(cargo) = env::var_os("CARGO_HOME") {
        paths.extend(["credentials", "credentials.toml"].map(|name| Path::new(&cargo).join(name)));
    }
    paths.extend(rule.overrides.iter().filter(|(_, access)| *access == Access::Hidden).map(|(path, _)| path.clone()));
    let real = paths.iter().chain(&survey.hidden).filter_map(|path| path.canonicalize().ok());
    // A link must not hide the workspace itself, or a device.
    real.filter(|real| !rule.root.starts_with(real) && !real.starts_with("/dev")).collect()
}
