//! Passages, and the citations of them in an answer, such as `[2]` and `[1, 3]`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::Secret;

/// Reference material for the model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Passage {
    /// Where it is from, such as a path.
    pub source: String,
    /// Where in that source: headings, a line or a page.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The words.
    pub text: String,
    /// Whether it gets a number, by which an answer cites it.
    pub citable: bool,
}

impl Passage {
    /// A passage that answers can cite.
    pub fn new(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { source: source.into(), place: None, text: text.into(), citable: true }
    }

    pub(crate) fn mask(&mut self) {
        [&mut self.source, &mut self.text].into_iter().chain(&mut self.place).for_each(Secret::mask_in_place);
    }

    /// Background that is not cited, such as a memory.
    pub fn background(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self { citable: false, ..Self::new(source, text) }
    }
}

/// A passage under its number. Numbers rise through a session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Source {
    /// The number in `[n]`.
    pub n: usize,
    /// Where the passage is from.
    pub source: String,
    /// Where in that source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
}

/// The passage numbers that `answer` cites. Code, and a number in brackets that is a year, are not citations.
pub(crate) fn cited(answer: &str) -> BTreeSet<usize> {
    let is_year = |n: &usize| (1900..2200).contains(n);
    // Backticks come in pairs and fences in pairs of three, so prose is every other piece.
    let prose = answer.split("```").step_by(2).flat_map(|text| text.split('`').step_by(2));
    let bracketed = prose.flat_map(|text| text.split('[').skip(1)).filter_map(|rest| rest.split_once(']'));
    let lists = bracketed.filter_map(|(inside, _)| {
        inside.split(',').map(|number| number.trim().parse().ok()).collect::<Option<Vec<usize>>>()
    });
    lists.flatten().filter(|n| !is_year(n)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_in_brackets_in_prose_are_citations() {
        let answer = "Yes [1][4], see [2, 3] and [the guide](x) of [2024]. Use `a[7]`:\n```\nb[8]\n```\n[5]";
        assert_eq!(Vec::from_iter(cited(answer)), [1, 2, 3, 4, 5]);
    }
}
