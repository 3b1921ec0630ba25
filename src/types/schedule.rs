//! When something recurs.

use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule};
use serde::{Deserialize, Serialize};

use crate::Timestamp;
use crate::text::shorten;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// The times at which a schedule fires.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Every {
    /// At this interval, counted from when the schedule was set. A change of the clocks does not affect it.
    Interval(Duration),
    /// By the clock on the wall. A fixed time that a change of the clocks skips fires just after the gap, and one that
    /// occurs twice fires once.
    Cron {
        /// Five fields: minute, hour, day of the month, month and day of the week.
        pattern: String,
        /// A name from the IANA database, such as `Europe/Copenhagen`.
        timezone: String,
    },
}

/// A schedule that can never fire.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidSchedule(String);

impl Every {
    /// Every so many seconds.
    pub fn seconds(seconds: u64) -> Self {
        Self::Interval(Duration::from_secs(seconds))
    }

    /// Every so many minutes.
    pub fn minutes(minutes: u64) -> Self {
        Self::seconds(minutes.saturating_mul(60))
    }

    /// Every so many hours.
    pub fn hours(hours: u64) -> Self {
        Self::seconds(hours.saturating_mul(3600))
    }

    /// At the times of a cron pattern such as `0 9 * * MON-FRI`, in a time zone such as `Europe/Copenhagen` or `UTC`.
    pub fn cron(pattern: impl Into<String>, timezone: impl Into<String>) -> Self {
        Self::Cron { pattern: pattern.into(), timezone: timezone.into() }
    }

    /// What a file or a request means that gives an interval or else a pattern, whose zone is UTC unless it says so.
    #[cfg(any(feature = "config", feature = "server"))]
    pub(crate) fn either(
        interval: Option<Duration>,
        pattern: Option<String>,
        timezone: Option<String>,
    ) -> Result<Self, InvalidSchedule> {
        let every = match (interval, pattern, timezone) {
            (Some(interval), None, None) => Self::Interval(interval),
            (None, Some(pattern), timezone) => Self::cron(pattern, timezone.as_deref().unwrap_or("UTC")),
            (Some(_), None, Some(_)) => return Err(InvalidSchedule("`timezone` is for `cron`, not `every`".into())),
            _ => return Err(InvalidSchedule("a schedule needs either `every` or `cron`".into())),
        };
        every.first_after(Timestamp::now()).map(|_| every)
    }

    /// The first time after `time`.
    pub fn first_after(&self, time: Timestamp) -> Result<Timestamp, InvalidSchedule> {
        self.next(time, time)
    }

    /// The first time after `now` of a schedule that was last due at `due`.
    pub(crate) fn next(&self, due: Timestamp, now: Timestamp) -> Result<Timestamp, InvalidSchedule> {
        match self {
            Self::Interval(interval) if *interval < SHORTEST_INTERVAL => {
                Err(InvalidSchedule("a schedule's interval must be at least one second".to_owned()))
            }
            Self::Interval(interval) => {
                let missed = now.since(due).as_micros() / interval.as_micros();
                Ok(due + interval.saturating_mul(u32::try_from(missed + 1).unwrap_or(u32::MAX)))
            }
            Self::Cron { pattern, timezone } => {
                let invalid =
                    |text: &str, problem: String| InvalidSchedule(format!("{:?} {problem}", shorten(text, 80)));
                let zone = jiff::tz::TimeZone::get(timezone.trim());
                let zone =
                    zone.map_err(|_| invalid(timezone, "is not a time zone; name one like Europe/Paris".into()))?;
                let cron = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern);
                let cron = cron.map_err(|error| invalid(pattern, format!("is not a cron pattern: {error}")))?;
                let start = jiff::Timestamp::from_second((due.max(now).0 / 1_000_000).cast_signed()).ok();
                let next =
                    start.and_then(|start| cron.find_next_occurrence(&start.to_zoned_datetime(zone), false).ok());
                let next = next.ok_or_else(|| invalid(pattern, "matches no time to come".into()))?;
                Ok(Timestamp(0) + Duration::from_secs(next.timestamp().as_second().unsigned_abs()))
            }
        }
    }
}

impl std::fmt::Display for Every {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Interval(interval) => write!(f, "every {}", humantime::format_duration(*interval)),
            Self::Cron { pattern, timezone } => write!(f, "{pattern} ({timezone})"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(every: &Every, start: &str, count: usize) -> Vec<String> {
        let all = std::iter::successors(Some(start.parse().unwrap()), |time| every.first_after(*time).ok());
        all.skip(1).take(count).map(|time| time.to_string()[5..16].to_owned()).collect()
    }

    #[test]
    fn a_fixed_time_fires_once_a_day_over_both_changes_of_the_clocks() {
        let night = Every::cron("30 2 * * *", "Europe/Copenhagen");
        // 02:30 does not exist on 28 March, and comes twice on 31 October. These are in UTC.
        assert_eq!(times(&night, "2027-03-26T12:00:00Z", 3), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
        assert_eq!(times(&night, "2027-10-29T12:00:00Z", 3), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
    }

    #[test]
    fn an_hourly_pattern_fires_each_real_hour_over_both_changes() {
        let hourly = Every::cron("0 * * * *", "Europe/Copenhagen");
        assert_eq!(times(&hourly, "2027-03-27T23:30:00Z", 3), ["03-28T00:00", "03-28T01:00", "03-28T02:00"]);
        assert_eq!(times(&hourly, "2027-10-30T23:30:00Z", 3), ["10-31T00:00", "10-31T01:00", "10-31T02:00"]);
    }

    #[test]
    fn an_interval_keeps_its_phase_through_downtime() {
        assert_eq!(Every::seconds(10).next(Timestamp(3_000_000), Timestamp(47_000_000)), Ok(Timestamp(53_000_000)));
    }

    #[test]
    fn a_schedule_that_cannot_fire_says_why() {
        for (every, cause) in [
            (Every::seconds(0), "one second"),
            (Every::cron("0 9 * *", "UTC"), "not a cron pattern"),
            (Every::cron("0 9 30 2 *", "UTC"), "no time to come"),
            (Every::cron("0 9 * * *", "Mars/Olympus"), "not a time zone"),
        ] {
            assert!(every.first_after(Timestamp(0)).unwrap_err().to_string().contains(cause), "{every}");
        }
    }
}
