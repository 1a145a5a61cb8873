//! Compares the attachments that a spec wants with those that the server has. It sends no request.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::api::hcp::Reference;
use crate::hcp::client::Entry;
use crate::hcp::names::Catalog;
use crate::lifecycle::{Condition, digest};

/// One attachment that the spec asks for. It may hold a secret, so it cannot be printed.
#[derive(Clone, Default)]
pub struct Wanted {
    /// The key that matches it with a [`Found`]. For a link, it is the target's id, once looked up.
    pub key: String,
    /// Its name in messages.
    pub label: String,
    /// What to send, by the API's names.
    pub attributes: Map<String, Value>,
    /// What it links to.
    pub target: Option<(Catalog, Reference)>,
    /// Email addresses, whose users' ids become the attribute `users`.
    pub members: Vec<String>,
    /// A digest of all that the spec says about it.
    pub digest: String,
    /// Whether a value or a name in it could not be found. Then it is left as it is.
    pub unresolved: bool,
}

/// One attachment that the server has.
#[derive(Clone, Default, Hash)]
pub struct Found {
    /// The key that matches it with a [`Wanted`].
    pub key: String,
    /// Its name in messages.
    pub label: String,
    /// The id for updating or removing it.
    pub id: String,
    /// The attributes that the server shows. One that is not here is not compared.
    pub attributes: Map<String, Value>,
    /// The id of its last edit, if the server keeps one.
    pub version: String,
    /// Whether a part of it is write-only, so that only a [`Receipt`] can say what it holds.
    pub opaque: bool,
    /// The attributes that no update can change.
    pub fixed: &'static [&'static str],
}

/// The record of an attachment as it was last written, or last seen to match the spec.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// See [`Wanted::label`].
    pub label: String,
    /// See [`Found::id`].
    pub id: String,
    /// See [`Found::version`].
    pub version: String,
    /// See [`Wanted::digest`].
    pub digest: String,
}

/// Receipts by key.
pub type Receipts = BTreeMap<String, Receipt>;

/// Which attachments are removed when the spec does not list them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pruning {
    /// Remove all of them, whoever created them.
    All,
    /// Remove only those that have a receipt.
    Recorded,
    /// Remove all of them if the spec lists any entry, and otherwise none.
    IfAnyWanted,
    /// Remove all of them if the spec lists no entry. A workspace can have only one, so writing a
    /// new one replaces the old.
    IfNoneWanted,
    /// Remove nothing.
    Never,
}

/// One change.
pub enum Step {
    /// Create it.
    Create(Wanted),
    /// Update it in place.
    Update(Found, Wanted),
    /// Remove it and create it anew.
    Replace(Found, Wanted),
    /// Remove it.
    Remove(Found),
}

/// The steps that make the server match the spec.
#[derive(Default)]
pub struct Plan {
    /// In order. Empty if the server already matches.
    pub steps: Vec<Step>,
    /// The attachments that stay only because something is unresolved.
    pub spared: Vec<Found>,
    /// The receipts that are valid before the first step.
    pub receipts: Receipts,
    /// Why a name could not be looked up.
    pub unresolved: Option<Condition>,
}

/// Plans the steps. Removals come last, unless that would exceed `capacity` for a moment.
pub fn plan(
    wanted: &[Wanted],
    found: &[Found],
    receipts: &Receipts,
    pruning: Pruning,
    capacity: usize,
) -> Plan {
    let mut plan = Plan::default();
    let mut unlisted: Vec<&Found> = found.iter().collect();
    // Two entries can name one thing, by id and by name or in another case.
    let distinct: BTreeMap<_, _> = wanted.iter().map(|one| (&one.key, one)).collect();
    for (key, wanted) in distinct {
        let receipt = receipts.get(key);
        let existing = (0..unlisted.len())
            .filter(|index| unlisted[*index].key == *key)
            .min_by_key(|index| !unlisted[*index].satisfies(wanted, receipt))
            .map(|index| unlisted.remove(index));
        let Some(existing) = existing else {
            if !wanted.unresolved {
                plan.steps.push(Step::Create(wanted.clone()));
            }
            continue;
        };
        if !wanted.unresolved && existing.satisfies(wanted, receipt) {
            let receipt = wanted.receipt(&existing.id, &existing.version);
            plan.receipts.insert(key.clone(), receipt);
            continue;
        }
        plan.carry_over(receipts, key);
        if !wanted.unresolved {
            plan.steps.push(existing.change_to(wanted));
        }
    }

    unlisted.retain(|extra| pruning.covers(wanted, receipts.contains_key(&extra.key)));
    for extra in &unlisted {
        plan.carry_over(receipts, &extra.key);
    }
    let unlisted = unlisted.into_iter().cloned();
    if wanted.iter().any(|one| one.unresolved) {
        plan.spared.extend(unlisted);
        return plan;
    }
    let is_create = |step: &&Step| matches!(step, Step::Create(_));
    let is_full = found.len() + plan.steps.iter().filter(is_create).count() > capacity;
    let at = if is_full { 0 } else { plan.steps.len() };
    plan.steps.splice(at..at, unlisted.map(Step::Remove));
    plan
}

/// A digest of all that the spec says about these attachments. `None` if there are none.
pub fn fingerprint(wanted: &[Wanted]) -> Option<String> {
    let mut all = digest(wanted.iter().map(|one| &one.digest));
    all.truncate(16);
    (!wanted.is_empty()).then_some(all)
}

impl Wanted {
    /// An attachment with a name of its own. `salt` stops anyone guessing a secret from the digest.
    pub fn named(key: String, label: &str, attributes: Value, salt: &str) -> Self {
        Self {
            digest: digest([salt, &key, &attributes.to_string()]),
            key,
            label: label.to_owned(),
            attributes: match attributes {
                Value::Object(attributes) => attributes,
                _ => Map::new(),
            },
            ..Self::default()
        }
    }

    /// A link to something in the organization.
    pub fn link(catalog: Catalog, target: &Reference, attributes: Value) -> Self {
        let label = target.name.as_deref().unwrap_or(target.label());
        Self {
            target: Some((catalog, target.clone())),
            ..Self::named(String::new(), label, attributes, label)
        }
    }

    /// The body of a request that writes it as a resource of this type.
    pub fn body(&self, kind: &str) -> Value {
        json!({"data": {"type": kind, "attributes": self.attributes}})
    }

    /// The record that the attachment with this id, at this version, holds what is wanted.
    pub fn receipt(&self, id: &str, version: &str) -> Receipt {
        Receipt {
            label: self.label.clone(),
            id: id.to_owned(),
            version: version.to_owned(),
            digest: self.digest.clone(),
        }
    }
}

impl Found {
    /// An attachment that is a resource with attributes of its own.
    pub fn resource(entry: Entry, key: String, label: String) -> Self {
        Self {
            key,
            label,
            version: entry.text("version-id").to_owned(),
            id: entry.id,
            attributes: entry.attributes.unwrap_or_default(),
            ..Self::default()
        }
    }

    /// A resource whose key is the target of one of its relationships, such as `team`.
    pub fn keyed_by(entry: Entry, relationship: &str) -> Option<Self> {
        let target = entry.related_id(relationship)?;
        let label = match entry.text(&format!("{relationship}-name")) {
            "" => target.clone(),
            name => name.to_owned(),
        };
        Some(Self::resource(entry, target, label))
    }

    /// An attachment that is only a link to something with this id.
    pub fn link(id: &str, label: &str) -> Self {
        Self {
            key: id.to_owned(),
            id: id.to_owned(),
            label: label.to_owned(),
            ..Self::default()
        }
    }

    /// Marks an attribute as write-only.
    pub fn hide(&mut self, attribute: &str) {
        self.attributes.remove(attribute);
        self.opaque = true;
    }

    fn satisfies(&self, wanted: &Wanted, receipt: Option<&Receipt>) -> bool {
        let has_receipt = || receipt == Some(&wanted.receipt(&self.id, &self.version));
        let mut names = wanted.attributes.keys();
        names.all(|name| self.agrees_on(name, wanted)) && (!self.opaque || has_receipt())
    }

    fn agrees_on(&self, name: &str, wanted: &Wanted) -> bool {
        match (self.attributes.get(name), wanted.attributes.get(name)) {
            (Some(found), Some(wanted)) => normalized(found) == normalized(wanted),
            _ => true,
        }
    }

    fn change_to(&self, wanted: &Wanted) -> Step {
        if self.fixed.iter().all(|name| self.agrees_on(name, wanted)) {
            Step::Update(self.clone(), wanted.clone())
        } else {
            Step::Replace(self.clone(), wanted.clone())
        }
    }
}

impl Pruning {
    /// Whether something that the spec does not list is removed.
    pub fn covers(self, wanted: &[Wanted], recorded: bool) -> bool {
        match self {
            Self::All => true,
            Self::Recorded => recorded,
            Self::IfAnyWanted => !wanted.is_empty(),
            Self::IfNoneWanted => wanted.is_empty(),
            Self::Never => false,
        }
    }
}

impl Step {
    /// The name of what it changes.
    pub fn label(&self) -> &str {
        match self {
            Self::Create(wanted) | Self::Update(_, wanted) | Self::Replace(_, wanted) => {
                &wanted.label
            }
            Self::Remove(found) => &found.label,
        }
    }

    /// Its verb, in the infinitive and in the past tense.
    pub fn verbs(&self) -> (&'static str, &'static str) {
        match self {
            Self::Create(_) => ("add", "added"),
            Self::Update(..) => ("update", "updated"),
            Self::Replace(..) => ("replace", "replaced"),
            Self::Remove(_) => ("remove", "removed"),
        }
    }
}

impl Plan {
    /// What it removes, now or once all is resolved.
    pub fn removed(&self) -> impl Iterator<Item = &Found> {
        let now = self.steps.iter().filter_map(|step| match step {
            Step::Remove(found) => Some(found),
            _ => None,
        });
        now.chain(&self.spared)
    }

    fn carry_over(&mut self, receipts: &Receipts, key: &str) {
        if let Some(receipt) = receipts.get(key) {
            self.receipts
                .entry(key.to_owned())
                .or_insert(receipt.clone());
        }
    }
}

/// The server sends `null` for what is empty, and keeps no order in lists.
fn normalized(value: &Value) -> Value {
    match value {
        Value::String(text) if text.is_empty() => Value::Null,
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => {
            let mut items = items.clone();
            items.sort_by_cached_key(Value::to_string);
            items.dedup();
            items.into()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wanted(key: &str, attributes: Value) -> Wanted {
        Wanted::named(key.into(), key, attributes, "salt")
    }

    fn found(key: &str, attributes: Value) -> Found {
        Found {
            attributes: wanted(key, attributes).attributes,
            ..Found::link(key, key)
        }
    }

    fn words(plan: Plan) -> String {
        let word = |step: &Step| format!("{} {}", step.verbs().0, step.label());
        plan.steps.iter().map(word).collect::<Vec<_>>().join(", ")
    }

    fn steps(wanted: &[Wanted], found: &[Found], receipts: &Receipts) -> String {
        words(plan(wanted, found, receipts, Pruning::All, usize::MAX))
    }

    #[test]
    fn order_emptiness_and_attributes_that_the_server_lacks_are_no_difference() {
        let spec = json!({"list": ["a", "b", "a"], "text": "", "none": [], "newer": true});
        let remote = json!({"list": ["b", "a"], "text": null, "none": null, "extra": 1});
        let none = Receipts::new();
        assert_eq!(
            steps(&[wanted("x", spec)], &[found("x", remote)], &none),
            ""
        );
    }

    #[test]
    fn a_write_only_value_is_rewritten_unless_a_receipt_matches_both_sides() {
        let spec = [wanted("x", json!({"value": "old"}))];
        let mut remote = [found("x", json!({"value": null}))];
        remote[0].hide("value");
        let receipts = [("x".to_owned(), spec[0].receipt("x", ""))].into();
        assert_eq!(steps(&spec, &remote, &receipts), "");
        assert_eq!(steps(&spec, &remote, &Receipts::new()), "update x");
        let rotated = [wanted("x", json!({"value": "new"}))];
        assert_eq!(steps(&rotated, &remote, &receipts), "update x");
        remote[0].version = "edited".into();
        assert_eq!(steps(&spec, &remote, &receipts), "update x");
    }

    #[test]
    fn of_two_with_one_name_the_right_one_stays() {
        let mut remote = [found("x", json!({"n": 1})), found("x", json!({"n": 2}))];
        remote[0].label = "the other".into();
        let spec = [wanted("x", json!({"n": 2}))];
        assert_eq!(steps(&spec, &remote, &Receipts::new()), "remove the other");
    }

    #[test]
    fn one_unresolved_entry_stops_every_removal_and_no_other_write() {
        let mut spec = [wanted("a", json!({"n": 1})), wanted("b", json!({}))];
        spec[0].unresolved = true;
        let remote = [found("a", json!({"n": 2})), found("stray", json!({}))];
        let plan = plan(&spec, &remote, &Receipts::new(), Pruning::All, usize::MAX);
        assert!(matches!(&plan.spared[..], [one] if one.key == "stray"));
        assert_eq!(words(plan), "add b");
    }

    #[test]
    fn each_pruning_rule_removes_only_what_it_owns() {
        let remote = [found("ours", json!({})), found("theirs", json!({}))];
        let receipts = [("ours".to_owned(), Receipt::default())].into();
        let (both, one) = ("remove ours, remove theirs", [wanted("new", json!({}))]);
        for (pruning, spec, expected) in [
            (Pruning::All, &one[..0], both),
            (Pruning::Recorded, &one[..0], "remove ours"),
            (Pruning::IfAnyWanted, &one[..0], ""),
            (Pruning::IfAnyWanted, &one[..], &format!("add new, {both}")),
            (Pruning::IfNoneWanted, &one[..0], both),
            (Pruning::IfNoneWanted, &one[..], "add new"),
            (Pruning::Never, &one[..0], ""),
        ] {
            let plan = plan(spec, &remote, &receipts, pruning, usize::MAX);
            assert_eq!(words(plan), expected, "{pruning:?}");
        }
    }

    #[test]
    fn a_full_workspace_makes_room_first() {
        let (spec, remote) = ([wanted("new", json!({}))], [found("old", json!({}))]);
        let with_room = |room| words(plan(&spec, &remote, &Receipts::new(), Pruning::All, room));
        assert_eq!(with_room(1), "remove old, add new");
        assert_eq!(with_room(2), "add new, remove old");
    }
}
