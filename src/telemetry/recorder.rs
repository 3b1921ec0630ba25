//! Following one root run, and exporting each step as it ends.

use std::collections::HashMap;
use std::sync::Arc;

use opentelemetry::trace::{Event as SpanEvent, Span, SpanBuilder, Status, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;

use super::conventions::EndedStep;
use super::ids::{context_of, with_ids};
use super::metrics::Metrics;
use crate::journal::{Entry, Event};
use crate::view::{Step, StepKind, StepStatus, Trace};
use crate::{CallId, SessionId, SpanId, Timestamp, TraceParent};

/// Where ended steps go.
pub(super) struct SpanSink<'a> {
    pub(super) session: &'a SessionId,
    pub(super) tracer: &'a SdkTracer,
    pub(super) metrics: &'a Metrics,
}

#[derive(Default)]
pub(super) struct Recorder {
    trace: Trace,
    /// The host's span above the root run.
    parent: Option<SpanId>,
    /// When each running call's body began, which is after any wait for approval.
    began: HashMap<CallId, Timestamp>,
    /// The whole input of each open step, by number. Kept only if content is exported.
    inputs: HashMap<usize, Arc<str>>,
}

impl Recorder {
    /// Takes in an entry. Steps that it ends are exported if there is a sink: a past entry's were exported before.
    pub(super) fn take(&mut self, entry: &Entry, with_content: bool, sink: Option<&SpanSink<'_>>) {
        if let Event::RunStarted { request, parent_call: None } = &entry.event {
            *self = Self { parent: request.parent_span, ..Self::default() };
        }
        if let Event::CallStarted { call, .. } = &entry.event {
            self.began.insert(*call, entry.at);
        }
        // In reverse, since a step ends before its parent does.
        for number in self.trace.push(entry).to_vec().into_iter().rev() {
            let Some(step) = self.trace.step(number) else { continue };
            if with_content && step.opened == entry.position {
                self.inputs.extend(step.whole_input(&entry.event).map(|input| (number, input)));
            }
            if step.closed != Some(entry.position) {
                continue;
            }
            let input = self.inputs.remove(&number);
            // A call that never ran took no time, and its name is the model's invention.
            let call = step.call.filter(|_| step.kind != StepKind::Wait);
            let began = call.map_or(Some(step.start), |call| self.began.remove(&call));
            let Some(sink) = sink else { continue };
            let ended = EndedStep { step, event: &entry.event };
            began.into_iter().for_each(|began| sink.metrics.record(&ended, entry.at.since(began)));

            let mut attributes = ended.attributes(sink.session);
            if with_content {
                attributes.extend(ended.content(input.as_deref()));
            }
            let builder = SpanBuilder::from_name(ended.name())
                .with_kind(ended.kind())
                .with_start_time(step.start)
                .with_attributes(attributes)
                .with_events(events_of(step, with_content));
            let (trace, parent) = (step.trace, step.parent.and_then(|parent| self.trace.step(parent)));
            let parent = parent.map(|parent| parent.span).or(self.parent);
            let context = parent.map_or_else(Context::new, |span| context_of(TraceParent { trace, span }));
            let ids = TraceParent { trace, span: step.span };
            let mut span = with_ids(ids, || sink.tracer.build_with_context(builder, &context));
            span.set_status(match ended.error_type() {
                Some(_) if with_content && step.status == StepStatus::Failed => Status::error(step.output.clone()),
                Some(kind) => Status::error(kind),
                None => Status::Ok,
            });
            span.end_with_timestamp(entry.at.into());
        }
    }
}

/// Retries, restarts and what middleware did. Their reasons can quote a request or a panic, so they count as content.
fn events_of(step: &Step, with_content: bool) -> Vec<SpanEvent> {
    let marks =
        step.retries.iter().map(|mark| ("retry", mark)).chain(step.restarts.iter().map(|mark| ("restart", mark)));
    let events = marks.map(|(name, mark)| {
        let reason = with_content.then(|| KeyValue::new("greenroom.reason", mark.reason.clone()));
        SpanEvent::new(name, mark.at.into(), Vec::from_iter(reason), 0)
    });
    let interventions = step.interventions.iter().map(|intervention| {
        let name = KeyValue::new("greenroom.middleware", intervention.middleware.clone());
        let is_shown = with_content || !intervention.is_block();
        let reason = is_shown.then(|| KeyValue::new("greenroom.reason", intervention.to_string()));
        SpanEvent::new("middleware", step.start.into(), [name].into_iter().chain(reason).collect(), 0)
    });
    events.chain(interventions).collect()
}
