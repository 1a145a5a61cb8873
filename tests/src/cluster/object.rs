//! A handle on one object: read it, change it, wait for it.

use std::fmt;

use anyhow::{Result, bail, ensure};
use axum::http::Method;
use serde_json::{Value, json};

use super::client::{expect, is_not_found};
use super::{Json, Namespace};
use crate::wait::eventually;

/// Names an object. Every method asks the API server afresh.
#[derive(Clone)]
pub struct Object {
    namespace: Namespace,
    kind: String,
    name: String,
}

/// Reading.
impl Object {
    /// Its kind.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The object as it is now. It must exist.
    #[track_caller]
    pub fn get(&self) -> Json {
        expect(self.request(Method::GET, "", None))
    }

    /// Whether it exists, even if only until its finalizers go.
    #[track_caller]
    pub fn exists(&self) -> bool {
        expect(self.find()).is_some()
    }

    /// The object as it is now, if it exists.
    pub fn find(&self) -> Result<Option<Json>> {
        match self.request(Method::GET, "", None) {
            Err(error) if is_not_found(&error) => Ok(None),
            reply => reply.map(Some),
        }
    }

    /// The Events about it.
    #[track_caller]
    pub fn events(&self) -> Vec<Json> {
        let mut events = self.namespace.list("Event");
        events.retain(|event| {
            let subject = &event["involvedObject"];
            subject["kind"] == self.kind && subject["name"] == self.name
        });
        events
    }
}

/// Waiting. A failure shows the object as it was last seen.
impl Object {
    /// Waits until it exists and `check` holds, and returns what was seen. `what` completes a
    /// sentence about the object: "has a run".
    #[track_caller]
    pub fn wait_for(&self, what: &str, mut check: impl FnMut(&Json) -> bool) -> Json {
        eventually(&format!("{self} {what}"), || {
            let Some(object) = self.find()? else {
                bail!("it does not exist");
            };
            ensure!(check(&object), "{object}");
            Ok(object)
        })
    }

    /// Waits until the string at a JSON pointer is `value`.
    #[track_caller]
    pub fn wait_text(&self, pointer: &str, value: &str) -> Json {
        let what = format!("has {pointer} = {value:?}");
        self.wait_for(&what, |object| object.text(pointer) == value)
    }

    /// Waits until it is `Ready` at its current generation.
    #[track_caller]
    pub fn wait_ready(&self) -> Json {
        self.wait_for("is Ready", |object| object.is("Ready"))
    }

    /// Waits until it is `Stalled` for this reason.
    #[track_caller]
    pub fn wait_stalled(&self, reason: &str) -> Json {
        self.wait_for(&format!("is Stalled with reason {reason}"), |object| {
            object.is("Stalled") && object.reason("Stalled") == reason
        })
    }

    /// Waits until any of its conditions gives this reason.
    #[track_caller]
    pub fn wait_reason(&self, reason: &str) -> Json {
        self.wait_for(&format!("shows the reason {reason}"), |object| {
            let conditions = object.items("/status/conditions");
            conditions.iter().any(|found| found["reason"] == reason)
        })
    }

    /// Waits for an Event about it with this reason, and returns the Event.
    #[track_caller]
    pub fn wait_event(&self, reason: &str) -> Json {
        eventually(&format!("{self} has a {reason} Event"), || {
            let events = self.events();
            let found = events.iter().find(|event| event["reason"] == reason);
            let reasons: Vec<_> = events.iter().map(|event| event.text("/reason")).collect();
            found.cloned().ok_or_else(|| format!("{reasons:?}"))
        })
    }

    /// Waits until it no longer exists.
    #[track_caller]
    pub fn wait_gone(&self) {
        eventually(&format!("{self} is gone"), || match self.find()? {
            Some(object) => bail!("{object}"),
            None => Ok(()),
        });
    }
}

/// Changing.
impl Object {
    /// Sends a merge patch, or a JSON patch if `patch` is an array.
    #[track_caller]
    pub fn patch(&self, patch: Value) -> Json {
        expect(self.request(Method::PATCH, "?fieldValidation=Strict", Some(&patch)))
    }

    /// Merges fields into `spec`.
    #[track_caller]
    pub fn patch_spec(&self, fields: Value) -> Json {
        self.patch(json!({"spec": fields}))
    }

    /// Merges fields into `status`, as another controller would.
    #[track_caller]
    pub fn patch_status(&self, fields: Value) -> Json {
        expect(self.request(Method::PATCH, "/status", Some(&json!({"status": fields}))))
    }

    /// Sets an annotation, or removes it if `value` is `None`.
    #[track_caller]
    pub fn annotate<'v>(&self, key: &str, value: impl Into<Option<&'v str>>) -> Json {
        self.patch(json!({"metadata": {"annotations": {key: value.into()}}}))
    }

    /// Adds a finalizer beside those that it has.
    #[track_caller]
    pub fn add_finalizer(&self, finalizer: &str) {
        self.edit_finalizers(|finalizers| finalizers.push(finalizer.into()));
    }

    /// Removes one finalizer.
    #[track_caller]
    pub fn remove_finalizer(&self, finalizer: &str) {
        self.edit_finalizers(|finalizers| finalizers.retain(|other| **other != *finalizer));
    }

    /// Asks for its deletion, with a background cascade, and does not wait.
    #[track_caller]
    pub fn delete(&self) {
        self.delete_with(json!({"propagationPolicy": "Background"}));
    }

    /// Asks for its deletion with these `DeleteOptions`.
    #[track_caller]
    pub fn delete_with(&self, options: Value) {
        expect(self.request(Method::DELETE, "", Some(&options)));
    }

    /// Sends any request to its path followed by `suffix`: a subresource or a query.
    pub fn request(&self, method: Method, suffix: &str, body: Option<&Value>) -> Result<Json> {
        let cluster = self.namespace.cluster();
        let collection = cluster.collection(&self.kind, self.namespace.name())?;
        cluster.request(method, &format!("{collection}/{}{suffix}", self.name), body)
    }

    pub(super) fn new(namespace: Namespace, kind: &str, name: &str) -> Self {
        Self {
            namespace,
            kind: kind.to_owned(),
            name: name.to_owned(),
        }
    }

    #[track_caller]
    fn edit_finalizers(&self, edit: impl Fn(&mut Vec<String>)) {
        eventually(&format!("the finalizers of {self} are edited"), || {
            let object = self.get();
            let mut finalizers = object.finalizers().into_iter().map(String::from).collect();
            edit(&mut finalizers);
            let version = object.text("/metadata/resourceVersion");
            let patch = json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}});
            self.request(Method::PATCH, "", Some(&patch))
        });
    }
}

impl fmt::Display for Object {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.kind, self.name)
    }
}
