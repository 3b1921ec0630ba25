//! BM25 over any database that can list the chunks holding a token.
//!
//! A database's own ranking reads every matching row, which for a sentence of common words is most of them. Here a
//! token is a term with a rough count (once, twice, or more), so the lists of holders alone give a close estimate, and
//! only the best few hundred chunks are read and scored exactly. Statistics are the collection's own.

use super::{Chunk, Match, keep_best, terms};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// The counts that tokens tell apart. The last stands for any higher one.
const COUNTS: usize = 3;
/// How many more chunks are scored exactly than are asked for.
const MARGIN: usize = 300;

/// A chunk's terms as they are stored: sorted, with repeats, between spaces.
pub(super) fn stored_terms(chunk: &Chunk) -> String {
    let mut terms = terms::of_document(&chunk.searched());
    terms.sort_unstable();
    terms.join(" ")
}

/// How many terms were stored.
pub(super) fn length(stored: &str) -> i64 {
    stored.split_ascii_whitespace().count() as i64
}

/// The tokens under which a chunk with these stored terms is listed.
pub(super) fn tokens(stored: &str) -> Vec<String> {
    let terms: Vec<_> = stored.split_ascii_whitespace().collect();
    terms.chunk_by(|a, b| a == b).map(|same| token(same[0], same.len().min(COUNTS))).collect()
}

fn token(term: &str, count: usize) -> String {
    format!("{term}{count}")
}

/// One keyword search. Call `tokens`, `shortlist` and `rank`, in that order.
pub(super) struct Search {
    terms: Vec<String>,
    rarity: Vec<f32>,
    average_length: f32,
    limit: usize,
}

impl Search {
    pub(super) fn new(query: &str, limit: usize) -> Self {
        let mut terms = terms::of_query(query);
        terms.sort_unstable();
        Self { terms, rarity: Vec::new(), average_length: 1.0, limit }
    }

    /// The tokens to look up.
    pub(super) fn tokens(&self) -> Vec<String> {
        self.terms.iter().flat_map(|term| (1..=COUNTS).map(|count| token(term, count))).collect()
    }

    /// The chunks worth reading, given each token's holders and the collection's totals of chunks and terms.
    pub(super) fn shortlist(&mut self, holders: &[Vec<i64>], chunks: i64, terms: i64) -> Vec<i64> {
        self.average_length = terms as f32 / chunks.max(1) as f32;
        let mut parts = Vec::with_capacity(holders.iter().map(Vec::len).sum());
        for by_count in holders.chunks(COUNTS) {
            let holding = by_count.iter().map(Vec::len).sum::<usize>() as f32;
            let rarity = ((chunks as f32 - holding + 0.5) / (holding + 0.5)).ln_1p();
            self.rarity.push(rarity);
            for (ids, count) in by_count.iter().zip(1..) {
                let estimate = rarity * saturated(count, 1.0);
                parts.extend(ids.iter().map(|&id| (estimate, id)));
            }
        }
        // The lists come sorted, and a stable sort merges such runs.
        parts.sort_by_key(|&(_, id)| id);
        let total = |parts: &[(f32, i64)]| (parts.iter().map(|part| part.0).sum::<f32>(), parts[0].1);
        let mut estimates: Vec<_> = parts.chunk_by(|a, b| a.1 == b.1).map(total).collect();
        keep_best(&mut estimates, self.limit.saturating_add(MARGIN), |&estimate| estimate);
        estimates.into_iter().map(|(_, id)| id).collect()
    }

    /// The best of the shortlisted chunks, each given with its stored terms.
    pub(super) fn rank(&self, shortlist: Vec<(Match, String)>) -> Vec<Match> {
        let mut matches: Vec<_> =
            shortlist.into_iter().map(|(found, stored)| Match { score: self.score(&stored), ..found }).collect();
        keep_best(&mut matches, self.limit, |found| (found.score, found.id));
        matches
    }

    fn score(&self, stored: &str) -> f32 {
        let held: Vec<_> = stored.split_ascii_whitespace().collect();
        let length = held.len() as f32 / self.average_length;
        let count =
            |term: &str| held[held.partition_point(|&held| held < term)..].partition_point(|&held| held == term);
        self.terms.iter().zip(&self.rarity).map(|(term, rarity)| rarity * saturated(count(term), length)).sum()
    }
}

/// What `count` uses of a term are worth in a chunk of `length` times the average.
fn saturated(count: usize, length: f32) -> f32 {
    count as f32 * (K1 + 1.0) / (count as f32 + K1 * (1.0 - B + B * length))
}
