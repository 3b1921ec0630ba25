//! A reviewer whose findings come back as Rust values.

use greenroom::model::ScriptedModel;
use greenroom::{Agent, BoxError};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Review {
    /// Real bugs only. Leave it empty if there are none.
    findings: Vec<Finding>,
}

#[derive(Deserialize, JsonSchema)]
struct Finding {
    file: String,
    line: u32,
    issue: String,
    fix: String,
}

const DIFF: &str = "\
--- a/src/page.rs
+++ b/src/page.rs
@@ -12 +12 @@
-    let pages = items.div_ceil(per_page);
+    let pages = items / per_page;
";

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // The first answer does not match the schema, so it goes back to the model with the reason.
    let model = ScriptedModel::new().say("Looks wrong to me.").say(
        r#"{"findings": [{"file": "src/page.rs", "line": 12, "issue": "The last, partial page is lost.", "fix": "Keep div_ceil."}]}"#,
    );
    let reviewer = Agent::new("reviewer", model).instructions("Read the whole diff. Report bugs, not style.");

    let review: Review = reviewer.run(DIFF).output().await?.output;
    for Finding { file, line, issue, fix } in review.findings {
        println!("{file}:{line}: {issue} {fix}");
    }
    Ok(())
}
