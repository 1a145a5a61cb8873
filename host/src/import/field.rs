//! Reads an object's fields, keeping account of which were taken.

use std::cell::RefCell;
use std::collections::BTreeSet;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Note, Weight};

#[derive(Default)]
pub struct Ledger {
    taken: RefCell<BTreeSet<Vec<String>>>,
    notes: RefCell<BTreeSet<Note>>,
}

/// A place in an object, which may hold nothing.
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
        // What is said of the whole spec sums up the rest.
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
        items
            .map(|(index, item)| self.child(item, format!("[{index}]")))
            .collect()
    }

    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let entries = self.value.as_object().into_iter().flatten();
        entries
            .map(|(key, value)| (key.as_str(), self.child(value, format!(".{key}"))))
            .collect()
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

    /// A value of the wrong type stops the import: guessing could lose a safeguard.
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        let parsed = T::deserialize(self.take()?).ok();
        if parsed.is_none() {
            let hint = if self.value.is_number() {
                "; put it in quotes if it is text"
            } else {
                ""
            };
            self.note(
                Weight::Unsupported,
                format!("the value has the wrong type{hint}"),
            );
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

    /// Takes the field without carrying it over, and says so if it asked for anything.
    pub fn leave(&self, weight: Weight, text: impl Into<String>) {
        if self.take().is_some_and(|value| *value != false) && self.is_given() {
            self.note(weight, text);
        }
    }

    /// [`Field::leave`] for several fields within this one.
    pub fn leave_all(&self, paths: &[&str], weight: Weight, text: &str) {
        paths
            .iter()
            .for_each(|path| self.get(path).leave(weight, text));
    }

    /// Takes fields that are no one's wish, such as those that the API server sets.
    pub fn ignore(&self, paths: &[&str]) {
        paths.iter().for_each(|path| _ = self.get(path).take());
    }

    /// Notes each outermost field of which nothing was taken.
    pub fn report_leftovers(&self) {
        let taken = self.ledger.taken.borrow();
        match taken.range(self.path.clone()..).next() {
            Some(next) if *next == self.path => {}
            Some(next)
                if next.starts_with(&self.path)
                    && (self.value.is_array() || self.value.is_object()) =>
            {
                let members = self.entries().into_iter().map(|(_, field)| field);
                members
                    .chain(self.items())
                    .for_each(|field| field.report_leftovers());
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
