//! A real process that writes to an embedded store until it is killed or runs out of space.

use std::io::{BufRead, BufReader, Lines};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;

use crate::journal::Entry;
use crate::store::conformance::sample::*;
use crate::store::{Commit, Spec, Store, StoreError, Write};

const SPEC: &str = "GREENROOM_TEST_WRITER";
const SESSIONS: [&str; 3] = ["a", "b", "c"];

/// The two entries of each commit. Some are large enough to span pages and sled's pieces.
fn pair(after: u64) -> Vec<Arc<Entry>> {
    let text = "0123456789".repeat(if after.is_multiple_of(6) { 900 } else { 30 });
    vec![entry(after + 1, &text), entry(after + 2, "Done.")]
}

/// Takes the sessions over, and makes one commit to each. Returns the least position that is now acknowledged.
pub(crate) async fn advance(store: &dyn Store) -> Result<u64, StoreError> {
    let claims = store.write(NODE, SESSIONS.map(|session| Write::from(begin(session))).into()).await?;
    let positions: Vec<_> = claims.into_iter().map(|claim| claim.unwrap().position).collect();
    let commits = SESSIONS
        .iter()
        .zip(&positions)
        .map(|(session, &after)| Commit { entries: pair(after), ..commit(session, after, 2) }.into());
    send_all(store, commits.collect::<Vec<_>>()).await?;
    Ok(positions.into_iter().min().unwrap() + 2)
}

#[tokio::test]
#[ignore = "not a test: the child process of the crash and full-disk tests"]
async fn writer() {
    let Ok(spec) = std::env::var(SPEC) else { return };
    let store = Spec::parse(&spec, "").unwrap().open().await.unwrap();
    store.renew(NODE, HOUR, "").await.unwrap();
    loop {
        match advance(&store).await {
            Ok(position) => println!("\nacknowledged {position}"),
            Err(error) => return println!("\nfailed {error:?}"),
        }
    }
}

pub(crate) struct Writer {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
    pub(crate) acknowledged: u64,
    failure: Option<String>,
}

impl Writer {
    /// `file_size` is the most that the child may write to one file, as `ulimit -f` takes it.
    pub(crate) fn start(kind: &str, path: &Path, file_size: &str) -> Self {
        let mut child = Command::new("sh")
            .args(["-c", &format!("trap '' XFSZ; ulimit -f {file_size}; exec \"$0\" \"$@\"")])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", "store::tests::process::writer", "--ignored", "--nocapture"])
            .env(SPEC, format!("{kind}:{}", path.display()))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, output, acknowledged: 0, failure: None }
    }

    /// Reads until the child has acknowledged `position` or has ended.
    pub(crate) fn follow(&mut self, position: u64) {
        while self.acknowledged < position
            && let Some(line) = self.output.next()
        {
            match line.unwrap().split_once(' ') {
                Some(("acknowledged", position)) => self.acknowledged = position.parse().unwrap(),
                Some(("failed", error)) => self.failure = Some(error.into()),
                _ => {}
            }
        }
    }

    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
        self.follow(u64::MAX);
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Every session has all that was acknowledged, and only whole commits.
pub(crate) async fn assert_whole(store: &dyn Store, acknowledged: u64) {
    for session in SESSIONS {
        let position = head(store, session).await.unwrap().position;
        assert!(position >= acknowledged, "{session} ends at {position}, though {acknowledged} was acknowledged");
        let expected: Vec<_> = (0..position).step_by(2).flat_map(pair).collect();
        assert!(journal(store, session).await.unwrap() == expected, "{session} has other entries than were written");
    }
}

pub(crate) async fn assert_survives_kills(kind: &str) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let mut acknowledged = 0;
    for round in 1..=8 {
        let mut writer = Writer::start(kind, &path, "unlimited");
        writer.follow(acknowledged + 2 * round);
        // Not a wait for anything: it moves the kill to another part of the next commit.
        std::thread::sleep(std::time::Duration::from_micros(700 * round));
        writer.kill();
        assert!(writer.acknowledged > acknowledged && writer.failure.is_none(), "{:?}", writer.failure);
        acknowledged = writer.acknowledged;

        let store = Spec::parse(&format!("{kind}:store"), folder.path()).unwrap().open().await.unwrap();
        assert_whole(&store, acknowledged).await;
        assert_eq!(sorted(store.runnable(&["lead".into()], 9).await.unwrap()), ids(&SESSIONS));
    }
}

pub(crate) async fn assert_survives_running_out_of_space(kind: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::start(kind, &folder.path().join("store"), "2000");
    writer.follow(u64::MAX);
    writer.kill();
    assert!(writer.acknowledged > 0);
    assert!(writer.failure.as_ref().is_some_and(|error| error.starts_with("Full(")), "{:?}", writer.failure);

    let store = Spec::parse(&format!("{kind}:store"), folder.path()).unwrap().open().await.unwrap();
    assert_whole(&store, writer.acknowledged).await;
    assert_whole(&store, advance(&store).await.unwrap()).await;
}

/// Damages `file` of a closed store in many ways. Each must be reported as damage.
pub(crate) async fn assert_notices_damage(kind: &str, file: &str) {
    type Harm = fn(&mut Vec<u8>);
    let harms: [(&str, Harm); 5] = [
        ("cut in half", |bytes| bytes.truncate(bytes.len() / 2)),
        ("cut to a stub", |bytes| bytes.truncate(50)),
        ("overwritten", |bytes| bytes.fill(b'x')),
        ("zeroed past its start", |bytes| bytes[8192..].fill(0)),
        ("one digit changed in each entry", |bytes| {
            for start in memchr::memmem::find_iter(&bytes.clone(), b"\"0123456789") {
                bytes[start + 5] = b'7';
            }
        }),
    ];
    for (name, harm) in harms {
        let folder = tempfile::tempdir().unwrap();
        let spec = format!("{kind}:store");
        let store = Spec::parse(&spec, folder.path()).unwrap().open().await.unwrap();
        for _ in 0..10 {
            advance(&store).await.unwrap();
        }
        drop(store);
        let path = folder.path().join(file);
        let mut bytes = std::fs::read(&path).unwrap();
        harm(&mut bytes);
        std::fs::write(&path, bytes).unwrap();

        let outcome = async {
            journal(&Spec::parse(&spec, folder.path()).unwrap().open().await?, "a").await.map(|entries| entries.len())
        }
        .await;
        assert!(matches!(outcome, Err(StoreError::Damaged(_))), "{name}: {outcome:?}");
    }
}

/// Nothing below `folder` can be read by anyone but its owner.
pub(crate) fn assert_private(folder: &Path) {
    use std::os::unix::fs::PermissionsExt;

    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", folder.display());
    for file in std::fs::read_dir(folder).into_iter().flatten() {
        assert_private(&file.unwrap().path());
    }
}
