//! The `time.*` built-ins. The engine holds the one time zone database that all Rego policies share.

use anyhow::{Result, anyhow};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, Zoned};
use regorus::Value;

use super::layout;

pub fn clock(args: &[Value]) -> Result<Option<Value>> {
    Ok(zoned(&args[0])?.map(|time| numbers(&fields(time.datetime())[3..])))
}

pub fn date(args: &[Value]) -> Result<Option<Value>> {
    Ok(zoned(&args[0])?.map(|time| numbers(&fields(time.datetime())[..3])))
}

pub fn weekday(args: &[Value]) -> Result<Option<Value>> {
    Ok(zoned(&args[0])?.map(|time| time.strftime("%A").to_string().into()))
}

pub fn format(args: &[Value]) -> Result<Option<Value>> {
    let layout = args[0][2].as_string().map_or("RFC3339Nano", |it| it);
    Ok(zoned(&args[0])?.and_then(|time| Some(layout::format(layout, &time)?.into())))
}

/// As in Go, a day that the month lacks runs over into the next month.
pub fn add_date(args: &[Value]) -> Result<Option<Value>> {
    let add = |time: Zoned| {
        let [years, months, days] = [1, 2, 3].map(|index| args[index].as_i32().map(i64::from).ok());
        let months = Span::new().try_months(12 * years? + months?).ok()?;
        let days = Span::new().try_days(days? + i64::from(time.day()) - 1);
        let first = time.datetime().first_of_month().checked_add(months).ok()?;
        let moved = first.checked_add(days.ok()?).ok()?;
        nanoseconds(time.time_zone().to_timestamp(moved).ok()?)
    };
    Ok(zoned(&args[0])?.and_then(add))
}

/// The years, months, days, hours, minutes and seconds between two times, in the first one's zone.
pub fn diff(args: &[Value]) -> Result<Option<Value>> {
    let (Some(a), Some(b)) = (zoned(&args[0])?, zoned(&args[1])?) else {
        return Ok(None);
    };
    let b = b.with_time_zone(a.time_zone().clone());
    let (early, late) = if a < b { (a, b) } else { (b, a) };
    let (from, mut between) = (fields(early.datetime()), fields(late.datetime()));
    let sizes = [0, 12, early.days_in_month().into(), 24, 60, 60];
    for index in (0..6).rev() {
        between[index] -= from[index];
        if between[index] < 0 && index > 0 {
            between[index] += sizes[index];
            between[index - 1] -= 1;
        }
    }
    Ok(Some(numbers(&between)))
}

pub fn rfc3339(args: &[Value]) -> Option<Value> {
    nanoseconds(layout::parse("RFC3339", args[0].as_string().ok()?)?)
}

pub fn parse(args: &[Value]) -> Option<Value> {
    let (layout, text) = (args[0].as_string().ok()?, args[1].as_string().ok()?);
    nanoseconds(layout::parse(layout, text)?)
}

/// A duration such as `1h30m`, `-1.5h` or `3d`.
pub fn duration(args: &[Value]) -> Option<Value> {
    const SECOND: f64 = 1e9;
    const DAY: f64 = 86_400.0 * SECOND;
    let text = args[0].as_string().ok()?;
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut total = 0_i64;
    while rest != "0" || total != 0 {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let unit = match unit {
            "ns" => 1.0,
            "us" | "µs" | "μs" => 1e3,
            "ms" => 1e6,
            "s" => SECOND,
            "m" => 60.0 * SECOND,
            "h" => 3600.0 * SECOND,
            "d" => DAY,
            "w" => 7.0 * DAY,
            "y" => 365.0 * DAY,
            _ => return None,
        };
        let part = match number.parse::<i64>() {
            Ok(whole) => whole.checked_mul(unit as i64)?,
            Err(_) => (number.parse::<f64>().ok()? * unit).round() as i64,
        };
        (total, rest) = (total.checked_add(part)?, tail);
        if rest.is_empty() {
            break;
        }
    }
    Some(if text.starts_with('-') { -total } else { total }.into())
}

/// Reads `ns` or `[ns, zone]`. An unknown zone is an error, because an undefined result would
/// silently lift a freeze.
fn zoned(value: &Value) -> Result<Option<Zoned>> {
    let (time, zone) = match value {
        Value::Array(_) => (&value[0], &value[1]),
        _ => (value, &Value::Undefined),
    };
    let zone = match zone {
        Value::Undefined => TimeZone::UTC,
        Value::String(name) if ["", "UTC", "Local"].contains(&&**name) => TimeZone::UTC,
        _ => (zone.as_string().ok())
            .and_then(|name| TimeZone::get(name).ok())
            .ok_or_else(|| anyhow!("{zone} is not a time zone; name one such as Europe/Paris"))?,
    };
    let time = time.as_i64().ok();
    let time = time.and_then(|it| Timestamp::from_nanosecond(it.into()).ok());
    Ok(time.map(|time| time.to_zoned(zone)))
}

fn fields(time: DateTime) -> [i64; 6] {
    [
        time.year().into(),
        time.month().into(),
        time.day().into(),
        time.hour().into(),
        time.minute().into(),
        time.second().into(),
    ]
}

fn numbers(numbers: &[i64]) -> Value {
    Vec::from_iter(numbers.iter().map(|&number| Value::from(number))).into()
}

fn nanoseconds(time: Timestamp) -> Option<Value> {
    i64::try_from(time.as_nanosecond()).ok().map(Value::from)
}
