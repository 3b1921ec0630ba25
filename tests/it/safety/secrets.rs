use serde_json::json;

use super::{results, together};
use crate::project::{Done, Project, call, say};

const KEY: &str = "gx_8Hd2KqV7mZp4Lw9Tn3Rc";

#[test]
fn ordinary_settings_pass_through_unchanged_and_keys_never_do() {
    let config = r#"
        agents.a = { model = "mock:m", tools = ["read_file", "write_file", "cloud"] }
        tools.cloud.command = ["sh", "-c", "echo $REGION $OPTIONS $PGPASSWORD; env | grep SHOP_PASSWORD"]
        tools.cloud.env = { REGION = "${REGION}", OPTIONS = "-t ${KEY}", PGPASSWORD = "postgres", SHOP_PASSWORD = "storefront" }
        tools.unused = { command = ["true"], env.TOKEN = "comfrey-6604" }
    "#;
    let text = "zone = eu-west-1a; select * from postgres_log; password = storefront; values[secret]";
    let calls = [
        call("cloud", json!({})),
        call("write_file", json!({ "path": "a", "content": text })),
        call("write_file", json!({ "path": "b", "content": KEY })),
        call("read_file", json!({ "path": "greenroom.toml" })),
    ];
    let project = Project::new(config, [together(calls), say("The storefront is in eu-west-1.")]);
    let mut run = project.command(&["run", "Go.", "--session", "s"]);
    let done = Done::of(run.envs([("REGION", "eu-west-1"), ("KEY", KEY)]).spawn().unwrap());
    assert_eq!(done.out, "The storefront is in eu-west-1.\n");
    let results = results(&project);
    assert_eq!(results[0], "eu-west-1 -t [secret] postgres\nSHOP_PASSWORD=[secret]");
    assert_eq!(std::fs::read_to_string(project.path("a")).unwrap(), text);
    assert!(results[2].starts_with("Not run") && !project.path("b").exists());
    let journal = project.run(&["export", "s"]).out;
    assert!(journal.contains("tools.unused") && !journal.contains(KEY) && !journal.contains("comfrey"));
}

fn sees_toolchains_at_home_and_nothing_else(sandbox: &str) {
    let config = format!("agents.a = {{ model = 'mock:m', tools = ['bash'] }}\nsandbox.kind = '{sandbox}'");
    let files = [".cargo/config.toml", ".cargo/credentials.toml", ".ssh/id_ed25519", ".bash_history", "other/main.py"];
    let read = call("bash", json!({ "command": format!("cd; grep -ls text {} || true", files.join(" ")) }));
    let project = Project::new(&config, [read, say("Done.")]);
    files.iter().for_each(|name| project.write(&format!("../{name}"), "text"));
    project.run(&["run", "Go.", "--yes"]);
    assert_eq!(results(&project), [".cargo/config.toml"]);
}

#[test]
fn landlock_keeps_the_home_folder_private() {
    sees_toolchains_at_home_and_nothing_else("landlock");
}

#[test]
#[ignore = "needs bubblewrap"]
fn bubblewrap_keeps_the_home_folder_private() {
    sees_toolchains_at_home_and_nothing_else("bubblewrap");
}
