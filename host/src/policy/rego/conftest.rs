//! Turns the values of conftest's rules into an answer, by conftest's own reading of them.

use std::collections::BTreeMap;

use runwarden_sdk::{Action, Answer, Finding, Severity};
use serde_json::Value;

use crate::policy::sandbox::{Fault, quote};

/// `output` maps the name of each rule, and `exception`, to a list of its one value or of none.
pub fn answer(output: &[u8]) -> Result<Answer, Fault> {
    let mut rules: BTreeMap<String, Vec<Value>> =
        serde_json::from_slice(output).map_err(|error| Fault::Nonsense(error.to_string()))?;
    let exceptions = rules.remove("exception").unwrap_or_default();
    let excepted = exceptions.iter().flat_map(members).flat_map(members);
    let excepted = Vec::from_iter(excepted.filter_map(Value::as_str));

    let mut findings = Vec::new();
    for (rule, values) in &rules {
        let (kind, name) = rule.split_once('_').unwrap_or((rule, ""));
        let severity = match kind {
            _ if excepted.contains(&name) => continue,
            "warn" => Severity::Warning,
            _ => Severity::Error,
        };
        for result in values.iter().filter_map(Value::as_array).flatten() {
            findings.extend(finding(rule, severity, result)?);
        }
    }
    let mut denials = findings.iter().filter(|it| it.severity == Severity::Error);
    let first = denials.next().map(|denial| quote(&denial.message));
    let answer = match (first, denials.count()) {
        (None, _) => Answer::new(Action::Pass),
        (Some(only), 0) => Answer::new(Action::Hold).because(only),
        (Some(first), more) => {
            Answer::new(Action::Hold).because(format!("{first} (and {more} more)"))
        }
    };
    Ok(answer.with_findings(findings))
}

/// A result is a message, or an object that has one in `msg`. conftest ignores any other value, and
/// an empty message.
fn finding(rule: &str, severity: Severity, result: &Value) -> Result<Option<Finding>, Fault> {
    let message = match result {
        Value::Object(_) => result["msg"].as_str().ok_or_else(|| {
            Fault::Nonsense(quote(&format!("a result of `{rule}` has no text in `msg`")))
        })?,
        _ => result.as_str().unwrap_or_default(),
    };
    let mut finding = Finding::new(severity, message);
    finding.address = result["address"].as_str().map(str::to_owned);
    Ok((!message.is_empty()).then_some(finding))
}

/// What `value[_]` ranges over.
fn members(value: &Value) -> impl Iterator<Item = &Value> {
    let values = value.as_object().into_iter().flat_map(|it| it.values());
    value.as_array().into_iter().flatten().chain(values)
}
