//! A recording as a regression test.

use std::path::Path;

use crate::Agent;
use crate::replay::Recording;

/// [Replays](Recording::replay) the recording in the file at `path` against `agent`. It needs no key.
///
/// # Panics
///
/// With the first difference as a diff, or if the file is not a recording of at least one run.
#[expect(clippy::panic, reason = "it is an assertion")]
pub async fn assert_replays(path: impl AsRef<Path>, agent: impl Into<Agent>) {
    let recording = Recording::open(&path).unwrap_or_else(|error| panic!("{error}"));
    let path = path.as_ref().display();
    assert!(crate::view::Trace::of(recording.entries()).latest_run().is_some(), "{path} holds no run");
    if let Err(difference) = recording.replay(agent).await {
        panic!("{path} no longer replays. At {difference}");
    }
}
