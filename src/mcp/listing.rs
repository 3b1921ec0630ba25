//! Reading all pages of a server's tools.

use std::collections::{BTreeMap, HashSet};

use super::content::plain_text;
use super::{McpClient, McpTool};
use crate::BoxError;

const MOST_PAGES: usize = 1000;
const LONGEST_DESCRIPTION: usize = 4096;

/// What a server offers at one moment.
#[derive(Debug, Default, PartialEq)]
pub(super) struct ToolList {
    /// In the order of their names: a server's own order can change between starts, which would spoil prompt caches.
    pub(super) tools: Vec<McpTool>,
    pub(super) instructions: String,
    pub(super) warnings: Vec<String>,
}

impl ToolList {
    pub(super) async fn read(client: &dyn McpClient, most: usize) -> Result<Self, BoxError> {
        let mut tools = BTreeMap::new();
        let mut cursors = HashSet::new();
        let (mut cursor, mut nameless) = (None, None);
        let warning = 'pages: loop {
            let page = client.list_tools(cursor).await?;
            for mut tool in page.tools {
                if tool.name.is_empty() {
                    nameless = Some("a tool without a name is left out".to_owned());
                    continue;
                }
                if tools.len() >= most && !tools.contains_key(&tool.name) {
                    break 'pages Some(format!("it has more than {most} tools; raise `max_tools` to get the rest"));
                }
                tool.description = plain_text(&tool.description, LONGEST_DESCRIPTION);
                tools.entry(tool.name.clone()).or_insert(tool);
            }
            let Some(next) = page.next_cursor else { break None };
            if !cursors.insert(next.clone()) || cursors.len() >= MOST_PAGES {
                break Some(format!("its list of tools never ends, so only the first {} are used", tools.len()));
            }
            cursor = Some(next);
        };
        Ok(Self {
            tools: tools.into_values().collect(),
            instructions: plain_text(client.instructions().unwrap_or_default().trim(), LONGEST_DESCRIPTION),
            warnings: warning.into_iter().chain(nameless).collect(),
        })
    }
}
