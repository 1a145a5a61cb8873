//! The built-ins of OPA that Regorus lacks here, or in which it differs.
//!
//! As in OPA, an argument of the wrong type gives an undefined result. An error is a fault.

mod layout;
mod patterns;
mod sprintf;
mod time;

use std::net::IpAddr;

use anyhow::Result;
use ipnet::IpNet;
use regorus::unstable::{BUILTINS, Expr, Ref, Span};
use regorus::{Engine, Source, Value};

/// For rewritten code: a collection as it is, and anything else as an empty one.
pub const MEMBERS: &str = "__members";
/// For rewritten code: a collection as it is, and anything else undefined.
pub const DOMAIN: &str = "__domain";
/// For rewritten code: a number or a set as it is, and anything else undefined.
pub const OPERAND: &str = "__operand";

type Builtin = fn(&[Value]) -> Result<Option<Value>>;

/// Each with its number of arguments.
const OWN: &[(&str, u8, Builtin)] = &[
    (MEMBERS, 1, |args| {
        Ok(collection(&args[0]).or(Some(Value::new_array())))
    }),
    (DOMAIN, 1, |args| Ok(collection(&args[0]))),
    (OPERAND, 1, |args| {
        Ok(matches!(args[0], Value::Number(_) | Value::Set(_)).then(|| args[0].clone()))
    }),
    ("base64.decode", 1, |args| Ok(base64_decode(&args[0]))),
    ("glob.match", 3, patterns::glob),
    ("json.filter", 2, |args| Ok(with_paths("json.filter", args))),
    ("json.is_valid", 1, |args| {
        Ok(regorus("json.is_valid", args).or(Some(false.into())))
    }),
    ("json.remove", 2, |args| Ok(with_paths("json.remove", args))),
    ("net.cidr_contains", 2, |args| Ok(cidr_contains(args))),
    ("net.cidr_intersects", 2, |args| Ok(cidr_intersects(args))),
    ("net.cidr_is_valid", 1, |args| {
        Ok(Some(cidr(&args[0]).is_some().into()))
    }),
    (
        "regex.find_all_string_submatch_n",
        3,
        patterns::find_submatches,
    ),
    ("regex.find_n", 3, patterns::find_n),
    ("regex.is_valid", 1, patterns::is_valid),
    ("regex.match", 2, patterns::matches),
    ("regex.replace", 3, patterns::replace),
    ("regex.split", 2, patterns::split),
    ("semver.compare", 2, |args| {
        Ok(semver("semver.compare", args))
    }),
    ("semver.is_valid", 1, |args| {
        Ok(semver("semver.is_valid", args))
    }),
    ("sprintf", 2, |args| Ok(sprintf::sprintf(args))),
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
    ("to_number", 1, |args| Ok(to_number(&args[0]))),
    ("trace", 1, |_| Ok(Some(true.into()))),
    // Rego v0 has these too.
    ("all", 1, |args| {
        Ok(truths(&args[0]).map(|all| (!all.contains(&false)).into()))
    }),
    ("any", 1, |args| {
        Ok(truths(&args[0]).map(|all| all.contains(&true).into()))
    }),
    ("net.cidr_overlap", 2, |args| Ok(cidr_contains(args))),
    ("re_match", 2, patterns::matches),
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

fn collection(value: &Value) -> Option<Value> {
    matches!(value, Value::Array(_) | Value::Set(_) | Value::Object(_)).then(|| value.clone())
}

/// An account's id can begin with a zero, which JSON does not allow.
fn to_number(value: &Value) -> Option<Value> {
    let Value::String(text) = value else {
        return regorus("to_number", std::slice::from_ref(value));
    };
    let float = || text.parse::<f64>().ok().filter(|it| it.is_finite());
    (text.parse::<i64>().ok().map(Value::from)).or_else(|| float().map(Value::from))
}

fn base64_decode(text: &Value) -> Option<Value> {
    let joined = text.as_string().ok()?.replace(['\r', '\n'], "");
    regorus("base64.decode", &[joined.into()])
}

fn semver(name: &str, versions: &[Value]) -> Option<Value> {
    regorus(name, &without_prefix('v', versions.iter()))
}

fn with_paths(name: &str, args: &[Value]) -> Option<Value> {
    let paths = match &args[1] {
        Value::Set(paths) => without_prefix('/', paths.iter()),
        paths => without_prefix('/', paths.as_array().ok()?.iter()),
    };
    regorus(name, &[args[0].clone(), paths.into()])
}

fn without_prefix<'a>(prefix: char, values: impl Iterator<Item = &'a Value>) -> Vec<Value> {
    let text = |it: &Value| Some(it.as_string().ok()?.strip_prefix(prefix)?.into());
    values
        .map(|it| text(it).unwrap_or_else(|| it.clone()))
        .collect()
}

/// Calls Regorus's own built-in.
fn regorus(name: &str, args: &[Value]) -> Option<Value> {
    thread_local! {
        /// Regorus wants a position for its errors.
        static NOWHERE: Ref<Expr> = {
            let source = Source::from_contents(String::new(), " ".into()).expect("it is short");
            let span = Span { source, line: 1, col: 1, start: 0, end: 0 };
            Ref::new(Expr::Null { span, value: Value::Null, eidx: 0 })
        };
    }
    let params = vec![NOWHERE.with(Ref::clone); args.len()];
    BUILTINS[name].0(params[0].span(), &params, args, true).ok()
}
