//! A conversation, independent of any provider. Messages are cheap to clone.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Media;

/// Text with any attachments: what people and tools say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// The text, which may be empty.
    pub text: Arc<str>,
    /// Images and PDFs. Models see them ahead of the text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
    /// Whose words these are, where they are a [user message](Message::User).
    #[serde(default, skip_serializing_if = "Author::is_person")]
    pub author: Author,
}

/// Who wrote a message that the model gets as input.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Author {
    /// A person, or the host program on their behalf.
    #[default]
    Person,
    /// The runtime, which adds reference material and summaries.
    Runtime,
    /// The agent at this address. The text says so too, since a model sees only that.
    Agent(Arc<str>),
}

impl Author {
    /// Whether it is a person.
    pub fn is_person(&self) -> bool {
        *self == Self::Person
    }
}

impl Content {
    /// Text with these attachments.
    pub fn new(text: impl Into<Arc<str>>, media: Vec<Media>) -> Self {
        Self { text: text.into(), media, author: Author::Person }
    }

    /// Its size in bytes, attachments included.
    pub(crate) fn weight(&self) -> usize {
        self.text.len() + self.media.iter().map(Media::weight).sum::<usize>()
    }

    pub(crate) fn by(self, author: Author) -> Self {
        Self { author, ..self }
    }

    /// Adds an attachment.
    #[must_use]
    pub fn attach(mut self, media: Media) -> Self {
        self.media.push(media);
        self
    }
}

impl<T: AsRef<str>> From<T> for Content {
    fn from(text: T) -> Self {
        Self::new(text.as_ref(), Vec::new())
    }
}

/// One entry of a conversation. Every call in an assistant message is followed by its result, in call order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Message {
    /// Input for the model. Several may follow each other.
    User(Content),
    /// A model's reply. It is never empty.
    Assistant(Arc<[Part]>),
    /// The result of one call.
    Tool(ToolResult),
}

impl Message {
    /// About how many bytes it takes.
    pub(crate) fn weight(&self) -> usize {
        32 + match self {
            Self::User(content) | Self::Tool(ToolResult { content, .. }) => content.weight(),
            Self::Assistant(parts) => Part::weight_of(parts),
        }
    }

    /// Its attachments.
    pub fn media(&self) -> &[Media] {
        match self {
            Self::User(content) | Self::Tool(ToolResult { content, .. }) => &content.media,
            Self::Assistant(_) => &[],
        }
    }

    /// The words of this message, without reasoning or calls.
    pub fn text(&self) -> String {
        match self {
            Self::User(content) | Self::Tool(ToolResult { content, .. }) => content.text.to_string(),
            Self::Assistant(parts) => Part::text_of(parts),
        }
    }
}

/// One piece of a model's reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Words for the reader.
    Text {
        /// The words.
        text: String,
        /// What the provider wants back with them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        echo: Option<Box<Echo>>,
    },
    /// The model's thinking. It goes back only to the provider that made it.
    Reasoning {
        /// The readable part, which may be empty.
        text: String,
        /// What the provider wants back with it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        echo: Option<Box<Echo>>,
    },
    /// A request to use a tool.
    Call(ToolCall),
}

impl Part {
    pub(crate) fn weight_of(parts: &[Self]) -> usize {
        let weight = |part: &Self| match part {
            Self::Text { text, .. } | Self::Reasoning { text, .. } => text.len(),
            Self::Call(call) => 32 + call.arguments.len(),
        };
        parts.iter().map(weight).sum()
    }

    /// Plain words.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), echo: None }
    }

    /// The words of a reply, joined.
    pub fn text_of(parts: &[Self]) -> String {
        parts.iter().filter_map(|part| if let Self::Text { text, .. } = part { Some(&**text) } else { None }).collect()
    }

    /// The words of a reply without what the model marked as commentary on its own work, unless that is all.
    pub(crate) fn answer_of(parts: &[Self]) -> String {
        let is_aside =
            |part: &&Self| matches!(part, Self::Text { echo: Some(echo), .. } if echo.data["phase"] == "commentary");
        let answer = Self::text_of(&parts.iter().filter(|part| !is_aside(part)).cloned().collect::<Vec<_>>());
        if answer.trim().is_empty() { Self::text_of(parts) } else { answer }
    }

    /// The calls of a reply, in order.
    pub fn calls_of(parts: &[Self]) -> impl Iterator<Item = &ToolCall> {
        parts.iter().filter_map(|part| if let Self::Call(call) = part { Some(call) } else { None })
    }
}

/// Opaque state, such as a signature, that must return to its provider exactly as it came.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Echo {
    /// Who made it. No other provider is sent it.
    pub provider: Arc<str>,
    /// The state, in a shape that only that provider's adapter reads.
    pub data: Value,
}

/// A model's request to use a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The provider's id. The runtime replaces one that is empty or already in the history.
    pub id: Arc<str>,
    /// The tool's name as the model wrote it.
    pub name: Arc<str>,
    /// The arguments as the model wrote them, which need not be valid JSON.
    pub arguments: Arc<str>,
    /// What the provider wants back with the call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub echo: Option<Box<Echo>>,
}

/// What the model is told about one call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The [`ToolCall::id`] that this answers.
    pub id: Arc<str>,
    /// The tool's name.
    pub name: Arc<str>,
    /// The result, or what went wrong.
    pub content: Content,
    /// Whether the call did not succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_error: bool,
}
