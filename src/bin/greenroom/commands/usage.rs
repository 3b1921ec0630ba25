//! `usage`: what has been used, from the ledger.

use std::sync::Arc;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use greenroom::Timestamp;
use greenroom::store::{UsageBy, UsageQuery};
use greenroom::view::UsageRow;
use serde_json::json;

use crate::context::Context;
use crate::format::Format;
use crate::terminal;

#[derive(clap::Args)]
pub(super) struct ShowUsage {
    /// What each row is for.
    #[arg(long, default_value = "tenant", value_parser = grouping_parser())]
    by: UsageBy,
    /// Only the usage of this user.
    #[arg(long, value_name = "ID")]
    user: Option<Arc<str>>,
    /// Only from this time on: a date in UTC, or RFC 3339.
    #[arg(long, value_name = "TIME", value_parser = Timestamp::parse_bound)]
    from: Option<Timestamp>,
    /// Only before this time.
    #[arg(long, value_name = "TIME", value_parser = Timestamp::parse_bound)]
    to: Option<Timestamp>,
    #[command(flatten)]
    format: Format,
}

fn grouping_parser() -> impl TypedValueParser<Value = UsageBy> {
    PossibleValuesParser::new(["tenant", "user", "agent", "model", "day", "hour"])
        .try_map(|name| serde_json::from_value(name.into()))
}

impl ShowUsage {
    pub(super) async fn execute(self, context: &Context) -> Result<()> {
        let query = UsageQuery { user: self.user, from: self.from, to: self.to, ..UsageQuery::default() };
        let rows = context.runtime().await?.usage_by(self.by, query).await?;
        if self.format.json {
            return terminal::print_json(&json!({ "rows": rows }));
        }
        if rows.is_empty() {
            terminal::note("Nothing has been used.");
            return Ok(());
        }
        let heading = json!(self.by).as_str().unwrap_or_default().to_uppercase();
        terminal::print_table([&heading, "TURNS", "CALLS", "TOKENS IN", "TOKENS OUT", "COST"], rows.iter().map(cells))
    }
}

fn cells(UsageRow { key, tenant, usage, .. }: &UsageRow) -> [String; 6] {
    let key = if key.is_empty() { "-" } else { key };
    let name = tenant.as_ref().map_or_else(|| key.to_owned(), |tenant| format!("{key} ({tenant})"));
    let [turns, calls, input, output] =
        [usage.llm_calls, usage.tool_calls, usage.input_tokens, usage.output_tokens].map(|count| count.to_string());
    [name, turns, calls, input, output, usage.cost.map_or_else(|| "unknown".to_owned(), |cost| cost.to_string())]
}
