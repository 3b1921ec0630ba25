use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use opentelemetry::trace::{SpanId, Status};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, Metric, MetricData};
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporter, InMemoryMetricExporterBuilder, SdkMeterProvider, Temporality,
};
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::Instrument;
use tracing_subscriber::layer::SubscriberExt;

use super::Telemetry;
use crate::model::{ModelError, ModelErrorKind, Reply, ScriptedModel, Stop};
use crate::store::MemoryStore;
use crate::tool::meter;
use crate::view::Trace;
use crate::{Agent, AgentHandle, Runtime, Tokens, Tool};

#[derive(Debug, Clone)]
struct Collector {
    spans: Arc<Mutex<Vec<SpanData>>>,
    metrics: InMemoryMetricExporter,
}

impl SpanExporter for Collector {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        self.spans.lock().extend(batch);
        Ok(())
    }
}

impl Collector {
    fn new() -> Self {
        let metrics = InMemoryMetricExporterBuilder::new().with_temporality(Temporality::Delta).build();
        Self { spans: Arc::default(), metrics }
    }

    fn telemetry(&self) -> Telemetry {
        let traces = SdkTracerProvider::builder().with_batch_exporter(self.clone());
        Telemetry::new(traces, SdkMeterProvider::builder().with_periodic_exporter(self.metrics.clone()))
            .flush_timeout(Duration::from_secs(60))
    }

    fn tokens(&self) -> u64 {
        let exports = self.metrics.get_finished_metrics().expect("no export panicked");
        let metrics = exports.iter().flat_map(|export| export.scope_metrics()).flat_map(|scope| scope.metrics());
        let sum = |metric: &Metric| match metric.data() {
            AggregatedMetrics::U64(MetricData::Histogram(tokens)) => tokens.data_points().map(|at| at.sum()).sum(),
            _ => 0,
        };
        metrics.map(sum).sum()
    }

    /// Each histogram of durations, with how many it holds.
    fn durations(&self) -> BTreeMap<String, u64> {
        let (exports, mut counts) = (self.metrics.get_finished_metrics().expect("no export panicked"), BTreeMap::new());
        for metric in exports.iter().flat_map(|export| export.scope_metrics()).flat_map(|scope| scope.metrics()) {
            if let AggregatedMetrics::F64(MetricData::Histogram(times)) = metric.data() {
                *counts.entry(metric.name().to_owned()).or_default() +=
                    times.data_points().map(|at| at.count()).sum::<u64>();
            }
        }
        counts
    }

    /// The attribute's value on each span of this name that has it.
    fn attributes(&self, name: &str, key: &str) -> Vec<String> {
        let spans = self.spans.lock();
        let attributes = spans.iter().filter(|span| span.name == name).flat_map(|span| &span.attributes);
        attributes.filter(|pair| pair.key.as_str() == key).map(|pair| pair.value.to_string()).collect()
    }

    /// Each span as the names from its root down. This checks that they are one trace, with no id twice.
    fn paths(&self) -> Vec<String> {
        let spans = self.spans.lock();
        let ids: HashSet<_> = spans.iter().map(|span| span.span_context.span_id()).collect();
        let traces: HashSet<_> = spans.iter().map(|span| span.span_context.trace_id()).collect();
        assert_eq!((ids.len(), traces.len()), (spans.len(), 1));
        let parent = |span: &&SpanData| {
            let id = Some(span.parent_span_id).filter(|id| *id != SpanId::INVALID)?;
            Some(spans.iter().find(|other| other.span_context.span_id() == id).expect("every parent is exported"))
        };
        let path = |span| {
            let mut names: Vec<_> = std::iter::successors(Some(span), parent).map(|span| &*span.name).collect();
            names.reverse();
            names.join(" > ")
        };
        spans.iter().map(path).collect()
    }

    fn count(&self, path: &str) -> usize {
        self.paths().iter().filter(|other| *other == path).count()
    }
}

const WORKER: &str = "invoke_agent lead > execute_tool worker > invoke_agent worker";

fn team(tool: Tool) -> Agent {
    let worker = ScriptedModel::new().named("p:small").call("look", json!({ "x": "private" })).say("private");
    let lead = ScriptedModel::new().named("p:large").calls([0; 3].map(|_| ("worker", json!({ "task": "private" }))));
    Agent::new("lead", lead.say("private")).delegate(Agent::new("worker", worker).tool(tool))
}

fn look() -> Tool {
    Tool::raw("look", "Looks.", json!({ "type": "object" }), |_, _| async { Err::<String, _>("private".to_owned()) })
}

async fn start(store: &Arc<MemoryStore>, telemetry: &Telemetry, agent: Agent) -> (Runtime, AgentHandle) {
    let runtime = Runtime::builder(store.clone()).hook(telemetry.clone()).build();
    let agent = runtime.spawn(agent).await.expect("the agent is well defined");
    (runtime, agent)
}

async fn stop(runtime: Runtime, telemetry: Telemetry) {
    runtime.shutdown().await;
    assert_eq!(telemetry.sessions_held(), 0);
}

#[tokio::test]
async fn a_run_is_one_trace_across_processes_and_holds_no_content() {
    let (collector, store) = (Collector::new(), Arc::new(MemoryStore::new()));
    let first = collector.telemetry();
    let (runtime, lead) = start(&store, &first, team(look().needs_approval())).await;
    let waiting = lead.session("s").run("private").start().await.unwrap().until_waiting().await.unwrap();
    stop(runtime, first).await;

    let second = collector.telemetry();
    let (runtime, lead) = start(&store, &second, team(look().needs_approval())).await;
    let session = lead.session("s");
    for pending in &waiting.pending {
        session.approve(pending.call).await.unwrap();
    }
    let report = session.resume().await.unwrap().finish_through_approvals().await.unwrap();
    let trace = Trace::of(&session.entries().await.unwrap());
    stop(runtime, second).await;

    assert_eq!(collector.count("invoke_agent lead > chat large"), 2);
    assert_eq!(collector.count(&format!("{WORKER} > chat small")), 6);
    assert_eq!(collector.count(&format!("{WORKER} > execute_tool look > await_approval look")), 3);
    assert_eq!(collector.tokens(), report.usage.total_tokens);
    let spans = collector.spans.lock();
    let exported: HashSet<_> = spans.iter().map(|span| span.span_context.span_id().to_string()).collect();
    assert_eq!(exported, trace.steps().iter().map(|step| step.span.to_string()).collect());
    assert_eq!(spans[0].span_context.trace_id().to_string(), report.trace_id.unwrap().to_string());
    assert!(!format!("{spans:?}").contains("private"));
    let failed = spans.iter().filter(|span| span.status == Status::error("tool_error"));
    assert_eq!(failed.map(|span| &*span.name).collect::<Vec<_>>(), ["execute_tool look"; 3]);
}

#[tokio::test]
async fn content_is_exported_on_request() {
    let collector = Collector::new();
    let telemetry = collector.telemetry().content(true);
    let (runtime, lead) = start(&Arc::default(), &telemetry, team(look())).await;
    lead.run("The question.").await.unwrap();
    stop(runtime, telemetry).await;

    let attribute = |name, key| collector.attributes(name, key).remove(0);
    assert_eq!(attribute("execute_tool look", "gen_ai.tool.call.arguments"), r#"{"x":"private"}"#);
    assert_eq!(attribute("execute_tool look", "gen_ai.tool.call.result"), "private");
    let input: Value = serde_json::from_str(&attribute("invoke_agent lead", "gen_ai.input.messages")).unwrap();
    assert_eq!(input, json!([{ "role": "user", "parts": [{ "type": "text", "content": "The question." }] }]));
    let output: Value = serde_json::from_str(&attribute("chat small", "gen_ai.output.messages")).unwrap();
    assert_eq!(
        (&output[0]["finish_reason"], &output[0]["parts"][0]["arguments"]),
        (&json!("tool_call"), &json!({ "x": "private" }))
    );
    let modes = ["true", "span_only", "span_and_event", "event_only", "no_content", "false"];
    assert_eq!(modes.map(super::conventions::captures_content), [true, true, true, false, false, false]);
}

#[tokio::test]
async fn requests_say_why_they_ended_and_each_kind_of_step_has_its_histogram() {
    let tokens = Tokens { input: 9, cache_write: 7, ..Tokens::default() };
    let model = ScriptedModel::from_fn(move |request| match request.messages.len() {
        1 => Reply { tokens, ..Reply::call("look", json!({})) },
        _ => Reply { tokens, stop: Stop::Refused("No.".into()), ..Reply::say("No.") },
    });
    let collector = Collector::new();
    let telemetry = collector.telemetry();
    let (runtime, lead) =
        start(&Arc::default(), &telemetry, Agent::new("lead", model.named("bedrock:m")).tool(look())).await;
    lead.run("Go.").await.unwrap_err();
    stop(runtime, telemetry).await;

    assert_eq!(
        collector.attributes("chat m", "gen_ai.response.finish_reasons"),
        [r#"["tool_call"]"#, r#"["content_filter"]"#]
    );
    assert_eq!(collector.attributes("chat m", "gen_ai.usage.cache_write.input_tokens"), ["7", "7"]);
    assert_eq!(collector.attributes("chat m", "gen_ai.provider.name"), ["aws.bedrock"; 2]);
    let expected = [("client.operation", 2), ("execute_tool", 1), ("invoke_agent", 1)];
    assert_eq!(collector.durations(), expected.map(|(of, count)| (format!("gen_ai.{of}.duration"), count)).into());
}

#[tokio::test]
async fn a_request_outside_a_turn_is_a_span_with_its_own_time() {
    let body = |_, _| async {
        tokio::time::sleep(Duration::from_millis(5)).await;
        for purpose in ["embeddings", "memory"] {
            meter(purpose, "p:helper", Tokens { input: 11, ..Tokens::default() }, None, Duration::from_millis(3));
        }
        "seen"
    };
    let tool = Tool::raw("look", "Looks.", json!({ "type": "object" }), body);
    let (collector, model) = (Collector::new(), ScriptedModel::new().call("look", json!({})).say("Done."));
    let telemetry = collector.telemetry();
    let (runtime, lead) = start(&Arc::default(), &telemetry, Agent::new("lead", model).tool(tool)).await;
    let report = lead.run("Go.").await.unwrap();
    stop(runtime, telemetry).await;

    assert_eq!(collector.count("invoke_agent lead > embeddings helper"), 1);
    assert_eq!(collector.attributes("embeddings helper", "gen_ai.usage.input_tokens"), ["11"]);
    assert_eq!(collector.attributes("chat helper", "greenroom.request.purpose"), ["memory"]);
    assert_eq!(collector.tokens(), report.usage.total_tokens);
    let span = collector.spans.lock().iter().find(|span| span.name == "chat helper").cloned().unwrap();
    assert_eq!(span.end_time.duration_since(span.start_time).unwrap(), Duration::from_millis(3));
}

#[tokio::test]
async fn a_run_joins_the_hosts_span_and_a_tools_spans_nest_under_its_call() {
    let collector = Collector::new();
    let telemetry = collector.telemetry();
    // While there is only one subscriber, `tracing` asks the thread that first meets a span whether it is wanted.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _scope = tracing::subscriber::set_default(tracing_subscriber::registry().with(telemetry.layer()));
    let body = |_, _| async { async { "seen" }.instrument(tracing::info_span!("query")).await };
    let tool = Tool::raw("look", "Looks.", json!({ "type": "object" }), body);
    let (runtime, lead) = start(&Arc::default(), &telemetry, team(tool)).await;
    lead.run("Go.").into_future().instrument(tracing::info_span!("request")).await.unwrap();
    stop(runtime, telemetry).await;

    assert_eq!(collector.count(&format!("request > {WORKER} > execute_tool look > query")), 3);
    assert!(collector.paths().iter().all(|path| path.starts_with("request") && !path.contains("greenroom.")));
}

#[tokio::test]
async fn a_failed_run_that_is_resumed_stays_in_its_trace() {
    let (collector, is_down) = (Collector::new(), Mutex::new(true));
    let model = ScriptedModel::try_from_fn(move |_| match std::mem::take(&mut *is_down.lock()) {
        true => Err(ModelError::new(ModelErrorKind::Transient, "private")),
        false => Ok(Reply::say("Back.")),
    });
    let telemetry = collector.telemetry();
    let (runtime, lead) = start(&Arc::default(), &telemetry, Agent::new("lead", model)).await;
    lead.session("s").run("Go.").await.unwrap_err();
    lead.session("s").resume().await.unwrap().finish().await.unwrap();
    stop(runtime, telemetry).await;

    let run = "invoke_agent lead";
    assert_eq!(collector.paths(), [&format!("{run} > chat scripted"), run, &format!("{run} > chat scripted"), run]);
    let statuses: Vec<_> = collector.spans.lock().iter().map(|span| span.status.clone()).collect();
    assert_eq!(statuses, [Status::error("provider"), Status::error("provider"), Status::Ok, Status::Ok]);
}

#[tokio::test]
async fn a_cancelled_tree_closes_every_span_before_its_parent() {
    let (collector, (started, mut starts)) = (Collector::new(), tokio::sync::mpsc::unbounded_channel());
    let hang = Tool::raw("look", "Hangs.", json!({ "type": "object" }), move |_, _| {
        started.send(()).unwrap();
        std::future::pending::<String>()
    });
    let telemetry = collector.telemetry();
    let (runtime, lead) = start(&Arc::default(), &telemetry, team(hang.read_only())).await;
    let run = lead.run("Go.").start().await.unwrap();
    for _ in 0..3 {
        starts.recv().await;
    }
    run.cancel().await.unwrap();
    run.until_ended().await.unwrap();
    stop(runtime, telemetry).await;

    assert_eq!(collector.count(&format!("{WORKER} > execute_tool look")), 3);
    let mut closed = HashSet::new();
    for span in collector.spans.lock().iter() {
        assert!(!closed.contains(&span.parent_span_id) && span.status != Status::Unset, "{}", span.name);
        closed.insert(span.span_context.span_id());
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_runs_nor_shutdown() {
    #[derive(Debug)]
    struct Silent;
    impl SpanExporter for Silent {
        async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
            std::future::pending().await
        }
    }
    let telemetry =
        Telemetry::new(SdkTracerProvider::builder().with_batch_exporter(Silent), SdkMeterProvider::builder());
    let (runtime, lead) =
        start(&Arc::default(), &telemetry.flush_timeout(Duration::from_millis(10)), team(look())).await;
    // More spans than the queue holds.
    for _ in 0..200 {
        lead.run("Go.").await.unwrap();
    }
    runtime.shutdown().await;
    assert!(matches!(lead.run("Go.").await, Err(crate::Error::ShutDown)));
}

#[tokio::test(start_paused = true)]
async fn an_exchange_is_one_trace_with_its_messages_and_waits() {
    let collector = Collector::new();
    let telemetry = collector.telemetry();
    let lead = ScriptedModel::new().call("ask_agent", json!({ "to": "fixer", "message": "private" })).say("Done.");
    let fixer = ScriptedModel::new().call("sleep", json!({ "duration": "3d" })).say("Done.");
    let (runtime, lead) = start(&Arc::default(), &telemetry, Agent::new("lead", lead).contact("fixer")).await;
    runtime.spawn(Agent::new("fixer", fixer).tool(crate::tool::sleep())).await.unwrap();
    lead.run("private").await.unwrap();
    stop(runtime, telemetry).await;

    for below in
        ["send_message fixer/main", "wait answer of fixer/main", "invoke_agent fixer > execute_tool sleep > wait sleep"]
    {
        assert_eq!(collector.count(&format!("invoke_agent lead > execute_tool ask_agent > {below}")), 1, "{below}");
    }
    assert_eq!(collector.durations()[super::conventions::TOOL_DURATION], 2);
    assert!(!format!("{:?}", collector.spans.lock()).contains("private"));
}
