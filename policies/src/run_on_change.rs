//! `run-on-change`: starts one run when the inputs have stopped changing.

use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::plans::name_some;
use crate::settings::Patterns;
use crate::start_unasked;

/// Has a Workspace run when its inputs change, as a Stack does, and has both wait for quiet.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RunOnChange {
    /// How long the inputs must have stayed as they are.
    quiet_period: Duration,
    /// Inputs whose change is no reason for a run.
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
        // Even an ignored change supersedes a plan, and what that plan was for is still to do.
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
