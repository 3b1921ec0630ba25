//! Picking the tools that fit a task.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::Mutex;

use super::Chunk;
use super::collection::{Collection, content_hash};
use super::index::spaced;
use crate::BoxError;
use crate::context::ToolSelector;
use crate::text::shorten;
use crate::tool::ToolSpec;

/// Agents share the collection, so tools that one does not offer stay in it, until there are this many.
const MOST_UNUSED: usize = 2000;
const LONGEST_DESCRIPTION: usize = 2048;

/// Keys each tool by its content, so it is embedded once, and again only when it changes.
pub(super) struct ToolSearch {
    pub(super) tools: Collection,
    /// Runs that start together must not all embed the same tools.
    pub(super) indexing: Mutex<()>,
}

fn describe(tool: &ToolSpec) -> Chunk {
    let mut text = shorten(&tool.description, LONGEST_DESCRIPTION).into_owned();
    for parameter in tool.parameters["properties"].as_object().into_iter().flat_map(|all| all.keys()) {
        text = text + " " + &spaced(parameter);
    }
    Chunk { topic: spaced(&tool.name), ..Chunk::new(text) }
}

#[async_trait]
impl ToolSelector for ToolSearch {
    async fn select(&self, query: &str, tools: &[Arc<ToolSpec>], limit: usize) -> Result<Vec<Arc<str>>, BoxError> {
        let key = |tool: &ToolSpec| format!("{} {}", tool.name, content_hash(describe(tool).text.as_bytes()));
        let keyed: Vec<_> = tools.iter().map(|tool| (key(tool), tool)).collect();
        let offered: HashMap<_, _> = keyed.iter().map(|(key, tool)| (&**key, &tool.name)).collect();

        let indexing = self.indexing.lock().await;
        let (mut listings, mut missing) = (self.tools.list().await?, Vec::new());
        let mut known: HashSet<_> = listings.iter().map(|listing| &listing.source).collect();
        for (key, tool) in &keyed {
            if known.insert(key) {
                missing.push(self.tools.record(key.clone(), String::new(), vec![describe(tool)]));
            }
        }
        let unused = known.len() - offered.len();
        let pruned = listings.extract_if(.., |listing| unused > MOST_UNUSED && !offered.contains_key(&*listing.source));
        let pruned = pruned.map(|listing| listing.source).collect();
        self.tools.write(missing, pruned).await?;
        self.tools.embed_stale(&listings).await?;
        drop(indexing);

        let found = self.tools.search(query, limit.saturating_add(unused)).await?;
        Ok(found.iter().filter_map(|found| offered.get(&*found.source)).take(limit).map(|&name| name.clone()).collect())
    }
}
