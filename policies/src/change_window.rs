//! `change-window`: lets plans apply only at certain times.

use runwarden_sdk::Run;
use runwarden_sdk::prelude::*;
use serde::Deserialize;

use crate::Standard;
use crate::calendar::{Calendar, Freeze, Window, Zone};
use crate::settings::require;

/// Runs plan at any time, and wait for a window before they apply.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ChangeWindow {
    time_zone: Zone,
    /// When changes may begin. With none, at any time outside the freezes.
    windows: Vec<Window>,
    /// Days on which they may not, whatever the windows say.
    freezes: Vec<Freeze>,
    /// A plan that has waited longer than this for its window is made again.
    max_plan_age: Option<Duration>,
    /// Whether [`Self::OVERRIDE`] is honoured.
    allow_override: bool,
}

impl Default for ChangeWindow {
    fn default() -> Self {
        Self {
            time_zone: Zone::default(),
            windows: Vec::new(),
            freezes: Vec::new(),
            max_plan_age: Some(hours(1)),
            allow_override: true,
        }
    }
}

impl Policy for ChangeWindow {
    fn validate(&self) -> Result<(), String> {
        require(
            !(self.windows.is_empty() && self.freezes.is_empty()),
            "it needs `windows` or `freezes`, as in \
             windows: [{days: [mon-fri], from: \"09:00\", until: \"17:00\"}]",
        )?;
        self.windows.iter().try_for_each(Window::check)?;
        self.freezes.iter().try_for_each(Freeze::check)
    }

    fn review(&self, input: &Input) -> Review {
        let gated = |run: &&Run| !self.is_exempt(run, input);
        let Some(run) = input.runs.head.as_ref().filter(gated) else {
            return Review::pass();
        };
        self.gate(run, input).unwrap_or_else(|error| {
            Review::hold(format!("the next window cannot be worked out: {error}"))
        })
    }
}

impl ChangeWindow {
    /// The annotation that lets the run whose id it holds apply although the window is closed.
    pub const OVERRIDE: &str = "runwarden.io/ignore-window";

    fn is_exempt(&self, run: &Run, input: &Input) -> bool {
        let named = input.object.annotations.get(Self::OVERRIDE);
        // A refresh changes only the state.
        run.operation == Operation::Refresh
            || self.allow_override && named.is_some_and(|id| id.trim() == run.id)
    }

    fn gate(&self, run: &Run, input: &Input) -> Result<Review, jiff::Error> {
        let calendar = Calendar::new(&self.time_zone, &self.windows, &self.freezes)?;
        let opens = calendar.next_open(input.now)?;
        if opens > input.now {
            let mut reason = format!("the change window opens {}", calendar.describe(opens)?);
            if self.allow_override {
                reason += &format!("; in an emergency, set {} to {}", Self::OVERRIDE, run.id);
            }
            return Ok(Review::wait(opens.since(input.now)).because(reason));
        }

        // A person's approval is of this very plan, and a person's run is not ours to replace.
        let replaceable = run.is_ours()
            && !input.plan.iter().any(|plan| plan.approved)
            && (Standard {}).review(input).action != Action::Discard;
        let age = run.time_in_phase().unwrap_or_default();
        let made = Timestamp::from_unix(input.now.unix().saturating_sub(age.as_secs()));
        let old = self.max_plan_age.is_some_and(|most| age > most);
        Ok(if replaceable && old && calendar.next_open(made)? > made {
            Review::replan().because("the plan has grown old while the window was closed")
        } else {
            Review::pass()
        })
    }
}
