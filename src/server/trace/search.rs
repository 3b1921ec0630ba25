//! Finding steps by any of their words.

use std::collections::BTreeSet;

use axum::Json;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::recording::RecordingBody;
use super::step::{TraceChoice, session_of};
use crate::server::api_error::{ApiResult, blocking};
use crate::server::extract::{QueryParams, SessionInPath};
use crate::view::{StepSearch, Trace};

#[derive(Deserialize, JsonSchema)]
pub(super) struct SearchWords {
    /// The text to look for, in any case.
    #[serde(default)]
    q: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct FoundSteps {
    /// The numbers of the steps whose whole input or output holds it.
    steps: BTreeSet<usize>,
}

pub(super) async fn of_session(
    SessionInPath(session): SessionInPath,
    QueryParams(choice): QueryParams<TraceChoice>,
    QueryParams(words): QueryParams<SearchWords>,
) -> ApiResult<Json<FoundSteps>> {
    let (trace, mut found) = (choice.read(&session).await?, BTreeSet::new());
    for steps in trace.steps().iter().into_group_map_by(|step| step.session.clone()).into_values() {
        let Some(first) = steps.iter().copied().min_by_key(|step| step.opened) else { continue };
        let mut search = StepSearch::new(steps, &words.q);
        session_of(first, &session).visit_entries(first.opened.saturating_sub(1), |entry| search.push(entry)).await?;
        found.extend(search.into_found());
    }
    Ok(Json(FoundSteps { steps: found }))
}

pub(super) async fn of_recording(
    QueryParams(words): QueryParams<SearchWords>,
    RecordingBody(recording): RecordingBody,
) -> ApiResult<Json<FoundSteps>> {
    let search = move || {
        let trace = Trace::of(recording.entries());
        let mut search = StepSearch::new(trace.steps(), &words.q);
        recording.entries().iter().for_each(|entry| search.push(entry));
        Json(FoundSteps { steps: search.into_found() })
    };
    blocking(search).await
}
