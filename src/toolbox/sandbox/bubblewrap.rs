//! The sandbox made of namespaces and mounts.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;
use std::{fs, io};

use super::SandboxPolicy;
use crate::process::{Command, Launch};
use crate::toolbox::access::{Access, AccessRule};
use crate::util::fs::project_files::is_machine_made;
use crate::util::fs::secret_file::SECRET_PATHS;

/// `PATH` is not searched, because it often includes a folder of the workspace, where a command could plant a `bwrap`.
const PROGRAMS: [&str; 4] =
    ["/usr/bin/bwrap", "/bin/bwrap", "/usr/local/bin/bwrap", "/run/current-system/sw/bin/bwrap"];

/// `/run` is replaced because a read-only mount does not stop a connection to a socket, such as Docker's.
const BASE: &str = "--die-with-parent --unshare-all --cap-drop ALL --ro-bind / / --dev /dev --proc /proc \
    --tmpfs /tmp --tmpfs /run --ro-bind-try /run/current-system /run/current-system";
const RESOLVERS: [&str; 3] = ["/run/systemd/resolve", "/run/resolvconf", "/run/NetworkManager"];
/// Docker Desktop keeps its socket here.
const DOCKER_AT_HOME: &str = ".docker";
const MOST_ENTRIES_SEARCHED: usize = 50_000;

/// The first `bwrap` that can really make a sandbox.
pub(super) fn program() -> Option<&'static str> {
    static FOUND: OnceLock<Option<&str>> = OnceLock::new();
    *FOUND.get_or_init(|| PROGRAMS.into_iter().find(|program| works(program.as_ref())))
}

pub(super) fn works(program: &Path) -> bool {
    let mut trial = std::process::Command::new(program);
    trial.args(BASE.split(' ')).args(["/bin/sh", "-c", ":"]).env_clear().current_dir("/");
    trial.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|status| status.success())
}

/// How a path appears inside. Of two requests for one path, the later variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mount {
    Writable,
    ReadOnly,
    Hidden,
}

pub(super) fn launch(program: &str, policy: &SandboxPolicy, command: &Command) -> io::Result<Launch> {
    let mut words: Vec<OsString> = [program].into_iter().chain(BASE.split(' ')).map(OsString::from).collect();
    let mut add = |option: &str, paths: &[&Path]| {
        words.extend([OsStr::new(option)].into_iter().chain(paths.iter().map(|path| path.as_os_str())).map(Into::into));
    };
    if policy.network {
        add("--share-net", &[]);
        RESOLVERS.iter().for_each(|folder| add("--ro-bind-try", &[folder.as_ref(), folder.as_ref()]));
    }
    for (path, mount) in mounts(policy) {
        match mount {
            Mount::Writable => add("--bind", &[&path, &path]),
            Mount::ReadOnly => add("--ro-bind", &[&path, &path]),
            Mount::Hidden if path.is_dir() => {
                add("--tmpfs", &[&path]);
                add("--remount-ro", &[&path]);
            }
            // This refuses to open. An empty file would do, but `git commit -a` would then commit it.
            Mount::Hidden => add("--ro-bind", &["/dev/null".as_ref(), &path]),
        }
    }
    add("--chdir", &[&command.working_dir().unwrap_or(&policy.rule.root).canonicalize()?]);
    add("--", &[]);
    let mut launch = command.to_launch(&words);
    policy.use_temporary_folder(&mut launch.command, "/tmp".as_ref());
    Ok(launch)
}

/// Every mount, each folder before what lies in it.
fn mounts(policy: &SandboxPolicy) -> Vec<(PathBuf, Mount)> {
    let (rule, writable) = (&policy.rule, policy.writable_folders());
    let mut requested: BTreeMap<_, _> = writable.iter().map(|folder| (folder.clone(), Mount::Writable)).collect();
    let mut request = |path: &Path, mount: Mount| {
        requested.entry(path.to_owned()).and_modify(|other| *other = mount.max(*other)).or_insert(mount);
    };
    let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));

    let home = std::env::home_dir().unwrap_or_default();
    for path in SECRET_PATHS.split(' ').chain([DOCKER_AT_HOME]).map(|name| home.join(name)).chain(hidden_in(rule)) {
        // A link must not hide the workspace itself, or a device.
        if let Ok(real) = path.canonicalize()
            && !rule.root.starts_with(&real)
            && !real.starts_with("/dev")
        {
            request(&real, Mount::Hidden);
        }
    }
    for (path, access) in rule.overrides.iter().cloned().chain(git_controls(&rule.root)) {
        match access {
            Access::Hidden if path.exists() => request(&path, Mount::Hidden),
            Access::Protected | Access::Steering if path.exists() && is_writable(&path) => {
                request(&path, Mount::ReadOnly)
            }
            _ => continue,
        }
        // A mount point cannot be renamed, so the guarded path cannot be moved aside and made anew.
        path.ancestors()
            .skip(1)
            .filter(|folder| is_writable(folder))
            .for_each(|folder| request(folder, Mount::Writable));
    }

    // Nothing inside a guarded folder may be opened up again, and nothing can be mounted inside a hidden one.
    let mut mounts: Vec<(PathBuf, Mount)> = Vec::new();
    for (path, mount) in &requested {
        let around = path.ancestors().skip(1).filter_map(|folder| requested.get(folder)).max();
        if around.is_none_or(|around| *around == Mount::Writable || mount > around) {
            mounts.push((path.clone(), *mount));
        }
    }
    mounts
}

/// The parts of a repository that make git run programs later, outside the sandbox. Commits must still work.
fn git_controls(root: &Path) -> Vec<(PathBuf, Access)> {
    let git = root.join(".git");
    let paths = if git.is_dir() {
        // Only what exists can be made read-only.
        let _ = fs::create_dir(git.join("hooks"));
        vec![git.join("hooks"), git.join("config")]
    } else {
        vec![git]
    };
    paths.into_iter().filter_map(|path| Some((path.canonicalize().ok()?, Access::Protected))).collect()
}

/// What the rule hides, nearest the root first. Ignore files are not obeyed: they name `.env`.
fn hidden_in(rule: &AccessRule) -> Vec<PathBuf> {
    let (mut found, mut folders, mut searched) = (Vec::new(), VecDeque::from([rule.root.clone()]), 0);
    while let Some(folder) = folders.pop_front().filter(|_| searched < MOST_ENTRIES_SEARCHED) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            searched += 1;
            let (path, is_dir) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            if rule.access(&path, is_dir) == Access::Hidden && rule.access(&path, path.is_dir()) == Access::Hidden {
                // Asking twice spares a look at each entry, and a `.env` that links to a Python environment.
                found.push(path);
            } else if is_dir && !is_machine_made(&path) {
                folders.push_back(path);
            }
        }
    }
    found
}
