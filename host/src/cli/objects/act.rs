//! `approve`, `override`, `discard`, `cancel`, `unlock` and `acknowledge`.
//!
//! Each command shows what it will act on and asks for confirmation. It then sets an annotation
//! that names that exact run or lock, so the action can never apply to a later one.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::ResourceExt;
use runwarden_sdk::Phase;

use super::render;
use super::session::{Kinds, Session, Target};
use super::wait::{Goal, Wait};
use crate::cli::exit::Failed;
use crate::cli::format::print_json;
use crate::cli::terminal::{RED, confirm, paint, print, tell, warn, wrap};
use crate::lifecycle::Reason;
use crate::lifecycle::annotations::{ACKNOWLEDGE, APPROVE, CANCEL, DISCARD, OVERRIDE, UNLOCK};
use crate::view::runs::Runs;
use crate::view::text::quoted;
use crate::view::{Object, OpenRun, State};

/// How long to wait for the operator to bring a status up to date.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    wait: Wait,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// Act only on the run with this id
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,

    #[command(flatten)]
    pub args: Args,
}

#[derive(clap::Args)]
pub struct LockArgs {
    /// Act only on the lock with this id
    #[arg(long, value_name = "ID")]
    pub lock: Option<String>,

    #[command(flatten)]
    pub args: Args,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Approve,
    Override,
    Discard,
    Cancel,
    Unlock,
    Acknowledge,
}

/// What a command acts on.
struct Subject {
    /// The annotation's value.
    id: String,
    /// Such as `the apply run run-1`.
    name: String,
    /// A warning to show before the confirmation.
    caution: Option<String>,
}

impl Args {
    /// `wanted` is the id of the only run or lock that the command may act on.
    pub async fn run(self, verb: Verb, wanted: Option<String>) -> Result<()> {
        let (session, mut object) = self.target.find(Kinds::WithRuns).await?;
        let (label, format) = (session.label(&object), self.target.format);
        let is_about_plan = matches!(verb, Verb::Approve | Verb::Discard)
            || verb == Verb::Override && object.awaiting().is_some();
        ensure!(
            verb != Verb::Override || is_about_plan || !self.wait.wait,
            "{label} has no plan to wait for; leave --wait out"
        );
        if is_about_plan && verb.subject(&object, wanted.as_deref()).is_err() {
            object = catch_up(&session, object, wanted.as_deref()).await?;
        }
        let subject = verb.subject(&object, wanted.as_deref());
        let Subject { id, name, caution } = subject.map_err(|why| {
            let explain = session.command(&object, &format!("explain {object}"));
            Failed(format!("{label} {why}; see `{explain}`"))
        })?;
        if is_about_plan {
            show_plan(&session, &object, &id).await;
        }
        if let Some(caution) = caution {
            tell(format_args!("{}\n", paint(RED, wrap("", &caution))));
        }
        if !self.yes {
            let pin = match verb {
                Verb::Acknowledge => String::new(),
                Verb::Override if !is_about_plan => String::new(),
                Verb::Unlock => format!("--lock {} ", quoted(&id)),
                _ => format!("--run {} ", quoted(&id)),
            };
            let question = format!("{verb:?} {name} of {label}?");
            confirm(&question, &format!("add {pin}--yes"))?;
            // The user may have taken a long time to answer.
            let fresh = session.refresh(&object).await?;
            object = fresh.with_context(|| format!("{label} has been deleted"))?;
            let still = verb.subject(&object, Some(&id));
            still.map_err(|why| Failed(format!("too late: {label} {why}")))?;
        }

        if verb == Verb::Unlock {
            forget_unlock(&session, &object, &id).await?;
        }
        let (annotation, done) = verb.words();
        let object = session.annotate(&object, annotation, Some(&id)).await?;
        match format.is_json() {
            true if self.wait.wait => {}
            true => print_json(&object.summary())?,
            false => print(format_args!("{done} {name} of {label}.\n"))?,
        }
        if !self.wait.wait {
            return Ok(());
        }
        let goal = match verb {
            Verb::Approve | Verb::Override => Goal::Applied(id),
            Verb::Discard | Verb::Cancel => Goal::Ended(id),
            Verb::Unlock => Goal::Unlocked(id),
            Verb::Acknowledge => Goal::Acknowledged,
        };
        let goals = vec![(object, goal)];
        self.wait.follow(&session, goals, format).await
    }
}

impl Verb {
    /// The annotation that it sets, and the words that report it.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Approve => (APPROVE, "Approved"),
            Self::Override => (OVERRIDE, "Overrode"),
            Self::Discard => (DISCARD, "Asked to discard"),
            Self::Cancel => (CANCEL, "Asked to cancel"),
            Self::Unlock => (UNLOCK, "Asked to release"),
            Self::Acknowledge => (ACKNOWLEDGE, "Acknowledged"),
        }
    }

    /// The error completes a sentence that begins with the object's name.
    fn subject(self, object: &Object, wanted: Option<&str>) -> Result<Subject> {
        let overridable = object.head().filter(|run| run.is(Phase::AwaitingOverride));
        let (runs, state) = match self {
            Self::Unlock => return lock(object, wanted),
            Self::Override => return refusal(object, wanted),
            Self::Acknowledge => return acknowledgement(object, wanted),
            Self::Approve => ([object.awaiting(), None], "that awaits confirmation"),
            Self::Discard => ([object.awaiting(), overridable], "that awaits confirmation"),
            Self::Cancel => ([object.head(), object.unfinished()], "under way"),
        };
        let mut runs = runs.into_iter().flatten().peekable();
        let first = runs.peek().copied();
        match (runs.find(|run| wanted.is_none_or(|id| id == run.id)), first) {
            (Some(run), _) => Ok(self.about(run)),
            (None, Some(other)) => {
                let wanted = wanted.unwrap_or_default();
                bail!("has no run {wanted} {state}, but has {}", other.id)
            }
            (None, None) => bail!("has no run {state}"),
        }
    }

    fn about(self, run: OpenRun<'_>) -> Subject {
        let caution = match self {
            Self::Approve if run.is_destroy() => Some("This is a destroy."),
            Self::Cancel if run.is(Phase::Applying) => {
                Some("It is applying. What it has changed so far stays changed.")
            }
            _ => None,
        };
        Subject {
            id: run.id.to_owned(),
            name: format!("the {} run {}", run.operation, run.id),
            caution: caution.map(str::to_owned),
        }
    }
}

/// The value stands for one plan or one question, so an override never passes to the next.
fn refusal(object: &Object, wanted: Option<&str>) -> Result<Subject> {
    let id = (object.overridable()).context("is not blocked by a policy that can be overridden")?;
    if let Some(wanted) = wanted.filter(|wanted| *wanted != id) {
        bail!("has no refusal of {wanted} to override, but has one of {id}");
    }
    let policy = object.status.policy.as_deref().unwrap_or_default();
    let (name, then) = match object.awaiting().filter(|run| run.id == id) {
        Some(run) => (
            format!("policy {policy} for the {} run {id}", run.operation),
            "Unless the plan needs an approval, it is applied at once.",
        ),
        None => (
            format!("policy {policy}"),
            "What it holds back goes ahead at once.",
        ),
    };
    let caution = format!(
        "{} This overrides every overridable policy that refuses the same. {then}",
        object.short_message()
    );
    Ok(Subject {
        id: id.to_owned(),
        name,
        caution: Some(caution),
    })
}

fn lock(object: &Object, wanted: Option<&str>) -> Result<Subject> {
    let locks = &object.status.locks;
    let ids: Vec<_> = locks.iter().map(|lock| lock.id.as_str()).collect();
    let lock = match (wanted, locks.as_slice()) {
        (_, []) => bail!("is not locked"),
        (None, [only]) => only,
        (None, _) => bail!("has the locks {}: choose with --lock", ids.join(", ")),
        (Some(id), _) => (locks.iter().find(|lock| lock.id == id))
            .with_context(|| format!("has no lock {id}, but has {}", ids.join(", ")))?,
    };
    let holder = &lock.holder;
    ensure!(
        lock.alive != Some(true),
        "is locked by {holder}, which is alive"
    );
    let caution = format!(
        "Nothing proves that {holder} has stopped. Two writers at once can corrupt the state."
    );
    Ok(Subject {
        id: lock.id.clone(),
        name: format!("lock {}", lock.id),
        caution: lock.alive.is_none().then_some(caution),
    })
}

/// Each id stands for exactly what the user is shown, so a different id needs a new confirmation.
fn acknowledgement(object: &Object, wanted: Option<&str>) -> Result<Subject> {
    let (status, reason) = (&object.status, object.reason());
    let lost = [Some(Reason::WorkspaceLost), Some(Reason::WorkspaceNotFound)].contains(&reason);
    let workspace = object.field("/status/workspaceID").filter(|_| lost);
    let (suspect, protections) = (status.memory.suspect_run(), &status.memory.protections);
    let (id, name, caution) = if reason == Some(Reason::AdoptionPending) {
        let consent = status.common.consent.clone();
        (consent, "the adoption".to_owned(), object.short_message())
    } else if let Some(id) = workspace {
        (
            Some(id.to_owned()),
            format!("the loss of the workspace {id}"),
            "The operator will treat the workspace as gone. A new workspace begins with an empty state, so its first apply builds everything again.",
        )
    } else if let Some(id) = suspect.filter(|_| reason != Some(Reason::PolicyMissing)) {
        (
            Some(id.to_owned()),
            format!("the interrupted run {id}"),
            "The run may have made resources that the state does not record. A new run would make them again, and a destroy would leave them behind.",
        )
    } else {
        let names = protections.missing().join(", ");
        (
            protections.consent(&object.uid),
            format!("the loss of the protection {names}"),
            "A platform policy guarded this object and has gone, perhaps by mistake. Whatever it held back, such as a destroy or an apply, will go ahead at once.",
        )
    };
    let id = id.context("has nothing to acknowledge")?;
    ensure!(
        wanted.is_none_or(|wanted| wanted == id),
        "now has something else to acknowledge"
    );
    let caution = Some(caution.to_owned());
    Ok(Subject { id, name, caution })
}

async fn show_plan(session: &Session, object: &Object, run: &str) {
    let history = session.history(object).await;
    match history.plan(run) {
        Some(plan) => tell(render::plan(run, plan)),
        None => warn("the plan cannot be shown here; read it before you go on"),
    }
    tell(render::findings(
        &format!("on {run}"),
        &history.findings(run),
        usize::MAX,
    ));
    let whole = object.url(Some(run));
    let whole =
        whole.unwrap_or_else(|| session.command(object, &format!("plan {object} --run {run}")));
    tell(format_args!("With its values: {whole}\n\n"));
}

/// Makes the operator forget that it served an earlier request for this id. A later lock can have
/// the same id, and each request releases only one lock.
async fn forget_unlock(session: &Session, object: &Object, id: &str) -> Result<()> {
    if !object.status.memory.has_served(UNLOCK, id) {
        return Ok(());
    }
    session.annotate(object, UNLOCK, None).await?;
    let is_forgotten = |now: &Object| !now.status.memory.has_served(UNLOCK, id);
    until(session, object, is_forgotten).await.map(drop)
}

/// A Run shows its plan a moment before its Stack's status does. If one has, this waits for the Stack.
async fn catch_up(session: &Session, object: Object, wanted: Option<&str>) -> Result<Object> {
    if !object.kind.is_stack() || object.state() == State::Stalled {
        return Ok(object);
    }
    let awaits = |phase| phase == Phase::AwaitingConfirmation;
    let runs = Runs::of(&session.client, &object);
    let run = runs.choose(wanted, awaits).await.ok().flatten();
    let Some(id) = run.filter(|it| awaits(it.phase())).map(|it| it.name_any()) else {
        return Ok(object);
    };
    tell(format_args!(
        "Waiting for the operator to review the plan of {id}.\n"
    ));
    let is_up_to_date = |now: &Object| {
        let shows_it = now.awaiting().is_some_and(|run| run.id == id);
        let is_past = now.head().is_none_or(|run| run.is(Phase::Applying));
        shows_it || is_past && now.status != object.status
    };
    let now = until(session, &object, is_up_to_date).await?;
    now.with_context(|| format!("{object} has been deleted"))
}

/// Reads the object until it passes the check. Returns `None` if it is gone.
async fn until(
    session: &Session,
    object: &Object,
    check: impl Fn(&Object) -> bool,
) -> Result<Option<Object>> {
    let polling = async {
        loop {
            match session.refresh(object).await? {
                Some(now) if !check(&now) => tokio::time::sleep(Duration::from_millis(200)).await,
                now => return Ok(now),
            }
        }
    };
    let in_time = tokio::time::timeout(STATUS_TIMEOUT, polling).await;
    in_time.context("the operator does not answer; check that it runs, and try again")?
}
