//! The demo's scheduled agent, which sleeps between two looks at a service.

use greenroom::Agent;
use greenroom::model::Reply;
use greenroom::tool::sleep;
use serde_json::json;

use super::model::DemoModel;
use super::team::service;

pub(super) fn watcher() -> Agent {
    let model = DemoModel::new("small", |line, _| match line {
        0 | 2 => Reply::call("ping", json!({ "service": "gateway" })),
        1 => Reply::call("sleep", json!({ "duration": "5s" })),
        _ => Reply::say("The gateway answered twice, in good time."),
    });
    let ping = service("ping", "service", 120, |_| Ok("200 OK in 120 ms"));
    Agent::new("watcher", model)
        .description("Checks the payment gateway every minute")
        .history_window(12)
        .tools([ping.read_only(), sleep()])
}
