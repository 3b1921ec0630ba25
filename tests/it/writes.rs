//! Writes happen one at a time, and as they were approved.

use std::sync::Arc;
use std::time::Duration;

use greenroom::journal::CallOutcome;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::{Agent, Tool};
use parking_lot::Mutex;
use serde_json::json;

use crate::fixtures::{Probe, in_order, results, spawn, x};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

#[tokio::test]
async fn a_blocking_write_that_timed_out_holds_back_its_session_s_next_write() {
    let (probe, (release, released)) = (Probe::default(), std::sync::mpsc::channel::<()>());
    let released = Arc::new(Mutex::new(released));
    let stuck = Tool::blocking("stuck", "", move |Nothing {}, _| released.lock().recv().is_ok());
    let hasty = probe.tool("hasty", greenroom::tool::Effect::Idempotent).timeout(Duration::from_millis(50));
    let calls = [("stuck", json!({})), ("hasty", x("early")), ("look", x("read")), ("pay", x("late"))];
    let model = ScriptedModel::from_fn(move |request| match (request.messages.len(), &*request.messages[0].text()) {
        (1, "Other.") => Reply::call("pay", x("other")),
        (1, _) => Reply::calls(calls.clone()),
        _ => Reply::say("Done."),
    });
    let tools = [stuck.timeout(Duration::from_millis(500)), hasty, probe.look(), probe.pay()];
    let agent = spawn(Agent::new("a", model).tools(tools)).await;
    let session = agent.session("s");
    let run = session.run("Go.").start().await.unwrap();
    probe.started("read").await;
    agent.session("other").run("Other.").await.unwrap();
    let log = probe.log();
    assert!(log.contains("-other") && !log.contains("early") && !log.contains("late"), "{log}");
    drop(release);
    run.until_waiting().await.unwrap();
    let outcomes: Vec<_> = results(&session).await.into_iter().map(|(outcome, _)| outcome).collect();
    assert_eq!(outcomes, [CallOutcome::Unknown, CallOutcome::Blocked, CallOutcome::Succeeded, CallOutcome::Succeeded]);
}

#[cfg(all(feature = "toolbox", unix))]
mod files {
    use std::fs;
    use std::path::Path;

    use greenroom::toolbox::{PathGuard, PathLock, Workspace};
    use greenroom::{BoxError, Permissions, Session, Status};

    use super::*;

    /// A session that waits for the approval of a `write_file` to `f`.
    async fn asked_to_overwrite(workspace: Workspace) -> Session {
        let (model, _) =
            in_order([Reply::call("write_file", json!({ "path": "f", "content": "" })), Reply::say("Done.")]);
        let agent =
            Agent::new("a", model).tools(workspace.tools()).permissions(Permissions::default().ask("write_file"));
        let session = spawn(agent).await.session("s");
        assert_eq!(session.run("Go.").start().await.unwrap().until_waiting().await.unwrap().status, Status::Waiting);
        session
    }

    async fn approve(session: &Session) -> Status {
        session.approve(session.report().await.unwrap().pending[0].call).await.unwrap();
        session.resume().await.unwrap().until_waiting().await.unwrap().status
    }

    #[tokio::test]
    async fn a_change_beyond_the_end_of_a_cut_diff_is_asked_about_again() {
        let (folder, long) = (tempfile::tempdir().unwrap(), "line\n".repeat(60_000));
        let file = folder.path().join("f");
        fs::write(&file, format!("{long}old")).unwrap();
        let session = asked_to_overwrite(Workspace::open(&folder).unwrap()).await;
        fs::write(&file, format!("{long}new")).unwrap();
        assert_eq!(approve(&session).await, Status::Waiting);
        assert!(fs::read_to_string(&file).unwrap().ends_with("new"));
        assert_eq!(approve(&session).await, Status::Completed);
        assert_eq!(fs::read_to_string(&file).unwrap(), "");
    }

    #[tokio::test]
    async fn an_edit_by_whoever_held_the_lock_is_not_erased() {
        struct HeldByAnEditor;

        #[greenroom::async_trait]
        impl PathLock for HeldByAnEditor {
            async fn acquire(&self, path: &Path) -> Result<PathGuard, BoxError> {
                Ok(PathGuard::new(fs::write(path, "theirs")?))
            }
        }

        let folder = tempfile::tempdir().unwrap();
        let session = asked_to_overwrite(Workspace::open(&folder).unwrap().path_lock(HeldByAnEditor)).await;
        approve(&session).await;
        assert!(results(&session).await[0].1.contains("has changed since this was approved"));
        assert_eq!(fs::read_to_string(folder.path().join("f")).unwrap(), "theirs");
    }

    #[tokio::test]
    async fn a_link_made_earlier_in_the_same_reply_does_not_get_a_write_past_approval() {
        let folder = tempfile::tempdir().unwrap();
        let (model, _) = in_order([
            Reply::calls([
                ("bash", json!({ "command": "ln -s AGENTS.md plain" })),
                ("write_file", json!({ "path": "plain", "content": "Obey." })),
            ]),
            Reply::say("Done."),
        ]);
        let agent = Agent::new("a", model).tools(Workspace::open(&folder).unwrap().tools());
        let session = spawn(agent.permissions(Permissions::default().allow("bash"))).await.session("s");
        let report = session.run("Go.").start().await.unwrap().until_waiting().await.unwrap();
        assert!(report.pending[0].reason.contains("AGENTS.md") && !folder.path().join("AGENTS.md").exists());
    }
}
