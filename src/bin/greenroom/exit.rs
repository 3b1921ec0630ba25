//! Exit codes, which are a contract with scripts.

use greenroom::config::ConfigError;
use greenroom::{Error, MediaError, Status};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
    #[cfg_attr(not(unix), expect(dead_code))]
    HungUp = 129,
    Cancelled = 130,
    Terminated = 143,
}

/// A mistake in how the command was used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct UsageError(pub(crate) String);

impl From<&anyhow::Error> for Exit {
    fn from(error: &anyhow::Error) -> Self {
        if is_mistake(error) { Self::Usage } else { Self::Failed }
    }
}

fn is_mistake(error: &anyhow::Error) -> bool {
    let is_bad_request = |error: &Error| {
        matches!(
            error,
            Error::Definition(_)
                | Error::InvalidId(_)
                | Error::InvalidInput(_)
                | Error::InputTooLarge { .. }
                | Error::UnknownSession(_)
                | Error::UnknownAgent(_)
                | Error::UnknownRun(..)
                | Error::NoRun(_)
                | Error::NotPending { .. }
        )
    };
    error.is::<UsageError>()
        || error.is::<MediaError>()
        || error.downcast_ref().is_some_and(ConfigError::is_mistake)
        || error.downcast_ref().is_some_and(is_bad_request)
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Completed => Self::Done,
            Status::Failed | Status::Running => Self::Failed,
            Status::Waiting | Status::Sleeping => Self::Waiting,
            Status::Cancelled => Self::Cancelled,
        }
    }
}

impl From<()> for Exit {
    fn from((): ()) -> Self {
        Self::Done
    }
}
