//! Answering from documents, with citations that are checked.
//!
//! The scripted model first cites a passage that does not exist, and is sent back to try again. For a live one, use
//! `greenroom::model::from_env`.

use greenroom::knowledge::Knowledge;
use greenroom::model::ScriptedModel;
use greenroom::{Agent, BoxError};

const REFUNDS: &str = "# Refunds\n\n## Timing\n\nCustomers are refunded within 14 days of a return.\n";
const OFFICES: &str = "city;opens\nLisbon;08:00\nTaipei;09:30\n";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let docs = tempfile::tempdir()?;
    std::fs::write(docs.path().join("refunds.md"), REFUNDS)?;
    std::fs::write(docs.path().join("offices.csv"), OFFICES)?;

    // `Knowledge::open(file)` keeps the index, and `.embedder(..)` adds search by meaning.
    let knowledge = Knowledge::in_memory().root(docs.path());
    let ingested = knowledge.ingest([docs.path()]).await?;
    println!("Indexed {} files as {} chunks.", ingested.indexed, ingested.chunks);

    let model = ScriptedModel::new().say("Within a year [7].").say("Within 14 days of the return [1].");
    let report = Agent::new("support", model).knowledge(knowledge).run("When are customers refunded?").await?;

    println!("{report}");
    for cited in report.sources {
        println!("[{}] {} ({})", cited.n, cited.source, cited.place.unwrap_or_default());
    }
    Ok(())
}
