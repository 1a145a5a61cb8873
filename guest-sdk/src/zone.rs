//! Local time. The operator supplies each zone's offsets, so a module needs no database of zones.

use crate::time::Timestamp;

const DAY: i64 = 24 * 3600;

facts! {
    /// A time zone that `timeZones` in `policy.yaml` names.
    pub struct Zone {
        /// What its clocks show at `now`.
        pub local: LocalTime,
        /// Its offsets from UTC for at least a year before and after `now`, oldest first.
        pub offsets: Vec<Offset>,
    }

    /// An offset from UTC, which lasts until the next one begins.
    pub struct Offset {
        /// When it begins.
        pub from: Timestamp,
        /// How many seconds the zone's clocks are ahead of UTC.
        pub offset: i32,
    }

    /// What a zone's clocks and calendars show.
    pub struct LocalTime {
        /// The date, as in `2027-01-31`.
        pub date: String,
        /// The year.
        pub year: u32,
        /// The month, from 1.
        pub month: u32,
        /// The day of the month, from 1.
        pub day: u32,
        /// The day of the week.
        pub weekday: Weekday,
        /// The hour, from 0 to 23.
        pub hour: u32,
        /// The minute, from 0 to 59.
        pub minute: u32,
    }
}

words! {
    /// A day of the week.
    Weekday {
        /// Monday.
        Monday = "monday",
        /// Tuesday.
        Tuesday = "tuesday",
        /// Wednesday.
        Wednesday = "wednesday",
        /// Thursday.
        Thursday = "thursday",
        /// Friday.
        Friday = "friday",
        /// Saturday.
        Saturday = "saturday",
        /// Sunday.
        Sunday = "sunday",
    }
}

impl Zone {
    /// The zone as it is at `now`. Each offset is when it begins, and its seconds ahead of UTC.
    pub fn new(now: Timestamp, offsets: impl IntoIterator<Item = (Timestamp, i32)>) -> Self {
        let offsets = offsets.into_iter();
        let mut zone = Self {
            local: LocalTime::default(),
            offsets: Vec::from_iter(offsets.map(|(from, offset)| Offset { from, offset })),
        };
        zone.local = zone.at(now);
        zone
    }

    /// What its clocks show at this instant.
    pub fn at(&self, instant: Timestamp) -> LocalTime {
        let wall = self.wall_clock(instant);
        // A timestamp is written as YYYY-MM-DDTHH:MM:SSZ, which saves a second calendar.
        let text = timestamp(wall).to_string();
        let number = |from: usize, to: usize| text[from..to].parse().unwrap_or_default();
        // 1 January 1970 was a Thursday.
        let weekday = (wall.div_euclid(DAY) + 3).rem_euclid(7);
        LocalTime {
            date: text[..10].to_owned(),
            year: number(0, 4),
            month: number(5, 7),
            day: number(8, 10),
            weekday: Weekday::ALL[weekday as usize],
            hour: number(11, 13),
            minute: number(14, 16),
        }
    }

    /// The first instant after `instant` at which its clocks reach this time of day.
    ///
    /// Each day has one such instant. If clocks skip the time, it is when they jump. If they show
    /// it twice, it is the first.
    pub fn next(&self, instant: Timestamp, hour: u32, minute: u32) -> Timestamp {
        let mut daily = self.daily(instant, hour, minute);
        daily.find(|at| *at > instant).unwrap_or(instant)
    }

    /// The last instant up to `instant` at which its clocks reached this time of day. See
    /// [`Zone::next`].
    pub fn previous(&self, instant: Timestamp, hour: u32, minute: u32) -> Timestamp {
        let mut daily = self.daily(instant, hour, minute);
        daily.rfind(|at| *at <= instant).unwrap_or(instant)
    }

    /// When this time of day is reached on each of the days around `instant`.
    fn daily(
        &self,
        instant: Timestamp,
        hour: u32,
        minute: u32,
    ) -> impl DoubleEndedIterator<Item = Timestamp> {
        let today = self.wall_clock(instant).div_euclid(DAY);
        let time = (i64::from(hour) * 3600 + i64::from(minute) * 60) % DAY;
        (today - 2..=today + 2).map(move |day| self.first_showing(day * DAY + time))
    }

    /// When its clocks first show `wall`, or jump past it.
    fn first_showing(&self, wall: i64) -> Timestamp {
        let mut offsets = self.offsets.iter();
        let mut at = timestamp(wall - offsets.next().map_or(0, |it| it.offset.into()));
        for next in offsets {
            if at < next.from {
                break;
            }
            at = timestamp(wall - i64::from(next.offset)).max(next.from);
        }
        at
    }

    /// The local time, in seconds since its own 1970.
    fn wall_clock(&self, instant: Timestamp) -> i64 {
        let begun = self.offsets.iter().rfind(|it| it.from <= instant);
        let offset = begun.or(self.offsets.first()).map_or(0, |it| it.offset);
        instant.unix() as i64 + i64::from(offset)
    }
}

impl Weekday {
    /// Whether it is Saturday or Sunday.
    pub fn is_weekend(self) -> bool {
        matches!(self, Self::Saturday | Self::Sunday)
    }
}

fn timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_unix(seconds.try_into().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    fn berlin() -> Zone {
        let offsets = [
            (at("2026-10-25T01:00:00Z"), 3600),
            (at("2027-03-28T01:00:00Z"), 7200),
            (at("2027-10-31T01:00:00Z"), 3600),
        ];
        Zone::new(at("2027-01-03T23:30:00Z"), offsets)
    }

    #[test]
    fn the_local_day_may_be_ahead_of_utc() {
        let local = berlin().local;
        assert_eq!(
            (&*local.date, local.weekday),
            ("2027-01-04", Weekday::Monday)
        );
        assert_eq!((local.day, local.hour, local.minute), (4, 0, 30));
    }

    #[test]
    fn a_time_that_is_skipped_or_shown_twice_comes_once() {
        let next = |after| berlin().next(at(after), 2, 30).to_string();
        assert_eq!(next("2027-03-27T12:00:00Z"), "2027-03-28T01:00:00Z");
        assert_eq!(next("2027-03-28T01:00:00Z"), "2027-03-29T00:30:00Z");
        assert_eq!(next("2027-10-30T12:00:00Z"), "2027-10-31T00:30:00Z");
        assert_eq!(next("2027-10-31T00:30:00Z"), "2027-11-01T01:30:00Z");
        let previous = berlin().previous(at("2027-10-31T01:45:00Z"), 2, 30);
        assert_eq!(previous, at("2027-10-31T00:30:00Z"));
    }
}
