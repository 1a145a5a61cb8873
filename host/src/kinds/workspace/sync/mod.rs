//! Keeps what is attached to a workspace, and the names in its spec, in line with the organization.
//!
//! | Part | Job |
//! |---|---|
//! | `features` | what sets each kind of attachment apart, as data |
//! | `diff` | the one comparison: pure |
//! | `survey`, `names` | the requests around it |
//! | `pass`, `ledger` | when a feature is due, and what is remembered of it |
//! | `patrol`, `census`, `beats` | the periodic check for outside edits: by workspace, by organization, and what is news |
//! | `placement`, `adoption` | project and agent pool; what an adoption would remove |

mod adoption;
mod beats;
mod census;
mod features;
mod ledger;
mod pass;
mod patrol;
mod placement;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

pub use self::adoption::clear_adoption;
use self::census::Census;
use self::ledger::Ledger;
use self::pass::Setback;
pub use self::pass::attachments;
use self::patrol::{Patrol, Turns};
pub use self::placement::{Placement, placement};
use super::inputs::Inputs;
use crate::api::workspace::Workspace;
use crate::cluster::{Cause, Handle};
use crate::hcp::Session;
use crate::hcp::names::Lookup;
use crate::hcp::resources::Snapshot;
use crate::lifecycle::{Condition, Health};

/// What is held in memory for one object. It starts afresh when the token or the workspace changes.
#[derive(Default)]
pub struct Notes {
    /// Whether the workspace has just been created, and so has nothing to list.
    blank: bool,
    ledger: Option<Ledger>,
    setbacks: BTreeMap<&'static str, Setback>,
    patrol: Option<Patrol>,
    /// The request for a run that the variables were last checked for.
    checked_for: Option<String>,
    /// How often in a row the project or agent pool could not be found.
    misplaced: u32,
}

/// What all objects with one token and organization share.
pub struct Shared {
    pub session: Arc<Session>,
    poll_interval: Duration,
    /// How often to check what no poll shows.
    period: Duration,
    turns: Turns,
    census: Census,
}

/// One pass over one workspace, whose spec is valid.
pub struct Scope<'a> {
    pub handle: &'a mut Handle<Workspace>,
    pub shared: &'a Arc<Shared>,
    pub snapshot: &'a Snapshot,
    pub inputs: &'a Inputs,
}

/// What a pass came to.
#[derive(Default)]
pub struct Report {
    /// Whether it wrote anything that a snapshot shows, so that the next must be fresh.
    pub wrote: bool,
    /// Why no run may start yet.
    pub not_startable: Option<Condition>,
    /// A failure that stops nothing else.
    pub degraded: Option<Condition>,
}

impl Notes {
    /// For a workspace that has just been created.
    pub fn blank() -> Self {
        Self {
            blank: true,
            ..Self::default()
        }
    }

    /// For an object that has no workspace, or no longer the same.
    pub fn forget_workspace(&mut self) {
        *self = Self {
            misplaced: self.misplaced,
            ..Self::default()
        };
    }
}

/// Every [`Shared`] that is in use.
#[derive(Default)]
pub struct Organizations(parking_lot::Mutex<Vec<Weak<Shared>>>);

impl Organizations {
    pub fn get(
        &self,
        session: &Arc<Session>,
        poll_interval: Duration,
        period: Duration,
    ) -> Arc<Shared> {
        let mut all = self.0.lock();
        all.retain(|shared| shared.strong_count() > 0);
        let mut known = all.iter().filter_map(Weak::upgrade);
        if let Some(shared) = known.find(|shared| Arc::ptr_eq(&shared.session, session)) {
            return shared;
        }
        let shared = Arc::new(Shared {
            session: Arc::clone(session),
            poll_interval,
            period,
            turns: Turns::default(),
            census: Census::default(),
        });
        all.push(Arc::downgrade(&shared));
        shared
    }
}

impl Shared {
    fn lookup(&self, cause: Cause) -> Lookup<'_> {
        self.session.names.lookup(cause, self.period)
    }

    /// How long to wait after a failure that had this many before it.
    fn pause(&self, why: &Condition, earlier: u32) -> Duration {
        let longest = match why.health {
            Health::Stalled => Duration::from_secs(300),
            _ => Duration::from_secs(30),
        };
        let doubled = self.poll_interval.saturating_mul(1 << earlier.min(16));
        doubled.min(longest).min(self.period)
    }
}

/// Puts the field that a failure concerns before its message.
fn about(field: &str, mut why: Condition) -> Condition {
    why.message = format!("{field}: {}", why.message);
    why
}
