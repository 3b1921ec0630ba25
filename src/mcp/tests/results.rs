//! Answers as servers send them, byte for byte.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;
use crate::MediaType;
use crate::mcp::content::{bounded, output_of};
use crate::mcp::lines::{Lines, OutputEnd};
use crate::mcp::session::{Generation, McpSession, failure};

fn result(json: Value) -> Result<Output, ToolError> {
    bounded(output_of(&json.to_string()))
}

#[test]
fn each_kind_of_content_is_shown_or_accounted_for() {
    let png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
    let output = result(json!({ "content": [
        { "type": "text", "text": "a\u{1b}[2J\0\tb" },
        { "type": "resource", "resource": { "uri": "note://1", "text": "noted" } },
        { "type": "resource_link", "uri": "note://2", "name": "second" },
        { "type": "image", "data": png, "mimeType": "image/jpeg" },
        { "type": "image", "data": "bm90IGFuIGltYWdl", "mimeType": "image/png" },
    ], "structuredContent": { "beside": true } }));
    let content = output.unwrap().content;
    assert_eq!(content.media.iter().map(|media| media.media_type()).collect::<Vec<_>>(), [MediaType::Png]);
    let expected = "a[2J\tb\n[Resource note://1]\nnoted\n[Resource second: note://2]\n[An image was left out: ";
    assert!(content.text.starts_with(expected) && content.text.ends_with("{\"beside\":true}"), "{}", content.text);
    assert_eq!(&*result(json!({ "content": [], "structuredContent": { "n": 1 } })).unwrap().content.text, "{\"n\":1}");

    let mut blocks = vec![json!({ "type": "image", "data": png, "mimeType": "image/png" }); 9];
    blocks.push(json!({ "type": "text", "text": "内".repeat(400_000) }));
    let content = result(json!({ "content": blocks })).unwrap().content;
    assert_eq!(content.media.len(), 8);
    assert!(content.text.len() < (1 << 20) + 200 && content.text.contains("cut at 1 MiB"));
}

#[test]
fn structured_content_is_left_out_only_where_the_text_repeats_it() {
    let text = |text: &str| json!({ "type": "text", "text": text });
    for (blocks, structured, expected) in [
        (json!([text("{\n \"b\": 1, \"a\": 2}")]), json!({ "a": 2, "b": 1 }), "{\n \"b\": 1, \"a\": 2}"),
        (json!([text("hi")]), json!({ "result": "hi" }), "hi"),
        (json!([text("1"), text("b")]), json!({ "result": [1, "b"] }), "1\nb"),
        (json!([text("hi")]), json!({ "content": [text("hi")] }), "hi"),
        (json!([text("Found 2.")]), json!({ "ids": [7, 8] }), "Found 2.\n{\"ids\":[7,8]}"),
        (json!([text("2")]), json!({ "deleted": 2 }), "2\n{\"deleted\":2}"),
        (json!([text("")]), json!({ "ids": [] }), "{\"ids\":[]}"),
    ] {
        let output = result(json!({ "content": blocks, "structuredContent": structured })).unwrap();
        assert_eq!(&*output.content.text, expected);
    }
}

/// A session whose server sends `answer`, with the request's id for `ID`, to all but the opening.
async fn answering(answer: impl Into<Vec<u8>>) -> (McpSession, OutputEnd) {
    let ((ours, theirs), answer) = (tokio::io::duplex(1 << 16), answer.into());
    tokio::spawn(async move {
        let (input, mut output) = tokio::io::split(theirs);
        let mut lines = BufReader::new(input).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            let request: Value = line.parse().unwrap();
            let id = request["id"].to_string();
            let opening =
                br#"{"jsonrpc":"2.0","id":ID,"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}}"#;
            let answer = match request["method"].as_str() {
                Some("initialize") => &opening[..],
                Some("tools/call" | "tools/list") => &answer,
                _ => continue,
            };
            let at = memchr::memmem::find(answer, b"ID");
            let answer = at.map_or(answer.to_vec(), |at| [&answer[..at], id.as_bytes(), &answer[at + 2..]].concat());
            let _ = output.write_all(&[&answer[..], b"\n"].concat()).await;
            if answer.ends_with(b"\"ping\"}\n") {
                // One that floods us with requests is too busy to read.
                return std::future::pending().await;
            }
        }
    });
    let ((input, output), end) = (tokio::io::split(ours), OutputEnd::default());
    (McpSession::open(Lines::new(input, output, end.clone()), Generation::Initialize).await.unwrap(), end)
}

async fn called(session: &McpSession) -> Result<String, ToolError> {
    let json = session.request("tools/call", json!({ "name": "any" }), &Context::default()).await.map_err(failure)?;
    Ok(output_of(&json)?.content.text.to_string())
}

fn enveloped(result: &[u8]) -> Vec<u8> {
    [br#"{"result":"#, result, br#","jsonrpc":"2.0","id":ID}"#].concat()
}

#[tokio::test]
async fn an_answer_that_is_not_quite_valid_loses_a_character_at_most() {
    let cases: [(&[u8], &str); 12] = [
        (br#"{"content":[{"type":"text","text":"cut \ud83d here"}]}"#, "cut \u{fffd} here"),
        (b"{\"content\":[{\"type\":\"text\",\"text\":\"caf\xe9\tbar\"}]}", "caf\u{fffd}\tbar"),
        (br#"{"content":[{"type":"text","text":"a","annotations":{"priority":"high"}}],"isError":null}"#, "a"),
        (br#"{"content":[{"type":"json","json":{"n":1}},{"text":"b"}]}"#, "{\"type\":\"json\",\"json\":{\"n\":1}}\nb"),
        (br#"{"content":"plain"}"#, "plain"),
        (br#"{"structuredContent":{"z":25000000000000000001,"a":NaN}}"#, r#"{"z":25000000000000000001,"a":"NaN"}"#),
        (br#"{"toolResult":[1]}"#, r#"{"toolResult":[1]}"#),
        (br#""bare""#, r#""bare""#),
        (br#"{"content":[{"type":"resource","resource":{"uri":"a:1","blob":"YSxi"}}]}"#, "[Resource a:1]\na,b"),
        (br#"{"content":[{"type":"resource_link","uri":"a:1","name":"n","description":"d"}]}"#, "[Resource n: a:1, d]"),
        (b"null", "The tool returned nothing."),
        (b"{}", "The tool returned nothing."),
    ];
    for (result, expected) in cases {
        assert_eq!(called(&answering(enveloped(result)).await.0).await.as_deref(), Ok(expected));
    }
}

#[tokio::test]
async fn logs_around_an_answer_are_passed_over() {
    let logs = "{\"level\":30,\"id\":1,\"error\":\"x\"}\n[\n{\n{\"result\": cut\n\u{feff}Working {1}... ";
    let (session, _) = answering([logs.as_bytes(), &enveloped(br#"{"content":"a"}"#)].concat()).await;
    assert_eq!(called(&session).await.as_deref(), Ok("a"));
}

#[tokio::test]
async fn an_error_keeps_its_details() {
    for (error, words) in
        [(r#"{"code":1,"message":"Bad","data":{"at":"x"}}"#, r#"Bad {"at":"x"}"#), (r#""Bad""#, "Bad")]
    {
        let (session, _) = answering(format!(r#"{{"jsonrpc":"2.0","id":ID,"error":{error}}}"#)).await;
        assert_eq!(called(&session).await, Err(ToolError::new(format!("The server answered: {words}"))));
    }
}

#[tokio::test]
async fn an_unreadable_answer_fails_its_call_at_once_and_no_other() {
    for (answer, cause) in [
        (enveloped(br#"{"content":[{"id":99,"text":"a"b"}]}"#), "could not be read"),
        (br#"{"jsonrpc":"2.0","id":ID,"result":{"content":[{"id":99,"text":"cut"#.to_vec(), "EOF"),
        (enveloped(format!("{:?}", "x".repeat(17 << 20)).as_bytes()), "larger than 16 MiB"),
    ] {
        let (session, end) = answering(answer).await;
        let error = called(&session).await.unwrap_err();
        assert!(error.is_outcome_unknown() && error.message().contains(cause) && !end.initialized(), "{error:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_floods_or_cannot_be_understood_is_given_up() {
    for (answer, cause) in [
        (r#"{"result":{"content":[{"text":"cut"#.to_owned(), "cannot be read"),
        ("x".repeat(81 << 20), "flooded"),
        ("log\n".repeat(300_000), "flooded"),
        ("{\"jsonrpc\":\"2.0\",\"id\":7,\"method\":\"ping\"}\n".repeat(20_000), "flooded"),
        (
            (0..8000).map(|id| format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }))).collect(),
            "read none",
        ),
    ] {
        let (session, end) = answering(answer).await;
        let ending =
            tokio::time::timeout(Duration::from_secs(60), async { tokio::join!(end.wait(), called(&session)).0 });
        let reason = ending.await.expect(cause);
        assert!(reason.as_ref().is_some_and(|reason| reason.contains(cause)), "{reason:?}");
    }
}

#[tokio::test]
async fn an_odd_tool_does_not_cost_the_list() {
    let tools = br#"{"nextCursor":"","tools":[{"name":"a","description":null,"icons":1},
        {"name":"b","title":"B \ud83d","inputSchema":null,"outputSchema":[],"annotations":{"readOnlyHint":"yes"}}]}"#;
    let tools: Vec<_> = tools.iter().copied().filter(|byte| *byte != b'\n').collect();
    let page = answering(enveloped(&tools)).await.0.list_tools(None).await.unwrap();
    let expected = [("a", ""), ("b", "B \u{fffd}")].map(|(name, about)| McpTool::new(name, about, json!({})));
    assert_eq!(page, ToolPage { tools: expected.into(), next_cursor: None });
}
