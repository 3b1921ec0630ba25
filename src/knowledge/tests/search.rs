use serde_json::json;

use super::*;
use crate::context::ToolSelector;
use crate::model::ScriptedModel;
use crate::tool::{Context, ToolSpec};

async fn stocked(knowledge: Knowledge) -> Knowledge {
    let documents = [("pets", "A cat may come on weekdays."), ("refunds", "We refund on weekdays, by card or cheque.")];
    knowledge.add(documents).await.unwrap();
    knowledge
}

#[tokio::test]
async fn meaning_finds_what_keywords_miss_and_nonsense_finds_nothing() {
    assert_eq!(sources(&stocked(Knowledge::in_memory()).await, "money back").await, [""; 0]);
    let knowledge = stocked(Knowledge::in_memory().embedder(Topics::new("one"))).await;
    assert_eq!(sources(&knowledge, "money back").await, ["refunds"]);
    assert_eq!(sources(&knowledge, "money on weekdays").await, ["refunds", "pets"]);
    assert_eq!(sources(&knowledge, "cheque").await, ["refunds"]);
    assert_eq!(sources(&knowledge, "zyzzyva").await, [""; 0]);
    assert_eq!(sources(&knowledge.collection("other"), "money weekdays").await, [""; 0]);
}

#[tokio::test]
async fn rewritten_queries_are_fused_and_a_failed_rewrite_costs_nothing() {
    let knowledge = stocked(Knowledge::in_memory()).await;
    let rewritten = knowledge.clone().rewrite_with(ScriptedModel::new().say(r#"["refund", "cheque", "cat"]"#));
    assert_eq!(sources(&rewritten, "money back").await, ["refunds", "pets"]);
    for model in [ScriptedModel::new(), ScriptedModel::new().say("Sorry.")] {
        assert_eq!(sources(&knowledge.clone().rewrite_with(model), "cat").await, ["pets"]);
    }
}

#[tokio::test]
async fn a_reranker_chooses_from_more_than_is_asked_for() {
    struct Longest;
    #[async_trait]
    impl Reranker for Longest {
        async fn score(&self, _: &str, texts: &[&str]) -> Result<Vec<f32>, BoxError> {
            Ok(texts.iter().map(|text| text.len() as f32).collect())
        }
    }
    let knowledge = stocked(Knowledge::in_memory()).await;
    assert_eq!(knowledge.search("weekdays", 1).await.unwrap()[0].source, "pets");
    assert_eq!(knowledge.reranker(Longest).search("weekdays", 1).await.unwrap()[0].source, "refunds");
}

#[tokio::test]
async fn the_search_tool_returns_passages_to_cite() {
    let tool = stocked(Knowledge::in_memory()).await.tool();
    let found = tool.call(json!({ "query": "cats" }), Context::default()).await.unwrap().passages;
    let place = Some("line 1".into());
    assert_eq!(found, [crate::Passage { place, ..crate::Passage::new("pets", "A cat may come on weekdays.") }]);
}

#[tokio::test]
async fn tools_are_picked_only_from_those_offered_and_embedded_once() {
    let tool = |name: &str, description: &str, parameter: &str| {
        let parameters = json!({ "properties": { parameter: {} } });
        Arc::new(ToolSpec { name: name.into(), description: description.into(), parameters })
    };
    let tools = [
        tool("sky__getForecast", "Gives the forecast.", "cityName"),
        tool("ledger", "Reads the ledger.", "column"),
        tool("audit", "Checks the ledger against the bank.", "year"),
    ];
    let embedder = Topics::new("one");
    let selector = Knowledge::in_memory().embedder(embedder.clone()).tool_selector();
    for query in ["sky", "which city?", "do I need an umbrella?"] {
        assert_eq!(selector.select(query, &tools, 2).await.unwrap(), ["sky__getForecast".into()], "{query}");
    }
    assert_eq!(selector.select("ledger", &tools, 1).await.unwrap(), ["ledger".into()]);
    assert_eq!(selector.select("ledger", &tools[2..], 1).await.unwrap(), ["audit".into()]);
    assert_eq!(embedder.documents(), 3);
}
