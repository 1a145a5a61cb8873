//! `change-window`: lets plans apply, and states be deleted, only at certain times.

use runwarden_sdk::Run;
use runwarden_sdk::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::Standard;
use crate::calendar::{Calendar, Freeze, Window, Zone};
use crate::settings::require;

/// Lets runs plan at any time, and makes them wait for a window before they apply.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ChangeWindow {
    time_zone: Zone,
    /// When changes may begin. If empty, they may begin at any time outside the freezes.
    windows: Vec<Window>,
    /// Days on which no change may begin, even inside a window.
    freezes: Vec<Freeze>,
    /// A plan that has waited longer than this for its window is made again.
    max_plan_age: Option<Duration>,
    /// Whether [`Self::OVERRIDE`] is honoured.
    allow_override: bool,
    /// Whether a state may be deleted at any time.
    allow_state_deletion: bool,
}

impl Default for ChangeWindow {
    fn default() -> Self {
        Self {
            time_zone: Zone(jiff::tz::TimeZone::UTC),
            windows: Vec::new(),
            freezes: Vec::new(),
            max_plan_age: Some(hours(1)),
            allow_override: true,
            allow_state_deletion: false,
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
        (self.gate(run, input)).unwrap_or_else(|error| Review::hold(incalculable(&error)))
    }

    fn delete(&self, input: &Input) -> Delete {
        if !self.gates_deletion(input) {
            return Delete::pass();
        }
        let closed = self.closed(input, Self::DELETION);
        match (closed, (Standard {}).delete(input)) {
            (Ok(None), _) => Delete::pass(),
            // A release changes nothing. Passing here would let another policy's `force-delete`
            // win.
            (_, release) if release.action == Action::Release => release,
            (Ok(Some((delay, reason))), _) => Delete::wait(delay).because(reason),
            (Err(error), _) => Delete::hold(incalculable(&error)),
        }
    }
}

impl ChangeWindow {
    /// Its name in `policy.yaml`.
    pub const NAME: &str = "change-window";
    /// The annotation that lets the run whose id it holds apply although the window is closed.
    pub const OVERRIDE: &str = "runwarden.io/ignore-window";
    /// The value of [`Self::OVERRIDE`] that lets the object's state be deleted.
    pub const DELETION: &str = "deletion";

    /// Makes `allowOverride` default to false, so that tenants cannot override a platform policy's
    /// window.
    pub fn set_platform_defaults(settings: &mut Value) {
        if let Some(settings) = settings.as_object_mut() {
            settings.entry("allowOverride").or_insert(false.into());
        }
    }

    /// Whether these settings honour [`Self::OVERRIDE`].
    pub fn allows_override(&self) -> bool {
        self.allow_override
    }

    fn is_exempt(&self, run: &Run, input: &Input) -> bool {
        let counts = input.plan.as_ref().and_then(|plan| plan.counts.as_ref());
        // A refresh changes only the state, unless it also invokes an action.
        run.operation == Operation::Refresh && counts.is_some_and(|counts| counts.unknown == 0)
            || self.is_overridden(&run.id, input)
    }

    fn is_overridden(&self, word: &str, input: &Input) -> bool {
        let named = input.object.annotations.get(Self::OVERRIDE);
        self.allow_override && named.is_some_and(|named| named.trim() == word)
    }

    /// Whether the guard would let the state be deleted now. A destroy waits at `review` instead.
    fn gates_deletion(&self, input: &Input) -> bool {
        let state = &input.state;
        let deletable = match input.object.deletion_policy {
            DeletionPolicy::Retain => false,
            _ if state.is_empty() => state.ever_applied != Some(false),
            policy => policy == DeletionPolicy::Force,
        };
        let finishes = |run: &Run| {
            state.is_empty() && run.is_full_destroy() && self.is_overridden(&run.id, input)
        };
        deletable
            && !self.allow_state_deletion
            && !self.is_overridden(Self::DELETION, input)
            && !input.runs.tracked.iter().any(finishes)
    }

    fn calendar(&self) -> Calendar<'_> {
        Calendar::new(&self.time_zone, &self.windows, &self.freezes)
    }

    /// If the window is closed: how long until it opens, and a reason that says so.
    fn closed(&self, input: &Input, word: &str) -> Result<Option<(Duration, String)>, jiff::Error> {
        let calendar = self.calendar();
        let opens = calendar.next_open(input.now)?;
        if opens <= input.now {
            return Ok(None);
        }
        let mut reason = format!("the change window opens {}", calendar.describe(opens)?);
        if self.allow_override {
            reason += &format!("; in an emergency, set {} to {word}", Self::OVERRIDE);
        }
        Ok(Some((opens.since(input.now), reason)))
    }

    fn gate(&self, run: &Run, input: &Input) -> Result<Review, jiff::Error> {
        if let Some((delay, reason)) = self.closed(input, &run.id)? {
            return Ok(Review::wait(delay).because(reason));
        }

        // A replan would lose a person's approval, and must not replace someone else's run.
        let replaceable = run.is_ours()
            && !input.plan.iter().any(|plan| plan.approved)
            && (Standard {}).review(input).action != Action::Discard;
        let age = run.time_in_phase().unwrap_or_default();
        let made = Timestamp::from_unix(input.now.unix().saturating_sub(age.as_secs()));
        let old = self.max_plan_age.is_some_and(|most| age > most);
        Ok(
            if replaceable && old && self.calendar().next_open(made)? > made {
                Review::replan().because("the plan has grown old while the window was closed")
            } else {
                Review::pass()
            },
        )
    }
}

fn incalculable(error: &jiff::Error) -> String {
    format!("the next window cannot be worked out: {error}")
}
