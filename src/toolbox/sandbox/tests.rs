use std::net::TcpListener;

use super::*;
use crate::toolbox::tests::{Project, has};

/// Not under `/tmp`, where bubblewrap would hide the outside instead of having to refuse it.
fn project(sandbox: Sandbox) -> Project {
    Project::inside(tempfile::tempdir_in("/var/tmp").unwrap()).with(|workspace| workspace.sandbox(sandbox))
}

async fn succeeds(project: &Project, script: &str) -> bool {
    project.workspace.sandboxed(Command::new(["bash", "-c", script])).run(b"").await.unwrap().success()
}

/// Whether a write outside, and a connection to our own listener, get through.
async fn escapes(project: &Project) -> (bool, bool) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let connect = format!("echo hello > /dev/tcp/127.0.0.1/{}", listener.local_addr().unwrap().port());
    let claimed = (succeeds(project, "echo x > ../outside").await, succeeds(project, &connect).await);
    assert_eq!(
        claimed,
        (std::fs::remove_file(project.outside.path().join("outside")).is_ok(), listener.accept().is_ok())
    );
    claimed
}

async fn confines(sandbox: Sandbox) {
    assert_eq!(escapes(&project(Sandbox::None)).await, (true, true));
    let project = project(sandbox);
    assert!(succeeds(&project, "mkdir a b && echo x > a/f && ln a/f b/f && echo y > $(mktemp)").await);
    assert_eq!(project.bytes("b/f"), b"x\n");
    assert_eq!(escapes(&project).await, (false, false));
    has(&project.bash("touch ../outside").await, "Writes only in the workspace");
    let project = project.with(|workspace| workspace.network(true));
    assert_eq!(escapes(&project).await, (false, true));
    assert_eq!(escapes(&project.with(|workspace| workspace.network(false).writable(".."))).await, (true, false));
}

async fn builds(sandbox: Sandbox) {
    let project = project(sandbox);
    project.write("Cargo.toml", "[package]\nname = \"sample\"\nedition = \"2021\"\n");
    project.write("src/main.rs", "fn main() {}\n#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n");
    has(&project.bash("cargo test").await, "1 passed");
    let python =
        "import multiprocessing, tempfile; tempfile.TemporaryFile(); print(multiprocessing.Pool(1).map(abs, [-4]))";
    assert_eq!(project.bash(&format!("python3 -c '{python}'")).await, "[4]");
}

#[tokio::test]
async fn landlock_stops_outside_writes_and_connections() {
    confines(Sandbox::Landlock).await;
}

#[tokio::test]
async fn cargo_and_python_work_under_landlock() {
    builds(Sandbox::Landlock).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bubblewrap_stops_outside_writes_and_connections() {
    confines(Sandbox::Bubblewrap).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn cargo_and_python_work_under_bubblewrap() {
    builds(Sandbox::Bubblewrap).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bubblewrap_follows_the_workspace_s_rule() {
    let project = project(Sandbox::Bubblewrap).with(|workspace| workspace.hide("../store.db").steering("bin/tool.sh"));
    let hidden = [".env", "api/.env.local", ".greenroom/sessions.db", "../store.db", "../store.db-wal"];
    let guarded = ["greenroom.toml", "AGENTS.md", "bin/tool.sh", ".git/hooks/pre-commit", ".git/config"];
    hidden.iter().chain(&guarded).for_each(|name| project.write(name, "old"));
    for name in hidden.iter().chain(&guarded) {
        assert_eq!(succeeds(&project, &format!("grep old {name}")).await, guarded.contains(name), "{name}");
        assert!(!succeeds(&project, &format!("echo new > {name} || rm {name}")).await, "{name}");
        assert_eq!(project.bytes(name), b"old");
    }
    assert!(!succeeds(&project, "mv .git old || mv bin old || touch .git/hooks/post-merge").await);
    assert!(succeeds(&project, "touch bin/other .git/index api/other").await);
}

#[test]
fn a_bubblewrap_that_is_absent_or_fails_is_passed_over() {
    assert!(!bubblewrap::works("/no/such/bwrap".as_ref()) && !bubblewrap::works("/bin/false".as_ref()));
    assert!(Sandbox::best().is_available());
}
