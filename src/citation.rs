//! Finding citations such as `[2]` and `[1, 3]` in an answer.

use std::collections::BTreeSet;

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
