//! One request, from what is offered to the verdict on its reply.

use futures::future::BoxFuture;

use super::sizer::tokens_of;
use super::tool_table::ToolTable;
use super::{Turns, answer, compaction};
use crate::journal::{Compaction, TurnRecord};
use crate::machine::{CheckedReply, Input, TurnOrder, Verdict};
use crate::model::{Listener, ModelError, ModelErrorKind, Reply, Request, Stop};
use crate::text::shorten;
use crate::types::secret::{MASK, MASK_IN_CALL};
use crate::util::json_depth::check_nesting;
use crate::{Failure, FailureKind, Message, Part, Secret};

/// How many bytes of a provider's reason for stopping are passed on.
const LONGEST_REASON: usize = 2000;
/// A history of fewer tokens than this is never why a request is too large.
const LEAST_BLAMED: u64 = 1000;

impl Turns {
    /// Gets and judges a reply, or shortens the history if it has to.
    pub(crate) async fn take(&mut self, order: &TurnOrder, listener: &dyn Listener) -> Result<Input, Failure> {
        let table = ToolTable::for_turn(
            &self.scope,
            &self.request,
            &self.model.info().id,
            &mut self.table,
            order,
            &self.context,
        )
        .await?;
        if self.is_too_long(order, &table) {
            // Our own estimate may be too high, but the provider's word is final.
            let is_certain = self.overflowed;
            match Box::pin(self.compact(order, &table)).await? {
                Some(compaction) => return Ok(Input::Compacted(Box::new(compaction))),
                None if is_certain => {
                    let message = "the request does not fit the model's window with its reply, and the history cannot be made shorter";
                    return Err(Failure::new(FailureKind::Context, message));
                }
                None => {}
            }
        }
        let reply = match self.ask(order, &order.history.messages, &table, listener).await {
            Ok(reply) => reply,
            Err(error) => {
                return Ok(match Box::pin(self.make_room(order, &table, error)).await {
                    Ok(compaction) => Input::Compacted(Box::new(compaction)),
                    Err(failure) => Input::Unanswered(table.manifest.clone(), failure),
                });
            }
        };
        let record = Box::new(table.record_of(&reply));
        let mut parts = tidy(reply.parts);

        let fail =
            |kind, message: String| Verdict::Fail(Failure::new(kind, shorten(&Secret::mask(&message), LONGEST_REASON)));
        let is_guarded = self.scope.has_output_guardrails();
        let is_answer = reply.stop == Stop::Finished && Part::calls_of(&parts).next().is_none();
        if is_guarded && !is_answer {
            Box::pin(answer::withhold_if_blocked(&self.scope, &self.context, &mut parts)).await;
        }
        let verdict = match reply.stop {
            Stop::Finished if let Some(demand) = self.unmet_demand(&parts) => {
                parts.clear();
                answer::sent_back(order, "The reply lacks the call that this turn needs.", &demand)
            }
            Stop::Blocked(failure) => Verdict::Fail(*failure),
            Stop::Finished if is_answer => Box::pin(self.judge_answer(&mut parts, order)).await,
            Stop::Finished => Verdict::Calls(self.plan(&mut parts, order, &table).await),
            Stop::WindowFull => return Ok(Input::Compacted(Box::new(self.overflow_after(*record, None)))),
            Stop::PromptCut { window } => {
                listener.retry("the server left out part of the prompt, which is too long for its window");
                return Ok(Input::Compacted(Box::new(self.overflow_after(*record, Some(window)))));
            }
            Stop::Truncated => fail(
                FailureKind::Truncated,
                "the reply was cut off by the output limit; raise max_output_tokens".into(),
            ),
            // The reason may be in the model's own words.
            Stop::Refused(reason)
                if is_guarded && !Box::pin(answer::passes(&self.scope, &self.context, &reason)).await =>
            {
                fail(FailureKind::Refused, "the model refused".into())
            }
            Stop::Refused(reason) => fail(FailureKind::Refused, format!("the model refused: {reason}")),
            Stop::Abnormal(reason) => fail(FailureKind::Provider, format!("the reply ended abnormally: {reason}")),
        };
        let interventions = self.control.get_mut().take().map(|control| control.interventions).unwrap_or_default();
        let (manifest, page) = (table.manifest.clone(), self.page(order));
        Ok(Input::Replied(Box::new(CheckedReply { manifest, record, parts, verdict, interventions, page })))
    }

    async fn ask(
        &self,
        order: &TurnOrder,
        messages: &[Message],
        table: &ToolTable,
        listener: &dyn Listener,
    ) -> Result<Reply, ModelError> {
        let (history, manifest) = (&order.history, &*table.manifest);
        let same_prefix = history.manifest.as_ref() == Some(&manifest.hash);
        let reasoning_from = if same_prefix { history.reasoning_from } else { history.messages.len() };
        // Some servers call no tool once they are given a schema, so it is enforced only when no call is expected.
        let enforce = manifest.tools.is_empty() || order.corrections > 0;
        let output_schema = table.output_schema.as_deref().filter(|schema| enforce && schema["type"] == "object");
        let request = Request {
            system: &manifest.system,
            tools: &manifest.tools,
            messages,
            settings: &self.scope.definition().settings,
            output_schema,
            reasoning_from,
            scratch: Some(&self.scratch),
        };
        if output_schema.is_none() || manifest.tools.is_empty() || !self.trades_tools_for_schema(order) {
            return self.send(request, order, table, listener).await;
        }
        // This request has a prefix of its own, so no reasoning goes into it or is kept from it.
        let request = Request { tools: &[], reasoning_from: history.messages.len(), scratch: None, ..request };
        let mut reply = self.send(request, order, table, listener).await?;
        reply.parts.retain(|part| !matches!(part, Part::Reasoning { .. }));
        Ok(reply)
    }

    fn unmet_demand(&mut self, parts: &[Part]) -> Option<String> {
        self.control.get_mut().as_ref()?.unmet_demand(parts)
    }

    fn send<'a>(
        &'a self,
        request: Request<'a>,
        order: &'a TurnOrder,
        table: &'a ToolTable,
        listener: &'a dyn Listener,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        // Edits that are on record must be taken back, even if their middleware has gone.
        match self.is_intercepted || order.history.edits.is_some() {
            true => Box::pin(self.intercept(request, order, table, listener)),
            false => self.model.complete(request, listener),
        }
    }

    /// Whether a corrected answer is asked for without tools, on a model that takes a schema no other way. A model
    /// that has used none keeps them until its last try, since it may yet need one.
    fn trades_tools_for_schema(&self, order: &TurnOrder) -> bool {
        let has_used_tools = || order.history.messages.iter().any(|message| matches!(message, Message::Tool(_)));
        self.model.info().schema_excludes_tools && (order.corrections >= answer::MOST_CORRECTIONS || has_used_tools())
    }

    /// A history that the provider may accept, where shortening can help with `error`.
    async fn make_room(
        &mut self,
        order: &TurnOrder,
        table: &ToolTable,
        error: ModelError,
    ) -> Result<Compaction, Failure> {
        let (kind, compaction) = match error.kind {
            ModelErrorKind::Overflow { window } => {
                (self.overflowed, self.reported_window) = (true, window);
                (FailureKind::Context, self.compact(order, table).await?)
            }
            ModelErrorKind::Media => (FailureKind::Provider, compaction::with_less_media(&order.history)),
            _ if error.unexplained => match self.ask_without_history(order, table).await {
                Some(reply) => return Ok(self.overflow_after(table.record_of(&reply), None)),
                None => (FailureKind::Provider, None),
            },
            ModelErrorKind::Transient | ModelErrorKind::Permanent => (FailureKind::Provider, None),
        };
        compaction
            .ok_or_else(|| Failure { transient: error.kind == ModelErrorKind::Transient, ..Failure::new(kind, error) })
    }

    /// Tries a large request once with only the run's own input. If that is answered, the history was to blame for a
    /// refusal. If not, no summary would have helped, and the history is left whole.
    async fn ask_without_history(&self, order: &TurnOrder, table: &ToolTable) -> Option<Reply> {
        let history = &order.history;
        let mut input: Vec<_> =
            history.pinned.iter().filter_map(|index| history.messages.get(*index)).cloned().collect();
        let size = |messages: &[Message]| messages.iter().map(tokens_of).sum::<u64>();
        if size(&history.messages) < size(&input) + LEAST_BLAMED {
            return None;
        }
        if input.is_empty() {
            input.push(Message::User("Hello.".into()));
        }
        self.ask(order, &input, table, &()).await.ok().filter(|reply| !reply.is_local)
    }

    /// Records what a discarded reply cost. The history is shortened before the next request.
    fn overflow_after(&mut self, record: TurnRecord, window: Option<u64>) -> Compaction {
        (self.overflowed, self.reported_window) = (true, window);
        Compaction { record: Some(record), ..Compaction::default() }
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
