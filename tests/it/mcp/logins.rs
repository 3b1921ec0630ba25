//! OAuth: whose token is used, where it is kept, and how it ends.

use std::sync::Arc;

use greenroom::mcp::{McpError, McpServer, OAuth};
use greenroom::server::Server;
use greenroom::store::{MemoryStore, NodeId, Receipt, Refusal, SqliteStore, Store, StoreError, StoreWrapper, Write};
use greenroom::tool::Toolset;
use greenroom::{Caller, Runtime};
use serde_json::{Value, json};

use super::peer::{Peer, browser, consent, text};
use super::{last_result, node, said, session};

const BACK: &str = "https://app.example/back";

async fn locked() -> Peer {
    Peer::start(|peer| peer.is_locked = true).await
}

async fn log_in(server: &McpServer, user: &Runtime, person: &str) {
    let callback = consent(&server.begin_login(user, BACK).await.unwrap(), person).await;
    server.finish_login(user, &callback).await.unwrap();
}

async fn offered(server: &McpServer, user: &Runtime) -> String {
    server.offer(user).await.unwrap().tools.iter().map(|tool| tool.name()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn each_user_of_each_tenant_has_their_own_token_and_tools() {
    let peer = locked().await;
    let (runtime, server) = (node(MemoryStore::new(), peer.server()).await, peer.server());
    let acme = runtime.for_tenant("acme");
    let users = [
        (acme.for_user("ada"), "ada1"),
        (acme.for_user("lin"), "lin"),
        (runtime.for_user("ada"), "ada2"),
        (runtime.clone(), "me"),
    ];
    for (user, person) in &users {
        assert_eq!(offered(&server, user).await, "peer__sign_in");
        log_in(&server, user, person).await;
    }
    for (user, person) in users.iter().chain(&users) {
        assert!(said(user, "whoami").await.ends_with(&format!("{person} may read")));
        let tools = offered(&server, user).await;
        assert!(tools.contains(&format!("only_for_{person}")) && tools.matches("only_for").count() == 1, "{tools}");
    }

    // A tool that was listed for one user still calls as whoever's run it is in.
    let tools = users[0].0.context().scope(server.tools()).await.unwrap();
    let whoami = tools.iter().find(|tool| tool.name() == "peer__whoami").unwrap();
    assert_eq!(&*whoami.call(json!({}), users[1].0.context().into()).await.unwrap().content.text, "lin may read");
    let refusal = whoami.call(json!({}), acme.for_user("bo").context().into()).await.unwrap_err();
    assert!(refusal.message().contains("`greenroom mcp login peer --user bo --tenant acme`"), "{refusal:?}");
}

#[tokio::test]
async fn one_who_has_not_signed_in_is_told_where_to() {
    let peer = locked().await;
    let server = peer.server().oauth(OAuth::new().login_page("https://app.example/settings"));
    let runtime = node(MemoryStore::new(), server).await;
    assert!(said(&runtime.for_user("ada"), "sign_in").await.ends_with("sign in at https://app.example/settings"));
    assert!(peer.state().seen.is_empty());
}

#[tokio::test]
async fn a_callback_counts_once_for_its_own_user_and_issuer() {
    let peer = locked().await;
    let (runtime, server) = (Runtime::new(MemoryStore::new()), peer.server());
    let (ada, lin) = (runtime.for_user("ada"), runtime.for_user("lin"));
    let callback = consent(&server.begin_login(&ada, BACK).await.unwrap(), "ada").await;
    server.begin_login(&lin, BACK).await.unwrap();
    assert!(matches!(server.finish_login(&lin, &callback).await, Err(McpError::UnknownLogin { .. })));
    server.finish_login(&ada, &callback).await.unwrap();
    assert!(matches!(server.finish_login(&ada, &callback).await, Err(McpError::UnknownLogin { .. })));

    let callback = consent(&server.begin_login(&lin, BACK).await.unwrap(), "lin").await;
    let error = server.finish_login(&lin, &format!("{callback}0")).await.unwrap_err();
    assert!(error.to_string().contains("issuer mismatch") && !server.is_logged_in(&lin).await.unwrap(), "{error}");
    assert!(server.begin_login(&lin, "http://app.example/back").await.unwrap_err().to_string().contains("https"));

    let moved = McpServer::http("peer", format!("{}/mcp?moved", peer.url)).oauth(OAuth::new());
    assert!(server.is_logged_in(&ada).await.unwrap() && !moved.is_logged_in(&ada).await.unwrap());
}

async fn nodes_share_one_refresh(one: impl Store, other: impl Store) {
    let peer = locked().await;
    let nodes = [node(one, peer.server()).await.for_user("ada"), node(other, peer.server()).await.for_user("ada")];
    let callback = consent(&peer.server().begin_login(&nodes[0], BACK).await.unwrap(), "ada").await;
    peer.server().finish_login(&nodes[1], &callback).await.unwrap();
    for round in 1..=3 {
        peer.state().access_tokens.clear();
        let answers = futures::future::join_all(nodes.iter().cycle().take(8).map(|node| said(node, "whoami"))).await;
        assert!(answers.iter().all(|answer| answer.ends_with("ada may read")), "{answers:?}");
        let calls = peer.seen("tools/call").len();
        assert_eq!((peer.state().refreshes, calls), (round, round * 8));
    }
    assert!(peer.server().logout(&nodes[0]).await.unwrap() && peer.state().refresh_tokens.is_empty());
    assert!(said(&nodes[1], "sign_in").await.contains("not signed in"));
}

#[tokio::test(flavor = "multi_thread")]
async fn nodes_refresh_a_token_once_between_them() {
    let store = Arc::new(MemoryStore::new());
    nodes_share_one_refresh(store.clone(), store).await;
}

/// Applies each swap, and loses its answer.
struct Forgetful(Arc<MemoryStore>);

#[greenroom::async_trait]
impl StoreWrapper for Forgetful {
    type Inner = MemoryStore;

    fn inner(&self) -> &MemoryStore {
        &self.0
    }

    async fn pass_write(&self, node: NodeId, batch: Arc<[Write]>) -> Result<Vec<Result<Receipt, Refusal>>, StoreError> {
        let answers = self.0.write(node, batch.clone()).await?;
        let has_swapped = matches!((&*batch, &*answers), ([Write::Swap { .. }], [Ok(_)]));
        if has_swapped { Err(StoreError::Unavailable("it is restarting".to_owned())) } else { Ok(answers) }
    }
}

#[tokio::test]
async fn a_write_whose_answer_is_lost_costs_no_sign_in() {
    let (peer, store) = (locked().await, Forgetful(Arc::new(MemoryStore::new())));
    let runtime = node(store, peer.server()).await;
    log_in(&peer.server(), &runtime, "me").await;
    peer.state().access_tokens.clear();
    assert!(said(&runtime, "whoami").await.ends_with("me may read"));
    assert!(peer.server().logout(&runtime).await.unwrap() && peer.state().refresh_tokens.is_empty());
}

#[tokio::test]
async fn a_task_waits_for_its_user_to_sign_in_again() {
    let (peer, store) = (locked().await, Arc::new(MemoryStore::new()));
    peer.state().task = Some(json!({ "status": "working" }));
    let runtime = node(store.clone(), peer.server()).await;
    log_in(&peer.server(), &runtime, "me").await;
    session(&runtime, "s").run("job").start().await.unwrap();
    peer.sees("tasks/get", 1).await;
    peer.server().logout(&runtime).await.unwrap();
    runtime.shutdown().await;

    peer.state().task = Some(json!({ "status": "completed", "result": text("Built.") }));
    let runtime = node(store, peer.server().timeout(std::time::Duration::from_secs(4))).await;
    session(&runtime, "s").resume().await.unwrap().until_parked().await.unwrap();
    log_in(&peer.server(), &runtime, "me").await;
    assert!(last_result(&session(&runtime, "s")).await.1.ends_with("Built."));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a PostgreSQL server in GREENROOM_TEST_POSTGRES"]
async fn nodes_refresh_a_token_once_between_them_on_postgres() {
    let schema = crate::fixtures::Schema::new().await;
    let open = async || greenroom::store::PostgresStore::connect(&schema.url).await.unwrap();
    nodes_share_one_refresh(open().await, open().await).await;
}

#[tokio::test]
async fn a_revoked_or_too_narrow_sign_in_is_asked_for_again() {
    let peer = locked().await;
    let (runtime, server) = (node(MemoryStore::new(), peer.server()).await, peer.server());
    log_in(&server, &runtime, "me").await;
    let refusal = said(&runtime, "delete").await;
    assert!(
        refusal.contains("more access than the user gave (write); sign in with `greenroom mcp login peer`"),
        "{refusal}"
    );
    log_in(&server, &runtime, "me").await;
    assert!(said(&runtime, "delete").await.ends_with("me may read write"));

    peer.state().access_tokens.clear();
    peer.state().refresh_tokens.clear();
    let refusal = said(&runtime, "whoami").await;
    assert!(refusal.contains("greenroom mcp login peer") && !refusal.contains("unknown"), "{refusal}");
    assert_eq!(offered(&server, &runtime).await, "peer__sign_in");
}

#[tokio::test]
async fn tokens_are_in_no_journal_and_erasing_leaves_none_in_the_files() {
    let (peer, folder) = (locked().await, tempfile::tempdir().unwrap());
    let runtime = node(SqliteStore::open(folder.path().join("store.db")).unwrap(), peer.server()).await;
    let (ada, lin) = (runtime.for_user("ada"), runtime.for_user("lin"));
    log_in(&peer.server(), &lin, "lin").await;
    log_in(&peer.server(), &ada, "ada").await;
    assert!(session(&lin, "s").run("leak").await.unwrap().output.ends_with("You sent [secret]."));
    let (journal, issued) =
        (json!(session(&lin, "s").entries().await.unwrap()).to_string(), peer.state().issued.clone());
    assert!(issued.iter().all(|token| !journal.contains(token)));

    let on_disk = |token: &String| {
        let mut files =
            std::fs::read_dir(folder.path()).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.any(|bytes| memchr::memmem::find(&bytes, token.as_bytes()).is_some())
    };
    assert_eq!(runtime.erase_user("ada").await.unwrap().removed["tokens"], 1);
    assert_eq!(issued.iter().map(on_disk).collect::<Vec<_>>(), [true, true, false, false]);
    assert!(
        said(&ada, "sign_in").await.contains("not signed in") && said(&lin, "whoami").await.ends_with("lin may read")
    );
}

#[tokio::test]
async fn callers_sign_in_and_out_over_http() {
    let peer = locked().await;
    let runtime = node(MemoryStore::new(), peer.server()).await;
    let server = Server::new(runtime.clone(), runtime.agent("user").unwrap()).mcp_login(peer.server());
    let server = server.authenticate(async |it| Ok(Caller::new(it.headers["x-user"].to_str().unwrap()).tenant("acme")));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let site = format!("http://{}/api/mcp", listener.local_addr().unwrap());
    let _serving =
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(server.serve(listener, std::future::pending())));
    let ask = async |user: &str, method: &str, path: &str, body: Value| {
        let request = browser().request(method.parse().unwrap(), format!("{site}{path}")).header("x-user", user);
        let response = if body.is_null() { request } else { request.json(&body) }.send().await.unwrap();
        (response.status().as_u16(), response.json::<Value>().await.unwrap())
    };
    let is_logged_in = async |user| ask(user, "GET", "", Value::Null).await.1["servers"][0]["logged_in"] == true;

    let (_, begun) = ask("ada", "POST", "/peer/login", json!({ "redirect_url": BACK })).await;
    let callback = json!({ "url": consent(begun["url"].as_str().unwrap(), "ada").await });
    assert_eq!(ask("lin", "POST", "/peer/callback", callback.clone()).await.0, 409);
    assert_eq!(ask("ada", "POST", "/other/callback", callback.clone()).await.0, 404);
    assert_eq!(ask("ada", "POST", "/peer/callback", callback).await.0, 200);
    assert_eq!([is_logged_in("ada").await, is_logged_in("lin").await], [true, false]);
    assert!(said(&runtime.for_tenant("acme").for_user("ada"), "whoami").await.ends_with("ada may read"));
    assert_eq!(ask("ada", "DELETE", "/peer/login", Value::Null).await.0, 200);
    assert!(!is_logged_in("ada").await);
}
