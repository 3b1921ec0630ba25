//! Runs a process under strace, and adds to a [`DiskLog`] what it does below one folder.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::disk::{DiskLog, Image, Inode, Op};

/// The process prints this and a count of batches to acknowledge them.
pub(super) const ACKNOWLEDGED: &str = "acknowledged ";

/// `sync_file_range` is not among them: it leaves data in the drive's cache, and a file's new length in memory.
/// Those with a question mark are missing on some processors.
const CALLS: &str = "?open,openat,?mkdir,mkdirat,?rename,?renameat,renameat2,?unlink,unlinkat,?rmdir,\
                     read,lseek,write,pwrite64,ftruncate,fsync,fdatasync";

/// Runs the ignored test `test` in a folder that holds what `log` shows, and logs what it does there.
pub(super) fn record(log: &mut DiskLog, test: &str, variable: (&str, &str)) -> Result<(), String> {
    let folder = log.visible().write();
    let root = folder.path().canonicalize().unwrap();
    let trace = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new("strace")
        .args(["--follow-forks", "--seccomp-bpf", "-qq", "-y", "-xx", "-s16777216", "--signal=none", "--raw=read"])
        .args([format!("--trace={CALLS}"), format!("--output={}", trace.path().display())])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", test, "--ignored", "--nocapture"])
        .env(variable.0, variable.1)
        .current_dir(&root)
        .output()
        .expect("strace must be installed");
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Recorder { log, root: &root, descriptors: HashMap::new() }.read(&std::fs::read_to_string(trace).unwrap());

    // A write that the recorder missed would show here. SQLite maps one file into memory, and rebuilds it on opening.
    let (replayed, real) = (log.visible().0, Image::read(&root).0);
    assert!(replayed.keys().eq(real.keys()), "recorded {:?}, and found {:?}", replayed.keys(), real.keys());
    for (path, bytes) in real.iter().filter(|(path, _)| !path.to_string_lossy().ends_with("-shm")) {
        assert!(replayed[path] == *bytes, "a write to {} was not recorded", path.display());
    }
    Ok(())
}

struct Recorder<'a> {
    log: &'a mut DiskLog,
    root: &'a Path,
    /// The file and offset of each descriptor, as of when it was last opened below the root.
    descriptors: HashMap<usize, (Inode, usize)>,
}

impl Recorder<'_> {
    fn read(&mut self, trace: &str) {
        // A call that others overtake is printed in two parts.
        let mut unfinished = HashMap::new();
        for line in trace.lines() {
            let (thread, text) = line.split_once(' ').unwrap();
            let text = text.trim_start();
            if let Some(start) = text.strip_suffix(" <unfinished ...>") {
                unfinished.insert(thread, (start, self.log.ops.len()));
            } else if text.starts_with("<...") {
                let (start, began) = unfinished.remove(thread).unwrap();
                self.add(&[start, text.split_once("resumed>").unwrap().1].concat(), began);
            } else {
                self.add(text, self.log.ops.len());
            }
        }
    }

    /// Takes a line such as `write(3</a/file>, "text", 4) = 4`, in which strings and paths are written in hexadecimal.
    fn add(&mut self, line: &str, began: usize) -> Option<()> {
        let (call, result) = line.rsplit_once(" = ")?;
        let (name, arguments) = call.trim_end().strip_suffix(')')?.split_once('(')?;
        let arguments: Vec<_> = arguments.split(',').map(str::trim_start).collect();
        let count = number(result)?;
        let op = match (name, &arguments[..]) {
            ("open", [_, flags, ..]) | ("openat", [_, _, flags, ..]) => {
                let path = self.path(result)?;
                assert!(
                    !["O_APPEND", "SYNC", "O_TMPFILE"].iter().any(|flag| flags.contains(flag)),
                    "{flags} is not modelled"
                );
                let file = self.log.find(&path).unwrap_or_else(|| self.log.create(&path, false));
                self.descriptors.insert(count, (file, 0));
                flags.contains("O_TRUNC").then_some(Op::Resize { file, length: 0 })?
            }
            ("mkdir", [path, _]) | ("mkdirat", [_, path, _]) => {
                self.log.create(&self.path(path)?, true);
                return None;
            }
            ("rename", [from, to]) | ("renameat" | "renameat2", [_, from, _, to, ..]) => {
                let (from, to) = (self.path(from)?, self.path(to)?);
                self.log.link(&[(&from, None), (&to, self.log.find(&from))]);
                return None;
            }
            ("unlink" | "rmdir", [path]) | ("unlinkat", [_, path, _]) => {
                self.log.link(&[(&self.path(path)?, None)]);
                return None;
            }
            ("read", [descriptor, ..]) => {
                self.descriptors.get_mut(&number(descriptor)?)?.1 += count;
                return None;
            }
            ("lseek", [descriptor, ..]) => {
                self.opened(descriptor)?.1 = count;
                return None;
            }
            ("write", [descriptor, text, _]) if number(descriptor) == Some(1) => {
                let text = String::from_utf8(bytes(text)).unwrap();
                Op::Acknowledge(text.split_once(ACKNOWLEDGED)?.1.trim().parse().unwrap())
            }
            ("write", [descriptor, data, _]) => {
                let (file, offset) = self.opened(descriptor)?;
                Op::Write {
                    file: *file,
                    offset: std::mem::replace(offset, *offset + count),
                    bytes: bytes(data)[..count].into(),
                }
            }
            ("pwrite64", [descriptor, data, _, offset]) => Op::Write {
                file: self.opened(descriptor)?.0,
                offset: number(offset)?,
                bytes: bytes(data)[..count].into(),
            },
            ("ftruncate", [descriptor, length]) => {
                Op::Resize { file: self.opened(descriptor)?.0, length: number(length)? }
            }
            ("fsync" | "fdatasync", [descriptor]) => Op::Sync { inode: self.opened(descriptor)?.0, covers: began },
            _ => panic!("cannot read {line:.200}"),
        };
        self.log.ops.push(op);
        None
    }

    /// The path in an argument, from the root, unless it lies elsewhere.
    fn path(&self, argument: &str) -> Option<PathBuf> {
        let path = self.root.join(OsString::from_vec(bytes(argument)));
        Some(path.strip_prefix(self.root).ok()?.to_owned())
    }

    fn opened(&mut self, descriptor: &str) -> Option<&mut (Inode, usize)> {
        Path::new(&OsString::from_vec(bytes(descriptor))).starts_with(self.root).then_some(())?;
        Some(self.descriptors.get_mut(&number(descriptor)?).expect("a descriptor was opened unseen"))
    }
}

/// The number that `text` begins with. A call that failed has none.
fn number(text: &str) -> Option<usize> {
    let digits = text.split('<').next()?;
    digits.strip_prefix("0x").map_or(digits.parse(), |digits| usize::from_str_radix(digits, 16)).ok()
}

/// The bytes in `"\x61\x62"` or `3<\x61\x62>`. A plain loop, since a debug build runs it on many megabytes.
fn bytes(text: &str) -> Vec<u8> {
    let (mut rest, mut bytes) = (&text.as_bytes()[text.find('\\').unwrap_or(0)..], Vec::new());
    while let [b'\\', b'x', high, low, later @ ..] = rest {
        bytes.push(((*high & 15) + 9 * (*high >> 6)) << 4 | ((*low & 15) + 9 * (*low >> 6)));
        rest = later;
    }
    bytes
}
