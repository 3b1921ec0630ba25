//! How a request fails, and how setting up a model does.

use std::fmt;
use std::time::Duration;

use crate::Secret;
use crate::text::shorten;

const MAX_MESSAGE_BYTES: usize = 8192;

/// A request that got no reply.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ModelError {
    /// What can be done about it.
    pub kind: ModelErrorKind,
    /// The cause, in the provider's own words where it gave any.
    pub message: String,
    /// How long the provider asked to be left alone.
    pub retry_after: Option<Duration>,
    /// The provider called the request invalid for a reason that is not known, which may be its size.
    pub unexplained: bool,
}

impl ModelError {
    /// An error, with any secrets in its message masked. A message is cut after 8 KiB.
    pub fn new(kind: ModelErrorKind, message: impl fmt::Display) -> Self {
        let message = shorten(&Secret::mask(&message.to_string()), MAX_MESSAGE_BYTES).into_owned();
        Self { kind, message, retry_after: None, unexplained: false }
    }
}

/// The kinds of [`ModelError`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelErrorKind {
    /// It may pass: an overload, a rate limit, a timeout or a broken stream.
    Transient,
    /// The request is too large for the model, so the history must be shortened.
    Overflow {
        /// The model's window in tokens, if the provider said.
        window: Option<u64>,
    },
    /// The provider cannot take an attachment in the history, so attachments must be dropped.
    Media,
    /// Asking again will not help: a bad key, no credit, or an invalid request.
    Permanent,
}

/// Why a provider or model could not be set up.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// No provider has that name.
    #[error("unknown provider `{name}`: write `provider:model` with one of {}", known.join(", "))]
    UnknownProvider {
        /// The name that was asked for.
        name: String,
        /// The names that there are.
        known: Vec<String>,
    },
    /// The provider's key is not in the environment.
    #[error("provider `{provider}` has no key: set {}", variables.join(" or "))]
    MissingKey {
        /// The provider's name.
        provider: String,
        /// The variables that were tried.
        variables: Vec<String>,
    },
    /// Only a provider was named, and it has no default model.
    #[error("provider `{provider}` has no default model: name one, as in `{provider}:MODEL`")]
    MissingModel {
        /// The provider's name.
        provider: String,
    },
    /// A setting cannot be used.
    #[error("provider `{provider}` cannot be used: {reason}")]
    Invalid {
        /// The provider's name.
        provider: String,
        /// Which setting, and why.
        reason: String,
    },
}

impl SetupError {
    pub(super) fn invalid(provider: &str, reason: impl fmt::Display) -> Self {
        Self::Invalid { provider: provider.into(), reason: reason.to_string() }
    }
}
