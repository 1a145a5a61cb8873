//! The facts that are written as JSON only if a module reads them. See [`runwarden_sdk::lazy`].

use std::io::Cursor;

use runwarden_sdk::lazy::{self, Lazy};
use runwarden_sdk::{Failures, Fleet, Input, Run};

/// The lazy facts of one call.
pub struct LazyFacts {
    history: Lazy<Vec<Run>>,
    failures: Lazy<Failures>,
    fleet: Lazy<Fleet>,
    documents: [Option<Cursor<Vec<u8>>>; 3],
}

impl LazyFacts {
    /// Shares them with `input`, and copies nothing.
    pub fn of(input: &Input) -> Self {
        Self {
            history: input.runs.history.clone(),
            failures: input.runs.failures.clone(),
            fleet: input.fleet.clone(),
            documents: Default::default(),
        }
    }

    /// What is left to read on a file descriptor, if it has a fact.
    pub(super) fn open(&mut self, descriptor: u32) -> Option<&mut Cursor<Vec<u8>>> {
        let index = descriptor.checked_sub(lazy::HISTORY)?;
        let document = self.documents.get_mut(index as usize)?;
        if document.is_none() {
            let json = match descriptor {
                lazy::HISTORY => serde_json::to_vec(&self.history),
                lazy::FAILURES => serde_json::to_vec(&self.failures),
                _ => serde_json::to_vec(&self.fleet),
            };
            *document = json.ok().map(Cursor::new);
        }
        document.as_mut()
    }
}
