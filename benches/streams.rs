//! Holds many streaming clients through a `kill -9` of their server and a restart, and checks that each gets every
//! stored event once, in order.
//!
//! `cargo bench --bench streams [-- CLIENTS]`. The server is this program in a second process, on SQLite.

use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::{Duration, Instant};

use greenroom::model::{Reply, ScriptedModel};
use greenroom::server::Server;
use greenroom::{Agent, BoxError, Message, Runtime, Tool, store};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

const CLIENTS: usize = 2000;
const TURNS: usize = 8;
const TURN_TIME: Duration = Duration::from_secs(1);
/// The server is killed when the slowest client has had this many events, so that the others are in mid-flow.
const KILL_AFTER: usize = 6;
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(600);
const STORE: &str = "sqlite:sessions.db";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    raise_file_limit()?;
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match arguments.as_slice() {
        [role, address, folder] => serve(role == "doomed", address.parse()?, folder.as_ref()).await,
        [clients] => tokio::time::timeout(PATIENCE, measure(clients.parse()?)).await?,
        _ => tokio::time::timeout(PATIENCE, measure(CLIENTS)).await?,
    }
}

async fn serve(is_doomed: bool, address: SocketAddr, folder: &Path) -> Result<(), BoxError> {
    let model = ScriptedModel::from_fn(|request| {
        let turn = request.messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count() + 1;
        if turn < TURNS { Reply::call("look", json!({ "turn": turn })) } else { Reply::say("All is well here.") }
    });
    // No run ends before the kill, so every client is held through it.
    let look = Tool::raw("look", "Looks.", json!({ "type": "object" }), move |arguments: Value, _| async move {
        if is_doomed && arguments["turn"] == TURNS - 1 {
            std::future::pending::<()>().await;
        }
        arguments
    });
    let runtime = Runtime::new(store::Spec::parse(STORE, folder)?.open().await?);
    let agent = Agent::new("lead", model.delay(TURN_TIME)).tool(look.read_only().timeout(PATIENCE));
    let server = Server::new(runtime.clone(), runtime.spawn(agent).await?);
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("{}", listener.local_addr()?);
    let parent_is_gone = async { drop(tokio::io::stdin().read(&mut [0]).await) };
    Ok(server.serve(listener, parent_is_gone).await?)
}

async fn start_server(role: &str, address: &str, folder: &Path) -> Result<(Child, String), BoxError> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([role, address]).arg(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn()?;
    let address = BufReader::new(child.stdout.take().ok_or("no output")?).lines().next_line().await?;
    Ok((child, address.ok_or("the server did not start")?))
}

async fn measure(clients: usize) -> Result<(), BoxError> {
    #[allow(deprecated, reason = "it is the provider that the library uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let (folder, http) = (tempfile::tempdir()?, reqwest::Client::builder().no_proxy().build()?);
    let (mut doomed, address) = start_server("doomed", "127.0.0.1:0", folder.path()).await?;
    let (flowing, mut tasks, began) = (watch::Sender::new(0), JoinSet::new(), Instant::now());
    // More connections at once than the listen queue holds would only measure the kernel's retry timer.
    let dialling = Arc::new(Semaphore::new(64));
    for n in 0..clients {
        let client = Client {
            http: http.clone(),
            url: format!("http://{address}/api/sessions/s{n}"),
            dialling: dialling.clone(),
            flowing: flowing.clone(),
            events: Vec::new(),
            cut_after: Vec::new(),
            connected: began,
        };
        tasks.spawn(async move { Ok::<_, BoxError>((n, client.follow().await?)) });
    }
    let mut count = flowing.subscribe();
    tokio::select! {
        flowing = count.wait_for(|flowing| *flowing == clients) => drop(flowing?),
        Some(ended) = tasks.join_next() => return Err(ended?.err().unwrap_or("a run ended before the kill".into())),
    }
    doomed.kill().await?;
    let killed = Instant::now();
    let _second = start_server("second", &address, folder.path()).await?;
    let done = tasks.join_all().await.into_iter().collect::<Result<Vec<_>, _>>()?;
    let finished = killed.elapsed();

    let reader = Runtime::new(store::Spec::parse(STORE, folder.path())?.open().await?);
    for (n, client) in &done {
        let stored = reader.session(format!("s{n}")).entries().await?;
        let stored = stored.iter().map(|entry| Ok((entry.position, serde_json::to_string(entry)?)));
        if client.events != stored.collect::<Result<Vec<_>, BoxError>>()? || client.cut_after.len() != 1 {
            return Err(
                format!("client {n}, cut after {:?}, did not get just the stored events", client.cut_after).into()
            );
        }
    }
    let events: usize = done.iter().map(|(_, client)| client.events.len()).sum();
    let before: usize = done.iter().flat_map(|(_, client)| &client.cut_after).sum();
    let reconnected = done.iter().map(|(_, client)| client.connected - killed).max().unwrap_or_default();
    println!("clients, each cut once and resumed  {clients}");
    println!("events, each once and in order      {events} ({before} before the kill)");
    println!("start to kill                       {:.1?}", killed - began);
    println!("kill to the last reconnection       {reconnected:.1?}");
    println!("kill to the last answer             {finished:.1?}");
    Ok(())
}

struct Client {
    http: reqwest::Client,
    url: String,
    dialling: Arc<Semaphore>,
    flowing: watch::Sender<usize>,
    /// The id and data of each stored event, as they came.
    events: Vec<(u64, String)>,
    /// How many it had each time that its stream broke.
    cut_after: Vec<usize>,
    connected: Instant,
}

impl Client {
    async fn follow(mut self) -> Result<Self, BoxError> {
        let turn = self.dialling.acquire().await?;
        self.http
            .post(format!("{}/runs", self.url))
            .json(&json!({ "input": "Go." }))
            .send()
            .await?
            .error_for_status()?;
        drop(turn);
        loop {
            let last = self.events.last().map_or(0, |(id, _)| *id);
            let turn = self.dialling.acquire().await?;
            let sent = self.http.get(format!("{}/events", self.url)).header("last-event-id", last).send().await;
            drop(turn);
            if let Ok(response) = sent {
                self.connected = Instant::now();
                if self.read(response.error_for_status()?).await? {
                    return Ok(self);
                }
                self.cut_after.push(self.events.len());
            }
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    /// Whether the run completed before the stream broke.
    async fn read(&mut self, mut response: reqwest::Response) -> Result<bool, BoxError> {
        let mut unread = Vec::new();
        while let Ok(Some(chunk)) = response.chunk().await {
            unread.extend(chunk);
            while let Some(end) = memchr::memmem::find(&unread, b"\n\n") {
                let frame = String::from_utf8(unread.drain(..end + 2).collect())?;
                let field = |name| frame.lines().find_map(|line| line.strip_prefix(name));
                let Some((id, data)) = field("id: ").zip(field("data: ")) else { continue };
                self.events.push((id.parse()?, data.to_owned()));
                if self.events.len() == KILL_AFTER {
                    self.flowing.send_modify(|flowing| *flowing += 1);
                }
                if data.contains(r#""type":"run_finished""#) {
                    return if data.contains(r#""completed""#) { Ok(true) } else { Err(data.into()) };
                }
            }
        }
        Ok(false)
    }
}

fn raise_file_limit() -> Result<(), BoxError> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(10_240)), maximum })?;
    }
    Ok(())
}
