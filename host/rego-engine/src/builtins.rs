//! The built-ins of OPA that Regorus lacks here, or in which it differs.
//!
//! As in OPA, an argument of the wrong type gives an undefined result. An error is a fault.

use std::net::IpAddr;

use anyhow::{Result, bail};
use ipnet::IpNet;
use regorus::unstable::{BUILTINS, Expr, Ref, Span};
use regorus::{Engine, Source, Value};

use crate::time;

type Builtin = fn(&[Value]) -> Result<Option<Value>>;

/// Each with its number of arguments.
const OWN: &[(&str, u8, Builtin)] = &[
    ("net.cidr_contains", 2, |args| Ok(cidr_contains(args))),
    ("net.cidr_intersects", 2, |args| Ok(cidr_intersects(args))),
    ("net.cidr_is_valid", 1, |args| {
        Ok(Some(cidr(&args[0]).is_some().into()))
    }),
    ("regex.find_all_string_submatch_n", 3, |args| {
        regex("regex.find_all_string_submatch_n", 0, args)
    }),
    ("regex.find_n", 3, |args| regex("regex.find_n", 0, args)),
    ("regex.is_valid", 1, |args| {
        Ok(Some(
            regex("regex.is_valid", 0, args)
                .is_ok_and(|it| it.is_some())
                .into(),
        ))
    }),
    ("regex.match", 2, |args| regex("regex.match", 0, args)),
    ("regex.replace", 3, |args| regex("regex.replace", 1, args)),
    ("regex.split", 2, |args| regex("regex.split", 0, args)),
    ("time.add_date", 4, time::add_date),
    ("time.clock", 1, time::clock),
    ("time.date", 1, time::date),
    ("time.diff", 2, time::diff),
    ("time.format", 1, time::format),
    ("time.now_ns", 0, |_| Ok(Some(crate::wasi::now().into()))),
    ("time.parse_duration_ns", 1, |args| Ok(time::duration(args))),
    ("time.parse_ns", 2, |args| Ok(time::parse(args))),
    ("time.parse_rfc3339_ns", 1, |args| Ok(time::rfc3339(args))),
    ("time.weekday", 1, time::weekday),
    // Rego v0 has these too.
    ("all", 1, |args| {
        Ok(truths(&args[0]).map(|all| (!all.contains(&false)).into()))
    }),
    ("any", 1, |args| {
        Ok(truths(&args[0]).map(|all| all.contains(&true).into()))
    }),
    ("net.cidr_overlap", 2, |args| Ok(cidr_contains(args))),
    ("re_match", 2, |args| regex("regex.match", 0, args)),
    ("set_diff", 2, |args| Ok(set_diff(args))),
];

pub fn add(engine: &mut Engine) -> Result<()> {
    // Filled in now, so that the snapshot holds it.
    std::hint::black_box(BUILTINS.len());
    for &(name, arity, builtin) in OWN {
        let call = move |args: Vec<Value>| Ok(builtin(&args)?.unwrap_or(Value::Undefined));
        engine.add_extension(name.into(), arity, Box::new(call))?;
    }
    Ok(())
}

/// The number of arguments, if there is such a built-in.
pub fn arity(name: &str) -> Option<usize> {
    let own = OWN.iter().find(|it| it.0 == name).map(|it| it.1);
    own.or_else(|| Some(BUILTINS.get(name)?.1)).map(usize::from)
}

fn cidr(value: &Value) -> Option<IpNet> {
    value.as_string().ok()?.parse().ok()
}

fn cidr_contains(args: &[Value]) -> Option<Value> {
    let address = || Some(args[1].as_string().ok()?.parse::<IpAddr>().ok()?.into());
    let inner: IpNet = cidr(&args[1]).or_else(address)?;
    Some(cidr(&args[0])?.contains(&inner).into())
}

fn cidr_intersects(args: &[Value]) -> Option<Value> {
    let (a, b) = (cidr(&args[0])?, cidr(&args[1])?);
    Some((a.contains(&b) || b.contains(&a)).into())
}

fn truths(collection: &Value) -> Option<Vec<bool>> {
    let is_true = |item: &Value| *item == Value::Bool(true);
    match collection {
        Value::Array(items) => Some(items.iter().map(is_true).collect()),
        Value::Set(items) => Some(items.iter().map(is_true).collect()),
        _ => None,
    }
}

fn set_diff(args: &[Value]) -> Option<Value> {
    let (all, unwanted) = (args[0].as_set().ok()?, args[1].as_set().ok()?);
    let rest = all.iter().filter(|it| !unwanted.contains(it)).cloned();
    Some(std::collections::BTreeSet::from_iter(rest).into())
}

/// Calls Regorus's built-in, with the argument at `index` translated from Go's syntax. A pattern
/// that does not compile is an error, because an undefined result would let a rule pass unseen.
fn regex(name: &str, index: usize, args: &[Value]) -> Result<Option<Value>> {
    thread_local! {
        /// Regorus wants a position for its errors.
        static NOWHERE: Ref<Expr> = {
            let source = Source::from_contents(String::new(), " ".into()).expect("it is short");
            let span = Span { source, line: 1, col: 1, start: 0, end: 0 };
            Ref::new(Expr::Null { span, value: Value::Null, eidx: 0 })
        };
    }
    let Value::String(pattern) = &args[index] else {
        return Ok(None);
    };
    let call = |name: &str, args: &[Value]| {
        let params = vec![NOWHERE.with(Ref::clone); args.len()];
        BUILTINS[name].0(params[0].span(), &params, args, true).ok()
    };
    let mut args = args.to_vec();
    args[index] = from_go(pattern).into();
    let result = call(name, &args).filter(|it| *it != Value::Undefined);
    let is_valid = || call("regex.is_valid", &args[index..=index]) == Some(true.into());
    if (result.is_none() || name == "regex.is_valid") && !is_valid() {
        bail!("the regular expression `{pattern}` is invalid or too large");
    }
    Ok(result)
}

/// In Go, the classes `\d`, `\s` and `\w` are ASCII, and a brace that starts no repetition is text.
fn from_go(pattern: &str) -> String {
    let mut rust = String::with_capacity(pattern.len());
    let mut rest = pattern;
    while let Some(first) = rest.chars().next() {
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
            [b'\\', b'p' | b'P' | b'x', b'{', ..] => (3, &rest[..3]),
            [b'\\', ..=0x7f, ..] => (2, &rest[..2]),
            [b'{', b'0'..=b'9', ..] => (1, "{"),
            [b'{', ..] => (1, r"\{"),
            _ => (first.len_utf8(), &rest[..first.len_utf8()]),
        };
        rust.push_str(put);
        rest = &rest[taken..];
    }
    rust
}
