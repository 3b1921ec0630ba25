//! One request, from what is offered to the verdict on its reply.

use super::tool_table::ToolTable;
use super::{Turns, answer, compaction};
use crate::journal::Compaction;
use crate::machine::{Ask, CheckedReply, Input, Verdict};
use crate::model::{Listener, ModelError, ModelErrorKind, Reply, Request, Scratch, Stop};
use crate::tool::Host;
use crate::types::secret::{MASK, MASK_IN_CALL};
use crate::util::json_depth::check_nesting;
use crate::{Failure, FailureKind, Message, Part, Secret};

impl Turns {
    /// Gets and judges a reply, or shortens the history if it has to.
    pub(crate) async fn take(&mut self, ask: &Ask, host: &dyn Host, listener: &dyn Listener) -> Result<Input, Failure> {
        let table =
            ToolTable::for_turn(&self.scope, &self.request, &self.model.info().id, &mut self.table, ask, host).await?;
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
        let record = table.record_of(&reply);
        let mut parts = tidy(reply.parts);
        let fail = |kind, message: String| Verdict::Fail(Failure::new(kind, message));
        let verdict = match reply.stop {
            Stop::Finished if Part::calls_of(&parts).next().is_some() => {
                Verdict::Calls(self.plan(&mut parts, ask, &table).await)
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

/// Masks secrets, and drops what cannot be stored or sent back.
fn tidy(mut parts: Vec<Part>) -> Vec<Part> {
    parts.retain(|part| !matches!(part, Part::Text { text, echo: None } if text.trim().is_empty()));
    for part in &mut parts {
        let echo = match part {
            Part::Text { text, echo } | Part::Reasoning { text, echo } => {
                Secret::mask_reply(text, MASK);
                echo
            }
            Part::Call(call) => {
                Secret::mask_reply(&mut call.arguments, MASK_IN_CALL);
                &mut call.echo
            }
        };
        echo.take_if(|echo| check_nesting(&echo.data).is_err());
    }
    parts
}
