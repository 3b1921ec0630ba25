//! Joining a tree's small commits before sled gets them, since it pays for each key.

use std::collections::BTreeMap;

use sled::IVec;

use crate::store::support::index::Key;
use crate::store::support::record;

/// sled puts a large page in a file of its own, which it never syncs. Pages of values this small stay in the log.
pub(super) const PIECE: usize = 4096;
pub(super) const JOURNAL: u8 = b'j';
/// A journal key ends in a position, a time and the number of its piece.
const NUMBERS: usize = 8 + 8 + 4;

/// Moves neighbouring commits of one tree under the key of the last, for as long as they fit in one piece.
pub(super) fn join_commits(edits: &mut BTreeMap<Key, Option<IVec>>) {
    let (mut run, mut size, mut tree) = (Vec::new(), 0, None);
    for (key, value) in edits.range_mut(vec![JOURNAL]..vec![JOURNAL + 1]) {
        let owner = key.get(..key.len().saturating_sub(NUMBERS));
        let whole = value.as_ref().map(|piece| piece.len()).filter(|length| *length < PIECE && key.ends_with(&[0; 4]));
        if owner != tree || whole.is_none_or(|length| size + length >= PIECE) {
            join(&mut run);
            (size, tree) = (0, owner);
        }
        if let Some(length) = whole {
            size += length;
            run.push(value);
        }
    }
    join(&mut run);
}

fn join(run: &mut Vec<&mut Option<IVec>>) {
    if let [earlier @ .., last] = run.as_mut_slice()
        && !earlier.is_empty()
    {
        let lists: Vec<_> = earlier.iter_mut().filter_map(|value| value.take()).chain(last.take()).collect();
        **last = Some(record::join(lists.iter().map(AsRef::as_ref)).into());
    }
    run.clear();
}
