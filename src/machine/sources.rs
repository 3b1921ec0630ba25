//! Keeping a citation tied to its source as text passes between sessions, each of which numbers passages in its own way.
//!
//! Text is read only when deciding. The journal records the outcome, so a fold does not depend on how citations are found.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde_json::Value;

use super::TreeState;
use super::history::MOST_SOURCES;
use crate::types::citation::{Citation, citations};
use crate::util::json_text::tokens;
use crate::{Content, MemberId, Source};

impl TreeState {
    fn sources_of(&self, id: MemberId) -> &[Source] {
        self.history(id).map_or(&[], |history| &history.sources)
    }

    /// The sources that `answer` cites, if session `id` has any.
    pub(super) fn cited_by(&self, id: MemberId, answer: &Value) -> Option<Box<[Source]>> {
        let sources = Some(self.sources_of(id)).filter(|sources| !sources.is_empty())?;
        Some(cited(&crate::text::answer_text(answer), sources).cloned().collect())
    }

    /// Renumbers the citations in `content`, which session `from` wrote, for session `to`. Returns their sources under
    /// the new numbers.
    pub(super) fn pass_on(&self, content: &mut Content, from: MemberId, to: MemberId) -> Vec<Source> {
        let (theirs, ours) = (self.sources_of(from), self.sources_of(to));
        let mut taken: BTreeSet<_> = ours.iter().map(|source| source.n).collect();
        // Once a session has forgotten sources, a gap is no sign that a number was never used.
        let lowest_free = if ours.len() < MOST_SOURCES { 0 } else { taken.last().copied().unwrap_or(0) };
        let mut renumbered = BTreeMap::new();
        for source in cited(&content.text, theirs) {
            let same = ours.iter().filter(|known| (&known.source, &known.place) == (&source.source, &source.place));
            let n = match same.map(|known| known.n).min_by_key(|n| *n != source.n) {
                Some(n) => n,
                None if source.n > lowest_free && !taken.contains(&source.n) => source.n,
                None => taken.last().unwrap_or(&0) + 1,
            };
            taken.insert(n);
            renumbered.insert(source.n, Source { n, ..source.clone() });
        }
        if renumbered.iter().any(|(n, source)| *n != source.n) {
            content.text = rewrite(&content.text, theirs, |n| renumbered.get(&n).map_or(n, |source| source.n)).into();
        }
        let by_number: BTreeMap<_, _> = renumbered.into_values().map(|source| (source.n, source)).collect();
        by_number.into_values().collect()
    }
}

fn cited<'a>(text: &str, sources: &'a [Source]) -> impl Iterator<Item = &'a Source> + use<'a> {
    let mut numbers = BTreeSet::new();
    if !sources.is_empty() {
        rewrite(text, sources, |n| {
            numbers.insert(n);
            n
        });
    }
    sources.iter().filter(move |source| numbers.contains(&source.n))
}

/// `text` with `change` applied to each cited number. In JSON only strings cite, since `[1, 2]` is then a list.
fn rewrite(text: &str, sources: &[Source], mut change: impl FnMut(usize) -> usize) -> String {
    let known: Vec<_> = sources.iter().map(|source| source.n).collect();
    let mut in_prose = |prose: &str| {
        let (mut rewritten, mut done) = (String::new(), 0);
        for Citation { span, numbers } in citations(prose, &known) {
            let changed: Vec<_> = numbers.iter().map(|n| change(*n)).collect();
            if changed != numbers {
                rewritten += &format!("{}{changed:?}", &prose[done..span.start]);
                done = span.end;
            }
        }
        rewritten + &prose[done..]
    };
    if !text.starts_with(['{', '[']) || serde_json::from_str::<IgnoredAny>(text).is_err() {
        return in_prose(text);
    }
    let words = |token: &str| token.contains(['[', '【']).then(|| serde_json::from_str::<String>(token).ok()).flatten();
    let in_json =
        |token: &str| words(token).map_or_else(|| token.to_owned(), |words| Value::from(in_prose(&words)).to_string());
    tokens(text).map(|(_, token)| token).map(in_json).collect()
}
