//! Starting a child, and ending its process group.

use std::io;
use std::process::{ExitStatus, Stdio};

use parking_lot::Mutex;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

const MOST_WAITING_STARTS: usize = 64;

/// A command that is ready to start.
pub(crate) struct Launch {
    pub(crate) command: std::process::Command,
    pub(crate) cleanups: Vec<Box<dyn Cleanup>>,
}

/// What lives as long as a program does, as its temporary folder must. If the run is given up, it is only dropped.
pub(crate) trait Cleanup: Send + Sync {
    /// Called once the program has ended, with its output, which it may add to. It may block.
    fn finish(self: Box<Self>, _stdout: &mut String, _stderr: &mut String) {}
}

/// A running program and our ends of its pipes. Whoever takes it must drain `stderr`, or the program may block.
pub(crate) struct Piped {
    pub(crate) child: Child,
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

/// A running program. Dropping it kills its whole process group.
pub(crate) struct Child {
    process: tokio::process::Child,
    /// Taken when the group is killed, since its number may then be given to another.
    group: Option<u32>,
    pub(super) cleanups: Vec<Box<dyn Cleanup>>,
}

impl Child {
    /// Waits for the program to exit, then ends what it left behind. Dropping the future changes nothing.
    pub(crate) async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await;
        self.kill();
        status
    }

    /// Kills the program and its group, without waiting.
    pub(crate) fn kill(&mut self) {
        let Some(group) = self.group.take() else { return };
        #[cfg(unix)]
        super::reaper::end(group);
        // This fails only when the program has already been reaped.
        let _ = (group, self.process.start_kill());
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

type SpawnRequest = (Launch, Handle, oneshot::Sender<io::Result<Piped>>);

/// Starts `launch` on a thread that never ends: Linux sends the parent-death signal when the spawning *thread* exits,
/// and a runtime's threads come and go.
pub(super) async fn spawn(launch: Launch) -> io::Result<Piped> {
    let gone = || io::Error::other("the thread that starts programs has ended");
    let (reply, started) = oneshot::channel();
    spawner()?.send((launch, Handle::current(), reply)).await.map_err(|_| gone())?;
    started.await.map_err(|_| gone())?
}

fn spawner() -> io::Result<mpsc::Sender<SpawnRequest>> {
    static SPAWNER: Mutex<Option<mpsc::Sender<SpawnRequest>>> = Mutex::new(None);
    let mut spawner = SPAWNER.lock();
    if let Some(sender) = spawner.as_ref().filter(|sender| !sender.is_closed()) {
        return Ok(sender.clone());
    }
    let (sender, mut requests) = mpsc::channel::<SpawnRequest>(MOST_WAITING_STARTS);
    std::thread::Builder::new().name("greenroom-spawn".to_owned()).spawn(move || {
        while let Some((launch, runtime, reply)) = requests.blocking_recv() {
            if !reply.is_closed() {
                let _entered = runtime.enter();
                // If the caller has just left, the child is dropped here, which kills it.
                let _ = reply.send(start(launch));
            }
        }
    })?;
    Ok(spawner.insert(sender).clone())
}

fn start(Launch { mut command, cleanups }: Launch) -> io::Result<Piped> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(unix)]
    {
        super::reaper::start()?;
        detach(&mut command);
    }
    let mut process = tokio::process::Command::from(command).spawn()?;
    let pipes = (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let child = Child { group: process.id(), process, cleanups };
    #[cfg(unix)]
    child.group.into_iter().for_each(super::reaper::watch);
    match pipes {
        (Some(stdin), Some(stdout), Some(stderr)) => Ok(Piped { child, stdin, stdout, stderr }),
        _ => Err(io::Error::other("the child has no pipes")),
    }
}

/// Gives the child a session of its own, and so a process group and no terminal, and ties its life to ours.
#[cfg(unix)]
#[allow(unsafe_code)]
fn detach(command: &mut std::process::Command) {
    use std::os::unix::process::CommandExt;

    use rustix::process;

    let parent = process::getpid();
    let prepare = move || {
        process::setsid()?;
        #[cfg(target_os = "linux")]
        process::set_parent_process_death_signal(Some(process::Signal::KILL))?;
        // We may have died before the signal was asked for.
        if process::getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: the closure only makes system calls. It neither allocates nor locks, so it may run after a fork.
    unsafe { command.pre_exec(prepare) };
}
