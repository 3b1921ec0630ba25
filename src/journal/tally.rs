//! A running count of a tree's model requests.

use serde::{Deserialize, Serialize};

use super::TurnRecord;
use crate::{Cost, Timestamp, Tokens};

const MOST_RECENT: usize = 5;

/// The answered model requests of a session and its workers, over all its runs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RequestTally {
    /// How many there were.
    pub count: u64,
    /// How many read from a cache.
    pub cache_reads: u64,
    /// How many wrote to one.
    pub cache_writes: u64,
    /// Their tokens.
    pub tokens: Tokens,
    /// The last five.
    pub recent: Vec<RecentRequest>,
    known_cost: Cost,
    unpriced: u64,
    /// The number of the root's last turn among the requests, or 0.
    last_turn: u64,
    /// That turn's input and output together.
    last_turn_tokens: u64,
}

/// One of a tally's latest requests.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecentRequest {
    /// When it was answered.
    pub at: Timestamp,
    /// What it used.
    pub tokens: Tokens,
}

impl RequestTally {
    pub(super) fn add(&mut self, at: Timestamp, record: &TurnRecord, is_roots_turn: bool) {
        self.count += 1;
        self.cache_reads += u64::from(record.tokens.cached > 0);
        self.cache_writes += u64::from(record.tokens.cache_write > 0);
        self.tokens = combined(self.tokens, record.tokens, u64::saturating_add);
        self.known_cost = self.known_cost + record.cost.unwrap_or_default();
        self.unpriced += u64::from(record.cost.is_none());
        self.keep_recent(MOST_RECENT - 1);
        self.recent.push(RecentRequest { at, tokens: record.tokens });
        if is_roots_turn {
            self.last_turn = self.count;
            self.last_turn_tokens = record.tokens.input.saturating_add(record.tokens.output);
        }
    }

    /// Only the requests that came after `earlier`, which is a tally of the same session.
    #[must_use]
    pub fn since(mut self, earlier: &Self) -> Self {
        self.count = self.count.saturating_sub(earlier.count);
        self.cache_reads = self.cache_reads.saturating_sub(earlier.cache_reads);
        self.cache_writes = self.cache_writes.saturating_sub(earlier.cache_writes);
        self.tokens = combined(self.tokens, earlier.tokens, u64::saturating_sub);
        self.known_cost = self.known_cost.saturating_sub(earlier.known_cost);
        self.unpriced = self.unpriced.saturating_sub(earlier.unpriced);
        self.last_turn = self.last_turn.saturating_sub(earlier.count);
        self.keep_recent(usize::try_from(self.count).unwrap_or(MOST_RECENT));
        self
    }

    /// What they cost, unless the price of one is unknown.
    pub fn cost(&self) -> Option<Cost> {
        (self.unpriced == 0).then_some(self.known_cost)
    }

    /// The input and output of the root's last turn, which is how much of its window is in use.
    pub fn context_tokens(&self) -> u64 {
        if self.last_turn == 0 { 0 } else { self.last_turn_tokens }
    }

    fn keep_recent(&mut self, most: usize) {
        self.recent.drain(..self.recent.len().saturating_sub(most));
    }
}

fn combined(a: Tokens, b: Tokens, by: fn(u64, u64) -> u64) -> Tokens {
    Tokens {
        input: by(a.input, b.input),
        cached: by(a.cached, b.cached),
        cache_write: by(a.cache_write, b.cache_write),
        output: by(a.output, b.output),
        reasoning: by(a.reasoning, b.reasoning),
    }
}
