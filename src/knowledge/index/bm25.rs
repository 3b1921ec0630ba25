//! BM25 over any database that can list the chunks holding a token.
//!
//! A database's own ranking reads every matching row, which for a sentence of common words is most of them. Here a
//! token is a term with a rough count (once, twice, or more), so the posting lists alone give a close estimate, and
//! only the best few hundred chunks are read and scored exactly. In a large collection the longest lists, which say the
//! least, are left out of the estimate. Statistics are the collection's own.

use itertools::Itertools;

use super::{Chunk, Match, best, best_by, terms};

const K1: f32 = 1.2;
const B: f32 = 0.75;
/// The counts that tokens tell apart. The last stands for any higher one.
const COUNTS: usize = 3;
/// How many more chunks are scored exactly than are asked for.
const MARGIN: usize = 300;
/// How many postings go into the estimate.
const MOST_POSTINGS: usize = 40_000;

/// A chunk's terms as they are stored: sorted, with repeats, between spaces.
pub(super) fn stored_terms(chunk: &Chunk) -> String {
    terms::of_document(&chunk.search_text()).into_iter().sorted_unstable().join(" ")
}

/// How many terms were stored.
pub(super) fn length(stored: &str) -> i64 {
    stored.split_ascii_whitespace().count() as i64
}

/// The tokens under which a chunk with these stored terms is listed.
pub(super) fn tokens(stored: &str) -> Vec<String> {
    stored.split_ascii_whitespace().dedup_with_count().map(|(count, term)| token(term, count.min(COUNTS))).collect()
}

fn token(term: &str, count: usize) -> String {
    format!("{term}{count}")
}

/// One keyword search. Call `tokens`, `choose`, `shortlist` and `rank`, in that order.
pub(super) struct Search {
    terms: Vec<String>,
    idf: Vec<f32>,
    /// The weight of each chosen token.
    weight: Vec<f32>,
    average_length: f32,
    limit: usize,
}

impl Search {
    pub(super) fn new(query: &str, limit: usize) -> Self {
        let terms = terms::of_query(query).into_iter().sorted_unstable().collect();
        Self { terms, idf: Vec::new(), weight: Vec::new(), average_length: 1.0, limit }
    }

    /// The tokens to look up.
    pub(super) fn tokens(&self) -> Vec<String> {
        self.terms.iter().flat_map(|term| (1..=COUNTS).map(|count| token(term, count))).collect()
    }

    /// The positions of the tokens whose postings are wanted, given how many each has, and the collection's totals of
    /// chunks and terms.
    pub(super) fn choose(&mut self, frequencies: &[usize], chunks: i64, terms: i64) -> Vec<usize> {
        self.average_length = terms as f32 / chunks.max(1) as f32;
        let idf = |frequency: f32| ((chunks as f32 - frequency + 0.5) / (frequency + 0.5)).ln_1p();
        self.idf = frequencies.chunks(COUNTS).map(|by_count| idf(by_count.iter().sum::<usize>() as f32)).collect();
        let weight = |token: usize| self.idf[token / COUNTS] * saturated(token % COUNTS + 1, 1.0);

        let mut chosen: Vec<_> = (0..frequencies.len()).filter(|&token| frequencies[token] > 0).collect();
        chosen.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
        let mut taken = 0;
        chosen.retain(|&token| {
            let wanted = taken < self.limit.saturating_add(MARGIN) || taken + frequencies[token] <= MOST_POSTINGS;
            taken += if wanted { frequencies[token] } else { 0 };
            wanted
        });
        self.weight = chosen.iter().map(|&token| weight(token)).collect();
        chosen
    }

    /// The chunks worth reading, given the postings of each chosen token.
    pub(super) fn shortlist(&self, postings: Vec<Vec<i64>>) -> Vec<i64> {
        let mut parts = Vec::with_capacity(postings.iter().map(Vec::len).sum());
        for (ids, &weight) in postings.into_iter().zip(&self.weight) {
            parts.extend(ids.into_iter().map(|id| (weight, id)));
        }
        // The lists come sorted, and a stable sort merges such runs.
        parts.sort_by_key(|&(_, id)| id);
        let total = |parts: &[(f32, i64)]| (parts.iter().map(|part| part.0).sum::<f32>(), parts[0].1);
        let estimates =
            best_by(parts.chunk_by(|a, b| a.1 == b.1).map(total), self.limit.saturating_add(MARGIN), |&e| e);
        estimates.into_iter().map(|(_, id)| id).collect()
    }

    /// The best of the shortlisted chunks, each given with its stored terms.
    pub(super) fn rank(&self, shortlist: Vec<(Match, String)>) -> Vec<Match> {
        best(shortlist.into_iter().map(|(found, stored)| Match { score: self.score(&stored), ..found }), self.limit)
    }

    fn score(&self, stored: &str) -> f32 {
        let held: Vec<_> = stored.split_ascii_whitespace().collect();
        let length = held.len() as f32 / self.average_length;
        let count =
            |term: &str| held[held.partition_point(|&held| held < term)..].partition_point(|&held| held == term);
        self.terms.iter().zip(&self.idf).map(|(term, idf)| idf * saturated(count(term), length)).sum()
    }
}

/// What `count` uses of a term are worth in a chunk of `length` times the average.
fn saturated(count: usize, length: f32) -> f32 {
    count as f32 * (K1 + 1.0) / (count as f32 + K1 * (1.0 - B + B * length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_very_common_token_is_read_only_when_the_others_find_too_little() {
        let choose = |frequencies: [usize; 6]| Search::new("flow wing", 5).choose(&frequencies, 100_000, 1_000_000);
        assert_eq!(choose([50_000, 9000, 0, 700, 20, 0]), [4, 3, 1]);
        assert_eq!(choose([50_000, 0, 0, 2, 0, 0]), [3, 0]);
    }
}
