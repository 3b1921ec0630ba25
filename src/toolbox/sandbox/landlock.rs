//! The sandbox that needs no helper program and no namespaces.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use super::SandboxPolicy;
use crate::process::{Command, Launch};

/// Older kernels cannot stop a file outside from being truncated.
const OLDEST: ABI = ABI::V3;
const NEWEST: ABI = ABI::V10;
/// `/dev/shm` holds the semaphores of Python's `multiprocessing`.
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/shm"];

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub(super) fn is_available() -> bool {
    strict().handle_access(AccessFs::from_write(OLDEST)).and_then(Ruleset::create).is_ok()
}

pub(super) fn describe_network() -> &'static str {
    let stops = |access: AccessNet| strict().handle_access(access).is_ok();
    match (stops(AccessNet::ConnectTcp), stops(AccessNet::ConnectSendUdp)) {
        (true, true) => "No TCP or UDP.",
        (true, false) => "No TCP, but this kernel cannot stop UDP.",
        (false, _) => "This kernel cannot close the network.",
    }
}

pub(super) fn launch(policy: &SandboxPolicy, command: &Command) -> io::Result<Launch> {
    let temporary = tempfile::Builder::new().prefix("greenroom-").tempdir()?;
    let mut command = command.to_launch(&[]).command;
    policy.use_temporary_folder(&mut command, temporary.path());
    let rules = rules(policy, temporary.path()).map_err(io::Error::other)?;
    restrict(&mut command, rules);
    Ok(Launch { command, keep: Some(Box::new(temporary)) })
}

fn rules(policy: &SandboxPolicy, temporary: &Path) -> Result<RulesetCreated, RulesetError> {
    let writes = AccessFs::from_write(NEWEST);
    let mut rules = Ruleset::default().handle_access(writes)?.scope(Scope::from_all(NEWEST))?;
    if !policy.network {
        rules = rules.handle_access(AccessNet::from_all(NEWEST))?;
    }
    let writable = policy.writable_folders().into_iter().chain([temporary.into()]).chain(DEVICES.map(PathBuf::from));
    // A device node made in the workspace would be a way to write anywhere.
    rules.create()?.add_rules(path_beneath_rules(writable, writes & !(AccessFs::MakeBlock | AccessFs::MakeChar)))
}

#[allow(unsafe_code)]
fn restrict(command: &mut std::process::Command, rules: RulesetCreated) {
    let mut rules = Some(rules);
    let enter = move || match rules.take().map(RulesetCreated::restrict_self) {
        Some(Ok(status)) if status.ruleset != RulesetStatus::NotEnforced => Ok(()),
        _ => Err(rustix::io::Errno::PERM.into()),
    };
    // SAFETY: the rules were built before the fork. Entering them makes system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
}
