//! Our agents as tools, for a client that can ask its user.

use greenroom::model::ScriptedModel;
use greenroom::store::MemoryStore;
use greenroom::{Agent, Runtime, Tool};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use crate::fixtures::{Probe, x};

struct Client {
    stream: BufReader<DuplexStream>,
    /// What each request says of the client, in the newer generation.
    meta: Value,
}

impl Client {
    async fn of(tool: Tool, is_old: bool, capabilities: Value) -> Self {
        let model = ScriptedModel::new().call("gated", x("a")).call("gated", x("b")).say("Done.").say("Again.");
        let agent = Runtime::new(MemoryStore::new()).spawn(Agent::new("payer", model).tool(tool)).await.unwrap();
        let (ours, theirs) = tokio::io::duplex(1 << 16);
        let (input, output) = tokio::io::split(theirs);
        tokio::spawn(greenroom::mcp::serve([agent], input, output));
        let (mut client, about) =
            (Self { stream: BufReader::new(ours), meta: json!({}) }, json!({ "name": "x", "version": "1" }));
        if is_old {
            let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": about });
            client.send(json!({ "id": 0, "method": "initialize", "params": hello })).await;
        } else {
            let fields =
                [("protocolVersion", json!("2026-07-28")), ("clientCapabilities", capabilities), ("clientInfo", about)];
            client.meta =
                fields.map(|(name, value)| (format!("io.modelcontextprotocol/{name}"), value)).into_iter().collect();
        }
        client
    }

    /// The server's next message.
    async fn send(&mut self, mut message: Value) -> Value {
        message["jsonrpc"] = json!("2.0");
        self.stream.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        let mut line = String::new();
        self.stream.read_line(&mut line).await.unwrap();
        line.parse().unwrap()
    }

    async fn call(&mut self, mut params: Value) -> Value {
        let arguments = json!({ "task": "Pay.", "session": params["session"].take() });
        (params["name"], params["arguments"], params["_meta"]) = (json!("payer"), arguments, self.meta.clone());
        self.send(json!({ "id": rand::random::<u32>(), "method": "tools/call", "params": params })).await
    }

    /// Answers the form in `message`, which must be about the call with `label`.
    async fn respond(&mut self, message: &Value, label: &str, response: Value) -> Value {
        let requests = message["result"]["inputRequests"].as_object();
        let (key, form) = requests.map_or((None, message), |all| (all.keys().next(), all.values().next().unwrap()));
        assert!(form["params"]["message"].as_str().unwrap().ends_with(&x(label).to_string()), "{message}");
        match key {
            Some(key) => {
                self.call(
                    json!({ "inputResponses": { key: response }, "requestState": message["result"]["requestState"] }),
                )
                .await
            }
            None => self.send(json!({ "id": message["id"], "result": response })).await,
        }
    }
}

fn accept(approve: bool) -> Value {
    json!({ "action": "accept", "content": { "approve": approve } })
}

#[tokio::test]
async fn only_a_yes_approves_and_a_dismissed_form_decides_nothing() {
    let (decline, cancel) = (json!({ "action": "decline" }), json!({ "action": "cancel" }));
    let cases = [
        (accept(false), "completed"),
        (decline, "completed"),
        (cancel, "waiting"),
        (json!({ "action": "accept" }), "waiting"),
    ];
    for (is_old, (second, status)) in
        [true, false].into_iter().flat_map(|is_old| cases.clone().map(|case| (is_old, case)))
    {
        let probe = Probe::default();
        let mut client = Client::of(probe.gated(), is_old, json!({ "elicitation": {} })).await;
        let first = client.call(json!({})).await;
        let next = client.respond(&first, "a", accept(true)).await;
        let end = client.respond(&next, "b", second).await;
        assert_eq!((&end["result"]["structuredContent"]["status"], &*probe.log()), (&json!(status), "+a -a"), "{end}");
    }
}

#[tokio::test]
async fn an_answer_that_comes_twice_approves_nothing_else() {
    let probe = Probe::default();
    let mut client = Client::of(probe.gated(), false, json!({ "elicitation": {} })).await;
    let first = client.call(json!({})).await;
    let next = client.respond(&first, "a", accept(true)).await;
    assert_eq!(client.respond(&first, "a", accept(true)).await["result"], next["result"]);
    assert_eq!(probe.log(), "+a -a");
}

#[tokio::test]
async fn a_client_is_not_asked_without_forms_or_for_another_role() {
    let probe = Probe::default();
    for (tool, capabilities) in
        [(probe.gated(), json!({})), (probe.gated().approvers(["manager"]), json!({ "elicitation": {} }))]
    {
        let paused = Client::of(tool, false, capabilities).await.call(json!({})).await;
        assert_eq!(paused["result"]["structuredContent"]["status"], "waiting", "{paused}");
    }
}

#[tokio::test]
async fn a_task_that_is_queued_behind_an_approval_gets_its_own_answer() {
    for is_old in [true, false] {
        let probe = Probe::default();
        let mut client = Client::of(probe.gated(), is_old, json!({ "elicitation": {} })).await;
        let first = client.call(json!({})).await;
        let paused = client.respond(&first, "a", json!({ "action": "cancel" })).await;
        let again = client.call(json!({ "session": paused["result"]["structuredContent"]["session"] })).await;
        let next = client.respond(&again, "a", accept(true)).await;
        let end = client.respond(&next, "b", accept(true)).await;
        assert_eq!((&end["result"]["structuredContent"]["output"], &*probe.log()), (&json!("Again."), "+a -a +b -b"));
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_client_hears_progress_while_its_user_reads_the_form() {
    let mut client = Client::of(Probe::default().gated(), true, json!({ "elicitation": {} })).await;
    client.meta = json!({ "progressToken": 1 });
    let mut line = client.call(json!({})).await.to_string();
    while !line.contains("Waiting for approval") {
        line.clear();
        tokio::time::timeout(crate::fixtures::MINUTE, client.stream.read_line(&mut line)).await.unwrap().unwrap();
    }
}
