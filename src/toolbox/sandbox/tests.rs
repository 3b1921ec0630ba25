use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixListener;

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

async fn python(project: &Project, code: &str) -> bool {
    let command = Command::new(["python3", "-S", "-c", &format!("import os; from socket import *; {code}")]);
    project.workspace.sandboxed(command).run(b"").await.unwrap().success()
}

/// Whether our own listeners hear from a command: by multipath TCP, by UDP and on a Unix socket outside the workspace.
async fn reaches(project: &Project) -> [bool; 3] {
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let path = project.outside.path().join("socket");
    let unix = UnixListener::bind(&path).unwrap();
    tcp.set_nonblocking(true).and(udp.set_nonblocking(true)).and(unix.set_nonblocking(true)).unwrap();
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    // A kernel without multipath TCP has nothing to close.
    let protocol = "262 if os.path.exists('/proc/sys/net/mptcp') else 0";
    python(project, &format!("socket(AF_INET, SOCK_STREAM, {protocol}).connect(('127.0.0.1', {tcp_port}))")).await;
    python(project, &format!("socket(AF_INET, SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))")).await;
    python(project, &format!("socket(AF_UNIX).connect({path:?})")).await;
    std::fs::remove_file(path).unwrap();
    [tcp.accept().is_ok(), udp.recv(&mut [0]).is_ok(), unix.accept().is_ok()]
}

async fn closes_sockets(sandbox: Sandbox) {
    assert_eq!(reaches(&project(Sandbox::None)).await, [true; 3]);
    let project = project(sandbox);
    assert_eq!(reaches(&project).await, [false; 3]);
    assert!(
        python(&project, "socketpair(); a, b = os.openpty(); os.write(b, b'x'); assert os.read(a, 1) == b'x'").await
    );
    let project = project.with(|workspace| workspace.readable("..").network(true));
    assert_eq!(reaches(&project).await, [true, true, false]);
    assert!(!python(&project, "socket(AF_VSOCK)").await && !python(&project, "socket(AF_PACKET, SOCK_RAW)").await);
}

async fn limits_reads(sandbox: Sandbox) {
    let project = project(sandbox);
    for name in ["../diary", "../shared/notes", "../shared/app/.env", "../shared/store.db"] {
        project.write(name, "text");
    }
    assert!(!succeeds(&project, "cat ../diary || cat ../shared/notes").await);
    has(&project.bash("cat ../diary").await, "Reads only there");
    let project = project.with(|workspace| workspace.readable("../shared").hide("../shared/store.db"));
    assert!(succeeds(&project, "grep text ../shared/notes && cat /etc/passwd").await);
    let forbidden = "cat ../diary || cat ../shared/app/.env || cat ../shared/store.db || touch ../shared/new";
    assert!(!succeeds(&project, forbidden).await);

    // A link that a command makes of a folder on the path opens nothing for the next.
    assert!(succeeds(&project, "ln -s .. tools").await);
    let path = format!("{}:/usr/bin:/bin", project.path("tools").display());
    let reading = project.workspace.sandboxed(Command::new(["cat", "../diary"]).env("PATH", path));
    assert!(!reading.run(b"").await.unwrap().success());
}

#[tokio::test]
async fn landlock_closes_other_sockets_and_the_person_s_files() {
    closes_sockets(Sandbox::Landlock).await;
    limits_reads(Sandbox::Landlock).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bubblewrap_closes_other_sockets_and_the_person_s_files() {
    closes_sockets(Sandbox::Bubblewrap).await;
    limits_reads(Sandbox::Bubblewrap).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap"]
async fn bubblewrap_lets_no_secret_be_moved_out_of_sight_and_files_still_move_around_it() {
    let project = project(Sandbox::Bubblewrap);
    project.write("api/deep/.env", "private");
    project.write("api/a", "");
    assert!(!succeeds(&project, "mv api .venv || mv api/deep api/node_modules").await);
    assert!(succeeds(&project, "touch api/CACHEDIR.TAG").await && !succeeds(&project, "cat api/deep/.env").await);
    assert!(python(&project, "os.rename('api/a', 'a'); os.link('a', 'api/deep/a')").await);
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
    assert!(["/no/such/bwrap", "/bin/false"].iter().all(|program| !bubblewrap::works(program.as_ref()).unwrap()));
    assert!(Sandbox::best().is_available());
}
