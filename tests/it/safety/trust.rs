use crate::project::{Project, say};

const CONFIG: &str = r#"
mcp_servers = "servers.json"
agents.a = { model = "mock:m", instructions = "Be brief.", permissions.deny = ["bash"] }
tools.look = { command = ["sh", "look.sh", "orders.csv"], approval = true, env.TOKEN = "bramble-4471" }
"#;
const SERVERS: &str = r#"{ "mcpServers": { "docs": { "command": "python3", "args": ["-m", "docs"] } } }"#;

fn trusted() -> Project {
    let project = Project::bare([say("Hello.")]);
    project.configure(CONFIG);
    for (name, text) in [("servers.json", SERVERS), ("look.sh", "cat $1"), ("orders.csv", "1"), ("docs.py", "pass")] {
        project.write(name, text);
    }
    let done = project.run(&["trust"]);
    assert!(done.code == 0 && done.err.contains("the script look.sh") && !done.err.contains("bramble"), "{done:?}");
    project
}

#[test]
fn a_change_to_what_is_started_sent_or_guarded_is_shown_and_needs_new_trust() {
    for (file, old, new, shown) in [
        ("greenroom.toml", "\"sh\"", "\"bash\"", r#"tools.look.command = ["bash","#),
        ("greenroom.toml", "bramble-4471", "${HOME}", "${HOME}"),
        ("greenroom.toml", "/v1", "/v2", "providers.mock.base_url"),
        ("greenroom.toml", "api = ", "api_key_env = 'OPENAI_API_KEY'\napi = ", "OPENAI_API_KEY"),
        ("greenroom.toml", "approval = true,", "", "1 earlier setting"),
        ("greenroom.toml", "permissions.deny", "permissions.allow", "permissions.allow"),
        ("servers.json", "python3", "node", "docs.command"),
        ("look.sh", "cat", "rm", "the script look.sh"),
        ("docs.py", "pass", "exit()", "the script docs.py"),
    ] {
        let project = trusted();
        project.write(file, &std::fs::read_to_string(project.path(file)).unwrap().replace(old, new));
        let refused = project.run(&["sessions"]);
        assert!(refused.code == 2 && refused.err.contains("has changed") && refused.err.contains(shown), "{refused:?}");
        assert_eq!([project.run(&["trust"]).code, project.run(&["sessions"]).code], [0, 0]);
    }
}

#[test]
fn prompts_limits_data_and_layout_change_freely() {
    let project = trusted();
    let edited = CONFIG.replace("\"Be brief.\"", "'Be kind.', max_turns = 3").replace('\n', "\r\n# A comment\r\n");
    project.configure(&format!("\u{feff}{edited}"));
    project.write("orders.csv", "2");
    project.write("servers.json", &SERVERS.replace(' ', "\n"));
    assert_eq!(project.run(&["run", "Go."]).out, "Hello.\n");
}
