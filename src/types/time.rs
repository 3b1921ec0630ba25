//! Moments in time.

use std::fmt;
use std::str::FromStr;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Microseconds since the Unix epoch. Prints as RFC 3339.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Debug, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// The start of the year 9999. RFC 3339 has no way to write much later times.
    pub const LATEST: Self = Self(253_370_764_800_000_000);

    /// The time on the system's clock. Where a test has paused Tokio's clock, it stands still and skips with that.
    pub fn now() -> Self {
        let (tokio, real) = (tokio::time::Instant::now().into_std(), Instant::now());
        // The two agree unless a test has paused Tokio's clock.
        let (ahead, behind) = (tokio.saturating_duration_since(real), real.saturating_duration_since(tokio));
        Self::from(SystemTime::now() + ahead - behind)
    }

    /// How long after `earlier` this is, or zero.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0))
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX))).min(Self::LATEST)
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        UNIX_EPOCH + Duration::from_micros(time.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds((*self).min(Self::LATEST).into()).fmt(f)
    }
}

impl std::ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::default() + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}

/// Text that is not a time.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a time: write it with its offset, as in 2030-01-31T09:00:00Z or 2030-01-31T10:00:00+01:00")]
pub struct InvalidTime(String);

/// Reads RFC 3339.
impl FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        let time = text.trim().parse::<jiff::Timestamp>();
        time.and_then(SystemTime::try_from)
            .map(Self::from)
            .map_err(|_| InvalidTime(crate::text::shorten(text, 80).into()))
    }
}

impl Timestamp {
    /// Reads one end of a range: RFC 3339, or a date such as `2030-01-31`, which stands for its start in UTC.
    pub fn parse_bound(text: &str) -> Result<Self, InvalidTime> {
        text.parse().or_else(|error| format!("{}T00:00:00Z", text.trim()).parse().map_err(|_| error))
    }
}

/// A time, or an optional one, as RFC 3339 in JSON.
pub(crate) mod rfc3339 {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Timestamp;

    pub(crate) fn serialize<S: Serializer>(
        time: &(impl Into<Option<Timestamp>> + Copy),
        to: S,
    ) -> Result<S::Ok, S::Error> {
        let text = |time: Timestamp| humantime::format_rfc3339_micros(time.min(Timestamp::LATEST).into()).to_string();
        (*time).into().map(text).serialize(to)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: From<Timestamp> + Default>(from: D) -> Result<T, D::Error> {
        let time = Option::<String>::deserialize(from)?.map(|text| text.parse::<Timestamp>());
        Ok(time.transpose().map_err(serde::de::Error::custom)?.map(T::from).unwrap_or_default())
    }

    #[cfg(feature = "server")]
    pub(crate) fn deserialize_bound<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Timestamp>, D::Error> {
        let time = Option::<String>::deserialize(from)?.map(|text| Timestamp::parse_bound(&text));
        time.transpose().map_err(serde::de::Error::custom)
    }
}
