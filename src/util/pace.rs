//! Doing something at once while it is rare, and at a steady rate while it is not.

use std::time::Duration;

use tokio::time::{Instant, sleep};

const GAP: Duration = Duration::from_millis(50);
const BURST: u32 = 40;

/// Allows a burst, and then one turn every 50 ms.
#[derive(Default)]
pub(crate) struct Pace {
    /// When the turns taken so far would have ended at the steady rate.
    paid_until: Option<Instant>,
}

impl Pace {
    pub(crate) async fn wait(&mut self) {
        let now = Instant::now();
        let paid_until = *self.paid_until.insert(self.paid_until.map_or(now, |until| until.max(now)) + GAP);
        if let Some(ahead) = (paid_until - now).checked_sub(GAP * BURST) {
            sleep(ahead).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_passes_at_once_and_the_rest_at_the_steady_rate() {
        let (mut pace, began) = (Pace::default(), Instant::now());
        for (turns, gaps) in [(BURST, 0), (10, 10)] {
            for _ in 0..turns {
                pace.wait().await;
            }
            assert_eq!(began.elapsed(), GAP * gaps);
        }
    }
}
