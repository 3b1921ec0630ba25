//! A support desk inside a host's own axum app. Two shops share it, each customer gets their own instructions, the
//! tools use the host's pool, and a refund waits for a manager of the right shop.

use std::sync::Arc;

use axum::http::request::Parts;
use greenroom::model::{Reply, Request, ScriptedModel};
use greenroom::server::{AuthError, Server, bearer_token};
use greenroom::store::MemoryStore;
use greenroom::tool::{Data, State};
use greenroom::{Agent, BoxError, Caller, Message, RunContext, Runtime, tool};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;

/// Stands for the host's database pool. It holds each customer's balance in euros.
#[derive(Clone)]
struct Pool(Arc<Mutex<[u32; 3]>>);

#[derive(Serialize, Deserialize)]
struct Customer {
    id: usize,
    plan: String,
}

/// The host's own sign-in, which would look the token up in its database.
async fn sign_in(request: Parts) -> Result<Caller, AuthError> {
    let customer = |id, plan: &str| Customer { id, plan: plan.to_owned() };
    match bearer_token(&request.headers) {
        Some("ada@acme") => Ok(Caller::new("ada").tenant("acme").data(&customer(0, "gold"))),
        Some("lin@acme") => Ok(Caller::new("lin").tenant("acme").data(&customer(1, "basic"))),
        Some("ada@globex") => Ok(Caller::new("ada").tenant("globex").data(&customer(2, "basic"))),
        Some("maria@acme") => Ok(Caller::new("maria").tenant("acme").role("manager")),
        Some("omar@globex") => Ok(Caller::new("omar").tenant("globex").role("manager")),
        _ => Err(AuthError::unauthorized("sign in first")),
    }
}

/// Looks up the customer's balance.
#[tool(read_only)]
async fn balance(pool: State<Pool>, customer: Data<Customer>) -> String {
    format!("Your balance is {} euros.", pool.0.0.lock().await[customer.id])
}

/// Pays euros back to the customer.
#[tool]
async fn refund(euros: u32, pool: State<Pool>, customer: Data<Customer>) -> String {
    let balance = &mut pool.0.0.lock().await[customer.id];
    *balance = balance.saturating_add(euros);
    format!("{euros} euros are refunded, and your balance is {balance}.")
}

async fn instructions(run: RunContext) -> Result<String, BoxError> {
    Ok(format!("Sign as {} support, {} plan.", run.tenant(), run.data::<Customer>()?.plan))
}

/// Stands for a model, so that this needs no key.
fn script(request: &Request<'_>) -> Reply {
    let signature = request.system.split("Sign as ").last().unwrap_or_default();
    match request.messages.last() {
        Some(result @ Message::Tool(_)) => Reply::say(format!("{} - {signature}", result.text())),
        Some(asked) if asked.text().contains("refund") => Reply::call("refund", json!({ "euros": 40 })),
        _ => Reply::call("balance", json!({})),
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let support = Agent::new("support", ScriptedModel::from_fn(script))
        .instructions_fn(instructions)
        .tool(balance())
        .tool(refund().needs_approval().approvers(["manager"]));
    let runtime = Runtime::builder(MemoryStore::new()).state(Pool(Arc::new(Mutex::new([10, 20, 30])))).build();
    let desk = Server::new(runtime.clone(), runtime.spawn(support).await?).authenticate(sign_in);
    let app = axum::Router::new().route("/", axum::routing::get(async || "The shop")).nest("/desk/", desk.router());

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let client = Client::of(format!("http://{}/desk/api", listener.local_addr()?))?;
    tokio::select! {
        served = axum::serve(listener, app) => served?,
        visited = visit(client) => visited?,
    }
    runtime.shutdown().await;
    Ok(())
}

/// What the shops' front ends would do.
async fn visit(client: Client) -> Result<(), BoxError> {
    // Each tenant has its own `ticket-1`.
    client.post("ada@globex", "sessions/ticket-1/runs", json!({ "input": "What is my balance?" }), 202).await?;
    println!("{}\n", client.report_once("ada@globex", "completed").await?["output"]);

    client.post("ada@acme", "sessions/ticket-1/runs", json!({ "input": "Please refund my order." }), 202).await?;
    let waiting = client.report_once("ada@acme", "waiting").await?;
    let approval =
        format!("sessions/ticket-1/approvals/{}", waiting["pending"][0]["call"].as_str().unwrap_or_default());
    for (who, status) in [("ada@acme", 403), ("lin@acme", 404), ("omar@globex", 404), ("maria@acme", 202)] {
        client.post(who, &approval, json!({ "approved": true }), status).await?;
    }
    println!("{}", client.report_once("ada@acme", "completed").await?["output"]);
    Ok(())
}

struct Client {
    http: reqwest::Client,
    api: String,
}

impl Client {
    fn of(api: String) -> Result<Self, BoxError> {
        #[allow(deprecated, reason = "reqwest needs a provider, though nothing here uses TLS")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Ok(Self { http: reqwest::Client::builder().no_proxy().build()?, api })
    }

    async fn post(&self, who: &str, path: &str, body: Value, expected: u16) -> Result<(), BoxError> {
        let response = self.http.post(format!("{}/{path}", self.api)).bearer_auth(who).json(&body).send().await?;
        println!("{who:<12} POST {path}: {}", response.status());
        if response.status() == expected { Ok(()) } else { Err(response.text().await?.into()) }
    }

    /// The report on `ticket-1`, once it has this status.
    async fn report_once(&self, who: &str, status: &str) -> Result<Value, BoxError> {
        loop {
            let request = self.http.get(format!("{}/sessions/ticket-1", self.api)).bearer_auth(who);
            let report: Value = request.send().await?.json().await?;
            match report["status"].as_str() {
                Some(now) if now == status => return Ok(report),
                Some("running") => tokio::time::sleep(std::time::Duration::from_millis(20)).await,
                _ => return Err(format!("the run did not become {status}: {report}").into()),
            }
        }
    }
}
