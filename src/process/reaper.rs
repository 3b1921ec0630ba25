//! Ends our children's process groups if we die without doing so.
//!
//! The parent-death signal reaches only a direct child, and only on Linux, so the programs behind a wrapper script or
//! in a pipeline would live on. One idle shell is therefore told of every group, and kills those that are left when
//! its input closes, which the kernel does however we die.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

const SCRIPT: &str = r#"groups=' '
while read -r change group; do
  case $change$groups in
    +*) groups="$groups$group " ;;
    -*" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

static WARDEN: LazyLock<Option<Mutex<Child>>> = LazyLock::new(|| {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "greenroom-warden"]).env_clear().current_dir("/").process_group(0);
    let started = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    started
        .inspect_err(|error| tracing::debug!(%error, "no shell to end process groups after a crash"))
        .ok()
        .map(Mutex::new)
});

pub(super) fn watch(group: u32) {
    tell('+', group);
}

/// Kills the group now.
pub(super) fn end(group: u32) {
    if let Some(leader) = i32::try_from(group).ok().and_then(Pid::from_raw) {
        // This fails when the group is already empty.
        let _ = kill_process_group(leader, Signal::KILL);
    }
    tell('-', group);
}

fn tell(change: char, group: u32) {
    if let Some(warden) = &*WARDEN
        && let Some(input) = &mut warden.lock().stdin
    {
        // Without a warden, the parent-death signal still ends the direct child.
        let _ = input.write_all(format!("{change} {group}\n").as_bytes());
    }
}
