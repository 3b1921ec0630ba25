//! Turns that middleware or a choice of tool has a say in. No other turn comes here.

use std::sync::Arc;

use super::Turns;
use super::control::TurnControl;
use super::tool_table::ToolTable;
use crate::journal::{CallOutcome, Manifest, RequestEdits, Splice};
use crate::machine::{Input, ModelHistory, TurnOrder};
use crate::middleware::{CallRequest, MiddlewareChain, ModelRequest};
use crate::model::{Listener, ModelError, Reply, Request, Stop, ToolChoice};
use crate::tool::Arguments;
use crate::util::json_depth::check_nesting;
use crate::util::panic::contain_now;
use crate::{Failure, FailureKind, Message, ToolCall};

impl Turns {
    /// Gets the reply to `request` as middleware leaves it, and has the journal say how it was sent.
    pub(super) async fn intercept(
        &self,
        request: Request<'_>,
        order: &TurnOrder,
        table: &ToolTable,
        listener: &dyn Listener,
    ) -> Result<Reply, ModelError> {
        let mut first = ModelRequest::new(&self.context, "turn", &self.model, request);
        first.turn = Some(order.turns.saturating_sub(order.corrections));
        let (no_chain, unsent) = (MiddlewareChain::default(), first.unsent());
        let chain = MiddlewareChain::of(&self.context).unwrap_or(&no_chain);
        let edited = match async { checked_choice(chain.before_model(self.choose_tool(first, table)?).await?) }.await {
            Ok(edited) => Arc::new(edited),
            Err(failure) => return Ok(Reply { stop: Stop::Blocked(Box::new(failure)), ..unsent }),
        };
        let mut sent =
            Request { scratch: request.scratch, reasoning_from: edited.messages.len(), ..edited.as_request() };
        // A request of other messages only probes the provider, and its reply is not kept.
        if std::ptr::eq(request.messages, &order.history.messages[..]) {
            sent.reasoning_from = self.record_edits(request, &edited, &order.history);
        }
        let names = request.tools.iter().map(|tool| &tool.name);
        let hidden = names.filter(|name| edited.tools.iter().all(|kept| kept.name != **name)).cloned().collect();
        let choice = edited.settings.tool_choice.clone();
        *self.control.lock() = Some(Box::new(TurnControl { choice, hidden, interventions: Vec::new() }));
        chain.answer(&edited, sent, listener).await
    }

    fn choose_tool(&self, mut request: ModelRequest, table: &ToolTable) -> Result<ModelRequest, Failure> {
        let of_run = self.request.options.tool_choice.clone().filter(|_| request.turn == Some(0));
        let of_agent = || self.scope.definition().tool_choice.as_ref().map(|choose| choose(&request));
        let choice = contain_now(|| of_run.or_else(of_agent))
            .map_err(|panic| Failure::new(FailureKind::Definition, format!("the choice of tool panicked: {panic}")))?;
        if self.request.options.without_tools {
            return Ok(request);
        }
        // A selector may have left it out.
        if let Some(ToolChoice::Tool(name)) = &choice
            && request.tools.iter().all(|tool| tool.name != *name)
        {
            request.tools.extend(table.selectable.iter().find(|tool| tool.name == *name).cloned());
        }
        request.settings.tool_choice = choice.unwrap_or_default();
        Ok(request)
    }

    /// Records how `edited` differs from `own`, unless the last request differed in the same way. Gives the index of
    /// its first message whose reasoning still follows the words that it was made after.
    fn record_edits(&self, own: Request<'_>, edited: &ModelRequest, history: &ModelHistory) -> usize {
        let model = &edited.model.info().id;
        let is_own = (&**model, &*edited.system, &*edited.tools) == (self.model_id(), own.system, own.tools);
        let manifest = (!is_own).then(|| {
            let schemas = serde_json::json!(edited.tools).to_string();
            Arc::new(Manifest::new(model.clone(), edited.system.clone(), edited.tools.clone(), &schemas))
        });
        let (nothing, mut splices) = (RequestEdits::default(), Splice::between(own.messages, &edited.messages));
        let last = history.edits.as_deref().unwrap_or(&nothing);
        let earlier = splices.iter().filter(|splice| splice.from < own.reasoning_from);
        let reasoning_from = earlier.fold(own.reasoning_from, |index, splice| {
            (index + splice.messages.len()).saturating_sub(splice.to.min(own.reasoning_from) - splice.from)
        });

        let kept = splices.iter().zip(&last.splices).take_while(|(new, old)| new == old).count();
        splices.drain(..kept);
        let last_reply = own.messages.iter().rposition(|message| matches!(message, Message::Assistant(_)));
        let hash = manifest.as_ref().map(|manifest| manifest.hash.clone());
        let is_new_prefix = hash != last.manifest
            || kept < last.splices.len()
            || splices.first().is_some_and(|splice| Some(splice.from) < last_reply);
        let settings = Some(edited.settings.clone()).filter(|settings| settings != own.settings);
        if is_new_prefix || !splices.is_empty() || settings != last.settings {
            let edits = RequestEdits { manifest: hash, settings, kept, splices, is_new_prefix };
            self.context.record(Input::Edited(Box::new(edits), manifest));
        }
        if is_new_prefix { edited.messages.len() } else { reasoning_from }
    }

    /// The arguments that middleware leaves the call at `index` with, if it changes them. It is given them as `read`,
    /// if they fit their schema.
    pub(super) async fn before_call(
        &self,
        index: u32,
        call: &ToolCall,
        read: Option<Arguments>,
    ) -> Result<Option<Arc<str>>, (CallOutcome, String)> {
        let arguments = read.or_else(|| Arguments::parse(&call.arguments).ok());
        let (Some(chain), Some(arguments)) = (MiddlewareChain::of(&self.context), arguments) else { return Ok(None) };
        let request =
            CallRequest { arguments: (*arguments).clone(), tool: call.name.clone(), run: self.context.clone() };
        let mut log = Vec::new();
        let edited = chain.before_call(request, &mut log).await;
        self.control.lock().get_or_insert_default().interventions.extend(log.into_iter().map(|act| (index, act)));
        let edited = edited.map_err(|failure| (CallOutcome::Blocked, format!("Not run: {failure}")))?.arguments;
        if edited == *arguments {
            return Ok(None);
        }
        // A number that a `Value` cannot hold would come out of the rewrite as another.
        arguments.into_value().and_then(|_| check_nesting(&edited)).map_err(|rule| (CallOutcome::Invalid, rule))?;
        Ok(Some(edited.to_string().into()))
    }
}

fn checked_choice(request: ModelRequest) -> Result<ModelRequest, Failure> {
    let choice = &request.settings.tool_choice;
    if choice.demand().is_none() || request.tools.iter().any(|tool| choice.allows(&tool.name)) {
        return Ok(request);
    }
    let wanted = if let ToolChoice::Tool(name) = choice { format!("the tool {name:?}") } else { "a tool".to_owned() };
    let message = format!("{} must call {wanted}, but is offered none such", request.run().agent());
    Err(Failure::new(FailureKind::Definition, message))
}
