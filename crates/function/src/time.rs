//! The types `datetime64` and `timedelta64`, and how their units combine.

use std::fmt;

/// A count of units in an `int64`, of which the least stands for NaT.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeType {
    pub kind: TimeKind,
    pub unit: TimeUnit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TimeKind {
    /// It counts from the start of 1970.
    Datetime,
    Timedelta,
}

/// From the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TimeUnit {
    /// It takes the unit of whatever it meets.
    Generic,
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
    Nanosecond,
    Picosecond,
    Femtosecond,
    Attosecond,
}

const SECOND: u128 = 10u128.pow(18);
const DAY: u128 = 86_400 * SECOND;
/// The mean of the Gregorian calendar, which repeats after 400 years.
const YEAR: u128 = 146_097 * DAY / 400;

/// Each unit in order, with NumPy's name for it and its length in attoseconds.
const UNITS: [(TimeUnit, &str, u128); 14] = [
    (TimeUnit::Generic, "", 0),
    (TimeUnit::Year, "Y", YEAR),
    (TimeUnit::Month, "M", YEAR / 12),
    (TimeUnit::Week, "W", 7 * DAY),
    (TimeUnit::Day, "D", DAY),
    (TimeUnit::Hour, "h", 3600 * SECOND),
    (TimeUnit::Minute, "m", 60 * SECOND),
    (TimeUnit::Second, "s", SECOND),
    (TimeUnit::Millisecond, "ms", 10u128.pow(15)),
    (TimeUnit::Microsecond, "us", 10u128.pow(12)),
    (TimeUnit::Nanosecond, "ns", 10u128.pow(9)),
    (TimeUnit::Picosecond, "ps", 10u128.pow(6)),
    (TimeUnit::Femtosecond, "fs", 10u128.pow(3)),
    (TimeUnit::Attosecond, "as", 1),
];

impl TimeUnit {
    /// The inverse of `unit as usize`.
    pub fn from_position(position: usize) -> Option<Self> {
        UNITS.get(position).map(|row| row.0)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        UNITS.iter().find(|row| row.1 == name).map(|row| row.0)
    }

    pub fn name(self) -> &'static str {
        UNITS[self as usize].1
    }

    /// Whether its length in days depends on the date.
    pub(crate) fn follows_calendar(self) -> bool {
        matches!(self, Self::Year | Self::Month)
    }

    /// The fraction, in lowest terms, that turns a count of these units into one of `to`. `None` if
    /// an `int64` cannot hold its terms.
    pub(crate) fn ratio(self, to: Self) -> Option<[i64; 2]> {
        if self == Self::Generic || to == Self::Generic {
            return Some([1, 1]);
        }
        let lengths = [self, to].map(|unit| UNITS[unit as usize].2);
        let [mut divisor, mut rest] = lengths;
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let [numerator, denominator] = lengths.map(|length| i64::try_from(length / divisor).ok());
        Some([numerator?, denominator?])
    }
}

impl TimeType {
    pub(crate) fn timedelta(unit: TimeUnit) -> Self {
        Self { kind: TimeKind::Timedelta, unit }
    }

    /// The unit in which an operator takes both. A span of months or years has no length in days.
    pub(crate) fn common_unit(self, other: Self) -> Option<TimeUnit> {
        let unit = self.unit.max(other.unit);
        let fits = |time: Self| {
            time.kind == TimeKind::Datetime
                || unit.follows_calendar()
                || !time.unit.follows_calendar()
        };
        (fits(self) && fits(other)).then_some(unit)
    }

    /// The type that holds the values of both.
    pub(crate) fn unify(self, other: Self) -> Option<Self> {
        Some(Self { unit: self.common_unit(other)?, ..self }).filter(|_| self.kind == other.kind)
    }
}

impl fmt::Display for TimeType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            TimeKind::Datetime => "datetime64",
            TimeKind::Timedelta => "timedelta64",
        })?;
        if self.unit == TimeUnit::Generic { Ok(()) } else { write!(f, "[{}]", self.unit.name()) }
    }
}
