//! The demo's on-call team: its agents, their lines and their tools.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use greenroom::doctor::Doctor;
use greenroom::model::{Reply, ScriptedModel};
use greenroom::toolbox::Workspace;
use greenroom::{Agent, Message, Tool};
use serde_json::{Value, json};

use super::model::{DemoModel, say_and_call};

const CHARGE: &str = "src/charge.py";
const FAULTY_LINE: &str = "        key = uuid4().hex\n";
const FILES: [(&str, &str); 3] = [
    ("README.md", "# checkout\n\nTakes payment for orders.\n"),
    (
        CHARGE,
        r#"from uuid import uuid4


def charge(gateway, order):
    for attempt in range(3):
        key = uuid4().hex
        try:
            return gateway.charge(order.total, idempotency_key=key)
        except TimeoutError:
            continue
    raise TimeoutError(f"order {order.id} was not confirmed")
"#,
    ),
    (
        "tests/test_charge.py",
        r#"from charge import charge


def test_a_retry_charges_once(slow_gateway, order):
    charge(slow_gateway, order)
    assert len(slow_gateway.charges) == 1
"#,
    ),
];

const FINDINGS: &str = "\
## Why customers were charged twice

`charge()` made a **new idempotency key for every retry**. When the gateway was slow, it took the retry for a new payment.

| Source | Evidence |
|---|---|
| Logs | 41 orders timed out and were retried |
| Tickets | 3 customers report two equal charges |
| Code | `src/charge.py` calls `uuid4()` inside the loop |

";

/// Writes the project as it was before the fix.
pub(super) fn write_files(root: &Path) -> io::Result<()> {
    FILES.iter().try_for_each(|(name, text)| {
        let path = root.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, text)
    })
}

pub(super) fn lead(workspace: &Workspace) -> Agent {
    let task = |task: &str| json!({ "task": task });
    let model = DemoModel::new("large", move |line, _| match line {
        0 => say_and_call(
            "I'll have the logs, the tickets and the code looked at side by side.",
            [
                ("analyst", task("Find orders that were charged twice today.")),
                ("support", task("What are customers reporting?")),
                ("reviewer", task("How does checkout retry a charge?")),
            ],
        ),
        1 => say_and_call(
            "All three point at the retry loop.",
            [("engineer", task("Use one idempotency key for each order, then deploy."))],
        ),
        _ => Reply::say(format!("{FINDINGS}The engineer has written a fix. **41 orders** still need a refund.")),
    });
    let workers = [analyst(), support(), reviewer(workspace), engineer(workspace)];
    let lead = Agent::new("lead", model)
        .description("This team is scripted: whatever you write, it looks into the same incident. No key is needed.")
        .instructions("You lead an on-call team. Delegate, weigh what comes back, and report the cause.");
    workers.into_iter().fold(lead, Agent::delegate)
}

fn analyst() -> Agent {
    let model = DemoModel::new("small", |line, _| match line {
        0 => Reply::calls([
            ("search_logs", json!({ "query": "service:checkout TimeoutError" })),
            ("query_metrics", json!({ "query": "gateway_latency_p99[30d]" })),
        ]),
        1 => Reply::call("query_metrics", json!({ "query": "gateway_latency_p99[6h]" })),
        _ => Reply::say("The gateway slowed down at 09:10. 41 orders timed out, were retried and were charged again."),
    });
    let logs = service("search_logs", "query", 420, |_| {
        Ok(
            "09:12:04 order=8841 TimeoutError after 5.0s, retrying\n09:12:09 order=8841 charged twice\n(40 more like it)",
        )
    });
    let metrics = service("query_metrics", "query", 560, |query| match query {
        _ if query.contains("30d") => Err("the range is too long: at most 24h at this resolution"),
        _ => Ok("09:00 0.4s, 09:10 6.2s, 09:20 7.1s"),
    });
    Agent::new("analyst", model).description("Reads logs and metrics").tools([logs.read_only(), metrics.read_only()])
}

fn support() -> Agent {
    let model = DemoModel::new("small", |line, _| match line {
        0 => Reply::call("search_tickets", json!({ "query": "charged twice" })),
        _ => Reply::say("Three customers saw a slow checkout, and then two equal charges."),
    });
    // What customers write may hold markup, which the web UI must show as text.
    let tickets = service("search_tickets", "query", 640, |_| {
        Ok("#2291 Checkout hung, and I paid <b>twice</b> <img src=\"statement.png\" onerror=\"alert(1)\">\n\
            #2293 Two charges for one order\n#2294 Please refund the second payment")
    });
    Agent::new("support", model.retrying_at(1)).description("Reads support tickets").tool(tickets.read_only())
}

fn reviewer(workspace: &Workspace) -> Agent {
    let model = DemoModel::new("small", |line, _| match line {
        0 => Reply::call("read_file", json!({ "path": CHARGE })),
        _ => Reply::say("`charge()` makes a new idempotency key inside its retry loop, so a retry is a new payment."),
    });
    Agent::new("reviewer", model).description("Reads code").tools(workspace.tool("read_file"))
}

fn engineer(workspace: &Workspace) -> Agent {
    let fix =
        json!({ "path": CHARGE, "old_content": FAULTY_LINE, "new_content": "        key = f\"order-{order.id}\"\n" });
    let model = DemoModel::new("large", move |line, succeeded| match line {
        0 => Reply::calls([
            ("create_branch", json!({ "name": "fix-double-charge" })),
            ("edit_file", fix.clone()),
            ("run_tests", json!({ "path": "tests" })),
        ]),
        1 => say_and_call("The tests pass.", [("deploy", json!({ "service": "checkout" }))]),
        _ if succeeded => Reply::say("Each order now has one key, and the fix is live."),
        _ => Reply::say("The fix is on its branch, and was not deployed."),
    });
    // This undoes the last run's fix, so that every run has it to make.
    let root = workspace.root().to_owned();
    let branch = service("create_branch", "name", 90, move |_| {
        write_files(&root).map(|()| "Switched to a new branch.").map_err(|_| "the files could not be written")
    });
    let tests = service("run_tests", "path", 480, |_| Ok("1 passed"));
    let deploy = service("deploy", "service", 600, |_| Ok("checkout is live on 6 of 6 hosts"));
    Agent::new("engineer", model)
        .description("Changes code, and ships it")
        .tools([branch, tests, deploy.needs_approval()])
        .tools(workspace.tool("edit_file"))
}

/// A stand-in for an outside service that takes one argument, and answers after `millis`.
pub(super) fn service(
    name: &str,
    argument: &'static str,
    millis: u64,
    answer: impl Fn(&str) -> Result<&'static str, &'static str> + Send + Sync + 'static,
) -> Tool {
    let schema = json!({ "type": "object", "properties": { argument: { "type": "string" } }, "required": [argument] });
    Tool::raw(name, "A stand-in for an outside service.", schema, move |arguments: Value, _| {
        let answer = answer(arguments[argument].as_str().unwrap_or_default()).map(str::to_owned);
        async move {
            tokio::time::sleep(Duration::from_millis(millis)).await;
            answer
        }
    })
}

/// It knows the one fault in the script, and finds that step in the timeline that it is given.
pub(super) fn doctor() -> Doctor {
    Doctor::new(ScriptedModel::from_fn(|request| {
        let timeline = request.messages.first().map(Message::text).unwrap_or_default();
        let finding = timeline.lines().find(|line| line.contains("error from query_metrics"));
        let step = finding.and_then(|line| line.split(' ').find_map(|word| word.parse::<usize>().ok()));
        let known = |text| if step.is_some() { text } else { "The demo's doctor knows only the demo's own fault." };
        let diagnosis = json!({
            "first_bad_step": step,
            "what_went_wrong": known("The analyst asked for 30 days of metrics, was refused, and lost a turn."),
            "root_cause": known("The tool's description does not state its limit of 24 hours."),
            "suggested_fix": known("State the limit in the description of query_metrics."),
            "confidence": if step.is_some() { "high" } else { "low" },
        });
        Reply::say(diagnosis.to_string())
    }))
}
