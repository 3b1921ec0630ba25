//! The names and attributes of the GenAI conventions, as OpenTelemetry's own instrumentation (`opentelemetry-util-genai`
//! 1.3) writes them. They are still in development, so they are all here.

use opentelemetry::trace::SpanKind;
use opentelemetry::{KeyValue, StringValue};
use serde_json::{Value, json};

use crate::journal::{CallOutcome, DiscardReason, Event, any_event};
use crate::text::answer_text;
use crate::view::{Step, StepKind, StepStatus};
use crate::{FailureKind, Outcome, Part, SessionId, Tokens};

pub(super) const TOKEN_USAGE: &str = "gen_ai.client.token.usage";
pub(super) const TOKEN_TYPE: &str = "gen_ai.token.type";
pub(super) const CLIENT_DURATION: &str = "gen_ai.client.operation.duration";
pub(super) const AGENT_DURATION: &str = "gen_ai.invoke_agent.duration";
pub(super) const WORKFLOW_DURATION: &str = "gen_ai.invoke_workflow.duration";
pub(super) const TOOL_DURATION: &str = "gen_ai.execute_tool.duration";
/// For the steps that the conventions do not know.
pub(super) const STEP_DURATION: &str = "greenroom.step.duration";
pub(super) const CAPTURE_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";

/// Whether a value of [`CAPTURE_VARIABLE`], in small letters, asks for content on spans.
pub(super) fn captures_content(mode: &str) -> bool {
    matches!(mode, "span_only" | "span_and_event" | "true")
}

fn provider_name(ours: &str) -> &str {
    match ours {
        "azure" => "azure.ai.openai",
        "bedrock" => "aws.bedrock",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "vertex" => "gcp.vertex_ai",
        "xai" => "x_ai",
        same => same,
    }
}

/// A step that has just ended, with the event that ended it.
pub(super) struct EndedStep<'a> {
    pub(super) step: &'a Step,
    pub(super) event: &'a Event,
}

impl EndedStep<'_> {
    fn operation(&self) -> &'static str {
        match self.step.kind {
            StepKind::Run => "invoke_agent",
            StepKind::Workflow => "invoke_workflow",
            StepKind::Turn => "chat",
            StepKind::Call => "execute_tool",
            StepKind::WorkflowStep => "workflow_step",
            StepKind::Retrieval => "retrieval",
            StepKind::Compaction => "compact",
            StepKind::Approval => "await_approval",
            StepKind::Wait => "wait",
            StepKind::Message => "send_message",
            StepKind::Handoff => "handoff",
            StepKind::Request => match &*self.step.input {
                "embeddings" => "embeddings",
                "rerank" => "rerank",
                _ => "chat",
            },
        }
    }

    /// A model's name is `provider:model`. A scripted one has no provider.
    fn provider_and_model(&self) -> Option<(Option<&str>, &str)> {
        let name = &*self.step.name;
        let asks_model =
            matches!(self.step.kind, StepKind::Turn | StepKind::Compaction | StepKind::Request) && !name.is_empty();
        let (provider, model) = name.split_once(':').unzip();
        asks_model.then_some((provider.map(provider_name), model.unwrap_or(name)))
    }

    pub(super) fn name(&self) -> String {
        let subject = self.provider_and_model().map_or(&*self.step.name, |(_, model)| model);
        format!("{} {subject}", self.operation()).trim_end().to_owned()
    }

    pub(super) fn kind(&self) -> SpanKind {
        if matches!(self.step.kind, StepKind::Turn | StepKind::Request) { SpanKind::Client } else { SpanKind::Internal }
    }

    /// The tokens of the request that the step itself made.
    pub(super) fn tokens(&self) -> Option<Tokens> {
        self.event.record().map(|record| record.tokens)
    }

    /// The histogram for its duration. A summary is a request like any other.
    pub(super) fn duration_metric(&self) -> &'static str {
        match self.step.kind {
            StepKind::Run => AGENT_DURATION,
            StepKind::Workflow => WORKFLOW_DURATION,
            StepKind::Call => TOOL_DURATION,
            kind if kind == StepKind::Retrieval || kind == StepKind::Turn || self.tokens().is_some() => CLIENT_DURATION,
            _ => STEP_DURATION,
        }
    }

    /// Why the model stopped, for a turn that it answered.
    fn finish_reason(&self) -> Option<&'static str> {
        if let Event::ReplyDiscarded { reason, .. } = self.event {
            return Some(match reason {
                DiscardReason::Failed(FailureKind::Truncated) => "length",
                DiscardReason::Failed(FailureKind::Refused) => "content_filter",
                DiscardReason::Failed(FailureKind::Provider) => "error",
                DiscardReason::Failed(_) | DiscardReason::Empty => "stop",
            });
        }
        let Event::Replied { parts, .. } = self.event else { return None };
        Some(if Part::calls_of(parts).next().is_some() { "tool_call" } else { "stop" })
    }

    /// The kind of error, which never quotes a model or tool.
    pub(super) fn error_type(&self) -> Option<String> {
        match (self.step.status, self.event) {
            (StepStatus::Succeeded, _) => None,
            (_, Event::RunFinished { outcome: Outcome::Failed(failure), .. }) => Some(failure.kind.to_string()),
            (_, Event::ReplyDiscarded { reason, .. }) => Some(reason.to_string()),
            (StepStatus::Failed, Event::CallFinished { result, .. }) => {
                Some(if result.outcome == CallOutcome::Invalid { "invalid_call" } else { "tool_error" }.to_owned())
            }
            (
                status,
                any_event! {
                    RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                    | Replied | Corrected | Compacted | Steered | StepOpened | StepReopened | AttemptRecorded
                    | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | Restarted
                    | RunFinished | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned
                    | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked
                    | RunJoined | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved
                    | ModelUsed | Intervened | RequestEdited
                },
            ) => Some(status.to_string()),
        }
    }

    /// The attributes that have few values, and so may label a metric.
    pub(super) fn labels(&self) -> Vec<KeyValue> {
        let Step { kind, agent, name, .. } = self.step;
        let mut labels = vec![KeyValue::new("gen_ai.operation.name", self.operation())];
        let owner = if *kind == StepKind::Workflow { "gen_ai.workflow.name" } else { "gen_ai.agent.name" };
        labels.push(KeyValue::new(owner, agent.clone()));
        if let Some((provider, model)) = self.provider_and_model() {
            labels.extend(provider.map(|provider| KeyValue::new("gen_ai.provider.name", provider.to_owned())));
            labels.push(KeyValue::new("gen_ai.request.model", model.to_owned()));
            labels.extend(self.tokens().map(|_| KeyValue::new("gen_ai.response.model", model.to_owned())));
        }
        match kind {
            StepKind::Call => labels.push(KeyValue::new("gen_ai.tool.name", name.clone())),
            StepKind::Retrieval => labels.push(KeyValue::new("gen_ai.data_source.id", name.clone())),
            _ => {}
        }
        labels.extend(self.error_type().map(|error| KeyValue::new("error.type", error)));
        labels
    }

    pub(super) fn attributes(&self, session: &SessionId) -> Vec<KeyValue> {
        let Step { kind, usage, call, run, .. } = self.step;
        let count = |key: &'static str, count: u64| KeyValue::new(key, i64::try_from(count).unwrap_or(i64::MAX));
        let mut attributes = self.labels();
        attributes.push(KeyValue::new("gen_ai.conversation.id", session.to_string()));
        attributes.push(KeyValue::new("greenroom.run.id", run.to_string()));
        attributes.extend(call.map(|call| KeyValue::new("gen_ai.tool.call.id", call.to_string())));
        if *kind == StepKind::Request {
            attributes.push(KeyValue::new("greenroom.request.purpose", self.step.input.clone()));
        }
        if *kind == StepKind::Call {
            attributes.push(KeyValue::new("gen_ai.tool.type", "function"));
        }
        if usage.llm_calls > 0 && call.is_none() {
            attributes.push(count("gen_ai.usage.input_tokens", usage.input_tokens));
            attributes.push(count("gen_ai.usage.output_tokens", usage.output_tokens));
            attributes.extend(usage.cost.map(|cost| KeyValue::new("greenroom.cost_usd", cost.as_usd())));
        }
        if let Some(tokens) = self.tokens() {
            attributes.extend([
                count("gen_ai.usage.cache_read.input_tokens", tokens.cached),
                count("gen_ai.usage.cache_write.input_tokens", tokens.cache_write),
                count("gen_ai.usage.reasoning.output_tokens", tokens.reasoning),
            ]);
        }
        if let Some(reason) = self.finish_reason().filter(|_| *kind == StepKind::Turn) {
            let reasons = opentelemetry::Value::Array(vec![StringValue::from(reason)].into());
            attributes.push(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        }
        if let Event::InputAccepted(accepted) = self.event {
            let own = accepted.retrievals.iter().find(|retrieval| *retrieval.source == *self.step.name);
            attributes.extend(own.map(|retrieval| count("greenroom.retrieval.hits", retrieval.hits as u64)));
        }
        attributes
    }

    /// What went in and came out. A turn's input is left out, since each would repeat the whole history.
    pub(super) fn content(&self, input: Option<&str>) -> Vec<KeyValue> {
        let text = |text: &str| json!({ "type": "text", "content": text });
        let reply = |parts: Vec<Value>| {
            let message =
                json!({ "role": "assistant", "parts": parts, "finish_reason": self.finish_reason().unwrap_or("stop") });
            KeyValue::new("gen_ai.output.messages", json!([message]).to_string())
        };
        let input = input.map(|input| match self.step.call {
            Some(_) => KeyValue::new("gen_ai.tool.call.arguments", input.to_owned()),
            None => {
                KeyValue::new("gen_ai.input.messages", json!([{ "role": "user", "parts": [text(input)] }]).to_string())
            }
        });
        let output = match self.event {
            Event::CallFinished { result, .. } if self.step.kind != StepKind::Approval => {
                Some(KeyValue::new("gen_ai.tool.call.result", result.content.text.clone()))
            }
            Event::RunFinished { outcome: Outcome::Completed(answer), .. } => {
                Some(reply(vec![text(&answer_text(answer))]))
            }
            Event::Replied { parts, .. } => {
                let parts = parts.iter().map(|part| match part {
                    Part::Text { text: words, .. } => text(words),
                    Part::Reasoning { text, .. } => json!({ "type": "reasoning", "content": text }),
                    Part::Call(call) => {
                        let arguments = serde_json::from_str(&call.arguments).unwrap_or_else(|_| json!(call.arguments));
                        json!({ "type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments })
                    }
                });
                Some(reply(parts.collect()))
            }
            any_event! {
                RunQueued | RunWithdrawn | RunStarted | InputAccepted | ManifestRecorded | TurnStarted | TurnRetried
                | ReplyDiscarded | Corrected | Compacted | Steered | StepOpened | StepReopened | AttemptRecorded
                | ApprovalRequested | ApprovalDecided | CallStarted | CallFinished | Paused | Resumed | Restarted
                | RunFinished | RunReopened | HistoryReplaced | HistoryCut | CallParked | CallWoken | StepAbandoned
                | SignalReceived | SignalTaken | RetryScheduled | RetryStarted | RunBlocked | RunUnblocked | RunJoined
                | HandedOff | MessageSent | MessageDelivered | DeliveryFailed | ScheduleChanged | ScheduleTicked | ScheduleRemoved | ModelUsed
                | Intervened | RequestEdited
            } => None,
        };
        input.into_iter().chain(output).collect()
    }
}
