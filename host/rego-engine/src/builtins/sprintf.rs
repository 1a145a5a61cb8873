//! `sprintf`, as in Go: a wrong verb or a missing argument spoils the text, and never loses it.

use regorus::Value;

use super::regorus;

#[derive(Default)]
struct Verb {
    flags: String,
    width: usize,
    precision: Option<usize>,
}

pub fn sprintf(args: &[Value]) -> Option<Value> {
    let (format, arguments) = (args[0].as_string().ok()?, args[1].as_array().ok()?);
    let arguments = Vec::from_iter(arguments.iter());
    let (mut text, mut rest, mut next, mut is_indexed) = (String::new(), &**format, 0, false);
    while let Some((before, after)) = rest.split_once('%') {
        (text, rest) = (text + before, after);
        let mut verb = Verb {
            flags: take(&mut rest, |it| "+-# 0".contains(it)).into(),
            ..Verb::default()
        };
        verb.width = number(&mut rest);
        if let Some(after) = rest.strip_prefix('.') {
            rest = after;
            verb.precision = Some(number(&mut rest));
        }
        if let Some((index, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
            (next, rest, is_indexed) = (
                index.parse::<usize>().unwrap_or(0).wrapping_sub(1),
                after,
                true,
            );
        }
        let mut letters = rest.chars();
        text += &match (letters.next(), arguments.get(next)) {
            (None, _) => "%!(NOVERB)".into(),
            (Some('%'), _) => "%".into(),
            (Some(letter), None) => format!("%!{letter}(MISSING)"),
            (Some(letter), Some(value)) => {
                next += 1;
                let written = verb.write(letter, value);
                written.map_or_else(
                    || format!("%!{letter}({})", typed(value)),
                    |it| verb.pad(it),
                )
            }
        };
        rest = letters.as_str();
    }
    text += rest;
    if let Some(extra @ [_, ..]) = arguments.get(next..).filter(|_| !is_indexed) {
        let extra = Vec::from_iter(extra.iter().map(|it| typed(it)));
        text += &format!("%!(EXTRA {})", extra.join(", "));
    }
    Some(text.into())
}

impl Verb {
    /// OPA passes on a number as it is, and anything else as its text.
    fn write(&self, letter: char, value: &Value) -> Option<String> {
        let is_number = matches!(value, Value::Number(_));
        let (integer, float) = (value.as_i64().ok(), value.as_f64().ok());
        let sign = |it: f64| {
            if it >= 0.0 && self.flags.contains('+') {
                "+"
            } else {
                ""
            }
        };
        Some(
            match (letter, integer, float.filter(|_| integer.is_none())) {
                ('v', ..) if is_number => plain(value),
                ('d', Some(it), _) => format!("{}{it}", sign(it as f64)),
                ('b', Some(it), _) => format!("{it:b}"),
                ('o', Some(it), _) => format!("{it:o}"),
                ('x', Some(it), _) => format!("{it:x}"),
                ('X', Some(it), _) => format!("{it:X}"),
                ('f' | 'F', _, Some(it)) => {
                    format!("{}{it:.*}", sign(it), self.precision.unwrap_or(6))
                }
                ('e' | 'g', _, Some(_)) => plain(value),
                _ if is_number => return None,
                ('s' | 'v', ..) => plain(value)
                    .chars()
                    .take(self.precision.unwrap_or(usize::MAX))
                    .collect(),
                ('q', ..) => serde_json::Value::from(plain(value)).to_string(),
                ('x', ..) => plain(value).bytes().map(|it| format!("{it:02x}")).collect(),
                _ => return None,
            },
        )
    }

    fn pad(&self, text: String) -> String {
        let missing = self.width.saturating_sub(text.chars().count());
        match (self.flags.contains('-'), self.flags.contains('0')) {
            (true, _) => text + &" ".repeat(missing),
            (_, true) => "0".repeat(missing) + &text,
            _ => " ".repeat(missing) + &text,
        }
    }
}

fn plain(value: &Value) -> String {
    let by_regorus = || regorus("sprintf", &["%v".into(), vec![value.clone()].into()]);
    match value {
        Value::String(text) => text.to_string(),
        Value::Set(members) if members.is_empty() => "set()".into(),
        _ => by_regorus().map_or_else(String::new, |text| plain(&text)),
    }
}

fn typed(value: &Value) -> String {
    let name = match value {
        Value::Number(number) if number.is_integer() => "int",
        Value::Number(_) => "float64",
        _ => "string",
    };
    format!("{name}={}", plain(value))
}

fn take<'a>(rest: &mut &'a str, is_wanted: impl Fn(char) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.find(|it| !is_wanted(it)).unwrap_or(rest.len()));
    taken
}

fn number(rest: &mut &str) -> usize {
    let digits = take(rest, |it| it.is_ascii_digit());
    digits.parse::<u16>().map_or(0, usize::from)
}
