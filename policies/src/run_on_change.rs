//! `run-on-change`: starts one run when the inputs have stopped changing.

use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::plans::name_some;
use crate::settings::Patterns;
use crate::standard::start_unasked;

/// Starts a run on a Workspace when its inputs change, as happens on a Stack. On both kinds, the
/// run waits until the inputs have stopped changing.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RunOnChange {
    /// How long the inputs must stay unchanged before the run starts.
    quiet_period: Duration,
    /// Inputs whose changes do not start a run.
    ignore: Patterns,
}

impl Default for RunOnChange {
    fn default() -> Self {
        Self {
            quiet_period: seconds(30),
            ignore: Patterns::default(),
        }
    }
}

impl Policy for RunOnChange {
    fn start(&self, input: &Input) -> Start {
        let inputs = &input.inputs;
        if inputs.trigger != Some(Trigger::InputsChanged) {
            return Start::pass();
        }
        let counted = (inputs.changed.iter()).filter(|name| !self.ignore.matches(name));
        // Even an ignored change supersedes a plan, and that plan's changes must still be applied.
        let superseded = (input.runs.tracked.iter()).any(|run| run.phase == Phase::Superseded);
        let reason = match name_some(counted, String::clone) {
            Some(names) => format!("{names} changed"),
            None if superseded || inputs.changed.is_empty() => "a change is not yet applied".into(),
            None => return Start::skip().because("only ignored inputs changed"),
        };
        match inputs.changed_seconds.map(seconds) {
            Some(quiet) if quiet < self.quiet_period => Start::wait(self.quiet_period - quiet)
                .because(format!(
                    "{reason}, and the inputs must stay as they are for {}",
                    self.quiet_period
                )),
            _ => start_unasked(input, reason),
        }
    }
}
