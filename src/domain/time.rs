//! Instants and lengths of time, to the millisecond. The only module that knows chrono.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::{Add, Sub};
use std::str::FromStr;

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, Utc};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Error, Result};

/// Milliseconds since 1970, UTC. RFC 3339 in JSON.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

/// A length of time in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub i64);

impl Span {
    pub const fn seconds(count: i64) -> Self {
        Self(count.saturating_mul(1000))
    }

    pub const fn minutes(count: i64) -> Self {
        Self(count.saturating_mul(60_000))
    }

    pub const fn hours(count: i64) -> Self {
        Self(count.saturating_mul(3_600_000))
    }

    pub const fn days(count: i64) -> Self {
        Self(count.saturating_mul(86_400_000))
    }

    pub fn as_minutes(self) -> f64 {
        self.0 as f64 / Self::minutes(1).0 as f64
    }

    pub fn as_days(self) -> f64 {
        self.0 as f64 / Self::days(1).0 as f64
    }
}

/// The largest unit that fits, without a sign: `45s`, `9h`, `12d`.
impl Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&match self.0.unsigned_abs() / 1000 {
            seconds @ ..60 => format!("{seconds}s"),
            seconds @ ..3600 => format!("{}m", seconds / 60),
            seconds @ ..172_800 => format!("{}h", seconds / 3600),
            seconds => format!("{}d", (seconds + 43_200) / 86_400),
        })
    }
}

impl Time {
    /// A time, or how long before `now`: `90m`, `2h ago`.
    pub fn parse_or_ago(text: &str, now: Time) -> Result<Self> {
        match humantime::parse_duration(text.trim().trim_end_matches(" ago")) {
            Ok(ago) => Ok(now - Span(ago.as_millis().try_into().unwrap_or(i64::MAX))),
            Err(_) => {
                text.parse().map_err(|error: Error| error.hint("write it as 2027-02-01T14:05:00Z, or as 90m ago"))
            }
        }
    }

    /// Whole UTC days since 1970.
    pub fn day(self) -> i64 {
        self.0.div_euclid(Span::days(1).0)
    }

    pub fn start_of_day(day: i64) -> Self {
        Self(Span::days(day).0)
    }

    pub fn hour_of_day(self) -> u8 {
        (self.0.rem_euclid(Span::days(1).0) / Span::hours(1).0) as u8
    }

    /// `2027-02-01`
    pub fn date(self) -> String {
        self.format("%Y-%m-%d")
    }

    /// `1 Feb`
    pub fn short_date(self) -> String {
        self.format("%-d %b")
    }

    /// `2027-02-01 14:05`, in UTC.
    pub fn date_and_minute(self) -> String {
        self.format("%Y-%m-%d %H:%M")
    }

    /// `2h ago` or `in 3d`.
    pub fn relative_to(self, now: Time) -> String {
        if self > now { format!("in {}", self - now) } else { format!("{} ago", now - self) }
    }

    fn format(self, pattern: &str) -> String {
        self.utc().format(pattern).to_string()
    }

    fn rfc_3339(self) -> String {
        self.utc().to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    fn utc(self) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(self.0).unwrap_or_default()
    }
}

impl Add<Span> for Time {
    type Output = Time;
    fn add(self, span: Span) -> Time {
        Time(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Time {
    type Output = Time;
    fn sub(self, span: Span) -> Time {
        Time(self.0.saturating_sub(span.0))
    }
}

impl Sub for Time {
    type Output = Span;
    fn sub(self, earlier: Time) -> Span {
        Span(self.0.saturating_sub(earlier.0))
    }
}

/// RFC 3339; a date or a time with no zone is UTC.
impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let zoneless = |pattern| NaiveDateTime::parse_from_str(text, pattern).map(|time| time.and_utc());
        DateTime::parse_from_rfc3339(text)
            .map(|time| time.to_utc())
            .or_else(|_| text.parse::<DateTime<Utc>>())
            .or_else(|_| zoneless("%Y-%m-%dT%H:%M:%S%.f"))
            .or_else(|_| zoneless("%Y-%m-%d %H:%M:%S%.f"))
            .or_else(|_| zoneless("%Y-%m-%dT%H:%M"))
            .or_else(|_| zoneless("%Y-%m-%d %H:%M"))
            .or_else(|_| text.parse::<NaiveDate>().map(|date| NaiveDateTime::from(date).and_utc()))
            .map(|time| Self(time.timestamp_millis()))
            .map_err(|_| Error::input(format!("`{text}` is not a time")).hint("write it as 2027-02-01T14:05:00Z"))
    }
}

impl Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.rfc_3339())
    }
}

impl fmt::Debug for Time {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match serializer.is_human_readable() {
            true => serializer.serialize_str(&self.rfc_3339()),
            false => serializer.serialize_i64(self.0),
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;
        impl serde::de::Visitor<'_> for Text {
            type Value = Time;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an RFC 3339 time")
            }
            fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Time, E> {
                text.parse().map_err(|error: Error| E::custom(error.message))
            }
        }
        if deserializer.is_human_readable() {
            deserializer.deserialize_str(Text)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

impl JsonSchema for Time {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
