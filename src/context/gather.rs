//! Asking every source at once, and fitting what they find to a budget.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::{ContextSource, Lookup};
use crate::journal::Retrieval;
use crate::text::estimate_tokens;
use crate::util::panic::contain_within;
use crate::{Passage, Secret};

const SOURCE_TIMEOUT: Duration = Duration::from_secs(30);
/// Comparing passages is quadratic, so only this many of each source's are looked at.
const MOST_PER_SOURCE: usize = 200;
/// What a passage's number, punctuation and line breaks take in a prompt.
const FRAME_TOKENS: u64 = 8;
/// A passage cut shorter than this says too little to be worth its place.
const SHORTEST_EXCERPT: u64 = 32;
/// Two passages are the same when they share this much of their wording.
const SAME_WORDING: f64 = 0.9;

/// Asks all `sources` together, and returns the passages that fit `budget_tokens` with a record of each lookup.
///
/// A source that fails, panics or takes over 30 seconds is recorded and left out. Near-duplicates are dropped. Sources
/// get equal shares of the budget, and what one leaves goes to the others. The passages come source by source, best
/// first. Tokens are estimated, and include each passage's source and place.
pub(crate) async fn gather(
    sources: &[Arc<dyn ContextSource>],
    query: &Lookup,
    budget_tokens: u64,
) -> (Vec<Passage>, Vec<Retrieval>) {
    let lookups = join_all(sources.iter().map(|source| look_up(&**source, query))).await;
    let (found, retrievals) = lookups.into_iter().unzip();
    (fit(found, budget_tokens), retrievals)
}

async fn look_up(source: &dyn ContextSource, query: &Lookup) -> (Vec<Passage>, Retrieval) {
    let started = Instant::now();
    let (mut passages, error) = match contain_within(SOURCE_TIMEOUT, source.search(query)).await {
        Ok(Ok(passages)) => (passages, None),
        Ok(Err(error)) => (Vec::new(), Some(error.to_string())),
        Err(why) => (Vec::new(), Some(format!("it {why}"))),
    };
    let error = error.map(|error| Secret::mask(&error).into_owned());
    passages.retain(|passage| !passage.text.trim().is_empty());
    let micros = u64::try_from(started.elapsed().as_micros()).unwrap_or(u64::MAX);
    let retrieval = Retrieval { source: source.name().to_owned(), hits: passages.len(), micros, error };
    passages.truncate(MOST_PER_SOURCE);
    for passage in &mut passages {
        passage.citable &= source.is_cited();
    }
    (passages, retrieval)
}

/// One source's claim on the budget.
struct Share {
    waiting: VecDeque<Passage>,
    taken: Vec<Passage>,
    spent: u64,
}

fn fit(found: Vec<Vec<Passage>>, budget: u64) -> Vec<Passage> {
    let mut shares: Vec<_> =
        found.into_iter().map(|passages| Share { waiting: passages.into(), taken: Vec::new(), spent: 0 }).collect();
    let mut seen: Vec<WordPairs> = Vec::new();
    let mut left = budget;
    // The source that would have the least after its next passage goes next, so a long passage cannot crowd out
    // another source's short ones.
    let after_next = |share: &Share| share.waiting.front().map(|next| share.spent + cost(next));
    while let Some(share) = shares.iter_mut().filter(|share| !share.waiting.is_empty()).min_by_key(|s| after_next(s)) {
        let Some(mut passage) = share.waiting.pop_front() else { break };
        if cost(&passage) > left && !(share.taken.is_empty() && cut_to(&mut passage, left)) {
            continue;
        }
        let wording = WordPairs::of(&passage.text);
        if seen.iter().any(|other| other.resembles(&wording)) {
            continue;
        }
        seen.push(wording);
        left -= cost(&passage);
        share.spent += cost(&passage);
        share.taken.push(passage);
    }
    shares.into_iter().flat_map(|share| share.taken).collect()
}

fn cost(passage: &Passage) -> u64 {
    let place = passage.place.as_deref().map_or(0, estimate_tokens);
    FRAME_TOKENS + estimate_tokens(&passage.source) + place + estimate_tokens(&passage.text)
}

/// Shortens a passage until it costs at most `tokens`, unless too little of it would be left.
fn cut_to(passage: &mut Passage, tokens: u64) -> bool {
    let room = tokens.saturating_sub(cost(passage) - estimate_tokens(&passage.text));
    if room < SHORTEST_EXCERPT {
        return false;
    }
    // Counted in quarters of a token, with one token kept for the ellipsis.
    let mut quarters = 0;
    let end = passage.text.find(|c: char| {
        quarters += if c.is_ascii() { 1 } else { 4 };
        quarters > (room - 1) * 4
    });
    passage.text.truncate(end.unwrap_or(passage.text.len()));
    passage.text.push('…');
    true
}

/// A text's pairs of adjacent words, whatever their case and punctuation.
struct WordPairs {
    pairs: HashSet<u64>,
    /// Texts that differ only in a figure disagree, and the model must see both.
    figures: Vec<String>,
}

impl WordPairs {
    fn of(text: &str) -> Self {
        let text = text.to_lowercase();
        let words: Vec<_> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let hash = |words: &[&str]| BuildHasherDefault::<DefaultHasher>::new().hash_one(words);
        let pairs = if words.len() < 2 { [hash(&[text.trim()])].into() } else { words.windows(2).map(hash).collect() };
        let figures = words.iter().filter(|word| word.contains(char::is_numeric)).map(|&word| word.to_owned());
        Self { pairs, figures: figures.collect() }
    }

    fn resembles(&self, other: &Self) -> bool {
        if self.figures != other.figures {
            return false;
        }
        let shared = self.pairs.intersection(&other.pairs).count();
        shared as f64 >= SAME_WORDING * (self.pairs.len() + other.pairs.len() - shared) as f64
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::context::from_fn;

    fn slow(name: &'static str, seconds: u64) -> Arc<dyn ContextSource> {
        Arc::new(from_fn(name, move |_| async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(vec![Passage::new(name, name)])
        }))
    }

    fn numbered(source: &str, count: usize, bytes: usize) -> Vec<Passage> {
        (0..count).map(|n| Passage::new(source, format!("{source}{n:03} {}", "x".repeat(bytes)))).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn sources_are_asked_together_and_a_bad_one_is_only_recorded() {
        let broken = Arc::new(from_fn("broken", async |_| Err("no disk".into())));
        let wild = Arc::new(from_fn("wild", async |_| panic!("on purpose")));
        let sources = [slow("a", 20), broken, slow("stuck", 999), wild, slow("b", 20)];
        let started = Instant::now();
        let (passages, lookups) = gather(&sources, &Lookup::new("q"), 1000).await;
        assert_eq!(started.elapsed(), SOURCE_TIMEOUT);
        assert_eq!(passages, [Passage::new("a", "a"), Passage::new("b", "b")]);
        let errors: Vec<_> = lookups.iter().map(|lookup| lookup.error.as_deref()).collect();
        assert_eq!(
            errors,
            [None, Some("no disk"), Some("it timed out after 30s"), Some("it panicked: on purpose"), None]
        );
    }

    #[test]
    fn near_duplicates_go_but_a_different_figure_stays() {
        let policy = "Customers who send a parcel back in its box, with the receipt and every part that came with it, \
                      get their money back on the card that they paid with after";
        let texts = [
            format!("{policy} 14 days."),
            format!("{} 14 days, always", policy.to_uppercase()),
            format!("{policy} 30 days."),
        ];
        let kept = fit(texts.iter().map(|text| vec![Passage::new("s", text)]).collect(), 1000);
        assert_eq!(kept, [Passage::new("s", &texts[0]), Passage::new("s", &texts[2])]);
    }

    #[test]
    fn sources_share_equally_and_lend_what_they_leave() {
        let kept = fit(vec![numbered("a", 50, 159), numbered("b", 50, 159), numbered("c", 2, 159)], 1000);
        let count = |source| kept.iter().filter(|passage| passage.source == source).count();
        assert_eq!([count("a"), count("b"), count("c")], [9, 9, 2]);
    }

    #[test]
    fn a_passage_larger_than_the_budget_is_cut_and_crowds_out_nothing() {
        let kept = fit(vec![numbered("a", 1, 100_000), numbered("b", 2, 159)], 500);
        assert_eq!(kept.iter().map(cost).collect::<Vec<_>>(), [400, 50, 50]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_budget_is_never_passed(
            texts in prop::collection::vec(prop::collection::vec("[a-z é東]{1,400}", 0..5), 0..4),
            budget in 0..900_u64,
        ) {
            let found = texts.iter().map(|texts| texts.iter().map(|text| Passage::new("docs/a.md", text)).collect());
            let kept = fit(found.collect(), budget);
            let shown: String = kept.iter().map(|passage| format!("[100] {}\n{}\n\n", passage.source, passage.text)).collect();
            prop_assert!(estimate_tokens(&shown) <= budget);
        }
    }
}
