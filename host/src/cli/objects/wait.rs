//! `--wait`: follows objects until each request has succeeded or failed.

use std::time::{Duration, Instant};

use anstyle::Style;
use anyhow::{Result, bail};
use runwarden_sdk::{Action, Phase};

use super::render;
use super::session::Session;
use super::watch::Watch;
use crate::cli::exit::Failed;
use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{DIM, GREEN, PLAIN, RED, paint, show, warn, wrap};
use crate::lifecycle::Reason;
use crate::lifecycle::annotations::RUN_REQUEST;
use crate::view::remedy::remedies;
use crate::view::runs::plan_only_phase;
use crate::view::text::count;
use crate::view::{Object, State};

#[derive(clap::Args, Clone, Copy)]
pub struct Wait {
    /// Show progress until it is done, and exit with 1 unless it succeeds
    #[arg(short, long)]
    pub wait: bool,

    /// Stop waiting after this long, such as 30m. That does not withdraw the request
    #[arg(long, value_name = "DURATION", requires = "wait")]
    timeout: Option<runwarden_sdk::time::Duration>,
}

/// What to wait for.
#[derive(Clone, Debug)]
pub enum Goal {
    /// The requested run, or one of its retries, succeeds.
    Requested,
    /// The requested plan-only run succeeds.
    Planned,
    /// This run succeeds.
    Applied(String),
    /// A rejection holds this run back.
    Rejected(String),
    /// This run is over.
    Ended(String),
    /// This lock is released.
    Unlocked(String),
    /// The operator no longer waits for an acknowledgement.
    Acknowledged,
}

struct Request {
    /// The object as it was once the annotation had been set.
    start: Object,
    goal: Goal,
    /// The last progress that was shown.
    shown: String,
}

/// Whether a request succeeded, and a sentence that says so.
type Outcome = Result<String, String>;

impl Wait {
    pub async fn follow(
        self,
        session: &Session,
        goals: Vec<(Object, Goal)>,
        format: Format,
    ) -> Result<()> {
        let objects: Vec<_> = goals.iter().map(|(object, _)| object.clone()).collect();
        let mut watch = Watch::of(session, &objects);
        let mut open: Vec<_> = goals.into_iter().map(Request::new).collect();
        let (began, alone, mut failures) = (Instant::now(), open.len() == 1, 0);
        while !open.is_empty() {
            if let Some(limit) = self.timeout.filter(|&limit| began.elapsed() > limit.into()) {
                let which = match open.as_slice() {
                    [pending] => pending.start.to_string(),
                    _ => count(open.len(), "object"),
                };
                bail!(Failed(format!("still waiting for {which} after {limit}")));
            }
            let had_error = watch.error.is_some();
            watch.update().await?;
            watch.error.iter().filter(|_| !had_error).for_each(warn);

            let reporter = Reporter {
                session,
                format,
                alone,
                elapsed: began.elapsed(),
            };
            for mut pending in std::mem::take(&mut open) {
                let now = watch.get(&pending.start.uid);
                match pending.outcome(session, now).await {
                    Some(outcome) => {
                        failures += usize::from(outcome.is_err());
                        reporter.outcome(&pending.start, now, &outcome).await?;
                    }
                    None => {
                        if let Some(now) = now {
                            reporter.progress(&mut pending, now).await?;
                        }
                        open.push(pending);
                    }
                }
            }
        }
        match (failures, objects.as_slice()) {
            (0, _) => Ok(()),
            (_, [object]) => Err(Failed(format!("{object} did not succeed")).into()),
            _ => Err(Failed(format!("{failures} of {} did not succeed", objects.len())).into()),
        }
    }
}

impl Request {
    fn new((start, goal): (Object, Goal)) -> Self {
        // Do not repeat the earlier message, unless it says why the request is not being served.
        let is_old = start.state() == State::Ready
            || matches!(
                start.reason(),
                Some(Reason::RunFailed | Reason::DestroyNeeded)
            )
            || !matches!(goal, Goal::Requested | Goal::Planned);
        let shown = if is_old { start.message() } else { "" }.to_owned();
        Self { start, goal, shown }
    }

    async fn outcome(&self, session: &Session, now: Option<&Object>) -> Option<Outcome> {
        let Some(now) = now else {
            return Some(match self.start.deleting_since {
                Some(_) => Ok("Its deletion is done.".to_owned()),
                None => Err("It has been deleted.".to_owned()),
            });
        };
        let is_open = |id: &str| (now.head().iter().chain(&now.unfinished())).any(|it| it.id == id);
        match &self.goal {
            Goal::Requested | Goal::Planned if !is_served(now) => None,
            Goal::Requested => self.requested(now),
            Goal::Planned => self.planned(session, now).await,
            Goal::Applied(id) => (!is_open(id)).then(|| applied(now, id)),
            Goal::Rejected(id) => match now.review().filter(|review| review.run == *id) {
                Some(it) => (!it.rejected_by.is_empty()).then(|| Ok(format!("Run {id} is held."))),
                None => Some(Err(format!("Run {id} no longer awaits confirmation."))),
            },
            Goal::Ended(id) => (!is_open(id)).then(|| Ok(format!("Run {id} is over."))),
            Goal::Unlocked(id) => (now.status.locks.iter().all(|lock| lock.id != *id))
                .then(|| Ok(format!("Lock {id} is released."))),
            Goal::Acknowledged => {
                (!needs_acknowledgement(now)).then(|| Ok("The operator carries on.".to_owned()))
            }
        }
    }

    fn requested(&self, now: &Object) -> Option<Outcome> {
        if now.followed_run() == self.start.followed_run() {
            return skipped(now);
        }
        let run = now.status.memory.tracked.as_ref()?;
        let stall = (now.state() == State::Stalled).then(|| Err(now.short_message().to_owned()));
        match run.phase {
            _ if run.phase.has_ended() && now.has_failed() || run.phase.is_unsuccessful() => stall,
            // Only the object's removal shows that a destroy left nothing behind.
            Phase::Succeeded if now.deleting_since.is_none() => Some(applied(now, &run.id)),
            Phase::Succeeded => stall,
            _ => None,
        }
    }

    async fn planned(&self, session: &Session, now: &Object) -> Option<Outcome> {
        let id = now.status.memory.speculative.as_ref();
        let Some(id) = id.filter(|&id| Some(id) != self.start.status.memory.speculative.as_ref())
        else {
            return skipped(now);
        };
        let phase = match plan_only_phase(&session.client, now, id).await {
            Ok(phase) => phase,
            Err(error) => return Some(Err(error.to_string())),
        };
        let is_unreviewed = now.status.memory.unreviewed.contains(id);
        let see = |verb| {
            let place = match now.kind.is_stack() {
                true => session.command(now, &format!("{verb} {now} --run {id}")),
                false => now.url(Some(id)).unwrap_or_default(),
            };
            format!("The plan-only run {id} {phase}. See {place}")
        };
        match phase {
            // Its findings come a moment later.
            Phase::Succeeded if is_unreviewed && now.state() != State::Stalled => None,
            Phase::Succeeded => Some(Ok(see("plan"))),
            _ => phase.has_ended().then(|| Err(see("logs"))),
        }
    }
}

fn needs_acknowledgement(object: &Object) -> bool {
    use Reason::{AdoptionPending, WorkspaceLost, WorkspaceNotFound};
    let (memory, reason) = (&object.status.memory, object.reason());
    memory.suspect_run().is_some()
        || !memory.protections.missing().is_empty()
        || matches!(
            reason,
            Some(WorkspaceLost | WorkspaceNotFound | AdoptionPending)
        )
}

/// Whether the operator has handled the request, and has seen the run that it started, if any.
fn is_served(object: &Object) -> bool {
    let request = object.annotation(RUN_REQUEST);
    request.is_none_or(|token| object.status.memory.has_served(RUN_REQUEST, token))
        && object.status.memory.intent.is_none()
}

fn skipped(object: &Object) -> Option<Outcome> {
    // No run is owed after a policy skips the request. A run is still owed if starting it failed.
    if object.status.memory.owes_a_run() {
        return None;
    }
    Some(Err(match &object.status.last_decision {
        Some(last) if last.action == Action::Skip.to_string() => {
            let why = last.reason.as_deref().unwrap_or("it gave no reason");
            format!("Policy {} skipped the run: {why}.", last.policy)
        }
        _ => "The request was withdrawn, or a policy skipped it.".to_owned(),
    }))
}

fn applied(object: &Object, id: &str) -> Outcome {
    match (object.status.run.as_ref()).filter(|run| run.id == id) {
        Some(run) if run.phase == Phase::Succeeded.as_str() => {
            Ok(format!("The {} run {id} succeeded.", run.operation))
        }
        Some(_) if object.has_failed() => Err(object.short_message().to_owned()),
        Some(run) => Err(format!("Run {id} was {}.", run.phase)),
        None => Err(format!(
            "Run {id} is over, and status does not follow it, so its result is not known."
        )),
    }
}

struct Reporter<'a> {
    session: &'a Session,
    format: Format,
    /// Whether only one object is followed.
    alone: bool,
    elapsed: Duration,
}

impl Reporter<'_> {
    async fn progress(&self, pending: &mut Request, now: &Object) -> Result<()> {
        let is_routine = match now.reason() {
            Some(Reason::Settled) => true,
            // With many objects, routine progress would bury the lines that need attention.
            Some(Reason::StartingRun | Reason::RunInProgress | Reason::Deleting) => !self.alone,
            _ => false,
        };
        if self.format.is_json() || is_routine || pending.shown == now.message() {
            return Ok(());
        }
        now.message().clone_into(&mut pending.shown);
        self.line(now, now.short_message(), PLAIN)?;
        if !now.needs_a_person() {
            return Ok(());
        }
        self.advise(now)
    }

    async fn outcome(&self, start: &Object, now: Option<&Object>, outcome: &Outcome) -> Result<()> {
        let (Ok(text) | Err(text)) = outcome;
        if self.format.is_json() {
            let mut json = now.unwrap_or(start).summary();
            if now.is_none() {
                json["status"] = "Gone".into();
            }
            (json["succeeded"], json["result"]) = (outcome.is_ok().into(), text.as_str().into());
            return print_json(&json);
        }
        let style = if outcome.is_ok() { GREEN } else { RED };
        self.line(start, text, style)?;
        match now {
            Some(now) if outcome.is_err() => self.advise(now),
            _ => Ok(()),
        }
    }

    fn line(&self, object: &Object, text: &str, style: Style) -> Result<()> {
        let seconds = self.elapsed.as_secs();
        let clock = format!("{:>3}:{:02}  ", seconds / 60, seconds % 60);
        let text = match self.alone {
            true => text.to_owned(),
            false => format!("{}: {text}", self.session.label(object)),
        };
        let lines = wrap(&clock, &text).split_off(clock.len());
        show(format!("{}{}\n", paint(DIM, clock), paint(style, lines)))
    }

    fn advise(&self, object: &Object) -> Result<()> {
        if !self.alone {
            return Ok(());
        }
        show(render::remedies(self.session, object, &remedies(object)))
    }
}
