//! The statistics of a report. The case is the unit throughout, since repeats of one case are not independent.

use serde::Serialize;

/// The normal quantile of a two-sided 95% interval.
const Z: f64 = 1.959_963_984_540_054;

/// Wilson's 95% interval for a pass rate that was measured on this many cases. With repeats it errs on the wide side.
pub fn wilson_interval(rate: f64, cases: usize) -> [f64; 2] {
    let n = cases as f64;
    let centre = (n * rate + Z * Z / 2.0) / (n + Z * Z);
    let half = Z * (n * rate * (1.0 - rate) + Z * Z / 4.0).sqrt() / (n + Z * Z);
    [(centre - half).max(0.0), (centre + half).min(1.0)]
}

/// The chance that `k` trials of a case all pass, estimated without bias from `passed` of `trials`. It takes at least
/// `k` trials.
pub fn pass_k(passed: usize, trials: usize, k: usize) -> Option<f64> {
    (k <= trials).then(|| (0..k).map(|drawn| passed.saturating_sub(drawn) as f64 / (trials - drawn) as f64).product())
}

/// How two agents differ on the same cases.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PairedDifference {
    /// How many cases were graded for both.
    pub cases: usize,
    /// On how many the second did better.
    pub better: usize,
    /// On how many it did worse.
    pub worse: usize,
    /// The mean of its pass rates less those of the first, from -1 to 1.
    pub difference: f64,
    /// The 95% interval of that, by Bonett and Price's method.
    pub interval: [f64; 2],
    /// The p-value of the exact two-sided sign test on `better` and `worse`.
    pub p_value: f64,
    /// `false` only if the interval leaves out zero and the p-value is below 0.05.
    pub may_be_chance: bool,
}

impl PairedDifference {
    /// Sums up each case's difference in pass rate, if there is any case.
    pub fn of(differences: &[f64]) -> Option<Self> {
        let (cases, sum) = (Some(differences.len()).filter(|cases| *cases > 0)?, differences.iter().sum::<f64>());
        let better = differences.iter().filter(|difference| **difference > 0.0).count();
        let worse = differences.iter().filter(|difference| **difference < 0.0).count();
        // One made-up case on each side keeps a few cases that all agree from looking like certainty.
        let (n, squares) = (cases as f64 + 2.0, differences.iter().map(|d| d * d).sum::<f64>() + 2.0);
        let (centre, half) = (sum / n, Z * ((squares / n - (sum / n).powi(2)) / n).sqrt());
        let (interval, p_value) = ([(centre - half).max(-1.0), (centre + half).min(1.0)], sign_test(better, worse));
        let may_be_chance = centre.abs() <= half || p_value >= 0.05;
        Some(Self { cases, better, worse, difference: sum / cases as f64, interval, p_value, may_be_chance })
    }
}

fn sign_test(better: usize, worse: usize) -> f64 {
    let n = (better + worse) as f64;
    // In logarithms, since 2 to the power of -n is zero for a large n.
    let (mut log_chance, mut tail) = (-n * std::f64::consts::LN_2, 0.0);
    for k in (0..=better.min(worse)).map(|k| k as f64) {
        tail += log_chance.exp();
        log_chance += ((n - k) / (k + 1.0)).ln();
    }
    f64::min(2.0 * tail, 1.0)
}
