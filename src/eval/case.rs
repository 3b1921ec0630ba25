//! What an agent is asked, and what must be true afterwards.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::trial::{Script, TrialRun};
use crate::machine::SUMMARY_NOTE;
use crate::text::answer_text;
use crate::{Author, BoxError, Content, Cost, Error, Media, Message, Session};

type CheckFn = dyn Fn(Arc<TrialRun>) -> BoxFuture<'static, Result<bool, BoxError>> + Send + Sync;

/// An input with checks. A trial passes if the agent answers and every check holds.
///
/// In JSON it is one line of a [file of cases](super::read_cases), whose keys are named as these methods are.
#[derive(Clone, Default, derive_more::Debug, Serialize, Deserialize)]
#[debug("Case {{ name: {name:?}, input: {input:?}, .. }}")]
#[serde(default, deny_unknown_fields, expecting = "a case, such as {\"input\": \"Hello\"}")]
#[must_use]
pub struct Case {
    #[serde(alias = "id", deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub(super) name: Option<String>,
    #[serde(deserialize_with = "texts")]
    pub(super) input: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attachments: Vec<Media>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<Message>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    answers: Vec<String>,
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    user: Option<String>,

    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) equals: Option<Value>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub(super) contains: Vec<String>,
    #[serde(deserialize_with = "texts", skip_serializing_if = "Vec::is_empty")]
    pub(super) matches: Vec<String>,
    #[serde(deserialize_with = "patterns", skip_serializing_if = "Vec::is_empty")]
    pub(super) never_matches: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) fields: Option<serde_json::Map<String, Value>>,
    #[serde(deserialize_with = "names", skip_serializing_if = "Option::is_none")]
    pub(super) calls: Option<Vec<String>>,
    #[serde(deserialize_with = "names", skip_serializing_if = "Option::is_none")]
    pub(super) never_calls: Option<Vec<String>>,
    #[serde(deserialize_with = "dollars", skip_serializing_if = "Option::is_none")]
    pub(super) max_cost: Option<Cost>,
    #[serde(deserialize_with = "time", serialize_with = "write_time", skip_serializing_if = "Option::is_none")]
    pub(super) max_time: Option<Duration>,
    #[serde(deserialize_with = "text", skip_serializing_if = "Option::is_none")]
    pub(super) judge: Option<String>,
    #[serde(skip)]
    pub(super) checks: Vec<(String, Arc<CheckFn>)>,

    #[serde(skip_serializing_if = "Option::is_none")]
    notes: Option<Value>,
}

impl Case {
    /// A case of one message, with no checks yet.
    pub fn new(input: impl Into<String>) -> Self {
        Self::default().then(input)
    }

    /// The last thing that the person said in `session`, after the conversation that led up to it. The case names
    /// no [user](Self::user), so its trials do not have that person's memories.
    pub async fn of(session: &Session) -> Result<Self, Error> {
        Self::of_history(session, session.history().await?)
    }

    /// The same for the session as a [fork](Session::fork) at `turn` would have it. No fork is stored.
    pub async fn of_turn(session: &Session, turn: usize) -> Result<Self, Error> {
        Self::of_history(session, session.history_after(turn).await?.messages)
    }

    fn of_history(session: &Session, mut history: Vec<Message>) -> Result<Self, Error> {
        let is_person = |message: &Message| matches!(message, Message::User(said) if said.author.is_person());
        let last = history.iter().rposition(is_person).and_then(|index| history.drain(index..).next());
        let Some(Message::User(said)) = last else {
            return Err(Error::InvalidInput(format!("no person has said anything in session {:?}", session.id())));
        };
        // What was looked up for that input is looked up anew. A summary of what came before it stays.
        let is_lookup = |note: &Content| note.author == Author::Runtime && !note.text.starts_with(SUMMARY_NOTE);
        history.pop_if(|last| matches!(last, Message::User(note) if is_lookup(note)));
        Ok(Self { history, attachments: said.media, ..Self::new(&*said.text) })
    }

    /// Names the case in reports. Otherwise it goes by the start of its input.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Adds a message, which is sent once the agent has answered the one before. Checks apply to the last answer.
    pub fn then(mut self, input: impl Into<String>) -> Self {
        self.input.push(input.into());
        self
    }

    /// Adds an image or PDF to the last message.
    pub fn attach(mut self, media: Media) -> Self {
        self.attachments.push(media);
        self
    }

    /// Sets a conversation that has already taken place. The agent sees it, and nothing in it runs.
    pub fn history(self, messages: impl IntoIterator<Item = Message>) -> Self {
        Self { history: messages.into_iter().collect(), ..self }
    }

    /// Sets the answers to the agent's questions and to other calls that wait for a result, in order.
    pub fn answers(self, answers: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { answers: answers.into_iter().map(Into::into).collect(), ..self }
    }

    /// Names the person that the trials work for. They read that person's memories, and are that person's sessions.
    pub fn user(self, user: impl Into<String>) -> Self {
        Self { user: Some(user.into()), ..self }
    }

    /// The answer must be this text, apart from space around it, or this JSON value.
    pub fn equals(self, expected: impl Into<Value>) -> Self {
        Self { equals: Some(expected.into()), ..self }
    }

    /// The answer must contain this text, in the same case.
    pub fn contains(mut self, text: impl Into<String>) -> Self {
        self.contains.push(text.into());
        self
    }

    /// Some part of the answer must match this regular expression.
    pub fn matches(mut self, pattern: impl Into<String>) -> Self {
        self.matches.push(pattern.into());
        self
    }

    /// No part of the answer may match this regular expression.
    pub fn never_matches(mut self, pattern: impl Into<String>) -> Self {
        self.never_matches.push(pattern.into());
        self
    }

    /// The answer must be a JSON object in which this field has this value. In a file, these make up `fields`.
    pub fn field(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.fields.get_or_insert_default().insert(name.into(), value.into());
        self
    }

    /// The [calls that ran](TrialRun::calls) must be just these, in this order. `"..."` stands for any calls, or none.
    pub fn calls(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { calls: Some(tools.into_iter().map(Into::into).collect()), ..self }
    }

    /// No model may ask for any of these tools, even in a call that is refused.
    pub fn never_calls(self, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { never_calls: Some(tools.into_iter().map(Into::into).collect()), ..self }
    }

    /// The trial may cost this much at most. It is not stopped there.
    pub fn max_cost(self, cost: Cost) -> Self {
        Self { max_cost: Some(cost), ..self }
    }

    /// The trial may [work](TrialRun::time) for this long at most. It is not stopped there.
    pub fn max_time(self, time: Duration) -> Self {
        Self { max_time: Some(time), ..self }
    }

    /// The eval's [judge](super::Eval::judge) must find that the trial meets `rubric`. It is asked only if all other
    /// checks hold.
    pub fn judge(self, rubric: impl Into<String>) -> Self {
        Self { judge: Some(rubric.into()), ..self }
    }

    /// What the judge is to look for, if the case needs one.
    pub fn rubric(&self) -> Option<&str> {
        self.judge.as_deref()
    }

    /// `check` must give `true`. If it fails or panics, the trial is an [error](super::TrialStatus::Error).
    pub fn check<F>(
        mut self,
        name: impl Into<String>,
        check: impl Fn(Arc<TrialRun>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<bool, BoxError>> + Send + 'static,
    {
        self.checks.push((name.into(), Arc::new(move |run| check(run).boxed())));
        self
    }

    pub(super) fn script(&self) -> Script<'_> {
        let Self { input, attachments, history, answers, user, .. } = self;
        Script { input, attachments, history, answers, user: user.as_deref() }
    }

    /// Says why the case cannot be used, if it cannot.
    pub(super) fn validate(&self) -> Result<(), String> {
        let has_words = !self.input.is_empty() && self.input.iter().all(|text| !text.trim().is_empty());
        if !has_words && (self.input.len() != 1 || self.attachments.is_empty()) {
            return Err("its `input` is missing or empty".to_owned());
        }
        let compile = |pattern: &String| regex::Regex::new(pattern).map(drop);
        let mut patterns = self.matches.iter().chain(&self.never_matches);
        patterns.try_for_each(compile).map_err(|error| format!("a pattern is not valid: {error}"))
    }
}

fn text<'de, D: Deserializer<'de>>(source: D) -> Result<Option<String>, D::Error> {
    Ok(Option::deserialize(source)?.as_ref().map(answer_text).filter(|text| !text.trim().is_empty()))
}

/// One text or a list of them. Any other value stands for its JSON.
fn texts<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    Ok(match Value::deserialize(source)? {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(answer_text).collect(),
        one => vec![answer_text(&one)],
    })
}

/// Like [`texts`], without empty ones, which would match anything.
fn patterns<'de, D: Deserializer<'de>>(source: D) -> Result<Vec<String>, D::Error> {
    Ok(texts(source)?.into_iter().filter(|pattern| !pattern.is_empty()).collect())
}

/// A list of names, or one text with commas or spaces between them.
fn names<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(match Value::deserialize(source)? {
        Value::Null => None,
        Value::String(text) if text.trim().is_empty() => None,
        // A spreadsheet turns three dots into one character.
        Value::String(text) => {
            Some(text.replace('…', "...").replace([',', ';'], " ").split_whitespace().map(str::to_owned).collect())
        }
        list => Some(Vec::deserialize(list).map_err(D::Error::custom)?),
    })
}

fn dollars<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Cost>, D::Error> {
    let read = |text: String| {
        let amount = text.trim().trim_start_matches('$').parse().ok().filter(|usd: &f64| (0.0..1e9).contains(usd));
        let wrong = || D::Error::custom(format!("`max_cost` is {text:?}; write a number of dollars, such as 0.05"));
        amount.map(Cost::usd).ok_or_else(wrong)
    };
    text(source)?.map(read).transpose()
}

fn time<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    let read = |text: String| {
        let wrong = |_| D::Error::custom(format!("`max_time` is {text:?}; write a time with its unit, such as 30s"));
        humantime::parse_duration(text.trim()).map_err(wrong)
    };
    text(source)?.map(read).transpose()
}

fn write_time<S: Serializer>(time: &Option<Duration>, sink: S) -> Result<S::Ok, S::Error> {
    time.map(|time| humantime::format_duration(time).to_string()).serialize(sink)
}
