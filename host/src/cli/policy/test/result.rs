//! The result of one test.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::sim::Report;

/// A test that has run.
#[derive(Serialize)]
pub struct Tested {
    pub file: String,
    pub line: u64,
    pub name: String,
    pub passed: bool,
    #[serde(flatten)]
    pub report: Report,
    /// What each module cost.
    pub usage: BTreeMap<String, Cost>,
    /// Which policies were left out by their selectors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The log of the last call that wrote one.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub log: String,
}

/// How often a module was called, and the most that one call used.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    pub calls: usize,
    pub fuel: u64,
    pub fuel_limit: u64,
    pub memory_bytes: usize,
}

impl Cost {
    pub fn add(&mut self, other: Self) {
        self.calls += other.calls;
        (self.fuel, self.fuel_limit) =
            (self.fuel, self.fuel_limit).max((other.fuel, other.fuel_limit));
        self.memory_bytes = self.memory_bytes.max(other.memory_bytes);
    }
}
