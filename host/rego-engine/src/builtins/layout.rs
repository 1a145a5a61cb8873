//! Go's time layouts, translated to those of `strftime`.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::tz::Offset;
use jiff::{Timestamp, Zoned};

const NAMED: [(&str, &str); 10] = [
    ("ANSIC", "Mon Jan _2 15:04:05 2006"),
    ("UnixDate", "Mon Jan _2 15:04:05 MST 2006"),
    ("RubyDate", "Mon Jan 02 15:04:05 -0700 2006"),
    ("RFC822", "02 Jan 06 15:04 MST"),
    ("RFC822Z", "02 Jan 06 15:04 -0700"),
    ("RFC850", "Monday, 02-Jan-06 15:04:05 MST"),
    ("RFC1123", "Mon, 02 Jan 2006 15:04:05 MST"),
    ("RFC1123Z", "Mon, 02 Jan 2006 15:04:05 -0700"),
    ("RFC3339", "2006-01-02T15:04:05Z07:00"),
    ("RFC3339Nano", "2006-01-02T15:04:05.999999999Z07:00"),
];

/// Each element comes before any that it starts with.
#[rustfmt::skip]
const ELEMENTS: [(&str, &str); 33] = [
    ("January", "%B"), ("Jan", "%b"), ("Monday", "%A"), ("Mon", "%a"), ("MST", "%Z"),
    ("Z07:00", "%:z"), ("Z0700", "%z"), ("-07:00", "%:z"), ("-0700", "%z"),
    (".999999999", "%.f"), (".999999", "%.f"), (".999", "%.f"),
    (".000000000", "%.9f"), (".000000", "%.6f"), (".000", "%.3f"),
    ("2006", "%Y"), ("002", "%j"), ("01", "%m"), ("02", "%d"), ("_2", "%e"), ("03", "%I"),
    ("04", "%M"), ("05", "%S"), ("06", "%y"), ("15", "%H"), ("1", "%-m"), ("2", "%-d"),
    ("3", "%-I"), ("4", "%-M"), ("5", "%-S"), ("PM", "%p"), ("pm", "%P"), ("%", "%%"),
];

pub fn format(layout: &str, time: &Zoned) -> Option<String> {
    strtime::format(translate(layout, time.offset().is_zero()), time).ok()
}

/// Fields that the layout lacks are the lowest, and the zone is then UTC.
pub fn parse(layout: &str, text: &str) -> Option<Timestamp> {
    let format = translate(layout, text.ends_with('Z'));
    // Go takes a fraction after any seconds, and reads a zone's abbreviation as UTC.
    let format = ["%.f", "%.9f", "%.6f", "%.3f"]
        .iter()
        .fold(format, |format, fraction| format.replace(fraction, ""));
    let is_abbreviation =
        |word: &&str| word.len() >= 3 && word.bytes().all(|it| it.is_ascii_uppercase());
    let zone = text.split(' ').rfind(is_abbreviation).unwrap_or("UTC");
    let read = strtime::parse(format.replace("%S", "%S%.f").replace("%Z", zone), text).ok()?;
    let by_fields = || {
        Date::new(
            read.year()?,
            read.month().unwrap_or(1),
            read.day().unwrap_or(1),
        )
        .ok()
    };
    let date = read.to_date().ok().or_else(by_fields)?;
    let time = read.to_time().unwrap_or(Time::midnight());
    let offset = read.offset().unwrap_or(Offset::UTC);
    offset.to_timestamp(date.to_datetime(time)).ok()
}

/// With `zulu`, an offset that may be written as `Z` is.
fn translate(layout: &str, zulu: bool) -> String {
    let named = NAMED.iter().find(|(name, _)| *name == layout);
    let mut rest = named.map_or(layout, |(_, layout)| layout);
    let mut format = String::new();
    while let Some(first) = rest.chars().next() {
        let text = &rest[..first.len_utf8()];
        let element = ELEMENTS.iter().find(|(go, _)| rest.starts_with(go));
        let (go, directive) = element.copied().unwrap_or((text, text));
        format.push_str(if zulu && first == 'Z' { "Z" } else { directive });
        rest = &rest[go.len()..];
    }
    format
}
