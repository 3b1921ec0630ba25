//! A limit on time that leaves out the time spent waiting for a turn.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use tokio::time::{Instant, sleep};

/// How often a limit that is up looks whether the wait has ended.
const LOOK_AGAIN: Duration = Duration::from_millis(250);

tokio::task_local! {
    static WAITS: Cell<Waits>;
}

#[derive(Clone, Copy, Default)]
struct Waits {
    open: u32,
    /// Since when any has been open.
    since: Option<Instant>,
    past: Duration,
}

impl Waits {
    fn update(opened: i32) -> Self {
        let updated = WAITS.try_with(|waits| {
            let Self { open, since, past } = waits.get();
            let (open, now) = (open.saturating_add_signed(opened), Instant::now());
            let past = past + since.map_or(Duration::ZERO, |since| now - since);
            waits.set(Self { open, since: (open > 0).then_some(now), past });
            waits.get()
        });
        updated.unwrap_or_default()
    }
}

/// The output of `work`, unless it takes longer than `limit` outside of [`waiting_for_turn`].
pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Option<T> {
    let limited = async {
        let (began, mut work, mut pause) = (Instant::now(), pin!(work), limit);
        loop {
            tokio::select! {
                biased;
                output = &mut work => return Some(output),
                () = sleep(pause) => {}
            }
            let waits = Waits::update(0);
            pause = limit.saturating_sub(began.elapsed().saturating_sub(waits.past));
            match (waits.open, pause) {
                (0, Duration::ZERO) => return None,
                (0, _) => {}
                _ => pause = pause.max(LOOK_AGAIN),
            }
        }
    };
    WAITS.scope(Cell::default(), limited).await
}

/// Awaits `wait` with the clock of the nearest limit stopped. The wait needs a bound of its own.
pub(crate) async fn waiting_for_turn<T>(wait: impl Future<Output = T>) -> T {
    struct OpenWait;

    impl Drop for OpenWait {
        fn drop(&mut self) {
            Waits::update(-1);
        }
    }

    Waits::update(1);
    let _open = OpenWait;
    wait.await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_time_outside_a_wait_counts() {
        let seconds = |count| sleep(Duration::from_secs(count));
        let work = |before, after| async move {
            seconds(before).await;
            tokio::join!(waiting_for_turn(seconds(100)), waiting_for_turn(seconds(60)));
            seconds(after).await;
        };
        assert!(within(Duration::from_secs(10), work(4, 5)).await.is_some());
        assert!(within(Duration::from_secs(10), work(4, 7)).await.is_none());
        assert!(within(Duration::MAX, work(4, 7)).await.is_some());
    }
}
