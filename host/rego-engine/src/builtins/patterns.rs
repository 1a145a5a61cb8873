//! Go's regular expressions and globs. Regorus reads Rust's syntax, and refuses a long repetition.

use std::cell::RefCell;
use std::collections::btree_map::{BTreeMap, Entry};

use anyhow::{Result, anyhow};
use regex::{Captures, Regex, escape};
use regorus::Value;

type Found = Result<Option<Value>>;

pub fn is_valid(args: &[Value]) -> Found {
    let compiled = with_regex(&args[0], &"".into(), |_, _| Some(Value::Null));
    let is_valid = matches!(compiled, Ok(Some(_)));
    Ok(Some(is_valid.into()))
}

pub fn matches(args: &[Value]) -> Found {
    with_regex(&args[0], &args[1], |regex, text| {
        Some(regex.is_match(text).into())
    })
}

pub fn replace(args: &[Value]) -> Found {
    with_regex(&args[1], &args[0], |regex, text| {
        let new = args[2].as_string().ok()?;
        Some((&*regex.replace_all(text, &**new)).into())
    })
}

pub fn split(args: &[Value]) -> Found {
    with_regex(&args[0], &args[1], |regex, text| {
        Some(Vec::from_iter(regex.split(text).map(Value::from)).into())
    })
}

pub fn find_n(args: &[Value]) -> Found {
    each_match(args, |groups| groups[0].into())
}

pub fn find_submatches(args: &[Value]) -> Found {
    each_match(args, |groups| {
        let texts = groups.iter().map(|it| it.map_or("", |it| it.as_str()));
        Vec::from_iter(texts.map(Value::from)).into()
    })
}

/// `*` and `?` stop at a delimiter. The default one is the dot, and `null` means none.
pub fn glob(args: &[Value]) -> Found {
    let translate = || {
        let delimiters = match &args[1] {
            Value::Null => String::new(),
            Value::Array(listed) if listed.is_empty() => ".".into(),
            listed => {
                let listed = listed.as_array().ok()?.iter();
                listed
                    .map(|it| Some(&**it.as_string().ok()?))
                    .collect::<Option<_>>()?
            }
        };
        Some(from_glob(args[0].as_string().ok()?, &delimiters))
    };
    translate().map_or(Ok(None), |pattern| {
        matches(&[pattern.into(), args[2].clone()])
    })
}

fn each_match(args: &[Value], convert: fn(Captures) -> Value) -> Found {
    with_regex(&args[0], &args[1], |regex, text| {
        let most = usize::try_from(args[2].as_i64().ok()?).unwrap_or(usize::MAX);
        let all = regex.captures_iter(text).take(most);
        Some(Vec::from_iter(all.map(convert)).into())
    })
}

/// A pattern that does not compile is an error, because an undefined result would let a rule pass
/// unseen.
fn with_regex(
    pattern: &Value,
    text: &Value,
    search: impl FnOnce(&Regex, &str) -> Option<Value>,
) -> Found {
    thread_local! {
        static COMPILED: RefCell<BTreeMap<(Value, bool), Regex>> = const { RefCell::new(BTreeMap::new()) };
    }
    let (Value::String(source), Value::String(text)) = (pattern, text) else {
        return Ok(None);
    };
    let for_ascii = text.is_ascii();
    COMPILED.with_borrow_mut(|compiled| {
        let invalid = |_| anyhow!("the regular expression `{source}` is invalid or too large");
        let regex = match compiled.entry((pattern.clone(), for_ascii)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(Regex::new(&from_go(source, for_ascii)).map_err(invalid)?)
            }
        };
        Ok(search(regex, text))
    })
}

/// In Go, the classes `\d`, `\s` and `\w` are ASCII, classes do not nest, and a brace that starts no
/// repetition is text.
///
/// Compiling `\pL{1,63}` takes more fuel than a call has, unless `for_ascii` narrows the class.
fn from_go(pattern: &str, for_ascii: bool) -> String {
    let (mut rust, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        if let Some(quoted) = rest.strip_prefix(r"\Q") {
            let (text, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            (rust, rest) = (rust + &escape(text), after);
            continue;
        }
        if let Some(class) = unicode_class(rest).filter(|_| for_ascii) {
            (rust, rest) = (
                rust + &format!("[{class}&&[:ascii:]]"),
                &rest[class.len()..],
            );
            continue;
        }
        let same = |length: usize| (length, &rest[..length]);
        let (taken, put) = match rest.as_bytes() {
            [b'\\', b'd', ..] => (2, "[0-9]"),
            [b'\\', b'D', ..] => (2, "[^0-9]"),
            [b'\\', b's', ..] => (2, r"[\t\n\f\r ]"),
            [b'\\', b'S', ..] => (2, r"[^\t\n\f\r ]"),
            [b'\\', b'w', ..] => (2, "[0-9A-Za-z_]"),
            [b'\\', b'W', ..] => (2, "[^0-9A-Za-z_]"),
            [b'\\', b'b', ..] => (2, r"(?-u:\b)"),
            [b'\\', b'B', ..] => (2, r"(?-u:\B)"),
            [b'\\', b'<' | b'>', ..] => (2, &rest[1..2]),
            [b'\\', b'p' | b'P' | b'x', b'{', ..] => same(3),
            [b'\\', ..=0x7f, ..] => same(2),
            [b'[', b':', ..] if in_class => same(rest.find(":]").map_or(1, |end| end + 2)),
            [b'[', ..] if in_class => (1, r"\["),
            [b'&', ..] => (1, r"\&"),
            [b'~', ..] => (1, r"\~"),
            [b'-', b'-', ..] if in_class => (2, r"-\-"),
            [b'[', b'^', b']', ..] => same(3),
            [b'[', b']', ..] => same(2),
            [b'{', b'0'..=b'9', ..] => same(1),
            [b'{', ..] => (1, r"\{"),
            _ => same(first.len_utf8()),
        };
        in_class = first == '[' || in_class && first != ']';
        rust.push_str(put);
        rest = &rest[taken..];
    }
    rust
}

/// The `\pL` or `\p{Lu}` that the text starts with.
fn unicode_class(text: &str) -> Option<&str> {
    match text.as_bytes() {
        [b'\\', b'p' | b'P', b'{', ..] => text.get(..=text.find('}')?),
        [b'\\', b'p' | b'P', ..] => text.get(..3),
        _ => None,
    }
}

fn from_glob(glob: &str, delimiters: &str) -> String {
    let one = match delimiters {
        "" => ".".to_owned(),
        _ => format!("[^{}]", escape(delimiters)),
    };
    let (mut regex, mut letters, mut depth) = ("(?s)^".to_owned(), glob.chars().peekable(), 0);
    while let Some(letter) = letters.next() {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        regex += &match letter {
            '*' if letters.next_if_eq(&'*').is_some() => ".*".into(),
            '*' => format!("{one}*"),
            '?' => one.clone(),
            '{' => "(?:".into(),
            '}' => ")".into(),
            ',' if depth > 0 => "|".into(),
            '[' => {
                let negation = letters.next_if_eq(&'!').map_or("", |_| "^");
                let class = String::from_iter(letters.by_ref().take_while(|it| *it != ']'));
                format!("[{negation}{}]", escape(&class).replace(r"\-", "-"))
            }
            '\\' => escape(&String::from_iter(letters.next())),
            _ => escape(&letter.to_string()),
        };
    }
    regex + "$"
}
