use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use super::*;
use crate::Secret;
use crate::tool::Context;

fn sh(script: &str) -> Command {
    Command::new(["sh", "-c", script])
}

/// Fails unless every process that holds the pipe ends.
async fn closes(mut pipe: impl AsyncReadExt + Unpin) {
    tokio::time::timeout(Duration::from_secs(20), pipe.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
}

#[tokio::test]
async fn large_input_and_output_flow_at_once() {
    let text = "内".repeat(1_000_000);
    let finished = Command::new(["cat"]).run(text.as_bytes()).await.unwrap();
    assert!(finished.success() && finished.stdout == text);
    assert!(Command::new(["true"]).run(text.as_bytes()).await.unwrap().success());
}

#[tokio::test]
async fn output_past_the_limit_keeps_whole_characters_at_both_ends() {
    for prefix in ["", "a", "ab"] {
        let text = format!("{prefix}{}end", "内".repeat(100_000));
        let kept = Command::new(["cat"]).output_limit(1000).run(text.as_bytes()).await.unwrap().stdout;
        assert!(kept.starts_with(&format!("{prefix}内")) && kept.ends_with("内end") && kept.len() < 1100);
        assert!(kept.contains(&format!("[{} bytes left out]", text.len() - 1000)) && !kept.contains('\u{fffd}'));
    }
}

#[tokio::test]
async fn a_child_sees_only_listed_and_given_variables() {
    assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some(), "cargo sets the variable that must not leak");
    let command = Command::new(["env"]).env("PLAIN", "text").env("KEY", Secret::new("process-key-1"));
    let seen = command.run(b"").await.unwrap().stdout;
    assert!(seen.contains("PATH=") && seen.contains("PLAIN=text") && seen.contains("KEY=process-key-1"));
    assert!(!seen.contains("CARGO_MANIFEST_DIR") && !format!("{command:?}").contains("process-key-1"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_child_leads_a_session_without_a_terminal() {
    let stat = Command::new(["cat", "/proc/self/stat"]).run(b"").await.unwrap().stdout;
    let fields: Vec<_> = stat.split(' ').collect();
    assert_eq!([fields[4], fields[5], fields[6]], [fields[0], fields[0], "0"]);
}

#[tokio::test]
async fn a_timeout_keeps_the_output_so_far() {
    let finished = sh("echo early; sleep 60 | cat").timeout(Duration::from_secs(1)).run(b"").await.unwrap();
    assert!(finished.timed_out && !finished.success());
    assert_eq!(finished.stdout, "early\n");
}

#[tokio::test]
async fn dropping_the_handle_ends_the_group() {
    let Piped { child, stdout, .. } = sh("sleep 60 & echo up; wait").spawn().await.unwrap();
    let mut stdout = BufReader::new(stdout);
    stdout.read_line(&mut String::new()).await.unwrap();
    drop(child);
    closes(stdout).await;
}

#[test]
fn a_child_outlives_the_thread_that_asked_for_it() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let ask = || runtime.block_on(Command::new(["cat"]).spawn()).unwrap();
    let piped = std::thread::scope(|scope| scope.spawn(ask).join().unwrap());
    let finished = runtime.block_on(capture::finish(piped, b"alive", Duration::from_secs(20), 100)).unwrap();
    assert!(finished.success() && finished.stdout == "alive");
}

/// The test runs itself again as the parent to kill. A grandchild holds a FIFO open for as long as it lives.
#[tokio::test]
async fn grandchildren_die_when_we_are_killed() {
    if let Some(fifo) = std::env::var_os("GREENROOM_TEST_FIFO") {
        sh("true").run(b"").await.unwrap();
        // Input is written only once the child is being watched.
        sh("read go; (echo up; exec sleep 60) > $FIFO & wait").env("FIFO", fifo).run(b"go\n").await.unwrap();
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    assert!(Command::new(["mkfifo".as_ref(), fifo.as_os_str()]).run(b"").await.unwrap().success());
    let mut parent = tokio::process::Command::new(std::env::current_exe().unwrap());
    parent.arg("grandchildren_die_when_we_are_killed").env("GREENROOM_TEST_FIFO", &fifo);
    let mut parent = parent.stdout(std::process::Stdio::null()).spawn().unwrap();
    let mut held = BufReader::new(tokio::fs::File::open(&fifo).await.unwrap());
    held.read_line(&mut String::new()).await.unwrap();
    parent.kill().await.unwrap();
    closes(held).await;
}

#[tokio::test]
async fn a_missing_program_and_a_missing_folder_read_differently() {
    let error = |command: Command| async move { command.run(b"").await.unwrap_err() };
    assert!(matches!(error(Command::new(["no-such-program"])).await, ProcessError::NotFound { .. }));
    assert!(matches!(error(sh("true").dir("/no/such/folder")).await, ProcessError::NoFolder { .. }));
    assert!(matches!(error(Command::new([""; 0])).await, ProcessError::Empty));
}

#[tokio::test]
async fn a_tool_gets_json_and_the_idempotency_key() {
    let tool = sh("cat; echo $GREENROOM_IDEMPOTENCY_KEY").into_tool("echo", "", json!({"type": "object"}));
    let context = Context::default();
    let output = tool.call(json!({"x": "東京"}), context.clone()).await.unwrap();
    assert_eq!(*output.content.text, format!("{{\"x\":\"東京\"}}\n{}", context.idempotency_key()));
}

#[tokio::test]
async fn a_tool_that_was_cut_short_has_an_unknown_outcome() {
    let fail = |command: Command| async move {
        command.into_tool("t", "", json!({})).call(json!({}), Context::default()).await.unwrap_err()
    };
    let failed = fail(sh("echo broke >&2; exit 3")).await;
    assert_eq!((failed.message(), failed.is_outcome_unknown()), ("The program exited with code 3.\nbroke", false));
    assert!(fail(sh("kill -9 $$")).await.is_outcome_unknown());
    assert!(fail(sh("sleep 60").timeout(Duration::from_millis(50))).await.is_outcome_unknown());
}

#[tokio::test]
async fn a_program_that_prints_for_ever_is_ended() {
    let finished = Command::new(["yes"]).output_limit(100).run(b"").await.unwrap();
    assert!(finished.flooded && !finished.timed_out && !finished.success() && finished.stdout.len() < 200);
}

#[tokio::test(start_paused = true)]
async fn a_start_waits_out_a_shortage_but_no_other_fault() {
    let failing = async |error: rustix::io::Errno, times| {
        let tries = std::cell::Cell::new(0);
        let start = || async { if tries.replace(tries.get() + 1) < times { Err(error.into()) } else { Ok(()) } };
        crate::util::time_limit::within(Duration::from_secs(1), capacity::when_there_is_room(start)).await.unwrap()
    };
    assert!(
        failing(rustix::io::Errno::MFILE, 100).await.is_ok() && failing(rustix::io::Errno::AGAIN, 100).await.is_ok()
    );
    assert!(failing(rustix::io::Errno::MFILE, u32::MAX).await.is_err());
    assert!(failing(rustix::io::Errno::ACCESS, 1).await.is_err());
}
