//! Values that are checked as they are read.

use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::process::Command;
use crate::util::fs::path::resolve;
use crate::{OnFailure, Retry};

/// A length of time above zero.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Time(pub(super) Duration);

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        // Longer ones overflow when they are added to a clock.
        const CENTURY: Duration = Duration::from_secs(100 * 366 * 24 * 3600);
        let time = written.as_str().and_then(|text| humantime::parse_duration(text).ok());
        let time = time.filter(|time| !time.is_zero() && *time <= CENTURY).map(Self);
        time.ok_or_else(|| format!(r#"{written} is not a length of time such as "500ms", "30s", "5m" or "30d""#))
    }
}

/// A finite number of zero or more.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Amount(pub(super) f64);

impl TryFrom<f64> for Amount {
    type Error = String;

    fn try_from(number: f64) -> Result<Self, String> {
        let is_amount = number.is_finite() && number >= 0.0;
        is_amount.then_some(Self(number)).ok_or_else(|| format!("{number} is not a number of zero or more"))
    }
}

/// What becomes of a run that fails: an action, alone or in a table with how it is tried again.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct FailurePolicy(pub(super) OnFailure);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct FailureTable {
    action: String,
    attempts: Option<NonZeroU32>,
    first_pause: Option<Time>,
    longest_pause: Option<Time>,
}

impl TryFrom<Value> for FailurePolicy {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        const ATTEMPTS: u32 = 3;
        let table = if written.is_object() { written } else { serde_json::json!({ "action": written }) };
        let FailureTable { action, attempts, first_pause, longest_pause } =
            FailureTable::deserialize(table).map_err(|error| error.to_string())?;
        let is_bare = attempts.is_none() && first_pause.is_none() && longest_pause.is_none();
        let usual = Retry::attempts(attempts.map_or(ATTEMPTS, NonZeroU32::get));
        let first = first_pause.map_or(usual.pause(1), |time| time.0);
        let retry = usual.backoff(first, longest_pause.map_or(usual.pause(u32::MAX).max(first), |time| time.0));
        Ok(Self(match action.as_str() {
            "retry" => OnFailure::Retry(retry),
            "restart" => OnFailure::Restart(retry),
            "report" | "escalate" if !is_bare => return Err(format!("{action:?} tries nothing again; give it alone")),
            "report" => OnFailure::Report,
            "escalate" => OnFailure::Escalate,
            _ => return Err(format!(r#"{action:?} is not "report", "escalate", "retry" or "restart""#)),
        }))
    }
}

/// A program and its arguments.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub(super) struct Argv(Vec<String>);

impl TryFrom<Value> for Argv {
    type Error = &'static str;

    fn try_from(written: Value) -> Result<Self, Self::Error> {
        let words = Vec::<String>::deserialize(written).ok();
        let words = words.filter(|words| words.first().is_some_and(|program| !program.is_empty()));
        words.map(Self).ok_or(r#"a command is a list of a program and its arguments, such as ["cargo", "test"]"#)
    }
}

impl Argv {
    /// The words, with a program that is given by a relative path found from `folder`.
    pub(super) fn words(&self, folder: &Path) -> Vec<String> {
        let mut words = self.0.clone();
        let is_path = |program: &&mut String| program.contains(std::path::is_separator) && !program.starts_with('$');
        if let Some(program) = words.first_mut().filter(is_path) {
            *program = resolve(folder, &*program).to_string_lossy().into_owned();
        }
        words
    }

    pub(super) fn command(&self, folder: &Path, workspace: &Path) -> Command {
        Command::new(self.words(folder)).dir(workspace)
    }
}
