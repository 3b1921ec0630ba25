//! The process's limits, user and signals.

use std::io;

use crate::exit::Exit;
use crate::terminal;

/// Each stream, connection and program takes descriptors, and the usual soft limit is 1,024.
const OPEN_FILES: u64 = 65_536;

pub(crate) fn prepare() -> io::Result<()> {
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
        terminal::warn(&format!("the limit on open files could not be raised: {error}"));
    }
    // A write past the limit on a file's size then fails like one to a full disk. The handler stays for good.
    #[cfg(unix)]
    drop(tokio::signal::unix::signal(libc::SIGXFSZ.into())?);
    Ok(())
}

/// The login name, under which decisions and answers are recorded.
pub(crate) fn user_name() -> Option<String> {
    ["USER", "USERNAME"].into_iter().filter_map(|name| std::env::var(name).ok()).find(|name| !name.trim().is_empty())
}

/// Resolves when the process is told to stop, with the exit code for that. It listens from this call on.
#[cfg(unix)]
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = Exit>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = (!is_ignored(libc::SIGHUP)).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => Exit::Terminated,
            Some(()) = async { hangup.as_mut()?.recv().await } => Exit::HungUp,
        }
    })
}

#[cfg(windows)]
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = Exit>> {
    let mut close = tokio::signal::windows::ctrl_close()?;
    Ok(async move { close.recv().await.map_or(Exit::Terminated, |()| Exit::Terminated) })
}

/// As `nohup` arranges it.
#[cfg(unix)]
#[allow(unsafe_code)]
fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeroes are a valid `sigaction`, and with no new action the call only writes the present one there.
    unsafe {
        let mut present: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut present) == 0 && present.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(unix)]
pub(crate) type Interrupts = tokio::signal::unix::Signal;
#[cfg(windows)]
pub(crate) type Interrupts = tokio::signal::windows::CtrlC;

/// Each Ctrl-C from this call on.
pub(crate) fn interrupts() -> io::Result<Interrupts> {
    #[cfg(unix)]
    return tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
    #[cfg(windows)]
    return tokio::signal::windows::ctrl_c();
}
