//! Ends our children's process groups if we die without doing so.
//!
//! The parent-death signal reaches only a direct child, and only on Linux, so the programs behind a wrapper script or
//! in a pipeline would live on. One idle shell is therefore told of every group, and kills those that are left when
//! its input closes, which the kernel does however we die.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};

use super::capacity::is_shortage;

const SCRIPT: &str = r#"groups=' '
while read -r change group; do
  case $change$groups in
    +*) groups="$groups$group " ;;
    -*" $group "*) groups="${groups%% $group *} ${groups#* $group }" ;;
  esac
done
for group in $groups; do kill -s KILL -- "-$group"; done"#;

static REAPER: Mutex<Option<Child>> = Mutex::new(None);

/// Starts the shell unless it runs. Only a shortage is an error, since a system may have no shell at all.
pub(super) fn start() -> io::Result<()> {
    let mut reaper = REAPER.lock();
    if reaper.is_none() {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", SCRIPT, "greenroom-warden"]).env_clear().current_dir("/").process_group(0);
        match shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
            Ok(started) => *reaper = Some(started),
            Err(error) if is_shortage(&error) => return Err(error),
            Err(error) => tracing::debug!(%error, "no shell to end process groups after a crash"),
        }
    }
    Ok(())
}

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
    if let Some(Child { stdin: Some(input), .. }) = &mut *REAPER.lock() {
        // Without the shell, the parent-death signal still ends the direct child.
        let _ = input.write_all(format!("{change} {group}\n").as_bytes());
    }
}
