//! Reads an object's fields, and records which were read, so that the rest can be reported.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::note::{Note, Weight};
use crate::api::stack::NameRef;

/// The paths of the fields that were taken, and the notes so far.
#[derive(Default)]
pub struct Ledger {
    taken: RefCell<BTreeSet<Vec<String>>>,
    notes: RefCell<BTreeSet<Note>>,
}

/// A field of an object. It may be absent.
#[derive(Clone)]
pub struct Field<'a> {
    value: &'a Value,
    /// Each step as it is shown: `.name` or `[0]`.
    path: Vec<String>,
    ledger: &'a Ledger,
}

impl Ledger {
    pub fn has(&self, weight: Weight) -> bool {
        self.notes.borrow().iter().any(|note| note.weight == weight)
    }

    pub fn into_notes(self) -> Vec<Note> {
        let mut notes = Vec::from_iter(self.notes.into_inner());
        // A note about the whole spec sums up the others, so it comes last.
        notes.sort_by_key(|note| (note.weight, note.field == "spec"));
        notes
    }
}

impl<'a> Field<'a> {
    pub fn root(value: &'a Value, ledger: &'a Ledger) -> Self {
        Self {
            value,
            path: Vec::new(),
            ledger,
        }
    }

    /// The field at a dotted path from here.
    pub fn get(&self, path: &str) -> Self {
        let step = |field: Self, key| field.child(&field.value[key], format!(".{key}"));
        path.split('.').fold(self.clone(), step)
    }

    /// The first of several spellings that is given, or else the first.
    pub fn any(&self, paths: &[&str]) -> Self {
        let given = paths.iter().map(|path| self.get(path)).find(Self::is_given);
        given.unwrap_or_else(|| self.get(paths.first().copied().unwrap_or_default()))
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        Vec::from_iter(items.map(|(index, item)| self.child(item, format!("[{index}]"))))
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flatten();
        Vec::from_iter(entries.map(|(key, it)| (key.as_str(), self.child(it, format!(".{key}")))))
    }

    /// Looks at the value without taking it.
    pub fn peek(&self) -> &'a Value {
        self.value
    }

    pub fn is_given(&self) -> bool {
        match self.value {
            Value::Null => false,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Object(members) => !members.is_empty(),
            _ => true,
        }
    }

    pub fn take(&self) -> Option<&'a Value> {
        self.ledger.taken.borrow_mut().insert(self.path.clone());
        Some(self.value).filter(|value| !value.is_null())
    }

    /// A value of the wrong type stops the import, because guessing could lose a safeguard.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        let parsed = T::deserialize(self.take()?).ok();
        if parsed.is_none() {
            let mut text = "the value has the wrong type".to_owned();
            text.extend(
                self.value
                    .is_number()
                    .then_some("; put it in quotes if it is text"),
            );
            self.note(Weight::Unsupported, text);
        }
        parsed
    }

    pub fn text(&self) -> Option<String> {
        self.parse().filter(|text: &String| !text.is_empty())
    }

    pub fn required(&self) -> Option<String> {
        if !self.is_given() {
            self.note(Weight::Unsupported, "it is missing");
        }
        self.text()
    }

    /// The required field `name` within this one.
    pub fn name_ref(&self) -> Option<NameRef> {
        self.get("name").required().map(|name| NameRef { name })
    }

    pub fn flag(&self) -> bool {
        self.parse().unwrap_or_default()
    }

    pub fn note(&self, weight: Weight, text: impl Into<String>) {
        let field = self.path.concat().trim_start_matches('.').to_owned();
        self.ledger.notes.borrow_mut().insert(Note {
            weight,
            field,
            text: text.into(),
        });
    }

    /// Takes the field without carrying it over, and adds a note unless it is empty or false.
    pub fn leave(&self, weight: Weight, text: impl Into<String>) {
        if self.take().is_some_and(|value| *value != false) && self.is_given() {
            self.note(weight, text);
        }
    }

    /// [`Field::leave`] for several fields within this one.
    pub fn leave_all(&self, paths: &[&str], weight: Weight, text: &str) {
        for path in paths {
            self.get(path).leave(weight, text);
        }
    }

    /// Takes fields that need no note, such as those that the API server sets.
    pub fn ignore(&self, paths: &[&str]) {
        paths.iter().for_each(|path| _ = self.get(path).take());
    }

    /// Adds a note for each outermost field from which nothing was imported.
    pub fn report_leftovers(&self) {
        let taken = self.ledger.taken.borrow();
        let has_members = self.value.is_array() || self.value.is_object();
        match taken.range(self.path.clone()..).next() {
            Some(next) if *next == self.path => {}
            Some(next) if has_members && next.starts_with(&self.path) => {
                let members = self.entries().into_iter().map(|(_, field)| field);
                (members.chain(self.items())).for_each(|field| field.report_leftovers());
            }
            _ if self.is_given() => self.note(Weight::Check, "not carried over"),
            _ => {}
        }
    }

    fn child(&self, value: &'a Value, step: String) -> Self {
        let path = self.path.iter().cloned().chain([step]).collect();
        Self {
            value,
            path,
            ledger: self.ledger,
        }
    }
}
