//! One memory.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::knowledge::collection::content_hash;
use crate::knowledge::error::{KnowledgeError, Result};
use crate::{Secret, Timestamp};

pub(super) const LONGEST_FACT: usize = 2000;
pub(super) const DEFAULT_IMPORTANCE: f32 = 0.5;
const HALF_LIFE_HOURS: f32 = 72.0;

/// One thing that is remembered.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fact {
    /// Derived from the words, whatever their case, spacing and closing punctuation.
    pub id: String,
    /// The words.
    pub content: String,
    /// From 0 to 1.
    pub importance: f32,
    /// When it was last stated.
    pub stated_at: Timestamp,
    /// When it stopped being true. It is then kept, but never recalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retired_at: Option<Timestamp>,
    /// The id of the fact that took its place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced_by: Option<String>,
}

impl Fact {
    pub(super) fn new(content: &str, importance: f32) -> Result<Self> {
        let content = Secret::mask(content.trim()).into_owned();
        if content.is_empty() || content.len() > LONGEST_FACT {
            return Err(KnowledgeError::Refused(format!(
                "a memory takes 1 to {LONGEST_FACT} bytes; state one short fact"
            )));
        }
        let importance = if importance.is_nan() { DEFAULT_IMPORTANCE } else { importance.clamp(0.0, 1.0) };
        let stated_at = Timestamp::now();
        Ok(Self { id: Self::id_of(&content), content, importance, stated_at, retired_at: None, replaced_by: None })
    }

    pub(super) fn id_of(content: &str) -> String {
        let words = content.to_lowercase().split_whitespace().join(" ");
        content_hash(words.trim_end_matches(['.', '!', '。']).as_bytes())
    }

    /// Recency, which halves every three days, plus importance.
    pub(super) fn weight(&self, now: Timestamp) -> f32 {
        0.5_f32.powf(now.since(self.stated_at).as_secs_f32() / 3600.0 / HALF_LIFE_HOURS) + self.importance
    }
}
