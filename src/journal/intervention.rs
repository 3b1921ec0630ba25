//! What middleware did.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::types::settings::Settings;
use crate::{CallId, Message};

/// One thing that one middleware did. What it replaced is not kept, since that may be just what had to go.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Intervention {
    /// The middleware's name.
    pub middleware: Arc<str>,
    /// The agent that has it. The runtime's has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<Arc<str>>,
    /// What it acted on.
    pub subject: Subject,
    /// What it did.
    pub action: MiddlewareAction,
    /// The call, if it acted on one or on its result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<CallId>,
}

/// What middleware acts on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, derive_more::Display)]
#[serde(rename_all = "snake_case")]
#[display(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// A request to a model.
    Request,
    /// A model's reply.
    Reply,
    /// A call of a tool or worker.
    Call,
    /// A tool's result.
    Result,
}

/// What middleware does.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MiddlewareAction {
    /// It changed the fields of these names.
    Changed(Vec<Arc<str>>),
    /// It answered in place of the model or tool.
    Answered,
    /// It failed, for this reason, and so blocked its subject.
    Blocked(String),
}

impl Intervention {
    /// Whether it blocked its subject.
    pub fn is_block(&self) -> bool {
        matches!(self.action, MiddlewareAction::Blocked(_))
    }
}

impl fmt::Display for Intervention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { middleware, subject, action, .. } = self;
        match action {
            MiddlewareAction::Changed(fields) => {
                write!(f, "{middleware} changed the {subject}'s {}", fields.join(", "))
            }
            MiddlewareAction::Answered => write!(f, "{middleware} answered the {subject}"),
            MiddlewareAction::Blocked(reason) => write!(f, "{middleware} blocked the {subject}: {reason}"),
        }
    }
}

/// How a session's requests differ from its history and its agent's definition, until the next such entry. The history
/// itself stays as it was, so nothing is edited twice.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RequestEdits {
    /// The [hash](super::Manifest::hash) of the model, instructions and tools that were sent in place of the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<Arc<str>>,
    /// The settings that were sent in place of the agent's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<Settings>,
    /// How many splices of the request before come first. A rule that edits every request thereby stores each edit once.
    pub kept: usize,
    /// The other changes to the messages, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub splices: Vec<Splice>,
    /// Whether earlier replies were made after other words than they now follow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_new_prefix: bool,
}

/// Messages that were sent in place of a stretch of the history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Splice {
    /// The index of the first message that was left out.
    pub from: usize,
    /// The index after the last.
    pub to: usize,
    /// What was sent there.
    pub messages: Vec<Message>,
}

impl RequestEdits {
    /// These edits with what they keep of those `before` written out, or `None` if they change nothing.
    pub(crate) fn following(&self, before: Option<&Self>) -> Option<Self> {
        let kept = before.into_iter().flat_map(|before| &before.splices).take(self.kept);
        let splices = kept.chain(&self.splices).cloned().collect();
        let whole =
            Self { manifest: self.manifest.clone(), settings: self.settings.clone(), splices, ..Self::default() };
        Some(whole).filter(|whole| *whole != Self::default())
    }

    /// The messages that are sent for `history`.
    pub(crate) fn apply(&self, history: &[Message]) -> Vec<Message> {
        let (mut sent, mut next) = (Vec::new(), 0);
        for Splice { from, to, messages } in &self.splices {
            sent.extend(history.iter().take(*from).skip(next).chain(messages).cloned());
            next = *to;
        }
        sent.extend(history.iter().skip(next).cloned());
        sent
    }
}

impl Splice {
    /// The splices that make `sent` of `history`. An edit to one message stays the same splice as the history grows.
    pub(crate) fn between(history: &[Message], mut sent: &[Message]) -> Vec<Self> {
        let (mut splices, mut from) = (Vec::new(), 0);
        while let ([old, later @ ..], [new, more @ ..]) = (&history[from..], sent) {
            let added = more.iter().take(more.len().saturating_sub(later.len())).position(|other| other == old);
            let removed = later.iter().take(later.len().saturating_sub(more.len())).position(|other| other == new);
            let (left_out, put_in) = match (added, removed) {
                _ if old == new => {
                    (from, sent) = (from + 1, more);
                    continue;
                }
                (Some(added), _) => (0, added + 1),
                (_, Some(removed)) => (removed + 1, 0),
                (None, None) => (1, 1),
            };
            splices.push(Self { from, to: from + left_out, messages: sent[..put_in].to_vec() });
            (from, sent) = (from + left_out, &sent[put_in..]);
        }
        let has_rest = from < history.len() || !sent.is_empty();
        splices.extend(has_rest.then(|| Self { from, to: history.len(), messages: sent.to_vec() }));
        splices
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), ..ProptestConfig::default() })]

        #[test]
        fn splices_give_back_what_was_sent(history in "[a-d]{0,9}", sent in "[a-e]{0,9}") {
            let [history, sent] =
                [history, sent].map(|text| Vec::from_iter(text.chars().map(|c| Message::User(c.to_string().into()))));
            let edits = RequestEdits { splices: Splice::between(&history, &sent), ..RequestEdits::default() };
            prop_assert_eq!(edits.apply(&history), sent);
        }
    }
}
