//! A filter on system calls, for the ways out that neither mounts nor Landlock see.

use std::collections::BTreeMap;
use std::io;

use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{BackendError, BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

/// `io_uring` makes sockets without `socket`, and the kernel's keyring holds the person's keys.
const FORBIDDEN: [libc::c_long; 4] =
    [libc::SYS_io_uring_setup, libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key];
/// What is left of a socket's type without its flags.
const TYPE_BITS: u64 = 0xf;

/// Which families of sockets a command may make. Any other, such as that to a virtual machine's host, is refused.
pub(super) struct Sockets {
    pub(super) unix: bool,
    pub(super) internet: bool,
}

pub(super) fn is_available() -> bool {
    seccompiler::TargetArch::try_from(std::env::consts::ARCH).is_ok()
}

pub(super) fn filter(sockets: &Sockets) -> io::Result<BpfProgram> {
    compile(sockets).map_err(io::Error::other)
}

#[allow(clippy::useless_conversion, clippy::unnecessary_cast, reason = "libc's types differ between systems")]
fn compile(sockets: &Sockets) -> Result<BpfProgram, BackendError> {
    let when = |argument, test: SeccompCmpOp, value| SeccompCondition::new(argument, Dword, test, value);
    let families = [libc::AF_UNSPEC].into_iter().chain(sockets.unix.then_some(libc::AF_UNIX));
    let families =
        families.chain([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].into_iter().filter(|_| sockets.internet));
    let is_other_family = families.map(|family| when(0, Ne, family as u64)).collect::<Result<_, _>>()?;

    let mut refused: BTreeMap<i64, _> = FORBIDDEN.map(|call| (call.into(), Vec::new())).into();
    refused.insert(libc::SYS_socket.into(), vec![SeccompRule::new(is_other_family)?]);
    if !sockets.unix {
        // Either end of such a pair can send to any address. Linux takes a raw one for a datagram one.
        let is_of_type = |kind| SeccompRule::new(vec![when(1, MaskedEq(TYPE_BITS), kind as u64)?]);
        refused.insert(libc::SYS_socketpair.into(), vec![is_of_type(libc::SOCK_DGRAM)?, is_of_type(libc::SOCK_RAW)?]);
    }
    // These type into a terminal.
    let is_request = |request| SeccompRule::new(vec![when(1, Eq, request as u64)?]);
    refused.insert(libc::SYS_ioctl.into(), vec![is_request(libc::TIOCSTI)?, is_request(libc::TIOCLINUX)?]);
    #[cfg(target_arch = "x86_64")]
    for (call, rules) in refused.clone() {
        // The x32 calls have numbers of their own.
        refused.insert(0x4000_0000 | if call == libc::SYS_ioctl { 514 } else { call }, rules);
    }
    let refusal = SeccompAction::Errno(libc::EACCES as u32);
    SeccompFilter::new(refused, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()
}
