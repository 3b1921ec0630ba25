//! The work of one turn: what the model is offered, the request, and the verdict on its reply.
//!
//! This is where user code runs. What it finds goes to the machine as an [`Input`].

mod answer;
mod compaction;
mod planning;
mod prepare;
mod sizing;
mod tool_table;

use std::sync::Arc;

pub(crate) use answer::judge_workflow_answer;
pub(crate) use planning::parse_arguments;
pub(crate) use prepare::prepare;
pub(crate) use tool_table::{all_tools, find_tool};

use self::sizing::Sizer;
use self::tool_table::ToolTable;
use crate::agent::AgentScope;
use crate::journal::{Compaction, RunRequest, TurnRecord};
use crate::machine::{Ask, CheckedReply, Input, Verdict};
use crate::model::{Listener, Model, ModelError, ModelErrorKind, Reply, Request, Scratch, Stop};
use crate::tool::{Host, Schema};
use crate::util::json_depth::check_nesting;
use crate::{Failure, FailureKind, Message, Part, Secret};

/// Takes the turns of one run, and keeps what they can reuse.
pub(crate) struct Turns {
    scope: AgentScope,
    request: Arc<RunRequest>,
    model: Arc<dyn Model>,
    schema: Option<Arc<Schema>>,
    table: Option<Arc<ToolTable>>,
    sizer: Sizer,
    scratch: Scratch,
    /// The manifest, history epoch and `reasoning_from` that the scratch was filled under.
    scratch_key: Option<(Arc<str>, u32, usize)>,
    /// Whether the provider has said that the history, as it is, does not fit.
    overflowed: bool,
    empty_summaries: u32,
}

impl Turns {
    pub(crate) fn new(scope: AgentScope, request: Arc<RunRequest>, model: Arc<dyn Model>) -> Result<Self, Failure> {
        Ok(Self {
            schema: answer::output_schema(&scope, &request)?,
            scope,
            request,
            model,
            table: None,
            sizer: Sizer::default(),
            scratch: Scratch::default(),
            scratch_key: None,
            overflowed: false,
            empty_summaries: 0,
        })
    }

    pub(crate) fn model_id(&self) -> &str {
        &self.model.info().id
    }

    /// Gets and judges a reply, or shortens the history if it has to.
    pub(crate) async fn take(&mut self, ask: &Ask, host: &dyn Host, listener: &dyn Listener) -> Result<Input, Failure> {
        let table = self.table(ask, host).await?;
        if self.is_too_long(ask, &table) {
            // Our own estimate may be too high, but the provider's word is final.
            let is_certain = self.overflowed;
            match Box::pin(self.compact(ask, &table, None)).await? {
                Some(compaction) => return Ok(Input::Compacted(Box::new(compaction))),
                None if is_certain => {
                    let message = "the reply filled the model's window, and the history cannot be made shorter";
                    return Err(Failure::new(FailureKind::Context, message));
                }
                None => {}
            }
        }
        let reply = match self.ask(ask, &table, listener).await {
            Ok(reply) => reply,
            Err(error) => {
                return Ok(match Box::pin(self.make_room(ask, &table, error)).await {
                    Ok(compaction) => Input::Compacted(Box::new(compaction)),
                    Err(failure) => Input::Unanswered(table.manifest.clone(), failure),
                });
            }
        };
        let record = record_of(&reply, &table);
        let mut parts = tidy(reply.parts);
        let fail = |kind, message: String| Verdict::Fail(Failure::new(kind, message));
        let verdict = match reply.stop {
            Stop::Finished if Part::calls_of(&parts).next().is_some() => {
                Verdict::Calls(self.plan(&parts, ask, &table).await)
            }
            Stop::Finished => Box::pin(self.judge_answer(&mut parts, ask)).await,
            Stop::WindowFull => {
                self.overflowed = true;
                return Ok(Input::Compacted(Box::new(Compaction { record: Some(record), ..Compaction::default() })));
            }
            Stop::Truncated => fail(
                FailureKind::Truncated,
                "the reply was cut off by the output limit; raise max_output_tokens".into(),
            ),
            Stop::Refused(reason) => fail(FailureKind::Refused, format!("the model refused: {reason}")),
            Stop::Abnormal(reason) => fail(FailureKind::Provider, format!("the reply ended abnormally: {reason}")),
        };
        let (manifest, record, page) = (table.manifest.clone(), Box::new(record), self.page(ask));
        Ok(Input::Replied(Box::new(CheckedReply { manifest, record, parts, verdict, page })))
    }

    async fn ask(&mut self, ask: &Ask, table: &ToolTable, listener: &dyn Listener) -> Result<Reply, ModelError> {
        let (history, manifest) = (&ask.history, &*table.manifest);
        let same_prefix = history.manifest.as_ref() == Some(&manifest.hash);
        let reasoning_from = if same_prefix { history.reasoning_from } else { history.messages.len() };
        let key = Some((manifest.hash.clone(), history.epoch, reasoning_from));
        if self.scratch_key != key {
            (self.scratch, self.scratch_key) = (Scratch::default(), key);
        }
        // Some servers call no tool once they are given a schema, so it is enforced only when no call is expected.
        let enforce = manifest.tools.is_empty() || ask.corrections > 0;
        let output_schema = table.output_schema.as_deref().filter(|schema| enforce && schema["type"] == "object");
        let request = Request {
            system: &manifest.system,
            tools: &manifest.tools,
            messages: &history.messages,
            settings: &self.scope.definition().settings,
            output_schema,
            reasoning_from,
            scratch: Some(&self.scratch),
        };
        if output_schema.is_none() || manifest.tools.is_empty() || !self.trades_tools_for_schema(ask) {
            return self.model.complete(request, listener).await;
        }
        // This request has a prefix of its own, so no reasoning goes into it or is kept from it.
        let request = Request { tools: &[], reasoning_from: history.messages.len(), scratch: None, ..request };
        let mut reply = self.model.complete(request, listener).await?;
        reply.parts.retain(|part| !matches!(part, Part::Reasoning { .. }));
        Ok(reply)
    }

    /// Whether a corrected answer is asked for without tools, on a model that takes a schema no other way. A model
    /// that has used none keeps them until its last try, since it may yet need one.
    fn trades_tools_for_schema(&self, ask: &Ask) -> bool {
        let has_used_tools = || ask.history.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        self.model.info().schema_excludes_tools && (ask.corrections >= answer::MOST_CORRECTIONS || has_used_tools())
    }

    /// A history that the provider may accept, where shortening can help with `error`.
    async fn make_room(&mut self, ask: &Ask, table: &ToolTable, error: ModelError) -> Result<Compaction, Failure> {
        let (kind, compaction) = match error.kind {
            ModelErrorKind::Overflow { window } => {
                self.overflowed = true;
                (FailureKind::Context, self.compact(ask, table, window).await?)
            }
            ModelErrorKind::Media => (FailureKind::Provider, compaction::without_media(&ask.history)),
            ModelErrorKind::Transient | ModelErrorKind::Permanent => (FailureKind::Provider, None),
        };
        compaction.ok_or_else(|| Failure::new(kind, error))
    }
}

fn record_of(reply: &Reply, table: &ToolTable) -> TurnRecord {
    TurnRecord {
        model: reply.model.clone(),
        manifest: table.manifest.hash.clone(),
        tokens: reply.tokens,
        prompt_tokens: reply.prompt_tokens,
        cost: reply.cost,
    }
}

/// Masks secrets, and drops what cannot be stored or sent back.
fn tidy(mut parts: Vec<Part>) -> Vec<Part> {
    parts.retain(|part| !matches!(part, Part::Text { text, echo: None } if text.trim().is_empty()));
    for part in &mut parts {
        let echo = match part {
            Part::Text { text, echo } | Part::Reasoning { text, echo } => {
                Secret::mask_in_place(text);
                echo
            }
            Part::Call(call) => {
                Secret::mask_in_place(&mut call.arguments);
                &mut call.echo
            }
        };
        echo.take_if(|echo| check_nesting(&echo.data).is_err());
    }
    parts
}
