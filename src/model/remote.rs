//! A model behind an HTTP API: the attempts that make up one reply.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use async_trait::async_trait;
use reqwest::Url;

use super::endpoint::ProviderSetup;
use super::fault::Fault;
use super::transport::Transport;
use super::wire::{Decoder, Ending, PartialReply, RequestBody, Target};
use super::{
    Api, Listener, Model, ModelError, ModelErrorKind, ModelInfo, Profile, Reply, Request, SetupError, Stop,
    StructuredOutput,
};
use crate::{Message, Tokens, ToolResult};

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
    url: Url,
    warned_of_cut: AtomicBool,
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
            wire: super::wire::of(setup.api),
            stream: setup.config.stream.unwrap_or(true),
            profile,
        };
        let url = transport.url(&target.wire.path(&target));
        Ok(Self(Arc::new(Remote { info, target, transport, url, warned_of_cut: AtomicBool::new(false) })))
    }

    #[cfg(test)]
    pub(super) fn has_warned_of_cut(&self) -> bool {
        self.0.warned_of_cut.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Model for RemoteModel {
    fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    async fn complete(&self, request: Request<'_>, listener: &dyn Listener) -> Result<Reply, ModelError> {
        let remote = &*self.0;
        let (mut billed, mut retries, mut without_reasoning) = (Reply::default(), 0, false);
        loop {
            let mut fault = match remote.attempt(&request, without_reasoning, listener, &mut billed).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if fault.blames_reasoning && !without_reasoning {
                tracing::warn!(model = %remote.info.id, "earlier reasoning was refused, and is left out from now on");
                listener.retry(&fault.message);
                without_reasoning = true;
                continue;
            }
            if fault.blames_media && request.messages.iter().any(has_media) {
                fault.kind = ModelErrorKind::Media;
            }
            // Boxed, so that the many requests that never fail do not carry room for it.
            let backing_off = Box::pin(remote.transport.back_off(fault, retries, |reason| listener.retry(reason)));
            backing_off.await.map_err(|fault| fault.into_error(&remote.info.id))?;
            retries += 1;
        }
    }
}

impl Remote {
    /// Gets one reply from its start, in several requests if the provider pauses it.
    async fn attempt(
        &self,
        request: &Request<'_>,
        without_reasoning: bool,
        listener: &dyn Listener,
        billed: &mut Reply,
    ) -> Result<Reply, Fault> {
        let mut reply = PartialReply::default();
        let (mut continuations, mut prompt_tokens) = (0, None);
        let stop = loop {
            let RequestBody { bytes, text_bytes } = RequestBody::of(&self.target, request, without_reasoning, &reply);
            let mut incoming = self.transport.post(&self.url, bytes).await?;
            let mut decoder = Decoder::new(self.target.wire, &mut reply, listener);
            while let Some(chunk) = incoming.chunk().await? {
                if decoder.feed(&chunk)?.is_break() {
                    incoming.drain().await;
                    break;
                }
            }
            let ending = decoder.finish()?;
            let tokens = self.tokens(&mut reply, text_bytes);
            prompt_tokens.get_or_insert(tokens.input);
            billed.bill(tokens, self.target.profile.cost(tokens));
            match ending {
                Ending::Stop(stop) => break self.corrected_stop(stop, tokens, request),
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
        })
    }

    /// The tokens of one request. They are estimated if the server reports none, so that limits still bind.
    fn tokens(&self, reply: &mut PartialReply, text_bytes: u64) -> Tokens {
        let tokens = std::mem::take(&mut reply.tokens);
        if tokens == Tokens::default() {
            return Tokens { input: text_bytes.div_ceil(4), output: reply.size().div_ceil(4) as u64, ..tokens };
        }
        // No tokenizer gets 12 bytes of ordinary text into a token.
        let was_cut = text_bytes > 16_000 && (1..text_bytes / 12).contains(&tokens.input);
        if was_cut && !self.warned_of_cut.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                "{} read only {} of about {} prompt tokens, so the server seems to have cut the prompt. Give it a \
                 larger window (Ollama: OLLAMA_CONTEXT_LENGTH), or state its real one as `context_window`",
                self.info.id,
                tokens.input,
                text_bytes / 4,
            );
        }
        tokens
    }

    /// Corrects a stop reason where the counts show that a server used it loosely.
    fn corrected_stop(&self, stop: Stop, tokens: Tokens, request: &Request<'_>) -> Stop {
        let at_limit = self.target.output_limit(request).is_some_and(|limit| tokens.output >= limit);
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

fn has_media(message: &Message) -> bool {
    matches!(message, Message::User(content) | Message::Tool(ToolResult { content, .. }) if !content.media.is_empty())
}
