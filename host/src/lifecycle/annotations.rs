//! The annotations with which a person controls an object of any kind.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::Operation;

/// The policies in the object's own namespace that bind to it, as in `a,b`.
pub const POLICIES: &str = "runwarden.io/policies";
/// Each new value starts one run. Meant to be kept in git.
pub const RUN: &str = "runwarden.io/run";
/// What [`RUN`] starts: `apply` (the default), `plan` or `refresh`.
pub const RUN_TYPE: &str = "runwarden.io/run-type";
/// Like [`RUN`], with the value `<type>:<token>`. Tools set this one, so that they do not change an
/// annotation that git owns.
pub const RUN_REQUEST: &str = "runwarden.io/run-request";
/// Approves one plan, by its run's id or its digest.
pub const APPROVE: &str = "runwarden.io/approve";
/// Overrides the refusals of overridable policies, for one plan by its run's id or its digest, or
/// for the one question whose value status gives.
pub const OVERRIDE: &str = "runwarden.io/override";
/// Discards one run's plan, by the run's id.
pub const DISCARD: &str = "runwarden.io/discard";
/// Cancels one run, by its id.
pub const CANCEL: &str = "runwarden.io/cancel";
/// Asks for one lock to be released, by its id.
pub const UNLOCK: &str = "runwarden.io/unlock";
/// Says that a person has checked the state after the run with this id was interrupted.
pub const ACKNOWLEDGE: &str = "runwarden.io/acknowledge";
/// `"true"` lets a deletion finish while the resources and their state stay.
pub const ABANDON: &str = "runwarden.io/abandon";

/// A person's request for a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<'a> {
    /// The annotation that holds it.
    pub annotation: &'static str,
    /// That annotation's value. Each value is acted on once.
    pub token: &'a str,
    /// The type of run, as the person wrote it.
    pub run_type: &'a str,
}

impl Request<'_> {
    /// The operation, and whether it is plan-only. `None` when the type is not known.
    pub fn operation(&self) -> Option<(Operation, bool)> {
        match self.run_type {
            "apply" => Some((Operation::Apply, false)),
            "plan" => Some((Operation::Apply, true)),
            "refresh" => Some((Operation::Refresh, false)),
            _ => None,
        }
    }
}

/// The requests in these annotations, including those already acted on.
pub fn requests(annotations: &BTreeMap<String, String>) -> impl Iterator<Item = Request<'_>> {
    let from_git = value(annotations, RUN).map(|token| Request {
        annotation: RUN,
        token,
        run_type: value(annotations, RUN_TYPE).unwrap_or("apply"),
    });
    let from_tool = value(annotations, RUN_REQUEST).map(|token| Request {
        annotation: RUN_REQUEST,
        token,
        run_type: token
            .split_once(':')
            .map_or(token, |(run_type, _)| run_type),
    });
    from_git.into_iter().chain(from_tool)
}

/// An annotation's trimmed value, or `None` if it is missing or blank.
pub fn value<'a>(annotations: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    Some(annotations.get(key)?.trim()).filter(|value| !value.is_empty())
}

/// The names in a list such as `a,b`, in order and without duplicates.
pub fn names<'a>(annotations: &'a BTreeMap<String, String>, key: &str) -> Vec<&'a str> {
    let list = annotations.get(key).map_or("", String::as_str);
    let (names, mut seen) = (
        list.split(|c: char| c == ',' || c.is_whitespace()),
        BTreeSet::new(),
    );
    Vec::from_iter(names.filter(|name| !name.is_empty() && seen.insert(*name)))
}

/// Whether a label's or annotation's key is `ours`, allowing for up to two typos.
pub fn is_near(key: &str, ours: &str) -> bool {
    key.len().abs_diff(ours.len()) <= 2
        && strsim::damerau_levenshtein(&key.to_lowercase(), ours) <= 2
}
