//! Timestamps and durations, as they are written in the input and the answer.

use std::fmt;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The last second that RFC 3339 can represent: 9999-12-31T23:59:59Z.
const LAST_SECOND: u64 = 253_402_300_799;

/// An instant in UTC, to the second. Written as RFC 3339.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(u64);

/// A length of time, to the second. Written as `90s`, `1m30s` or `1h 30m`.
///
/// Arithmetic saturates, so a backoff curve cannot overflow.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(u64);

/// A duration of `count` seconds.
pub const fn seconds(count: u64) -> Duration {
    Duration(count)
}

/// A duration of `count` minutes.
pub const fn minutes(count: u64) -> Duration {
    Duration(count.saturating_mul(60))
}

/// A duration of `count` hours.
pub const fn hours(count: u64) -> Duration {
    Duration(count.saturating_mul(3600))
}

impl Timestamp {
    /// The instant at this Unix time, in seconds.
    pub fn from_unix(seconds: u64) -> Self {
        Self(seconds.min(LAST_SECOND))
    }

    /// The Unix time, in seconds.
    pub fn unix(self) -> u64 {
        self.0
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration(self.0.saturating_sub(earlier.0))
    }
}

impl Duration {
    /// The length in seconds.
    pub const fn as_secs(self) -> u64 {
        self.0
    }

    /// This duration multiplied by 2 to the power of `times`, for exponential backoff.
    pub fn doubled(self, times: u32) -> Self {
        Self(self.0.saturating_mul(2u64.saturating_pow(times)))
    }

    /// This duration plus up to `percent` of it, chosen by `seed`.
    pub fn jittered(self, percent: u32, seed: u64) -> Self {
        let spread = (self * percent).0 / 100;
        self + Self(seed % (spread + 1))
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self::from_unix(self.0.saturating_add(later.0))
    }
}

impl std::ops::Add for Duration {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl std::ops::Sub for Duration {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl std::ops::Mul<u32> for Duration {
    type Output = Self;

    fn mul(self, factor: u32) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }
}

/// Rounds up, so that a short wait never becomes zero.
impl From<std::time::Duration> for Duration {
    fn from(exact: std::time::Duration) -> Self {
        Self(exact.as_secs()) + Self((exact.subsec_nanos() > 0).into())
    }
}

impl From<Duration> for std::time::Duration {
    fn from(duration: Duration) -> Self {
        Self::from_secs(duration.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_rfc3339_seconds(UNIX_EPOCH + std::time::Duration::from_secs(self.0))
            .fmt(f)
    }
}

/// Displays in a form that Go's `time.ParseDuration` also reads.
impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            (self.0 / 3600, 'h'),
            (self.0 / 60 % 60, 'm'),
            (self.0 % 60, 's'),
        ];
        parts
            .into_iter()
            .filter(|&(count, unit)| count > 0 || (self.0 == 0 && unit == 's'))
            .try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

impl FromStr for Timestamp {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        humantime::parse_rfc3339_weak(text.trim())
            .ok()
            .and_then(|time| time.duration_since(UNIX_EPOCH).ok())
            .map(|elapsed| Self::from_unix(elapsed.as_secs()))
            .ok_or_else(|| {
                format!("`{text}` is not a UTC time; write it like 2027-01-31T09:30:00Z")
            })
    }
}

impl FromStr for Duration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // humantime reads a capital M as months, which nobody who types `5M` here means.
        let lower = text.trim().to_ascii_lowercase();
        // It can panic when a sum overflows, so it gets one term at a time.
        let is_one_term = |a: &u8, b: &u8| !a.is_ascii_alphabetic() || b.is_ascii_alphabetic();
        let read = |term| humantime::parse_duration(std::str::from_utf8(term).ok()?).ok();
        let terms = lower.as_bytes().chunk_by(is_one_term).map(read);
        let sum = terms.reduce(|sum, term| sum?.checked_add(term?)).flatten();
        sum.map(Self::from).ok_or_else(|| {
            format!("`{text}` is not a duration; write it like 90s, 1m30s or 1h 30m")
        })
    }
}

/// Gives a type with `Display` and `FromStr` the same spelling in JSON, schemas and `Debug`.
macro_rules! spelled_as_text {
    ($name:ident, $expecting:literal) => {
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct Text;
                impl de::Visitor<'_> for Text {
                    type Value = $name;

                    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                        f.write_str($expecting)
                    }

                    fn visit_str<E: de::Error>(self, text: &str) -> Result<$name, E> {
                        text.parse().map_err(E::custom)
                    }
                }
                deserializer.deserialize_str(Text)
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", "description": $expecting})
            }
        }
    };
}

spelled_as_text!(Timestamp, "a UTC time such as 2027-01-31T09:30:00Z");
spelled_as_text!(Duration, "a duration such as 90s, 1m30s or 1h 30m");

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_people_write_them() {
        for text in ["90s", "1m30s", "1m 30s", " 90 s ", "1.5m", "1M30S"] {
            assert_eq!(text.parse(), Ok(seconds(90)), "{text}");
        }
        assert_eq!("200ms".parse(), Ok(seconds(1)));
        for text in ["90", "", "-5s", "soon"] {
            assert!(
                text.parse::<Duration>().unwrap_err().contains("like 90s"),
                "{text}"
            );
        }
    }

    #[test]
    fn durations_read_back_what_they_print() {
        for (duration, text) in [
            (seconds(0), "0s"),
            (seconds(3630), "1h30s"),
            (hours(50), "50h"),
        ] {
            assert_eq!(duration.to_string(), text);
            assert_eq!(text.parse(), Ok(duration));
        }
    }

    #[test]
    fn a_runaway_backoff_saturates() {
        let forever = seconds(30).doubled(500).jittered(20, 7);
        assert_eq!(
            (Timestamp::default() + forever).to_string(),
            "9999-12-31T23:59:59Z"
        );
    }

    #[test]
    fn jitter_stays_within_its_share() {
        let all: Vec<_> = (0..100)
            .map(|seed| seconds(30).jittered(20, seed))
            .collect();
        assert_eq!(all.iter().min(), Some(&seconds(30)));
        assert_eq!(all.iter().max(), Some(&seconds(36)));
    }
}
