//! Tenants, budgets, usage and erasure from the command line.

use serde_json::{Value, json};

use crate::project::{Project, call, say};

const AGENT: &str = "[agents.lead]\nmodel = 'mock:m'";

fn column(project: &Project, command: &str, field: &str) -> Value {
    let listing = project.run(&command.split(' ').chain(["--json"]).collect::<Vec<_>>()).json();
    let rows = listing.as_object().unwrap().values().find_map(Value::as_array).unwrap();
    rows.iter().map(|row| row.pointer(field).unwrap().clone()).collect()
}

fn run(project: &Project, tenant: &str, user: &str) -> crate::project::Done {
    project.run(&["run", "Hello.", "--session", user, "--tenant", tenant, "--user", user])
}

#[test]
fn a_user_is_erased_in_one_tenant_and_their_usage_stays() {
    let replies = [call("remember", json!({ "content": "Keeps bees." })), say("Noted.")];
    let project = Project::new(&format!("{AGENT}\nmemory = true"), replies);
    for (tenant, user) in [("acme", "ada"), ("acme", "lin"), ("globex", "ada")] {
        assert_eq!(run(&project, tenant, user).code, 0);
    }
    assert_eq!(
        column(&project, "sessions --user ada --agent lead --from 2020-01-01", "/tenant"),
        json!(["globex", "acme"])
    );
    assert_eq!(column(&project, "sessions --to 2020-01-01", "/tenant"), json!([]));
    assert_eq!(project.run(&["erase", "--user", "ada", "--json"]).json()["removed"], json!({}));

    let erased = project.run(&["erase", "--user", "ada", "--tenant", "acme", "--json"]).json();
    assert_eq!(erased["removed"], json!({ "memories": 1, "sessions": 1 }));
    assert_eq!(column(&project, "sessions --tenant acme", "/user"), json!(["lin"]));
    assert_eq!(column(&project, "memories list --user ada --tenant acme", "/content"), json!([]));
    assert_eq!(column(&project, "memories list --user ada --tenant globex", "/content"), json!(["Keeps bees."]));

    assert_eq!(column(&project, "usage", "/usage/llm_calls"), json!([4, 2]));
    assert_eq!(column(&project, "usage --by user --tenant acme", "/key"), json!(["ada", "lin"]));
    assert!(project.run(&["usage", "--by", "user"]).out.contains("ada (globex)"));
}

#[test]
fn a_budget_holds_from_one_command_to_the_next() {
    let project = Project::new(&format!("budgets.user = {{ model_calls = 1, per = '1d' }}\n{AGENT}"), [say("Hi.")]);
    assert_eq!(run(&project, "acme", "ada").code, 0);
    let refused = run(&project, "acme", "ada");
    assert!(refused.code == 1 && refused.err.contains("has reached the budget"), "{refused:?}");
    assert_eq!(run(&project, "globex", "ada").code, 0);
}

#[test]
fn a_suggested_command_names_the_tenant_and_a_tool_is_told_it() {
    let tool = r#"[tools.who]
        command = ["sh", "-c", "echo $GREENROOM_USER of $GREENROOM_TENANT"]
        approval = true"#;
    let project = Project::new(&format!("{AGENT}\ntools = ['who']\n{tool}"), [call("who", json!({})), say("Done.")]);
    assert!(run(&project, "acme", "ada").err.contains("`greenroom approve ada --tenant acme`"));
    assert_eq!(project.run(&["approve", "ada"]).code, 2);
    assert_eq!(project.run(&["approve", "ada", "--tenant", "acme"]).code, 0);
    assert!(project.requests().pop().unwrap().to_string().contains("ada of acme"));
    assert_eq!(project.run(&["backup", "saved", "--tenant", "acme"]).code, 2);
}

#[test]
fn a_server_does_not_start_without_the_secret_for_its_tokens() {
    let auth = "auth = { issuer = 'https://login.test/', audience = 'greenroom', secret_env = 'JWT_SECRET' }";
    let done = Project::new(&format!("{auth}\n{AGENT}"), [say("Hi.")]).run(&["serve", "--port", "0"]);
    assert!(done.code == 2 && done.err.contains("set JWT_SECRET"), "{done:?}");
}
