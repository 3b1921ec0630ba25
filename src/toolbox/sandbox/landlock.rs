//! The sandbox that needs no helper program and no namespaces.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::fs::{Mode, OFlags};
use rustix::thread::CapabilitySet;
use seccompiler::BpfProgram;
use tempfile::TempDir;

use super::seccomp::{self, Sockets};
use super::survey::{Survey, entries};
use super::{SandboxPolicy, reads};
use crate::process::{Cleanup, Command, Launch, is_shortage};

/// Older kernels cannot stop a file outside from being truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V10;
/// `/dev/shm` holds the semaphores of Python's `multiprocessing`, and `openpty` needs the last two.
const DEVICES: &str = "/dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/shm /dev/ptmx /dev/pts";
/// What root needs to work on files that belong to someone else, as in a container.
const CAPABILITIES: CapabilitySet =
    CapabilitySet::CHOWN.union(CapabilitySet::DAC_OVERRIDE).union(CapabilitySet::FOWNER);

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

/// This takes no descriptor, so a shortage cannot make the answer no.
pub(super) fn is_available() -> bool {
    seccomp::is_available() && strict().handle_access(AccessFs::from_write(OLDEST)).is_ok()
}

pub(super) fn stops_signals() -> bool {
    strict().scope(Scope::Signal).is_ok()
}

/// Where the kernel cannot tell a socket in the workspace from Docker's, a command gets none.
fn confines_unix_sockets() -> bool {
    strict().handle_access(AccessFs::ResolveUnix).is_ok()
}

impl Cleanup for TempDir {}

pub(super) fn launch(policy: &SandboxPolicy, survey: &Survey, command: &Command) -> io::Result<Launch> {
    let temporary = tempfile::Builder::new().prefix("greenroom-").tempdir()?;
    let mut launch = command.to_launch(&[], policy.network);
    policy.use_temporary_folder(&mut launch.command, temporary.path());
    let filter = seccomp::filter(&Sockets { unix: confines_unix_sockets(), internet: policy.network })?;
    restrict(&mut launch.command, rules(policy, survey, command, temporary.path())?, filter);
    launch.cleanups.push(Box::new(temporary));
    Ok(launch)
}

fn rules(policy: &SandboxPolicy, survey: &Survey, command: &Command, temporary: &Path) -> io::Result<RulesetCreated> {
    let handled = Ruleset::default().handle_access(AccessFs::from_all(NEWEST));
    let created = handled.and_then(|rules| rules.scope(Scope::from_all(NEWEST))?.create());
    // The crate wraps the system's error, which may be a shortage to wait out.
    let mut rules = created.map_err(|error| io::Error::from_raw_os_error(*landlock::Errno::from(error)))?;

    let root = &policy.rule.root;
    let hidden = reads::hidden(policy, survey).into_iter().filter(|path| !path.starts_with(root)).collect();
    let own = [temporary.to_owned()].into_iter().chain(DEVICES.split(' ').map(PathBuf::from));
    let writable: Vec<_> = policy.writable_folders().into_iter().chain(own).collect();
    // A device node made in the workspace would be a way to write anywhere.
    let writes = AccessFs::from_write(NEWEST) & !(AccessFs::MakeBlock | AccessFs::MakeChar);
    for folder in &writable {
        allow(&mut rules, folder, writes)?;
    }
    let readable = reads::readable(policy, command).into_iter().map(|(_, real)| real);
    for path in readable.chain(writable).chain(["/proc".into()]).collect::<BTreeSet<_>>() {
        allow_reading(&mut rules, &path, &hidden)?;
    }
    Ok(rules)
}

/// Landlock only grants, so a folder with something hidden in it is granted entry by entry. What a command adds to such
/// a folder cannot be read, which is why nothing can be hidden in the workspace.
fn allow_reading(rules: &mut RulesetCreated, path: &Path, hidden: &BTreeSet<PathBuf>) -> io::Result<()> {
    if path.ancestors().any(|folder| hidden.contains(folder)) {
        return Ok(());
    }
    if !hidden.iter().any(|secret| secret.starts_with(path)) {
        return allow(rules, path, AccessFs::from_read(NEWEST));
    }
    allow(rules, path, AccessFs::ReadDir.into())?;
    let mut inside = entries(path)?.into_iter().filter(|(_, kind)| !kind.is_symlink());
    inside.try_for_each(|(entry, _)| allow_reading(rules, &entry, hidden))
}

fn allow(rules: &mut RulesetCreated, path: &Path, access: BitFlags<AccessFs>) -> io::Result<()> {
    let access = if path.is_dir() { access } else { access & AccessFs::from_file(NEWEST) };
    match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).map_err(io::Error::from) {
        Ok(handle) => rules.add_rule(PathBeneath::new(handle, access)).map(drop).map_err(io::Error::other),
        Err(error) if is_shortage(&error) => Err(error),
        Err(_) => Ok(()),
    }
}

#[allow(unsafe_code)]
fn restrict(command: &mut std::process::Command, rules: RulesetCreated, filter: BpfProgram) {
    let mut rules = Some(rules);
    let enter = move || {
        let mut held = rustix::thread::capabilities(None)?;
        for set in [&mut held.effective, &mut held.permitted, &mut held.inheritable] {
            *set &= CAPABILITIES;
        }
        rustix::thread::set_capabilities(None, held)?;
        let status = rules.take().and_then(|rules| rules.restrict_self().ok());
        let is_enforced = status.is_some_and(|status| status.ruleset != RulesetStatus::NotEnforced);
        if is_enforced && seccompiler::apply_filter(&filter).is_ok() {
            Ok(())
        } else {
            Err(rustix::io::Errno::PERM.into())
        }
    };
    // SAFETY: the rules were built before the fork. Entering them makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}
