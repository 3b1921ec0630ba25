//! `greenroom mcp` and its subcommands.

use std::io::{BufRead, BufReader};

use serde_json::json;

use super::peer::{Peer, browser, consent};
use crate::project::{Done, Project, call, say};

#[tokio::test(flavor = "multi_thread")]
async fn a_user_signs_in_is_asked_and_signs_out() {
    let peer = Peer::start(|peer| peer.is_locked = true).await;
    let config = format!(
        "agents.lead = {{ model = 'mock:m', mcp = ['peer'] }}\nmcp.peer = {{ url = '{}/mcp', oauth = true, trusted = true }}",
        peer.url
    );
    let project = Project::new(&config, [call("peer__paint", json!({})), say("Painted.")]);
    let run = |words: &str| project.run(&words.split(' ').collect::<Vec<_>>());
    assert!(run("mcp list peer --user ada").err.contains("sign in with `greenroom mcp login peer --user ada`"));

    let mut login = project.command(&["mcp", "login", "peer", "--user", "ada"]).spawn().unwrap();
    let address = BufReader::new(login.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let callback = consent(&address, "ada").await;
    let visit = async |url: &str| browser().get(url).send().await.unwrap().status().as_u16();
    assert_eq!([visit(&callback.replace("state=", "state=0")).await, visit(&callback).await], [400, 200]);
    assert_eq!(Done::of(login).code, 0);

    let listed = run("mcp list peer --user ada").out;
    assert!(["peer__only_for_ada", "notes://2", "review file="].iter().all(|row| listed.contains(row)), "{listed}");
    assert_eq!(run("mcp prompt peer review file=a=b --user ada").out, "Review a=b.\n");
    assert!(run("mcp read peer notes://1 --user ada").out.ends_with("Buy milk.\n"));
    let asked = run("run Paint. --user ada --session s");
    assert!(asked.code == 3 && asked.err.contains("Which colour?"), "{asked:?}");
    assert_eq!(run("answer s teal").out, "Painted.\n");
    let answer = peer.seen("tools/call").pop().unwrap();
    assert_eq!(
        (&answer["by"], &answer["params"]["inputResponses"]["q"]["content"]),
        (&json!("ada"), &json!({ "colour": "teal" }))
    );

    let (exported, issued) = (run("export s").out, peer.state().issued.clone());
    assert!(exported.contains("teal") && issued.iter().all(|token| !exported.contains(token)));
    assert!(run("mcp logout peer --user ada").err.contains("Signed out."));
    assert_eq!(run("mcp list peer --user ada").code, 1);
}

#[test]
fn a_wrong_oauth_setting_is_named() {
    for (table, cause) in [
        ("url = 'https://a.example', oauth = 'yes'", "true, false or a table"),
        ("url = 'https://a.example', oauth = { client_id = 'a', client_secret = 'x' }", "and the `issuer`"),
        ("url = 'https://a.example', oauth = { client_id = '${GREENROOM_UNSET}' }", "GREENROOM_UNSET is not set"),
        ("url = 'https://a.example', oauth = true, headers = { authorization = 'x' }", "remove one"),
        ("command = ['true'], oauth = true", "is for a `url`"),
    ] {
        let config = greenroom::config::Config::parse(&format!("store = 'memory'\nmcp.peer = {{ {table} }}"), ".");
        let error = config.and_then(|config| config.mcp_server("peer")).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
