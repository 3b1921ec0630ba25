//! Finding steps by any of their words.

use std::collections::{BTreeSet, HashMap};

use super::Step;
use crate::journal::Entry;

/// Looks for text, in any case, in the whole input and output of steps. It is given their journal an entry at a time.
pub(crate) struct StepSearch<'a> {
    wanted: String,
    /// The steps that each position opens or closes.
    places: HashMap<u64, Vec<&'a Step>>,
    found: BTreeSet<usize>,
}

impl<'a> StepSearch<'a> {
    /// `steps` are those of one session.
    pub(crate) fn new(steps: impl IntoIterator<Item = &'a Step>, wanted: &str) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for step in steps {
            [step.opened].into_iter().chain(step.closed).for_each(|place| places.entry(place).or_default().push(step));
        }
        Self { wanted: wanted.to_lowercase(), places, found: BTreeSet::new() }
    }

    pub(crate) fn push(&mut self, entry: &Entry) {
        for step in self.places.remove(&entry.position).unwrap_or_default() {
            let input = (step.opened == entry.position).then(|| step.whole_input(&entry.event)).flatten();
            let output = (step.closed == Some(entry.position)).then(|| step.whole_output(&entry.event)).flatten();
            let mut texts = input.as_deref().into_iter().chain(output.as_deref());
            if texts.any(|text| text.to_lowercase().contains(&self.wanted)) {
                self.found.insert(step.number);
            }
        }
    }

    /// The numbers of the steps that hold the text.
    pub(crate) fn into_found(self) -> BTreeSet<usize> {
        self.found
    }
}
