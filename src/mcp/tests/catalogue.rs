//! Names and pages.

use std::collections::HashSet;

use super::*;
use crate::BoxError;
use crate::mcp::names::offered_name;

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

pub(super) fn paged(tools: &[(&str, Value)], next: fn(Option<String>) -> Option<String>) -> McpServer {
    let pages =
        Pages { tools: tools.iter().map(|(name, schema)| McpTool::new(*name, "", schema.clone())).collect(), next };
    McpServer::custom("docs", move || std::future::ready(Ok(pages.clone())))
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
