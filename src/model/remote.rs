//! A model behind an HTTP API: the attempts that make up one reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::RwLock;

use super::endpoint::ProviderSetup;
use super::fault::{Fault, Remedy};
use super::quirks::Quirks;
use super::transport::{ModelRoute, Transport};
use super::wire::{self, Decoder, Ending, PartialReply, Target};
use super::{
    Api, Cloud, Listener, Model, ModelError, ModelErrorKind, ModelInfo, Profile, Reply, Request, SetupError, Stop,
    StructuredOutput, cut,
};
use crate::{Message, Part, Tokens, ToolResult};

/// Anthropic needs a limit in every request. Every model can write this much.
const ANTHROPIC_OUTPUT_TOKENS: u64 = 4096;
/// How often a provider may pause one reply and have it carried on.
const MAX_CONTINUATIONS: u32 = 8;
/// The conversation's own fields, which extra body fields cannot replace.
const RESERVED_FIELDS: &[&str] =
    &["model", "messages", "input", "contents", "system", "systemInstruction", "tools", "stream"];

/// A model that a [`Provider`](super::Provider) runs. It is cheap to clone.
#[derive(Clone, derive_more::Debug)]
#[debug("RemoteModel({:?})", _0.info.id)]
pub struct RemoteModel(Arc<Remote>);

struct Remote {
    info: ModelInfo,
    target: Target,
    transport: Arc<Transport>,
    route: ModelRoute,
    quirks: RwLock<Quirks>,
}

impl RemoteModel {
    pub(super) fn new(
        setup: &ProviderSetup,
        transport: Arc<Transport>,
        name: &str,
        mut profile: Profile,
    ) -> Result<Self, SetupError> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        if let Some(field) = RESERVED_FIELDS.iter().find(|field| profile.body.contains_key(**field)) {
            return Err(SetupError::invalid(&setup.name, format_args!("`{field}` cannot be set as a body field")));
        }
        if let Some(fault) = profile.price_fault() {
            return Err(SetupError::invalid(&setup.name, fault));
        }
        if setup.api == Api::Anthropic {
            profile.max_output_tokens.get_or_insert(ANTHROPIC_OUTPUT_TOKENS);
        }
        if cut::never_cuts(transport.host()) {
            profile.cuts_prompts.get_or_insert(false);
        }
        let info = ModelInfo {
            id: format!("{}:{name}", setup.name).into(),
            context_window: profile.context_window,
            max_output_tokens: profile.max_output_tokens,
            priced: profile.price.is_some(),
            schema_excludes_tools: profile.structured_output.unwrap_or_default()
                == StructuredOutput::SchemaWithoutTools,
            price: profile.price,
        };
        let target = Target {
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            id: info.id.clone(),
            name: name.into(),
            wire: wire::of(setup.api),
            stream: setup.config.stream.unwrap_or(true),
            on_vertex: setup.config.cloud == Some(Cloud::Vertex),
            profile,
        };
        let route = transport.route(&target.wire.path(&target), name);
        let quirks = RwLock::new(Quirks::of(&target.profile));
        Ok(Self(Arc::new(Remote { info, target, transport, route, quirks })))
    }
}

#[async_trait]
impl Model for RemoteModel {
    fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        let remote = &*self.0;
        let known = *remote.quirks.read();
        let (mut billed, mut retries, mut quirks) = (Reply::default(), remote.transport.retries(&remote.route), known);
        loop {
            let fault = match remote.attempt(&request, quirks, listener, &mut billed).await {
                Ok(mut reply) => {
                    if quirks.no_tool_choice && request.settings.tool_choice.demand().is_some() {
                        // It was made after words that no later request has.
                        reply.parts.retain(|part| !matches!(part, Part::Reasoning { .. }));
                    }
                    // Only a change that worked is kept.
                    if quirks.lasting() != known {
                        *remote.quirks.write() = quirks.lasting();
                    }
                    return Ok(reply);
                }
                Err(fault) => in_view_of(&request, fault),
            };
            if let Some(next) = quirks.after(&fault, remote.target.output_limit(request.settings)) {
                tracing::info!(model = %remote.info.id, reason = %fault.message, ?next, "writing a request anew");
                listener.retry(&fault.message);
                quirks = next;
                continue;
            }
            // Boxed, so that the many requests that never fail do not carry room for it.
            let backing_off = Box::pin(retries.back_off(fault, |reason| listener.retry(reason)));
            backing_off.await.map_err(|fault| fault.into_error(&remote.info.id))?;
        }
    }
}

impl Remote {
    /// Gets one reply from its start, in several requests if the provider pauses it.
    async fn attempt(
        &self,
        request: &Request<'_>,
        quirks: Quirks,
        listener: &dyn Listener,
        billed: &mut Reply,
    ) -> Result<Reply, Fault> {
        let mut reply = PartialReply::default();
        let (mut continuations, mut prompt_tokens) = (0, None);
        let stop = loop {
            let body = wire::body(&self.target, request, quirks, &reply);
            let mut incoming = self.transport.post(&self.route, body).await?;
            let mut decoder = Decoder::new(self.target.wire, &mut reply, listener);
            while let Some(chunk) = incoming.chunk().await? {
                if decoder.feed(&chunk)?.is_break() {
                    incoming.drain().await;
                    break;
                }
                incoming.check_growth(|| decoder.size())?;
            }
            let ending = decoder.finish()?;
            incoming.mark_answered();
            let tokens = tokens_of(&mut reply, request);
            prompt_tokens.get_or_insert(tokens.input);
            billed.bill(tokens, self.target.profile.cost(tokens));
            match ending {
                Ending::Stop(stop) => break self.corrected_stop(stop, tokens, request, quirks),
                Ending::Invalid(reason) => return Err(Fault::transient(reason)),
                Ending::Paused if continuations < MAX_CONTINUATIONS => continuations += 1,
                Ending::Paused => break Stop::Abnormal(format!("still paused after {continuations} continuations")),
            }
            reply.prepare_continuation();
        };
        Ok(Reply {
            model: self.info.id.clone(),
            parts: reply.into_parts(&self.info.id, stop == Stop::Finished),
            stop,
            tokens: billed.tokens,
            prompt_tokens: prompt_tokens.filter(|prompt| *prompt != billed.tokens.input),
            cost: billed.cost,
            is_local: false,
        })
    }

    /// Corrects a stop reason where the counts show that a server used it loosely.
    fn corrected_stop(&self, stop: Stop, tokens: Tokens, request: &Request<'_>, quirks: Quirks) -> Stop {
        if let Some(window) = cut::window_if_cut(request, tokens.input, &self.target.profile) {
            return Stop::PromptCut { window };
        }
        let limit = self.target.settings(request.settings, quirks).max_output_tokens;
        let at_limit = limit.is_some_and(|limit| tokens.output >= limit);
        let total = tokens.input.saturating_add(tokens.output).saturating_add(2);
        // Local servers report a full window as they do the output limit. Their windows are multiples of 1,024.
        let at_window = self.info.context_window.map_or(total >= 2048 && total % 1024 <= 4, |window| total >= window);
        match stop {
            Stop::Finished if at_limit && self.target.wire.hides_truncation() => Stop::Truncated,
            Stop::Truncated if at_window && !at_limit => Stop::WindowFull,
            stop => stop,
        }
    }
}

/// The tokens of one request. They are estimated if the server reports none, so that limits still bind.
fn tokens_of(reply: &mut PartialReply, request: &Request<'_>) -> Tokens {
    let tokens = std::mem::take(&mut reply.tokens);
    if tokens != Tokens::default() {
        return tokens;
    }
    Tokens { input: cut::text_bytes(request).div_ceil(4), output: reply.size().div_ceil(4) as u64, ..tokens }
}

/// What a fault means, given what the request holds.
fn in_view_of(request: &Request<'_>, mut fault: Fault) -> Fault {
    let has_words_after_results = || {
        request.messages.windows(2).any(|pair| {
            matches!(pair, [Message::Tool(_), Message::User(_)])
                || matches!(pair[1], Message::Tool(_)) && has_media(&pair[1])
        })
    };
    if fault.blames_media && request.messages.iter().any(has_media) {
        fault.kind = ModelErrorKind::Media;
    } else if let Some(rate) = fault.unused_rate.filter(|rate| cut::text_bytes(request) / 2 > *rate) {
        // A request that cannot be that large met another limit, such as that on requests.
        fault.kind = ModelErrorKind::Overflow { window: Some(rate) };
    } else if fault.unexplained && fault.remedy.is_none() && has_words_after_results() {
        // Every chat template refuses this in words of its own.
        fault.remedy = Some(Remedy::AlternateRoles);
    }
    fault
}

fn has_media(message: &Message) -> bool {
    matches!(message, Message::User(content) | Message::Tool(ToolResult { content, .. }) if !content.media.is_empty())
}
