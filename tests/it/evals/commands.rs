//! `eval` and `case`.

use serde_json::json;

use crate::project::{Project, call, say};

const CONFIG: &str = r#"
    agents.lead = { model = "mock:m", tools = ["pay"] }
    tools.pay = { command = ["sh", "-c", "cat >> paid"], approval = true, stand_in = "Receipt 7." }
"#;

#[test]
fn a_failure_leads_to_its_trace_in_the_table_and_in_junit() {
    let project = Project::new(CONFIG, [call("pay", json!({})), say("<b>Paid</b> \x1b[2J]]>")]);
    project.write("cases.csv", "name,input,contains\ngood,Pay.,Paid\n\"R&D \"\"x\"\"\",Refund.,Refunded\n");
    let done = project.run(&["eval", "cases.csv", "--name", "n", "--junit", "out/junit.xml"]);
    assert!(done.code == 1 && done.out.contains("lead   1/2") && !done.out.contains('\x1b'), "{done:?}");
    let session = done.out.lines().find_map(|line| line.strip_prefix("  session: ")).unwrap();
    assert!(project.run(&["show", session]).out.contains("Receipt 7.") && !project.path("paid").exists());

    let xml = std::fs::read_to_string(project.path("out/junit.xml")).unwrap();
    let (mut reader, mut names) = (quick_xml::Reader::from_str(&xml), Vec::new());
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Start(tag) => names.push(format!("{:?}", tag.name())),
            quick_xml::events::Event::Eof => break,
            _ => {}
        }
    }
    assert!(names.len() == 5 && names[4].contains("failure"), "{xml}");
    assert!(xml.contains(session) && xml.contains("R&amp;D &quot;x&quot;") && !xml.contains('\x1b'), "{xml}");

    project.write("cases.csv", "input,contains\nRefund.,Paid\n");
    let regraded = project.run(&["eval", "cases.csv", "--name", "n", "--grade-only", "--json"]);
    assert_eq!((regraded.code, &regraded.json()["agents"][0]["passed"], project.requests().len()), (0, &json!(1), 4));
    project.write("priced.csv", "input,max_cost\nRefund.,1\n");
    assert_eq!(project.run(&["eval", "priced.csv", "--name", "n", "--json"]).json()["agents"][0]["errors"], 1);
    assert!(project.run(&["eval", "cases.csv", "--yes"]).code == 0 && project.path("paid").exists());
}

#[test]
fn a_session_is_made_into_a_case_and_judged() {
    let project = Project::new("agents.lead.model = 'mock:m'", [say(r#"{"reason": "Fine.", "passed": true}"#)]);
    for input in ["One.", "Two."] {
        project.run(&["run", input, "--session", "live"]);
    }
    assert_eq!(project.run(&["case", "live", "--at", "1"]).json(), json!({ "name": "live", "input": ["One."] }));
    let mut case = project.run(&["case", "live"]).json();
    case["judge"] = json!("It is fine.");
    project.write("cases.jsonl", &case.to_string());
    assert_eq!(project.run(&["eval", "cases.jsonl", "--judge", "mock:strict"]).code, 0);
    let requests = project.requests();
    assert_eq!((&requests[2]["messages"], &requests[3]["model"]), (&requests[1]["messages"], &json!("strict")));
}

#[test]
fn wrong_usage_exits_with_2_and_asks_no_model() {
    let project = Project::new(CONFIG, [say("Hi.")]);
    project.write("cases.csv", "input\nHello.\n");
    for (flags, word) in [
        (&["--name", "a b"][..], "cannot name"),
        (&["--repeat", "0"], "repeats"),
        (&["--agent", "nobody"], "nobody"),
        (&["--agent", "lead", "--agent", "lead"], "twice"),
        (&["--max-cost", "1"], "price"),
        (&["--baseline", "never"], "no trial"),
        (&["--name", "never", "--grade-only"], "no trial"),
    ] {
        let done = project.run(&[&["eval", "cases.csv"], flags].concat());
        assert!(done.code == 2 && done.err.contains(word), "{done:?}");
    }
    assert!(project.run(&["eval", "missing.csv"]).code == 2 && project.requests().is_empty());
}
