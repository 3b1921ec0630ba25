//! Running one call's body so that whatever happens to it is a result.

use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::context::ProgressSink;
use super::output::Control;
use super::{Context, Directory, Effect, Output, Overruns, RunContext, ToolError, Wait};
use crate::journal::{CallOutcome, CallResult, ReplyMode, RunRequest};
use crate::machine::{CallEnd, CallOrder, Clearance, Input, Inspector};
use crate::util::json_depth::check_nesting;
use crate::util::panic::contain_within;
use crate::{Secret, TraceParent};

/// Passes what an actor has found out to its tree.
pub(crate) type Tell = Arc<dyn Fn(Input) + Send + Sync>;

/// What the calls of one run have in common.
#[derive(Clone)]
pub(crate) struct CallRunner {
    pub(crate) context: RunContext,
    pub(crate) request: Arc<RunRequest>,
    pub(crate) progress: ProgressSink,
    /// Makes the live span that a body runs in.
    pub(crate) live_span: fn(&str, TraceParent) -> tracing::Span,
    pub(crate) tell: Tell,
    pub(crate) inspector: Option<Arc<dyn Inspector>>,
    pub(crate) directory: Option<Arc<dyn Directory>>,
    pub(crate) overruns: Arc<Overruns>,
}

impl CallRunner {
    /// For a body that is only replayed, and has no runtime behind it.
    pub(crate) fn detached(context: RunContext, request: Arc<RunRequest>, tell: Tell) -> Self {
        Self {
            context,
            request,
            progress: Arc::new(|_, _| ()),
            live_span: |_, _| tracing::Span::none(),
            tell,
            inspector: None,
            directory: None,
            overruns: Arc::default(),
        }
    }

    pub(crate) async fn run<'a>(
        &self,
        order: &CallOrder,
        timeout: Duration,
        body: impl FnOnce(Context) -> BoxFuture<'a, Result<Output, ToolError>>,
    ) -> CallEnd {
        let is_write = order.effect != Effect::ReadOnly;
        if is_write
            && self.overruns.of(self.context.session()).is_some()
            && Box::pin(tokio::time::timeout(timeout, self.overruns.until_none(self.context.session()))).await.is_err()
        {
            let text = "Not run: an earlier write that timed out or was cancelled is still running. Try again later.";
            return CallResult::new(CallOutcome::Blocked, text).into();
        }
        let span = TraceParent { trace: self.request.trace, span: order.span };
        let cancel = CancellationToken::new();
        let _ends_with_this_future = cancel.clone().drop_guard();
        let context = Context {
            run: self.context.clone(),
            call: order.call,
            span: Some(span),
            cancel,
            progress: Some(self.progress.clone()),
            arguments: order.arguments.clone(),
            resumed: order.resumed.clone(),
            can_park: true,
            directory: self.directory.clone(),
            overruns: if is_write { Arc::downgrade(&self.overruns) } else { Weak::new() },
            approved_preview: match &order.clearance {
                Clearance::Previewed(preview) => Some(preview.as_str().into()),
                Clearance::Given | Clearance::Stale => None,
            },
        };
        let work = async {
            self.inspector.iter().for_each(|inspector| inspector.body_starts(order));
            body(context).await
        };
        let work = pin!(self.context.enter(work).instrument((self.live_span)(&order.tool, span)));
        let cut_short = |why: &str| match order.effect {
            Effect::Write => CallResult::unknown(why),
            Effect::ReadOnly | Effect::Idempotent => {
                CallResult::new(CallOutcome::Failed, format!("The call failed: {why}."))
            }
        };
        let (result, control) = match contain_within(timeout, work).await {
            Ok(Ok(Output { content, passages, details, control })) => {
                (CallResult { content, passages, details, ..CallResult::default() }, control)
            }
            Ok(Err(error)) if error.is_outcome_unknown() => (cut_short(error.message()), None),
            Ok(Err(error)) => (CallResult::new(CallOutcome::Failed, error.message()), None),
            Err(why) => (cut_short(&format!("it {why}")), None),
        };
        let result = storable(result);
        let Some(control) = control else { return result.into() };
        Box::pin(self.resolve(*control, result.clone())).await.unwrap_or_else(|problem| {
            let own = Some(&result.content.text).filter(|_| order.effect == Effect::Write);
            let own = own.map(|text| format!(" The call itself was made, and gave: {text}")).unwrap_or_default();
            CallResult::new(CallOutcome::Failed, format!("{problem}.{own}")).into()
        })
    }

    async fn resolve(&self, Control { sends, wait, then }: Control, result: CallResult) -> Result<CallEnd, String> {
        wait.iter().try_for_each(Wait::check).map_err(|rule| format!("The call cannot wait: {rule}"))?;
        if sends.iter().filter(|envelope| envelope.reply == Some(ReplyMode::Result)).count() > 1 {
            return Err("Nothing was sent: a call can wait for only one answer".to_owned());
        }
        let mut end = CallEnd { wait, ..CallResult { then, ..result }.into() };
        if self.context.session().skips_writes() {
            if sends.iter().any(|envelope| envelope.reply == Some(ReplyMode::Result)) {
                let Output { content, details, .. } = Output::text("Done.").marked_as_stand_in();
                (end.result.content, end.result.details) = (content, details);
            }
            return Ok(end);
        }
        for envelope in sends {
            let directory = self.directory.as_ref().ok_or("Nothing was sent: there is no runtime")?;
            let dispatch = directory.resolve(envelope, self.context.session(), self.context.user()).await;
            end.sends.push(dispatch.map_err(|problem| format!("Nothing was sent: {problem}"))?);
        }
        Ok(end)
    }
}

pub(crate) fn storable(mut result: CallResult) -> CallResult {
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
