//! The sandbox made of namespaces and mounts.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::OnceLock;

use rustix::io::FdFlags;

use super::seccomp::{self, Sockets};
use super::survey::Survey;
use super::{SandboxPolicy, reads};
use crate::process::{Command, Launch, is_shortage};
use crate::toolbox::access::Access;

/// `PATH` is not searched, because it often includes a folder of the workspace, where a command could plant a `bwrap`.
const PROGRAMS: [&str; 4] =
    ["/usr/bin/bwrap", "/bin/bwrap", "/usr/local/bin/bwrap", "/run/current-system/sw/bin/bwrap"];

const ISOLATION: &str = "--die-with-parent --unshare-all --cap-drop ALL";
const OWN_FOLDERS: &str = "--dev /dev --proc /proc --tmpfs /tmp --tmpfs /run";

/// The first `bwrap` that can really make a sandbox. An error is a shortage, which says nothing of that.
pub(super) fn program() -> io::Result<Option<&'static str>> {
    static FOUND: OnceLock<Option<&str>> = OnceLock::new();
    if let Some(found) = FOUND.get() {
        return Ok(*found);
    }
    for program in PROGRAMS {
        if works(program.as_ref())? {
            return Ok(*FOUND.get_or_init(|| Some(program)));
        }
    }
    Ok(*FOUND.get_or_init(|| None))
}

pub(super) fn works(program: &Path) -> io::Result<bool> {
    let mut trial = std::process::Command::new(program);
    trial.args(ISOLATION.split(' ')).args(["--ro-bind", "/", "/"]).args(OWN_FOLDERS.split(' '));
    trial.args(["/bin/sh", "-c", ":"]).env_clear().current_dir("/");
    match trial.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status() {
        Err(error) if is_shortage(&error) => Err(error),
        ended => Ok(ended.is_ok_and(|status| status.success())),
    }
}

/// How a path appears inside. Of two requests for one path, the later variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mount {
    Readable,
    Writable,
    Protected,
    Hidden,
}

/// The launch, and the paths in writable folders that it cannot change.
pub(super) fn launch(
    program: &str,
    policy: &SandboxPolicy,
    survey: &Survey,
    command: &Command,
) -> io::Result<(Launch, Vec<PathBuf>)> {
    let readable = reads::readable(policy, command);
    let mounts = mounts(policy, survey, &readable)?;
    let mut words: Vec<OsString> = [program].into_iter().chain(ISOLATION.split(' ')).map(OsString::from).collect();
    let mut add = |options: &str, paths: &[&Path]| {
        words.extend(
            options.split(' ').map(OsStr::new).chain(paths.iter().map(|path| path.as_os_str())).map(Into::into),
        );
    };
    if policy.network {
        add("--share-net", &[]);
    }
    // Anything mounted before the root would be covered by it.
    let root_mount = mounts.get(Path::new("/"));
    match root_mount {
        Some(Mount::Writable) => add("--bind / /", &[]),
        Some(_) => add("--ro-bind / /", &[]),
        None => std::env::home_dir().filter(|home| home.is_absolute()).iter().for_each(|home| add("--dir", &[home])),
    }
    add(OWN_FOLDERS, &[]);
    pins(&mounts).into_iter().for_each(|folder| add("--bind", &[folder, folder]));
    for (path, mount) in mounts.iter().filter(|(path, _)| path.parent().is_some()) {
        match mount {
            Mount::Writable => add("--bind", &[path, path]),
            Mount::Readable | Mount::Protected => add("--ro-bind", &[path, path]),
            Mount::Hidden if path.is_dir() => {
                add("--tmpfs", &[path]);
                add("--remount-ro", &[path]);
            }
            // This refuses to open. An empty file would do, but `git commit -a` would then commit it.
            Mount::Hidden => add("--ro-bind /dev/null", &[path]),
        }
    }
    // Links such as `/bin`, unless they came with a mounted folder or lie behind another link.
    let mut present: Vec<&Path> = mounts.keys().map(PathBuf::as_path).collect();
    for (named, real) in readable.iter().filter(|(named, real)| named != real && !named.iter().any(|it| it == "..")) {
        if !present.iter().any(|folder| named.starts_with(folder)) {
            add("--symlink", &[real, named]);
            present.push(named);
        }
    }
    if root_mount.is_none() {
        add("--remount-ro /", &[]);
    }
    add("--chdir", &[&command.get_dir().unwrap_or(&policy.rule.root).canonicalize()?]);
    let filter = seccomp::is_available().then(filter_file).transpose()?;
    filter.iter().for_each(|file| add(&format!("--seccomp {}", file.as_raw_fd()), &[]));
    add("--", &[]);

    let mut launch = command.to_launch(&words, policy.network);
    policy.use_temporary_folder(&mut launch.command, "/tmp".as_ref());
    filter.into_iter().for_each(|file| pass_on(&mut launch.command, file));
    let protected = mounts.into_iter().filter(|(_, mount)| *mount == Mount::Protected);
    Ok((launch, protected.map(|(path, _)| path).collect()))
}

/// Every mount. Each folder comes before what lies in it.
fn mounts(
    policy: &SandboxPolicy,
    survey: &Survey,
    readable: &BTreeSet<(PathBuf, PathBuf)>,
) -> io::Result<BTreeMap<PathBuf, Mount>> {
    let writable = policy.writable_folders();
    let is_writable = |path: &Path| writable.iter().any(|folder| path.starts_with(folder));
    let guarded =
        policy.rule.overrides.iter().filter(|(_, access)| matches!(access, Access::Protected | Access::Steering));
    let guarded = guarded.map(|(path, _)| path.clone()).chain(git_controls(&policy.rule.root));
    let sockets = listening_sockets()?.into_iter().filter(|socket| !is_writable(socket));

    // Later entries win.
    let mut mounts: BTreeMap<_, _> = readable.iter().map(|(_, real)| (real.clone(), Mount::Readable)).collect();
    mounts.extend(writable.iter().map(|folder| (folder.clone(), Mount::Writable)));
    mounts.extend(guarded.filter(|path| path.exists() && is_writable(path)).map(|path| (path, Mount::Protected)));
    mounts.extend(reads::hidden(policy, survey).into_iter().chain(sockets).map(|path| (path, Mount::Hidden)));

    // Nothing inside a guarded folder may be opened up again, and what lies in no mounted folder is out of sight already.
    let requested = mounts.clone();
    mounts.retain(|path, mount| match path.ancestors().skip(1).filter_map(|folder| requested.get(folder)).max() {
        Some(around) => *mount > *around,
        None => *mount < Mount::Hidden,
    });
    Ok(mounts)
}

/// The folders that must not be renamed, or a guarded path could be moved aside and made anew, or out of a later search.
///
/// A mount point cannot be renamed even where another mount covers it. So these are mounted first, and covered by their
/// writable folder, within which files then still move freely.
fn pins(mounts: &BTreeMap<PathBuf, Mount>) -> BTreeSet<&Path> {
    let is_writable = |path: &&Path| path.ancestors().any(|folder| mounts.get(folder) == Some(&Mount::Writable));
    let guarded = mounts.iter().filter(|(_, mount)| **mount > Mount::Writable);
    let above = guarded.flat_map(|(path, _)| path.ancestors().skip(1));
    above.filter(is_writable).filter(|folder| folder.parent().is_some()).collect()
}

/// A read-only mount does not stop a connection to a socket.
fn listening_sockets() -> io::Result<Vec<PathBuf>> {
    let table = match fs::read("/proc/net/unix") {
        Err(error) if is_shortage(&error) => return Err(error),
        table => String::from_utf8_lossy(&table.unwrap_or_default()).into_owned(),
    };
    let named: BTreeSet<_> = table.lines().filter_map(|line| Some(&line[line.find(" /")? + 1..])).collect();
    let real = named.into_iter().filter_map(|path| fs::canonicalize(path).ok());
    Ok(real.filter(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket())).collect())
}

/// Those of the workspace's own repository.
fn git_controls(root: &Path) -> Vec<PathBuf> {
    let git = root.join(".git");
    let paths = if git.is_dir() {
        // Only what exists can be made read-only.
        let _ = fs::create_dir(git.join("hooks"));
        vec![git.join("hooks"), git.join("config")]
    } else {
        vec![git]
    };
    paths.into_iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// Namespaces keep Unix and internet sockets in, but not every other family.
fn filter_file() -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("filter", rustix::fs::MemfdFlags::CLOEXEC)?);
    let steps = seccomp::filter(&Sockets { unix: true, internet: true })?.into_iter();
    let bytes = steps.map(|step| [&step.code.to_ne_bytes()[..], &[step.jt, step.jf], &step.k.to_ne_bytes()].concat());
    file.write_all(&bytes.collect::<Vec<_>>().concat())?;
    file.rewind()?;
    Ok(file)
}

#[allow(unsafe_code)]
fn pass_on(command: &mut std::process::Command, file: File) {
    let keep_open = move || Ok(rustix::io::fcntl_setfd(&file, FdFlags::empty())?);
    // SAFETY: the closure makes one system call. It neither allocates nor locks, so it may run after a fork.
    unsafe { command.pre_exec(keep_open) };
}
