//! Running one call's body so that whatever happens to it is a result.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::context::ProgressSink;
use super::{Context, Effect, Output, ToolError};
use crate::journal::{CallOutcome, CallResult, RunRequest};
use crate::util::json_depth::check_nesting;
use crate::util::panic::{contain, contain_within};
use crate::{CallId, Secret, SessionId, SpanId, TraceParent};

/// What the calls of one run have in common.
#[derive(Clone)]
pub(crate) struct CallRunner {
    pub(crate) session: SessionId,
    pub(crate) request: Arc<RunRequest>,
    pub(crate) progress: ProgressSink,
    /// Makes the live span that a body runs in.
    pub(crate) live_span: fn(&str, TraceParent) -> tracing::Span,
}

impl CallRunner {
    pub(crate) async fn run<'a>(
        &self,
        call: CallId,
        span: SpanId,
        name: &str,
        effect: Effect,
        timeout: Option<Duration>,
        body: impl FnOnce(Context) -> BoxFuture<'a, Result<Output, ToolError>>,
    ) -> CallResult {
        let span = TraceParent { trace: self.request.trace, span };
        let cancel = CancellationToken::new();
        let _ends_with_this_future = cancel.clone().drop_guard();
        let context = Context {
            session: self.session.clone(),
            run: self.request.run,
            call,
            user: self.request.options.user.clone(),
            span: Some(span),
            cancel,
            progress: Some(self.progress.clone()),
        };
        let work = async { body(context).await }.instrument((self.live_span)(name, span));
        let ended = match timeout {
            Some(limit) => contain_within(limit, work).await,
            None => contain(work).await.map_err(|panic| format!("panicked: {panic}")),
        };
        let cut_short = |why: &str| match effect {
            Effect::Write => CallResult::unknown(why),
            Effect::ReadOnly | Effect::Idempotent => {
                CallResult::new(CallOutcome::Failed, format!("The call failed: {why}."))
            }
        };
        storable(match ended {
            Ok(Ok(Output { content, passages, details })) => {
                CallResult { content, passages, details, ..CallResult::default() }
            }
            Ok(Err(error)) if error.is_outcome_unknown() => cut_short(error.message()),
            Ok(Err(error)) => CallResult::new(CallOutcome::Failed, error.message()),
            Err(why) => cut_short(&format!("it {why}")),
        })
    }
}

fn storable(mut result: CallResult) -> CallResult {
    Secret::mask_in_place(&mut result.content.text);
    result.passages.iter_mut().for_each(crate::Passage::mask);
    result.details.take_if(|details| check_nesting(details).is_err());
    result.details.iter_mut().for_each(mask_json);
    result
}

/// Masks secrets in every string of `value`.
pub(crate) fn mask_json(value: &mut Value) {
    match value {
        Value::String(text) => Secret::mask_in_place(text),
        Value::Array(items) => items.iter_mut().for_each(mask_json),
        Value::Object(fields) => fields.values_mut().for_each(mask_json),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
