//! Table tests of the chain rule, the guard and the steps. The simulator tests whole lifecycles.

mod chain;
mod fuzz;
mod guard;
mod protection;
mod steps;

use runwarden_sdk::{Answer, Input};

use super::{PolicyChain, Vote};

/// A policy chain whose votes come from a function.
struct Voting<F>(F);

impl<F: FnMut(&Input) -> Vec<Vote>> PolicyChain for Voting<F> {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        self.0(input)
    }
}

/// An answer from `action`, or from `action, key: value`.
fn answer(text: &str) -> Answer {
    serde_saphyr::from_str(&format!("{{action: {text}}}")).unwrap()
}
