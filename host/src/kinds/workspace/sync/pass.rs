//! One pass over every feature: which are due, and what follows when one fails.

use std::sync::Arc;
use std::time::Instant;

use super::beats::{Left, News};
use super::features::{self, Feature, Source, VARIABLES};
use super::ledger::{Ledger, PENDING};
use super::patrol::Patrol;
use super::{Notes, Report, Scope, about};
use crate::api::workspace::annotations::RUN_NEW;
use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::{self, Cause, Handle, Severity};
use crate::hcp::attachments::{Collection, Found, Plan, Pruning, Wanted, fingerprint};
use crate::hcp::names::Lookup;
use crate::kinds::workspace::link::annotation;
use crate::lifecycle::annotations::RUN;
use crate::lifecycle::{Condition, Health, Reason};

/// A feature that is not known to be in step.
pub struct Setback {
    /// Of the spec that was tried.
    fingerprint: Option<String>,
    /// How many tries in a row did not settle it.
    tries: u32,
    /// How many of the latest of those were writes that the server accepted.
    accepted: u32,
    /// `None` while a write only waits to show in a poll.
    why: Option<Condition>,
    /// `None` leaves the next try to the patrol.
    again_at: Option<Instant>,
}

/// Brings the attachments in line with the spec. Called on every pass, a deletion's too.
pub async fn attachments(scope: Scope<'_>, notes: &mut Notes) -> Report {
    let handle = &*scope.handle;
    if handle.is_deleting() {
        notes.patrol = None;
    } else if notes.patrol.is_none() {
        let (cluster, key) = (Arc::clone(&handle.cluster), handle.key.clone());
        let wake = move || cluster.queue.requeue(&key, Cause::Routine);
        notes.patrol = Some(Patrol::start(scope.shared, &scope.snapshot.id, wake));
    }
    let request = run_request(handle);
    let mut pass = Pass {
        lookup: scope.shared.lookup(handle.cause),
        blank: std::mem::take(&mut notes.blank),
        run_requested: request.is_some() && request != notes.checked_for,
        ledger: (notes.ledger.take()).unwrap_or_else(|| Ledger::read(&handle.status)),
        report: Report::default(),
        changes: Vec::new(),
        scope,
        notes,
    };
    pass.notes.checked_for = request;
    for feature in features::ALL {
        pass.sync(feature).await;
    }
    pass.finish().await
}

/// After this many quick tries, a refusal is tried again only at the patrol's pace.
const QUICK_TRIES: u32 = 5;
/// After this many writes in a row that no poll shows, the server is taken to ignore them.
const UNSEEN_WRITES: u32 = 3;

struct Pass<'a> {
    scope: Scope<'a>,
    notes: &'a mut Notes,
    ledger: Ledger,
    lookup: Lookup<'a>,
    blank: bool,
    run_requested: bool,
    report: Report,
    /// What was written, in words.
    changes: Vec<String>,
}

/// One feature as the spec has it.
struct Goal {
    feature: &'static Feature,
    wanted: Vec<Wanted>,
    fingerprint: Option<String>,
}

enum Outcome {
    /// This listing needed no write.
    InStep(Vec<Found>),
    Written,
}

impl Pass<'_> {
    async fn sync(&mut self, feature: &'static Feature) {
        let wanted = (feature.wanted)(&self.scope.handle.object().spec, self.scope.inputs);
        let goal = Goal {
            feature,
            fingerprint: fingerprint(&wanted),
            wanted,
        };
        let setbacks = &mut self.notes.setbacks;
        setbacks.retain(|name, old| *name != feature.name || old.fingerprint == goal.fingerprint);
        if !self.is_kept_up(feature) {
            self.notes.setbacks.remove(feature.name);
        } else if feature.matters(&goal.wanted, &(feature.rules.recall)(&self.ledger)) {
            self.keep_up(&goal).await;
        } else {
            self.notes.setbacks.remove(feature.name);
            self.ledger.set_synced(feature.name, None);
            if let Some(patrol) = &self.notes.patrol {
                patrol.beats.ignore(feature);
            }
        }
        self.announce(&goal);
    }

    /// A deletion writes only variables, and only where a destroy may yet need them.
    fn is_kept_up(&self, feature: &Feature) -> bool {
        let policy = self.scope.handle.object().spec.deletion_policy;
        let may_destroy = matches!(policy, DeletionPolicy::Destroy | DeletionPolicy::Soft);
        !self.scope.handle.is_deleting() || (may_destroy && feature.name == VARIABLES.name)
    }

    async fn keep_up(&mut self, goal: &Goal) {
        let news = match (&goal.feature.source, &self.notes.patrol) {
            (Source::Polled(read), _) => Some(Ok(read(self.scope.snapshot))),
            (_, Some(patrol)) => patrol.beats.watch(goal.feature, !goal.wanted.is_empty()),
            (_, None) => None,
        };
        if !self.is_due(goal) {
            let Some(news) = news else {
                return;
            };
            if let Some(found) = self.in_step(goal, news).await {
                // An old listing cannot show that a failed write has since been made.
                let failing = self.notes.setbacks.contains_key(goal.feature.name);
                if goal.feature.is_polled() || !failing {
                    return self.conclude(goal, Ok(Outcome::InStep(found)));
                }
            } else if goal.feature.is_polled() {
                return;
            }
        }
        let outcome = self.write(goal).await;
        self.conclude(goal, outcome);
    }

    fn is_due(&self, goal: &Goal) -> bool {
        let name = goal.feature.name;
        if let Some(setback) = self.notes.setbacks.get(name) {
            let time_is_up = setback.again_at.is_some_and(|at| at <= Instant::now());
            return time_is_up || setback.why.is_none() || self.scope.handle.cause == Cause::Edited;
        }
        // A run keeps the values that it starts with, so it cannot wait for the patrol.
        let before_run = self.run_requested && name == VARIABLES.name && !goal.wanted.is_empty();
        let edited = self.ledger.synced.get(name) != goal.fingerprint.as_ref();
        // HashiCorp's operator leaves receipts, but no fingerprint.
        let emptied =
            goal.wanted.is_empty() && !(goal.feature.rules.recall)(&self.ledger).is_empty();
        goal.feature.is_polled() || edited || emptied || before_run
    }

    /// The listing, if it needs no write. It may be old, so nothing is ever written from it.
    async fn in_step(&self, goal: &Goal, news: News) -> Option<Vec<Found>> {
        let found = news.ok()?;
        let survey = self.survey(goal, self.lookup, &found).await.ok()?;
        (survey.steps.is_empty() && survey.unresolved.is_none()).then_some(found)
    }

    async fn write(&mut self, goal: &Goal) -> Result<Outcome, Condition> {
        let feature = goal.feature;
        let (found, lookup) = match feature.source {
            Source::Polled(read) => (read(self.scope.snapshot), self.lookup),
            Source::Listed { .. } if self.blank => (Vec::new(), self.lookup.recent()),
            Source::Listed { .. } => {
                let site = self.site(feature);
                let listed = feature
                    .list(site.client, site.parent, !goal.wanted.is_empty())
                    .await;
                let found = listed.map_err(|error| error.condition_needing(feature.needs))?;
                (found, self.lookup.recent())
            }
        };
        let plan = self.survey(goal, lookup, &found).await?;
        let in_step = plan.steps.is_empty();
        let applied = self.site(feature).apply(plan).await;
        (feature.rules.record)(&mut self.ledger, applied.receipts);
        self.report.wrote |= feature.is_polled() && !in_step;
        if !applied.done.is_empty() {
            let done = applied.done.join(", ");
            self.changes.push(format!("{}: {done}.", feature.name));
        }
        match applied.failure {
            Some(why) => Err(why),
            None if in_step => Ok(Outcome::InStep(found)),
            None => Ok(Outcome::Written),
        }
    }

    async fn survey(
        &self,
        goal: &Goal,
        lookup: Lookup<'_>,
        found: &[Found],
    ) -> Result<Plan, Condition> {
        let rules = &goal.feature.rules;
        let pruning = if self.scope.handle.is_deleting() {
            Pruning::Never
        } else {
            rules.pruning
        };
        let (site, receipts) = (self.site(goal.feature), (rules.recall)(&self.ledger));
        site.plan(lookup, &goal.wanted, found, &receipts, pruning)
            .await
    }

    fn conclude(&mut self, goal: &Goal, outcome: Result<Outcome, Condition>) {
        let (feature, name) = (goal.feature, goal.feature.name);
        if !feature.is_polled() {
            let synced = match outcome {
                Ok(_) => goal.fingerprint.as_deref(),
                Err(_) => Some(PENDING),
            };
            self.ledger.set_synced(name, synced);
        }
        if let Some(patrol) = &self.notes.patrol {
            let left = match &outcome {
                Ok(Outcome::InStep(found)) => Left::InStep(found),
                Ok(Outcome::Written) => Left::Written,
                Err(_) => Left::Failing,
            };
            patrol.beats.expect(feature, left);
        }
        let old = self.notes.setbacks.remove(name);
        let (earlier, accepted) = old.map_or((0, 0), |old| (old.tries, old.accepted));
        let accepted = outcome.as_ref().map_or(0, |_| accepted.saturating_add(1));
        let why = match outcome {
            Err(why) => Some(why),
            Ok(Outcome::Written) if feature.is_polled() => (accepted > UNSEEN_WRITES).then(|| {
                let message = "The server accepts the change and does not keep it.";
                Condition::stalled(Reason::BackendRefused, message)
            }),
            Ok(_) => return,
        };
        let (pace, patrolled) = (
            self.scope.shared,
            self.notes.patrol.is_some() && !feature.is_polled(),
        );
        let pause = match &why {
            None => Some(pace.poll_interval),
            Some(why) if why.health == Health::Stalled && patrolled && earlier >= QUICK_TRIES => {
                None
            }
            Some(why) => Some(pace.pause(why, earlier)),
        };
        let setback = Setback {
            fingerprint: goal.fingerprint.clone(),
            tries: earlier.saturating_add(1),
            accepted,
            why: why.map(|why| about(name, why)),
            again_at: pause.map(|pause| Instant::now() + pause),
        };
        self.notes.setbacks.insert(name, setback);
    }

    /// Gives a failing feature a condition of its own, which no other trouble can hide.
    fn announce(&mut self, goal: &Goal) {
        let (handle, condition) = (&mut *self.scope.handle, goal.feature.condition());
        let setback = self.notes.setbacks.get(goal.feature.name);
        if let Some(at) = setback.and_then(|setback| setback.again_at) {
            handle.requeue_after(at.saturating_duration_since(Instant::now()));
        }
        let Some(why) = setback.and_then(|setback| setback.why.as_ref()) else {
            return handle.common().clear_condition(&condition);
        };
        let status = handle.common();
        status.set_condition(&condition, false, why.reason, &why.message, cluster::now());
        let worst = if (goal.feature.rules.holds_runs)(&goal.wanted) {
            &mut self.report.not_startable
        } else {
            &mut self.report.degraded
        };
        if worst.as_ref().is_none_or(|worst| worst.health < why.health) {
            *worst = Some(why.clone());
        }
    }

    async fn finish(self) -> Report {
        self.ledger.write(&mut self.scope.handle.status);
        self.notes.ledger = Some(self.ledger);
        if !self.changes.is_empty() && !self.blank {
            let (handle, message) = (&*self.scope.handle, self.changes.join(" "));
            handle
                .event(Severity::Normal, "AttachmentsUpdated", &message)
                .await;
        }
        self.report
    }

    fn site(&self, feature: &Feature) -> Collection<'_> {
        feature.collection(&self.scope.shared.session.client, &self.scope.snapshot.id)
    }
}

/// What tells one unserved request for a run from the next.
fn run_request(handle: &Handle<Workspace>) -> Option<String> {
    let served = &handle.status.lifecycle.run_token;
    let token = annotation(handle, RUN).filter(|token| Some(token) != served.as_ref());
    token.or_else(|| annotation(handle, RUN_NEW).filter(|value| value == "true"))
}
