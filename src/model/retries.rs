//! Decides whether a failed request is sent again, and when.

use std::collections::BTreeSet;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::ModelErrorKind;
use super::fault::{Fault, Shortage};
use super::limiter::Limiter;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(8);
/// When a provider asks for a longer wait than this, the caller is better served by an error or a fallback.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// The attempts of all sessions on one model, which tell a queue from an outage.
#[derive(Default)]
pub(super) struct Traffic(Mutex<TrafficCounts>);

#[derive(Default)]
struct TrafficCounts {
    started: u64,
    in_flight: BTreeSet<u64>,
    answered: u64,
}

impl Traffic {
    pub(super) fn start(&self) -> InFlight<'_> {
        let mut counts = self.0.lock();
        let number = counts.started;
        counts.started += 1;
        counts.in_flight.insert(number);
        InFlight { traffic: self, number, answered: false }
    }

    fn answered(&self) -> u64 {
        self.0.lock().answered
    }

    /// Whether more than `seen` attempts have been answered, by the time that those now in flight have ended.
    async fn moves_on_from(&self, seen: u64) -> bool {
        let started = self.0.lock().started;
        let is_open = || self.0.lock().in_flight.first().is_some_and(|oldest| *oldest < started);
        while is_open() && self.answered() == seen {
            sleep(LOOK_EVERY).await;
        }
        self.answered() > seen
    }
}

/// One attempt, for as long as it lasts.
pub(super) struct InFlight<'a> {
    traffic: &'a Traffic,
    number: u64,
    pub(super) answered: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut counts = self.traffic.0.lock();
        counts.in_flight.remove(&self.number);
        counts.answered += u64::from(self.answered);
    }
}

/// The failed attempts of one request.
pub(super) struct Retries<'a> {
    limiter: &'a Limiter,
    traffic: &'a Traffic,
    max_retries: u32,
    attempts: u32,
    /// Those that failed for another reason than a shortage.
    failures: u32,
    /// Those that met a shortage since any other request was last answered.
    shortages: u32,
    answered: u64,
}

impl<'a> Retries<'a> {
    pub(super) fn new(limiter: &'a Limiter, traffic: &'a Traffic, max_retries: u32) -> Self {
        Self { limiter, traffic, max_retries, attempts: 0, failures: 0, shortages: 0, answered: traffic.answered() }
    }

    /// Waits before another attempt, or hands `fault` back if there should be none.
    ///
    /// A shortage costs no retry while other requests get through: this one is only waiting its turn.
    pub(super) async fn back_off(&mut self, fault: Fault, announce: impl FnOnce(&str)) -> Result<(), Fault> {
        if fault.kind != ModelErrorKind::Transient {
            return Err(fault);
        }
        self.attempts += 1;
        let retries = self.failures + self.shortages;
        let backoff = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(retries)).min(LONGEST_BACKOFF);
        let wait = fault.wait.unwrap_or_else(|| backoff.mul_f64(1.0 - 0.25 * rand::random::<f64>()));
        let resume = Instant::now() + wait.min(LONGEST_WAIT);
        if fault.shortage == Some(Shortage::Rate) && wait <= LONGEST_WAIT {
            self.limiter.pause(wait);
        }
        let is_last = retries >= self.max_retries;
        let is_queued = fault.shortage.is_some()
            && (self.traffic.answered() > self.answered || is_last && self.traffic.moves_on_from(self.answered).await);
        self.answered = self.traffic.answered();
        match fault.shortage {
            _ if is_queued => self.shortages = 0,
            _ if wait > LONGEST_WAIT => {
                return Err(fault.with_note(format_args!("it asks for a wait of {} s", wait.as_secs())));
            }
            _ if is_last && self.attempts == 1 => return Err(fault),
            _ if is_last => return Err(fault.with_note(format_args!("tried {} times", self.attempts))),
            Some(_) => self.shortages += 1,
            None => self.failures += 1,
        }
        tracing::debug!(reason = %fault.message, ?wait, "retrying a request to a provider");
        announce(&fault.message);
        sleep_until(resume).await;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn short_of(shortage: Shortage, seconds: u64) -> Fault {
        Fault { shortage: Some(shortage), wait: Some(Duration::from_secs(seconds)), ..Fault::transient("busy") }
    }

    fn answer(mut attempt: InFlight<'_>) {
        attempt.answered = true;
    }

    #[tokio::test(start_paused = true)]
    async fn a_shortage_costs_no_retry_while_others_get_through() {
        for (shortage, seconds) in [(Shortage::Rate, 1), (Shortage::Descriptors, 1), (Shortage::Rate, 3600)] {
            let (limiter, traffic, start) = (Limiter::new(None), Traffic::default(), Instant::now());
            let mut retries = Retries::new(&limiter, &traffic, 0);
            for _ in 0..20 {
                answer(traffic.start());
                retries.back_off(short_of(shortage, seconds), |_| {}).await.unwrap();
            }
            assert_eq!(start.elapsed().as_secs(), 20 * seconds.min(120));
            retries.back_off(short_of(shortage, seconds), |_| {}).await.unwrap_err();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn any_other_fault_costs_one_whoever_gets_through() {
        let (limiter, traffic) = (Limiter::new(None), Traffic::default());
        let mut retries = Retries::new(&limiter, &traffic, 1);
        for goes_on in [true, false] {
            answer(traffic.start());
            assert_eq!(retries.back_off(Fault::transient("down"), |_| {}).await.is_ok(), goes_on);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_attempt_waits_to_see_how_those_in_flight_end() {
        for is_answered in [true, false] {
            let (limiter, traffic) = (Limiter::new(None), Traffic::default());
            let (mut retries, mut slow) = (Retries::new(&limiter, &traffic, 0), traffic.start());
            let others = async {
                sleep(Duration::from_secs(200)).await;
                slow.answered = is_answered;
                // One that starts later is not waited for, or a steady stream of failures would hold it for ever.
                let later = traffic.start();
                drop(slow);
                later
            };
            let (verdict, _later) = tokio::join!(retries.back_off(short_of(Shortage::Rate, 1), |_| {}), others);
            assert_eq!(verdict.is_ok(), is_answered);
        }
    }
}
