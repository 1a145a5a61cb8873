//! The requests and waits of a person who knows that the API server may be down.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::Method;
use runwarden_tests::cluster::Namespace;
use runwarden_tests::prelude::*;
use runwarden_tests::{Outcome, eventually_within};
use serde_json::Value;

/// Several times the operator's longest backoff. What takes longer is stuck.
pub const PATIENCE: Duration = Duration::from_mins(4);

#[track_caller]
pub fn until<O: Outcome>(what: &str, check: impl FnMut() -> O) -> O::Value {
    eventually_within(PATIENCE, what, check)
}

#[track_caller]
pub fn apply(namespace: &Namespace, manifest: impl Into<Json>) -> Object {
    let manifest = manifest.into();
    until(&format!("{} is applied", manifest.name()), || {
        namespace.try_apply(manifest.clone())
    })
}

/// Sends a merge patch. Unlike a second apply, its repetition cannot bring the object back.
#[track_caller]
pub fn edit(object: &Object, patch: Value) {
    send_unless_gone(object, Method::PATCH, Some(&patch));
}

#[track_caller]
pub fn annotate(object: &Object, key: &str, value: &str) {
    edit(object, json!({"metadata": {"annotations": {key: value}}}));
}

#[track_caller]
pub fn delete(object: &Object) {
    send_unless_gone(object, Method::DELETE, None);
}

#[track_caller]
pub fn wait(object: &Object, what: &str, check: impl Fn(&Json) -> bool) -> Json {
    follow(object, what, |seen| seen.is_some_and(&check)).unwrap_or_default()
}

#[track_caller]
pub fn wait_stalled(object: &Object, reason: &str) -> Json {
    wait(object, &format!("is Stalled with {reason}"), |seen| {
        seen.is("Stalled") && seen.reason("Stalled") == reason
    })
}

#[track_caller]
pub fn wait_gone(object: &Object) {
    follow(object, "is gone", |seen| seen.is_none());
}

#[track_caller]
fn send_unless_gone(object: &Object, method: Method, body: Option<&Value>) {
    until(&format!("{object} takes a {method}"), || {
        match object.find()? {
            Some(_) => object.request(method.clone(), "", body).map(drop),
            None => Ok(()),
        }
    });
}

/// Among so many faults a whole run may be slow, so each new phase of it renews the patience.
#[track_caller]
fn follow(object: &Object, what: &str, is_done: impl Fn(Option<&Json>) -> bool) -> Option<Json> {
    let mut phases = BTreeSet::new();
    let mut advance = || {
        let seen = object.find()?;
        if is_done(seen.as_ref()) {
            return Ok(ControlFlow::Break(seen));
        }
        let seen = seen.context("it does not exist")?;
        let phase = seen.text("/status/run/phase").to_owned();
        ensure!(phases.insert(phase), "{seen}");
        Ok(ControlFlow::Continue(()))
    };
    loop {
        if let ControlFlow::Break(seen) = until(&format!("{object} {what}"), &mut advance) {
            break seen;
        }
    }
}
