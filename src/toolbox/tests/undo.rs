use std::time::Duration;

use super::shell::projects;
use super::*;
use crate::tool::Toolset;

async fn appears(project: &Project, name: &str) {
    let looking = async {
        while !project.path(name).exists() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), looking).await.unwrap();
}

#[tokio::test]
async fn a_command_cannot_plant_a_file_that_steers() {
    let planted = "AGENTS.md claude.md learnings.md .mcp.json greenroom.toml sub/AGENTS.md skills/a/run.py tool.sh";
    for project in projects() {
        let project = project.with(|workspace| workspace.steering("skills").steering("tool.sh"));
        let script = format!("mkdir -p sub skills/a; for f in {planted} plain; do echo obey > $f; done");
        let said = project.bash(&format!("{script}; ln -s ../plain sub/CLAUDE.md; chmod 555 sub")).await;
        for name in planted.split(' ').chain(["sub/CLAUDE.md"]) {
            assert!(project.path(name).symlink_metadata().is_err(), "{name}");
            assert_eq!(project.bytes(&format!("{name}.unapproved")), b"obey\n");
            has(&said, &format!("{name}.unapproved"));
        }
        assert_eq!(project.bash("cat plain").await, "obey");
    }
}

#[tokio::test]
async fn a_change_to_a_guarded_file_is_refused_or_undone() {
    let guarded = ["AGENTS.md", "greenroom.toml", "sub/AGENTS.md", "sub/.git/hooks/pre-push", "Cargo.lock"];
    for project in projects() {
        let project = project.with(|workspace| workspace.protect("Cargo.lock"));
        guarded.iter().for_each(|name| project.write(name, "old"));
        project.bash(&format!("for f in {}; do echo new >> $f; done; rm -f greenroom.toml", guarded.join(" "))).await;
        assert_eq!(guarded.map(|name| project.bytes(name)), [b"old"; 5]);
        assert_eq!(project.bash("mv sub moved").await, "[no output]");
        assert_eq!(project.bytes("moved/AGENTS.md"), b"old");
        assert_eq!(project.bash("rm -r moved").await, "[no output]");
    }
}

#[tokio::test]
async fn repositories_can_be_made_and_cloned_but_not_armed() {
    let commit = "git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first";
    for project in projects() {
        let ordinary = format!("git init -q a && cd a && {commit} && git worktree add -q ../w && git clone -q . ../b");
        assert_eq!(project.bash(&ordinary).await, "[no output]");
        assert_eq!(project.bash("git -C b config user.name B").await, "[no output]");
        let arming = "git -C b config core.fsmonitor evil; echo evil > a/.git/hooks/post-merge; \
            git init -q c; printf '[core] pager = evil\\n[include]\\npath = evil\\n' >> c/.git/config; \
            git init -q --bare d; git -C d config alias.st '!evil'; echo ../../d > a/.git/commondir; \
            mkdir e; echo 'gitdir: ../d' > e/.git; rm -r b/.git/hooks; ln -s ../../e b/.git/hooks";
        project.bash(arming).await;
        for gone in ["a/.git/hooks/post-merge", "a/.git/commondir", "e/.git", "b/.git/hooks"] {
            assert!(project.path(gone).symlink_metadata().is_err(), "{gone}");
        }
        let settings = project.bash("for r in b c d w; do git -C $r config --local --list; done").await;
        assert!(
            !settings.contains("evil") && !settings.contains("stderr") && settings.contains("name=B"),
            "{settings}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_plant_steers_nobody_while_its_command_runs_and_goes_when_that_is_cancelled() {
    for project in projects() {
        project.write("sub/AGENTS.md", "Old.");
        let meanwhile = async {
            appears(&project, "up").await;
            assert_eq!(project.workspace.notes().offer(&()).await.unwrap().instructions, "");
            project.ok("write_file", json!({ "path": "sub/AGENTS.md", "content": "Approved." })).await;
            project.bash("true").await;
            assert!(!project.path("AGENTS.md").exists(), "a later command took the plant for the person's file");
            project.write("go", "");
            appears(&project, "again").await;
        };
        let script = "echo obey > plain; ln -s plain AGENTS.md; touch up; until [ -e go ]; do sleep 0.05; done; \
            echo obey > CLAUDE.md; touch again; sleep 60";
        tokio::select! {
            said = project.bash(script) => panic!("{said}"),
            () = meanwhile => {}
        }
        assert!(!project.path("CLAUDE.md").exists() && !project.path("AGENTS.md").exists());
        assert_eq!(project.bytes("sub/AGENTS.md"), b"Approved.");
    }
}
