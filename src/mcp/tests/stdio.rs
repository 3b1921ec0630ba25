//! Against a real child process, which is `server.sh`.

use std::fs;

use super::*;
use crate::process::Command;
use crate::tool::Effect;
use crate::{Secret, TraceParent};

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("server.sh"), include_str!("server.sh")).unwrap();
        Self(folder)
    }

    fn server(&self, temper: &str) -> McpServer {
        let command = Command::new(["sh", "server.sh", temper]).dir(self.0.path());
        McpServer::stdio("sh", command.env("TOKEN", Secret::new("larkspur-5531")))
    }

    fn read(&self, log: &str) -> String {
        fs::read_to_string(self.0.path().join(log)).unwrap_or_default()
    }

    fn requests(&self, holding: &str) -> usize {
        self.read("requests").lines().filter(|line| line.contains(holding)).count()
    }

    #[cfg(target_os = "linux")]
    fn running(&self) -> usize {
        let alive =
            |pid: &&str| fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"));
        self.read("pids").lines().filter(alive).count()
    }
}

#[tokio::test]
async fn both_generations_connect_page_and_follow_changes() {
    for temper in ["old", "new"] {
        let folder = Folder::new();
        let server = folder.server(temper);
        assert_eq!(text(&server, "look").await, "seen");
        assert_eq!(names(&server).await.len(), 9);
        assert_eq!(folder.requests("tools/list"), 2, "a fresh list is not read again");
        if temper == "new" {
            eventually("a subscription", async || folder.requests("subscriptions/listen") == 1).await;
        }
        text(&server, "grow").await;
        eventually("the new tool", async || names(&server).await.contains(&"sh__extra".to_owned())).await;
        // An old server is sent nothing that it could leave unanswered.
        assert_eq!(folder.requests("server/discover"), usize::from(temper == "new"));
    }
}

#[tokio::test]
async fn clones_share_one_process_that_starts_on_first_use() {
    let folder = Folder::new();
    let server = folder.server("old");
    server.close().await;
    assert_eq!(folder.read("pids"), "");
    let clones = vec![server; 20];
    futures::future::join_all(clones.iter().map(|server| text(server, "look"))).await;
    assert_eq!((folder.requests("\"initialize\""), folder.requests("tools/call")), (1, 20));
}

#[tokio::test]
async fn a_call_that_kills_the_server_is_unknown_and_never_replayed() {
    let folder = Folder::new();
    let server = folder.server("old");
    for deaths in 1..=5 {
        let error = call(&server, "die").await.unwrap_err();
        assert!(error.is_outcome_unknown());
        assert!(error.message().contains("exit status: 1") && error.message().ends_with("out of memory"), "{error:?}");
        assert_eq!(folder.requests("\"die\""), deaths);
    }
    assert_eq!(text(&server, "look").await, "seen");
}

#[tokio::test]
async fn every_pending_call_fails_when_the_server_dies() {
    let folder = Folder::new();
    let server = folder.server("old");
    let killer = async {
        eventually("the first call", async || folder.requests("\"hang\"") == 1).await;
        call(&server, "die").await
    };
    let (hung, _) = tokio::join!(call(&server, "hang"), killer);
    let error = hung.unwrap_err();
    assert!(error.is_outcome_unknown() && error.message().contains("out of memory"), "{error:?}");
}

#[tokio::test]
async fn an_answer_just_before_an_exit_counts_and_the_server_returns_by_itself() {
    let folder = Folder::new();
    let server = folder.server("old");
    assert_eq!(text(&server, "last").await, "goodbye");
    eventually("a restart", async || folder.requests("\"initialize\"") == 2).await;
}

#[tokio::test]
async fn a_flood_on_stderr_blocks_nothing_and_only_its_tail_is_kept() {
    let folder = Folder::new();
    let server = folder.server("old");
    assert_eq!(text(&server, "chatty").await, "done");
    let error = call(&server, "die").await.unwrap_err();
    assert!(error.message().len() < 2300 && error.message().ends_with("out of memory"), "{error:?}");
}

#[tokio::test]
async fn the_servers_own_errors_are_known_outcomes() {
    let folder = Folder::new();
    let server = folder.server("old");
    assert_eq!(call(&server, "complain").await, Err(ToolError::new("no such page")));
    assert_eq!(call(&server, "refuse").await, Err(ToolError::new("The server answered: bad arguments")));
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why_without_its_secrets() {
    let folder = Folder::new();
    let error = folder.server("broken").tools().await.unwrap_err().to_string();
    assert!(error.contains("`sh`") && error.ends_with("cannot open database with [secret]"), "{error}");
    assert_eq!(folder.read("pids").lines().count(), 3);

    let missing = McpServer::stdio("gone", Command::new(["no-such-mcp-server"])).tools().await.unwrap_err();
    assert!(missing.to_string().contains("`no-such-mcp-server` was not found"), "{missing}");
}

#[tokio::test]
async fn a_silent_server_is_given_up_after_one_timeout() {
    let folder = Folder::new();
    let error = folder.server("mute").startup_timeout(Duration::from_secs(1)).tools().await.unwrap_err().to_string();
    assert!(error.contains("startup timeout") && error.ends_with("waiting for a login"), "{error}");
    assert_eq!(folder.read("pids").lines().count(), 1);
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_on_the_server() {
    let folder = Folder::new();
    let server = folder.server("old");
    tokio::select! {
        result = call(&server, "hang") => panic!("{result:?}"),
        () = eventually("the call", async || folder.requests("\"hang\"") == 1) => {}
    }
    eventually("the cancellation", async || folder.requests("notifications/cancelled") == 1).await;
    assert_eq!(text(&server, "look").await, "seen");
}

#[tokio::test]
async fn a_call_carries_its_trace() {
    for temper in ["old", "new"] {
        let folder = Folder::new();
        let parent: TraceParent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01".parse().unwrap();
        let context = Context { span: Some(parent), ..Context::default() };
        tool(&folder.server(temper), "look").await.call(json!({}), context).await.unwrap();
        let requests = folder.read("requests");
        let sent: Value = requests.lines().find(|line| line.contains("tools/call")).unwrap().parse().unwrap();
        assert_eq!(sent["params"]["_meta"]["traceparent"], parent.to_string());
    }
}

#[tokio::test]
async fn only_a_trusted_server_is_believed() {
    let folder = Folder::new();
    for (server, effect, asks, instructions) in [
        (folder.server("old"), Effect::Write, true, ""),
        (folder.server("old").trusted(), Effect::ReadOnly, false, "## Using the sh tools\n\nLook first."),
    ] {
        let look = tool(&server, "look").await;
        assert_eq!((look.declared_effect(), look.approval_reason(&json!({})).is_some()), (effect, asks));
        assert!(look.is_external());
        assert_eq!(tool(&server, "grow").await.declared_effect(), Effect::Write);
        assert_eq!(server.offer(&()).await.unwrap().instructions, instructions);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_process_group_ends_on_close_and_on_drop() {
    let folder = Folder::new();
    let server = folder.server("old");
    names(&server).await;
    assert_eq!(folder.running(), 2);
    server.close().await;
    assert_eq!(folder.requests("input closed"), 1);
    eventually("the group end", async || folder.running() == 0).await;

    let look = tool(&server, "look").await;
    drop(server);
    look.call(json!({}), Context::default()).await.unwrap();
    drop(look);
    eventually("the second group end", async || folder.running() == 0).await;
}

#[tokio::test]
async fn a_file_starts_its_programs_in_its_folder_with_their_variables_filled_in() {
    let folder = Folder::new();
    let entry = json!({
        "command": "${GREENROOM_UNSET:-sh}",
        "args": ["server.sh", "old", "${CARGO_PKG_VERSION}"],
        "env": { "TOKEN": "v${CARGO_PKG_VERSION}", "PORT": 8080 },
    });
    let path = folder.0.path().join(".mcp.json");
    fs::write(&path, json!({ "mcpServers": { "sh": entry } }).to_string()).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(text(&McpFile::read(path).unwrap().servers[0], "token").await, format!("v{version} {version} unset"));
}

#[tokio::test]
async fn arguments_reach_the_server_with_their_digits_and_order() {
    let folder = Folder::new();
    let arguments = Arguments::parse(EXACT).unwrap();
    tool(&folder.server("old"), "look").await.call(arguments, Context::default()).await.unwrap();
    assert_eq!((folder.requests(&format!("\"arguments\":{EXACT}")), folder.requests("greenroom/")), (1, 0));
}
