//! Names, schemas, pages and results.

use std::collections::HashSet;

use super::*;
use crate::mcp::content::{bounded, output_of};
use crate::mcp::names::offered_name;
use crate::{BoxError, MediaType};

/// Lists the same tools on every page, and answers a call with the name that it was given.
#[derive(Clone)]
struct Pages {
    tools: Vec<McpTool>,
    next: fn(Option<String>) -> Option<String>,
}

#[async_trait::async_trait]
impl McpClient for Pages {
    async fn list_tools(&self, cursor: Option<String>) -> Result<ToolPage, BoxError> {
        Ok(ToolPage { tools: self.tools.clone(), next_cursor: (self.next)(cursor) })
    }

    async fn call_tool(&self, name: &str, _: Value, _: &Context) -> Result<Output, CallError> {
        Ok(Output::text(name))
    }
}

fn paged(tools: &[(&str, Value)], next: fn(Option<String>) -> Option<String>) -> McpServer {
    let pages =
        Pages { tools: tools.iter().map(|(name, schema)| McpTool::new(*name, "", schema.clone())).collect(), next };
    McpServer::custom("docs", move || std::future::ready(Ok(pages.clone())))
}

fn result(json: Value) -> Result<Output, ToolError> {
    bounded(output_of(serde_json::from_value(json).unwrap()))
}

#[tokio::test]
async fn the_server_is_called_by_its_own_names() {
    let long = "long_".repeat(18);
    let originals = ["docs.create", "docs_create", &long, "検索"];
    let tools = paged(&originals.map(|name| (name, plain_schema())), |_| None).tools().await.unwrap();
    assert_eq!(tools.iter().map(Tool::name).collect::<HashSet<_>>().len(), 4);
    for (tool, original) in tools.iter().zip(originals) {
        assert_eq!(&*tool.call(json!({}), Context::default()).await.unwrap().content.text, original);
    }
}

#[test]
fn names_never_change_since_sessions_and_permissions_hold_them() {
    assert_eq!(offered_name("docs", "docs_create"), "docs__docs_create");
    assert_eq!(offered_name("docs", "docs.create"), "docs__docs_create_24a7b233");
    assert_ne!(offered_name("a__b", "c"), offered_name("a", "b__c"));
    assert_ne!(offered_name("a_", "b"), offered_name("a", "_b"));
}

#[test]
fn names_are_legal_and_distinct() {
    let (long, longer) = ("a".repeat(70), "a".repeat(71));
    let words = ["", "a", "_", "a_", "_a", "a__a", "a.a", "a_a", "1", "-", "é", "è", &long, &longer];
    let names: HashSet<_> = words.iter().flat_map(|server| words.map(|tool| offered_name(server, tool))).collect();
    assert_eq!(names.len(), words.len() * words.len());
    assert!(names.iter().all(|name| Tool::check_name(name).is_ok()), "{names:?}");
}

#[tokio::test]
async fn a_union_at_the_root_is_flattened_for_the_model_and_still_enforced() {
    let schema = json!({
        "allOf": [{ "properties": { "id": { "type": "string" } }, "required": ["id"] }],
        "anyOf": [{ "$ref": "#/$defs/a" }, { "properties": { "kind": { "const": "b" }, "b": {} }, "required": ["b"] }],
        "$defs": { "a": { "properties": { "kind": { "const": "a" }, "a": {} }, "required": ["a"] } },
    });
    let either = tool(&paged(&[("either", schema.clone())], |_| None), "either").await;
    let properties = json!({ "a": {}, "b": {}, "id": { "type": "string" }, "kind": { "anyOf": [{ "const": "b" }, { "const": "a" }] } });
    let shown = json!({ "type": "object", "properties": properties, "required": ["id"], "$defs": schema["$defs"] });
    assert_eq!(either.spec().parameters, shown);
    assert!(either.call(json!({ "id": "1", "kind": "a", "a": 1 }), Context::default()).await.is_ok());
    let error = either.call(json!({ "id": "1" }), Context::default()).await.unwrap_err();
    assert!(error.message().starts_with("Invalid arguments") && error.message().contains("\"required\":[\"b\"]"));
}

#[tokio::test]
async fn a_bad_schema_costs_only_its_own_tool() {
    let deep = (0..40).fold(json!({}), |inner, _| json!({ "items": inner }));
    for (schema, cause) in [
        (deep, "nested"),
        (json!({ "description": "x".repeat(200_000) }), "128 KiB"),
        (json!({ "properties": { "x": { "$ref": "https://schemas.invalid/x.json" } } }), "not a valid JSON Schema"),
        (json!({ "anyOf": [{ "$ref": "#" }] }), "refers to itself"),
        (json!({ "type": "string" }), "\"object\""),
    ] {
        let server = paged(&[("bad", schema), ("good", json!({}))], |_| None);
        assert_eq!(names(&server).await, ["docs__good"]);
        let warning = &server.warnings()[0];
        assert!(warning.contains("\"bad\"") && warning.contains(cause), "{warning}");
    }
}

#[tokio::test]
async fn an_endless_list_is_cut_with_a_warning() {
    let tools = [("b", plain_schema()), ("a", plain_schema())];
    for server in [paged(&tools, |_| Some("same".to_owned())), paged(&tools, |at| Some(at.unwrap_or_default() + "+"))] {
        assert_eq!(names(&server).await, ["docs__a", "docs__b"]);
        assert!(server.warnings()[0].contains("never ends"));
    }
    let server = paged(&tools, |_| None).max_tools(1);
    assert_eq!(names(&server).await, ["docs__b"]);
    assert!(server.warnings()[0].contains("max_tools"));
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
    ], "structuredContent": { "repeated": true } }));
    let content = output.unwrap().content;
    assert_eq!(content.media.iter().map(|media| media.media_type()).collect::<Vec<_>>(), [MediaType::Png]);
    let expected = "a[2J\tb\n[Resource note://1]\nnoted\n[Resource second: note://2]\n[An image was left out: ";
    assert!(content.text.starts_with(expected) && !content.text.contains("repeated"), "{}", content.text);
    assert_eq!(&*result(json!({ "content": [], "structuredContent": { "n": 1 } })).unwrap().content.text, "{\"n\":1}");

    let mut blocks = vec![json!({ "type": "image", "data": png, "mimeType": "image/png" }); 9];
    blocks.push(json!({ "type": "text", "text": "内".repeat(400_000) }));
    let content = result(json!({ "content": blocks })).unwrap().content;
    assert_eq!(content.media.len(), 8);
    assert!(content.text.len() < (1 << 20) + 200 && content.text.contains("cut at 1 MiB"));
}
