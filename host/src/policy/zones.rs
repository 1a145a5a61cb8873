//! The time zones that a `policy.yaml` names, as facts. They come from the database that is built
//! in, never from the machine.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use runwarden_sdk::Zone;
use runwarden_sdk::time::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::files::word::parsed;

/// How far before and after `now` a zone's offsets reach.
const REACH: SignedDuration = SignedDuration::from_hours(24 * 370);

/// The name of an IANA time zone, such as Europe/Berlin.
#[derive(Clone, Debug, PartialEq, JsonSchema)]
#[schemars(with = "String")]
pub struct TimeZone {
    name: String,
    rules: jiff::tz::TimeZone,
}

/// The zones of one question. One that a record already holds is not worked out again, so a replay
/// does not depend on the database.
#[derive(Default)]
pub(super) struct Zones(pub BTreeMap<String, Zone>);

impl Zones {
    /// The zones that one policy has named, and no other.
    pub fn supply(&mut self, named: &[TimeZone], now: Timestamp) -> BTreeMap<String, Zone> {
        let supply = |zone: &TimeZone| {
            let known = self.0.entry(zone.name.clone());
            (
                zone.name.clone(),
                known.or_insert_with(|| zone.at(now)).clone(),
            )
        };
        named.iter().map(supply).collect()
    }
}

impl TimeZone {
    fn at(&self, now: Timestamp) -> Zone {
        let instant = jiff::Timestamp::from_second(now.unix().cast_signed());
        let instant = instant.unwrap_or(jiff::Timestamp::MAX);
        let [from, until] = [-REACH, REACH].map(|it| instant.checked_add(it).unwrap_or(instant));
        let changes = self
            .rules
            .following(from)
            .map(|it| (it.timestamp(), it.offset()));
        let first = (from, self.rules.to_offset(from));
        let offsets = [first]
            .into_iter()
            .chain(changes.take_while(|(at, _)| *at <= until));
        let offsets = offsets.map(|(at, offset)| {
            let at = Timestamp::from_unix(at.as_second().try_into().unwrap_or(0));
            (at, offset.seconds())
        });
        Zone::new(now, offsets)
    }
}

impl<'de> Deserialize<'de> for TimeZone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "a time zone such as Europe/Berlin", |name| {
            let rules = runwarden_policies::time_zone(name)?;
            // A policy looks the zone up by name, so another spelling would find nothing.
            match rules.iana_name().filter(|exact| *exact != name) {
                Some(exact) => Err(format!(
                    "`{name}` is not a time zone; did you mean {exact}?"
                )),
                None => Ok(Self {
                    name: name.to_owned(),
                    rules,
                }),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::time::minutes;

    use super::*;

    /// Among them are a change of half an hour, changes at midnight, and an offset of 5h45m.
    const ZONES: [&str; 6] = [
        "Europe/Berlin",
        "America/Los_Angeles",
        "Australia/Lord_Howe",
        "America/Santiago",
        "Asia/Kathmandu",
        "UTC",
    ];

    #[test]
    fn the_sdk_reads_the_same_clock_as_the_database_all_year() {
        let now: Timestamp = "2027-01-04T12:00:00Z".parse().unwrap();
        for name in ZONES {
            let named: TimeZone = serde_json::from_value(name.into()).unwrap();
            let zone = named.at(now);
            for instant in (0..365 * 24).map(|hour| now + minutes(hour * 60 + 30)) {
                let exact = jiff::Timestamp::from_second(instant.unix().cast_signed()).unwrap();
                let exact = named.rules.to_datetime(exact).strftime("%A %F %H:%M");
                let it = zone.at(instant);
                let local = format!("{} {} {:02}:{:02}", it.weekday, it.date, it.hour, it.minute);
                assert_eq!(local, exact.to_string().to_lowercase(), "{name}");
            }
        }
    }

    #[test]
    fn each_day_has_one_slot_whatever_its_clocks_do() {
        let now: Timestamp = "2027-01-04T12:00:00Z".parse().unwrap();
        for (name, hour) in ZONES.into_iter().flat_map(|it| [(it, 0), (it, 1), (it, 2)]) {
            let named: TimeZone = serde_json::from_value(name.into()).unwrap();
            let zone = named.at(now);
            let mut slot = zone.next(now, hour, 15);
            for _ in 0..360 {
                let next = zone.next(slot, hour, 15);
                let hours = next.since(slot).as_secs() / 3600;
                assert!((23..=25).contains(&hours), "{name} after {slot}");
                assert_eq!(zone.previous(slot + minutes(90), hour, 15), slot);
                slot = next;
            }
        }
    }
}
