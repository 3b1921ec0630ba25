//! What a call can ask to wait for.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use crate::Timestamp;

/// Parks a call: it has no actor and takes no capacity until a message or its deadline ends the wait. A tool returns
/// this in place of a result, and what ends the wait is then the call's result.
#[derive(Debug, Clone, PartialEq)]
#[must_use]
pub struct Wait {
    pub(super) on: WaitOn,
    pub(super) deadline: Option<Deadline>,
    pub(super) state: Option<Arc<Value>>,
    pub(super) is_repeatable: bool,
    pub(super) tells_of_cancel: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum WaitOn {
    Time,
    Signal(Arc<str>),
    Result { request: String, schema: Option<Arc<Value>>, approvers: Vec<Arc<str>> },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Deadline {
    After(Duration),
    At(Timestamp),
}

impl Deadline {
    pub(super) fn resolve(self, now: Timestamp) -> Timestamp {
        match self {
            Self::After(duration) => now + duration,
            Self::At(time) => time,
        }
    }
}

impl Wait {
    fn on(on: WaitOn) -> Self {
        Self { on, deadline: None, state: None, is_repeatable: false, tells_of_cancel: false }
    }

    /// Waits this long.
    pub fn sleep(duration: Duration) -> Self {
        Self::on(WaitOn::Time).timeout(duration)
    }

    /// Waits until this time.
    pub fn until(time: Timestamp) -> Self {
        Self { deadline: Some(Deadline::At(time)), ..Self::on(WaitOn::Time) }
    }

    /// Waits for the session's next [signal](crate::Session::signal) of this name, which may have come already.
    pub fn signal(name: impl Into<Arc<str>>) -> Self {
        Self::on(WaitOn::Signal(name.into().trim().into()))
    }

    /// Waits until a person or another system [supplies the result](crate::Session::answer). They are shown `request`.
    pub fn result(request: impl Into<String>) -> Self {
        let request = crate::Secret::mask(&request.into()).into_owned();
        Self::on(WaitOn::Result { request, schema: None, approvers: Vec::new() })
    }

    /// Refuses a [result](Self::result) that does not match this JSON Schema.
    pub fn schema(mut self, expected: Value) -> Self {
        if let WaitOn::Result { schema, .. } = &mut self.on {
            *schema = Some(Arc::new(expected));
        }
        self
    }

    /// Gives up after this long. Without it, a signal or a result is waited for without end.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { deadline: Some(Deadline::After(timeout)), ..self }
    }

    /// Runs the tool again when the wait ends, with `state` in its [context](crate::tool::Context::resumed). The state
    /// is stored in the journal.
    pub fn then_resume(self, state: Value) -> Self {
        Self { state: Some(Arc::new(state)), ..self }
    }

    /// Like [`then_resume`](Self::then_resume), for a tool that then only looks how its job is going. That is safe to
    /// repeat after a crash, even if starting the job was a write.
    pub fn then_poll(self, state: Value) -> Self {
        Self { is_repeatable: true, ..self.then_resume(state) }
    }

    /// Gives a wait for a result this timeout, unless it has its own.
    pub(crate) fn or_expire(mut self, timeout: Option<Duration>) -> Self {
        let is_for_result = matches!(self.on, WaitOn::Result { .. });
        self.deadline = self.deadline.or(timeout.filter(|_| is_for_result).map(Deadline::After));
        self
    }

    /// Has a wait for a result take it from these roles, in place of the session's owner.
    pub(crate) fn answered_by(mut self, roles: &[Arc<str>]) -> Self {
        if let WaitOn::Result { approvers, .. } = &mut self.on {
            *approvers = roles.to_vec();
        }
        self
    }

    /// Says whether its tool wants to be told if the call is cancelled.
    pub(crate) fn telling_of_cancel(self, tells_of_cancel: bool) -> Self {
        Self { tells_of_cancel, ..self }
    }

    pub(crate) fn is_sleep(&self) -> bool {
        matches!(self.on, WaitOn::Time)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let schema = if let WaitOn::Result { schema, .. } = &self.on { schema.as_ref() } else { None };
        self.state.iter().chain(schema).try_for_each(|value| crate::util::json_depth::check_nesting(value))
    }
}
