//! Randomness that a simulation can seed. All that a simulated run draws must come from here.

use std::cell::RefCell;

use rand::RngExt;
use rand::rngs::StdRng;

thread_local! {
    static SEEDED: RefCell<Option<StdRng>> = const { RefCell::new(None) };
}

pub(crate) fn random<T>() -> T
where
    rand::distr::StandardUniform: rand::distr::Distribution<T>,
{
    SEEDED.with_borrow_mut(|seeded| seeded.as_mut().map_or_else(rand::random, RngExt::random))
}

/// Between half of `pause` and all of it, so that those who failed together do not all try again together.
pub(crate) fn with_jitter(pause: std::time::Duration) -> std::time::Duration {
    pause.mul_f64(0.5 + random::<f64>() / 2.0)
}

/// Makes this thread's numbers follow from `seed`, or with `None`, unpredictable again.
#[cfg(feature = "simulation")]
pub(crate) fn seed(seed: Option<u64>) {
    SEEDED.set(seed.map(rand::SeedableRng::seed_from_u64));
}
