//! An HTTP server on loopback that plays a list of answers, repeating the last, and keeps the requests.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::*;

#[derive(Clone, Default)]
pub(super) struct Answer {
    pub(super) status: u16,
    pub(super) headers: String,
    pub(super) body: String,
    /// Sends each line of the body this long after the one before.
    pub(super) pace: Option<Duration>,
    /// Keeps the body open for ever.
    pub(super) stalls: bool,
    /// Closes the connection instead of answering.
    pub(super) hangs_up: bool,
}

impl Answer {
    pub(super) fn ok(body: impl Into<String>) -> Self {
        Self { status: 200, body: body.into(), ..Self::default() }
    }

    /// An error that asks for no wait to speak of.
    pub(super) fn error(status: u16, code: &str, message: &str) -> Self {
        let body = json!({ "error": { "type": code, "message": message } }).to_string();
        Self { status, headers: "retry-after-ms: 1\r\n".into(), body, ..Self::default() }
    }
}

#[derive(Clone)]
pub(super) struct Seen {
    pub(super) path: String,
    pub(super) headers: BTreeMap<String, String>,
    pub(super) text: String,
    pub(super) body: Value,
    pub(super) at: Instant,
    pub(super) connection: usize,
}

type Log = Arc<Mutex<Vec<Seen>>>;

pub(super) struct Server {
    pub(super) url: String,
    name: String,
    seen: Log,
    _task: JoinSet<()>,
}

impl Server {
    pub(super) async fn start(answers: impl IntoIterator<Item = Answer>) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (answers, seen): (Arc<[Answer]>, Log) = (answers.into_iter().collect(), Arc::default());
        let (mut task, log) = (JoinSet::new(), seen.clone());
        task.spawn(async move {
            let mut connections = JoinSet::new();
            for connection in 0.. {
                connections.spawn(serve(listener.accept().await.unwrap().0, connection, answers.clone(), log.clone()));
            }
        });
        // A name of its own keeps it from sharing a limiter with an earlier server on the same port.
        Self { url, name: format!("mock{}", STARTED.fetch_add(1, Ordering::Relaxed)), seen, _task: task }
    }

    pub(super) fn provider(&self, api: Api) -> Provider {
        Provider::new(&self.name, api, &self.url)
    }

    pub(super) fn model(&self, api: Api) -> RemoteModel {
        self.provider(api).model("m").unwrap()
    }

    /// A built-in provider, moved to this server.
    pub(super) fn preset(&self, name: &str) -> Provider {
        let mut catalog = Catalog::default();
        catalog.set(name, ProviderConfig { base_url: Some(self.url.clone()), ..ProviderConfig::default() });
        catalog.provider(name).unwrap()
    }

    pub(super) fn seen(&self) -> Vec<Seen> {
        self.seen.lock().clone()
    }

    pub(super) fn last(&self) -> Seen {
        self.seen().pop().unwrap()
    }
}

async fn serve(socket: TcpStream, connection: usize, answers: Arc<[Answer]>, log: Log) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head).await? == 0 {
                return Ok(());
            }
        }
        let fields = head.lines().filter_map(|line| line.split_once(": "));
        let headers: BTreeMap<String, String> = fields.map(|(name, value)| (name.into(), value.into())).collect();
        let mut bytes = vec![0; headers["content-length"].parse().unwrap()];
        socket.read_exact(&mut bytes).await?;
        let (path, text) = (head.split(' ').nth(1).unwrap().into(), String::from_utf8(bytes).unwrap());
        let answer = {
            let mut log = log.lock();
            let body = serde_json::from_str(&text).unwrap();
            log.push(Seen { path, headers, text, body, at: Instant::now(), connection });
            &answers[log.len().min(answers.len()) - 1]
        };
        if answer.hangs_up {
            return Ok(());
        }
        let head = format!("HTTP/1.1 {} X\r\ntransfer-encoding: chunked\r\n{}\r\n", answer.status, answer.headers);
        socket.write_all(head.as_bytes()).await?;
        for line in answer.body.split_inclusive('\n') {
            if let Some(pace) = answer.pace {
                tokio::time::sleep(pace).await;
            }
            socket.write_all(format!("{:x}\r\n{line}\r\n", line.len()).as_bytes()).await?;
        }
        if answer.stalls {
            std::future::pending::<()>().await;
        }
        socket.write_all(b"0\r\n\r\n").await?;
    }
}
