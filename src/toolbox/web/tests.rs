use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::tool::{Context, IntoTool};

/// A server on loopback that gives every request the same answer.
struct Server {
    host: String,
    requests: Arc<Mutex<Vec<String>>>,
    _task: AbortOnDropHandle<()>,
}

async fn serve(status_and_headers: &str, body: impl AsRef<[u8]>) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let head = format!("HTTP/1.1 {status_and_headers}\r\nconnection: close\r\n\r\n");
    let (answer, requests) = ([head.as_bytes(), body.as_ref()].concat(), Arc::<Mutex<Vec<_>>>::default());
    let (host, seen) = (listener.local_addr().unwrap().to_string(), requests.clone());
    let task = tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (mut stream, mut request) = (BufReader::new(stream), String::new());
            while stream.read_line(&mut request).await.unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request).await.unwrap();
            seen.lock().push(request);
            let _ = stream.write_all(&answer).await;
        }
    });
    Server { host, requests, _task: AbortOnDropHandle::new(task) }
}

async fn call(tool: impl IntoTool, arguments: Value) -> Result<String, String> {
    let tool = tool.into_tool();
    assert!(tool.is_external());
    let result = tool.call(arguments, Context::default()).await;
    result.map(|output| output.content.text.to_string()).map_err(|error| error.message().to_owned())
}

async fn fetch(server: &Server) -> Result<String, String> {
    call(WebFetch::new().allow(&server.host), json!({ "url": format!("http://{}/", server.host) })).await
}

const HTML: &str = "200 OK\r\ncontent-type: text/html";

#[tokio::test]
async fn an_allowed_page_is_read_as_markdown() {
    let page = "<title>Tea</title><script>a<b</script><h1>Grøn</h1><p>See <a href='/more'>more</a>.<img src='data:,'>";
    let server = serve(HTML, page).await;
    assert_eq!(
        fetch(&server).await.unwrap(),
        format!("http://{}/\n\nTea\n\n# Grøn\n\nSee [more](/more).", server.host)
    );
    let latin = serve(&format!("{HTML}; charset=\"ISO-8859-1\""), b"caf\xe9").await;
    assert!(fetch(&latin).await.unwrap().ends_with("café"));
    let unlabelled = serve(HTML, encoding_rs::SHIFT_JIS.encode("<p>今日はいい天気ですね。").0.into_owned()).await;
    assert!(fetch(&unlabelled).await.unwrap().ends_with("今日はいい天気ですね。"));
}

#[tokio::test]
async fn a_private_server_is_refused_however_it_is_spelled_or_reached() {
    let private = serve("200 OK", "private").await;
    let port = private.host.rsplit(':').next().unwrap();
    for host in ["127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "[::ffff:127.0.0.1]", "localhost"] {
        let url = format!("http://{host}:{port}/");
        let redirector = serve(&format!("302 Found\r\nlocation: {url}"), "").await;
        for refused in [call(WebFetch::new(), json!({ "url": url })).await, fetch(&redirector).await] {
            assert!(refused.as_ref().unwrap_err().contains("private address"), "{host}: {refused:?}");
        }
        assert_eq!(redirector.requests.lock().len(), 1);
    }
    assert!(private.requests.lock().is_empty());

    let redirector = serve(&format!("302 Found\r\nlocation: http://{}/", private.host), "").await;
    let followed =
        call(WebFetch::new().allow("127.0.0.1"), json!({ "url": format!("http://{}", redirector.host) })).await;
    assert!(followed.unwrap().ends_with("\n\nprivate"));
}

#[test]
fn only_the_public_internet_is_public() {
    let private = "0.0.0.0 10.1.2.3 100.64.0.1 127.9.9.9 169.254.0.7 172.31.0.1 192.0.0.8 192.168.0.1 198.19.0.1 \
        224.0.0.1 255.255.255.255 :: ::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1:: 2001::1 \
        fd00::1 fe80::1 ff02::1";
    let public = "1.2.3.4 100.128.0.1 172.32.0.1 223.1.1.1 ::ffff:1.2.3.4 64:ff9b::1.2.3.4 2001:4860::1 2a00::1";
    for (addresses, expected) in [(private, false), (public, true)] {
        for text in addresses.split(' ') {
            assert_eq!(address::is_public(text.parse().unwrap()), expected, "{text}");
        }
    }
}

#[tokio::test]
async fn a_page_that_cannot_be_read_says_why() {
    for (head, body, why) in [
        ("404 Not Found", "gone fishing".to_owned(), "404 Not Found.\ngone fishing"),
        ("302 Found\r\nlocation: /again", String::new(), "more than 10 times"),
        ("302 Found\r\nlocation: file:///absent", String::new(), "only http and https"),
        ("200 OK\r\ncontent-type: application/zip", "PK\0".to_owned(), "binary"),
        ("200 OK\r\ncontent-length: 99", "short".to_owned(), "broke off"),
        (HTML, "<div></x>".repeat(100_000), "nested"),
        (HTML, "<blockquote>".repeat(500), "nested"),
    ] {
        let refused = fetch(&serve(head, body).await).await.unwrap_err();
        assert!(refused.contains(why), "{refused}");
    }
    assert!(fetch(&serve(HTML, "<ul><li>".repeat(60) + "deep").await).await.unwrap().ends_with("deep"));
    let long = fetch(&serve("200 OK", "x".repeat(3_000_000)).await).await.unwrap();
    assert!(long.len() < 1_000_100 && long.contains("was cut"));
}

#[tokio::test]
async fn a_silent_server_and_a_password_are_refused() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (host, tool) = (silent.local_addr().unwrap(), WebFetch::new().allow("127.0.0.1"));
    let waited = call(tool.clone(), json!({ "url": format!("http://{host}"), "timeout": 1 })).await;
    assert!(waited.unwrap_err().contains("within 1 s"));
    assert!(call(tool, json!({ "url": format!("http://me:word@{host}") })).await.unwrap_err().contains("password"));
}

#[tokio::test]
async fn a_search_sends_the_key_and_lists_the_results() {
    let tool = |server: &Server| WebSearch::tavily("search-key-42").base_url(format!("http://{}/", server.host));
    let hit = json!({ "title": "Tea", "url": "https://example.com/tea", "content": "Leaves.", "score": 0.9 });
    let server = serve("200 OK", json!({ "answer": "Green.", "results": [hit] }).to_string()).await;
    let found = call(tool(&server), json!({ "query": "tea", "topic": "news" })).await.unwrap();
    assert_eq!(found, "Summary: Green.\n\nTea\nhttps://example.com/tea\nLeaves.");
    let request = server.requests.lock().remove(0);
    let (head, body) = request.split_once("\r\n\r\n").unwrap();
    assert!(head.starts_with("POST /search ") && head.contains("authorization: Bearer search-key-42"));
    let sent = json!({ "query": "tea", "topic": "news", "max_results": 5, "include_answer": true });
    assert_eq!(serde_json::from_str::<Value>(body).unwrap(), sent);

    let refusing = serve("401 Unauthorized", "bad key search-key-42").await;
    let refused = call(tool(&refusing), json!({ "query": "tea" })).await.unwrap_err();
    assert!(refused.ends_with("401 Unauthorized: bad key [secret]"), "{refused}");
}

#[tokio::test]
async fn a_proxy_is_given_only_names_that_may_be_public() {
    let judge = async |name, found: &[&str]| {
        address::seems_public(name, async { found.iter().map(|address| address.parse().unwrap()).collect() }).await
    };
    assert!(judge("example.com", &[]).await && judge("example.com.", &["1.2.3.4"]).await);
    assert!(!judge("wiki.example.com", &["1.2.3.4", "10.0.0.1"]).await);
    for name in ["wiki", "wiki.", "wiki.corp", "db.cluster.local."] {
        assert!(!judge(name, &[]).await, "{name}");
    }
}
