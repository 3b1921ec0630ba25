//! Restarts, on a paused clock.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::*;
use crate::model::ScriptedModel;
use crate::{BoxError, RestartPolicy};

#[derive(Default)]
struct World {
    down: bool,
    /// Connections opened before this one are dead, though they do not know it.
    first_alive: usize,
    list_panics: bool,
    /// This connection answers nothing.
    stuck: Option<usize>,
    connects: Vec<Instant>,
    calls: Vec<String>,
}

struct Client(Arc<Mutex<World>>, usize);

#[async_trait::async_trait]
impl McpClient for Client {
    async fn list_tools(&self, _: Option<String>) -> Result<ToolPage, BoxError> {
        while self.0.lock().stuck == Some(self.1) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        assert!(!std::mem::take(&mut self.0.lock().list_panics), "a bug in listing");
        let tools = ["work", "panic", "hang", "die", "echo"].map(|name| McpTool::new(name, "", plain_schema()));
        Ok(ToolPage { tools: tools.into(), next_cursor: None })
    }

    async fn call_tool(&self, name: &str, _: Value, _: &Context) -> Result<Output, CallError> {
        if self.0.lock().down || self.1 < self.0.lock().first_alive {
            return Err(CallError::NotSent("it hung up".to_owned()));
        }
        self.0.lock().calls.push(name.to_owned());
        match name {
            "panic" => panic!("a bug in calling"),
            "hang" => std::future::pending().await,
            "die" => Err(CallError::Lost("it died".to_owned())),
            "echo" => Ok(Output::text("echoed")),
            _ => Ok(Output::text("worked")),
        }
    }

    fn tools_changed(&self) -> bool {
        true
    }
}

fn server() -> (McpServer, Arc<Mutex<World>>) {
    let world = Arc::<Mutex<World>>::default();
    let shared = world.clone();
    let server = McpServer::custom("own", move || {
        let mut world = shared.lock();
        world.connects.push(Instant::now());
        let client = Client(shared.clone(), world.connects.len());
        std::future::ready(if world.down { Err("it is down".into()) } else { Ok(client) })
    });
    (server, world)
}

#[tokio::test(start_paused = true)]
async fn restarts_back_off_then_wait_for_the_next_use() {
    let (server, world) = server();
    let second = Duration::from_secs(1);
    let server = server.restart(RestartPolicy::default().max_crashes(4).backoff(second, 60 * second));
    world.lock().down = true;
    assert_eq!(server.tools().await.unwrap_err().to_string(), "the MCP server `own` is not available: it is down");
    tokio::time::sleep(3600 * second).await;
    let pauses: Vec<_> = world.lock().connects.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert_eq!(pauses.len(), 3);
    assert!(pauses.iter().zip([1, 2, 4]).all(|(pause, n)| (n * second / 2..=n * second).contains(pause)), "{pauses:?}");
    world.lock().down = false;
    assert_eq!(text(&server, "work").await, "worked");
}

#[tokio::test(start_paused = true)]
async fn an_unsent_call_moves_to_the_next_connection() {
    let (server, world) = server();
    names(&server).await;
    world.lock().first_alive = 2;
    assert_eq!(text(&server, "work").await, "worked");
    let world = world.lock();
    assert_eq!((world.connects.len(), world.calls.len()), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn the_offer_stays_the_same_through_an_outage() {
    let (server, world) = server();
    let before = server.offer(&()).await.unwrap();
    world.lock().down = true;
    let error = call(&server, "work").await.unwrap_err();
    assert!(!error.is_outcome_unknown() && error.message().contains("not sent"), "{error:?}");
    assert!(Arc::ptr_eq(&before, &server.offer(&()).await.unwrap()));
    world.lock().down = false;
    text(&server, "work").await;
    assert!(Arc::ptr_eq(&before, &server.offer(&()).await.unwrap()));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_client_costs_one_call_or_one_connection() {
    let (server, world) = server();
    assert!(call(&server, "panic").await.unwrap_err().is_outcome_unknown());
    world.lock().list_panics = true;
    assert_eq!(text(&server, "work").await, "worked");
    assert_eq!(world.lock().calls, ["panic", "work"]);
    assert_eq!(world.lock().connects.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn closing_ends_a_started_call_as_unknown() {
    let (server, world) = server();
    let closing = async {
        eventually("the call", async || !world.lock().calls.is_empty()).await;
        server.close().await;
    };
    assert!(tokio::join!(call(&server, "hang"), closing).0.unwrap_err().is_outcome_unknown());
    assert_eq!(world.lock().connects.len(), 1);
}

#[tokio::test]
async fn an_agent_uses_a_servers_tool_and_is_told_of_a_lost_write() {
    let (server, _) = server();
    let model = || ScriptedModel::new().call("own__die", json!({})).call("own__echo", json!({})).say("Done.");
    let waiting = crate::Agent::new("lead", model()).toolset(server.clone()).run("Go.").await.unwrap_err();
    assert_eq!(&*waiting.report().unwrap().pending[0].tool, "own__die");

    let report = crate::Agent::new("lead", model()).toolset(server.trusted()).run("Go.").await.unwrap();
    let history = serde_json::to_string(&report.messages).unwrap();
    assert!(history.contains("unknown") && history.contains("it died") && history.contains("echoed"), "{history}");
}

#[tokio::test(start_paused = true)]
async fn a_server_is_replaced_once_it_has_been_silent_for_all_of_a_calls_time() {
    for (silent_for, connects) in [(0, 1), (100, 1), (1000, 2)] {
        let (server, world) = server();
        let (hang, work) = (tool(&server, "hang").await, tool(&server, "work").await);
        world.lock().stuck = Some(1);
        tokio::time::timeout(Duration::from_secs(1), hang.call(json!({}), Context::default())).await.unwrap_err();
        let recovery = async {
            tokio::time::sleep(Duration::from_secs(silent_for)).await;
            world.lock().stuck = None;
        };
        let later = async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            work.call(json!({}), Context::default()).await
        };
        tokio::join!(later, recovery).0.unwrap();
        let world = world.lock();
        assert_eq!((world.connects.len(), &world.calls[..]), (connects, &["hang", "work"].map(String::from)[..]));
    }
}
