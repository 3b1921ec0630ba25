use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::*;

/// One project under each sandbox that works here, none included.
pub(super) fn projects() -> impl Iterator<Item = Project> {
    let kinds = [Sandbox::Bubblewrap, Sandbox::Landlock, Sandbox::None].into_iter().filter(|kind| kind.is_available());
    kinds.map(|kind| Project::new().with(|workspace| workspace.sandbox(kind)))
}

#[tokio::test]
async fn ordinary_commands_run_and_read_as_they_are() {
    for project in projects() {
        project.write("src/service/a", "shutdown token=next_token()");
        for (command, said) in [
            ("[[ -d src ]] && grep -rn shutdown src/service", "src/service/a:1:shutdown token=next_token()"),
            ("echo out; echo err > /dev/stderr; exit 3", "out\n[stderr]\nerr\n[exit code 3]"),
            (r"printf 'caf\xe9'", "caf\u{fffd}"),
            ("cat; echo ${CARGO_MANIFEST_DIR:-unset}", "unset"),
            ("true", "[no output]"),
        ] {
            assert_eq!(project.bash(command).await, said);
        }
        assert_eq!(project.ok("bash", json!({ "command": "ls", "working_dir": "src" })).await, "service");
        has(&project.err("bash", json!({ "command": "ls", "working_dir": "absent" })).await, "not a folder");
        has(&project.err("bash", json!({ "command": " " })).await, "empty");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_background_job_does_not_hold_the_call() {
    for project in projects() {
        // The job that leaves the group cannot be killed with it, so it ends when the project's folder goes.
        let left =
            "setsid sh -c 'touch up; while [ -e up ]; do sleep 0.1; done' & until [ -e up ]; do :; done; echo done";
        for command in ["sleep 60 & echo done", left] {
            assert_eq!(tokio::time::timeout(Duration::from_secs(30), project.bash(command)).await.unwrap(), "done");
        }
    }
}

#[tokio::test]
async fn a_timeout_ends_all_that_was_started_and_keeps_the_output() {
    for project in projects() {
        project.bash("mkfifo held").await;
        let command = json!({ "command": "echo early; sleep 60 > held | cat", "timeout": 2 });
        let released = async { tokio::fs::File::open(project.path("held")).await?.read_to_end(&mut Vec::new()).await };
        let (called, released) =
            tokio::join!(project.call("bash", command), tokio::time::timeout(Duration::from_secs(30), released));
        let error = called.unwrap_err();
        assert!(error.is_outcome_unknown() && error.message().ends_with("early"), "{error:?}");
        released.unwrap().unwrap();
    }
}

#[tokio::test]
async fn git_works_and_waits_for_no_editor() {
    for project in projects() {
        project.write(".env", "private");
        project.write("a", "text");
        project.bash("git init -q && git config user.name A && git config user.email a@example.com").await;
        assert_eq!(project.bash("git add a && git status --short a").await, "A  a");
        has(&project.bash("git commit").await, "-m");
        assert_eq!(project.bash("git commit -qm first && git log --format=%s").await, "first");
    }
}

#[tokio::test]
async fn git_finds_no_repository_above_the_workspace() {
    let project = Project::new().with(|workspace| workspace.sandbox(Sandbox::None));
    has(&project.bash("git init -q .. && git status").await, "not a git repository");
}

#[test]
fn the_approval_shows_the_command_and_the_sandbox() {
    for project in projects() {
        let (tool, arguments) = (project.workspace.tool("bash").unwrap(), json!({ "command": "ls -l" }));
        let named = match project.workspace.sandbox_in_use() {
            Sandbox::Bubblewrap => "Sandbox: bubblewrap.",
            Sandbox::Landlock => "Sandbox: Landlock.",
            Sandbox::None => "No sandbox",
        };
        assert!(tool.approval_reason(&arguments).is_some());
        let preview = tool.preview_of(&arguments).unwrap();
        has(&preview, &format!("$ ls -l\n\n{named}"));
        assert_eq!(preview.contains("\nLeft open: it can"), named != "No sandbox");
        assert_eq!(preview.contains("read and change the secrets"), named.contains("Landlock"));
    }
}

#[tokio::test]
async fn a_credential_that_a_command_reads_from_a_hidden_file_is_masked() {
    for project in projects() {
        project.write(".env", "REGION=eu-west-1\nexport API_TOKEN=\"sorrel-5512\"\n");
        project.write(".git/config", "[remote \"origin\"]\n\turl = https://ann:yarrow-8810@example.com/a.git\n");
        let said = project.bash("cat .git/config .env; echo eu-west-1").await;
        assert!(!said.contains("sorrel") && said.contains("ann:[secret]@") && said.contains("eu-west-1"), "{said}");
    }
}
