//! `approve`, `discard`, `cancel`, `unlock` and `acknowledge`. Each shows what it is about, asks,
//! and then sets an annotation that names that very run or lock, so it can never reach a later one.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use runwarden_sdk::Phase;

use super::follow::{Goal, Wait};
use super::history::History;
use super::item::{Head, Item};
use super::output::listing;
use super::selection::Name;
use super::session::{Scope, Session};
use super::words::quoted;
use super::{Format, print_json};
use crate::cli::terminal::{RED, confirm, paint, tell, warn, wrap};
use crate::cli::{Failed, print};
use crate::lifecycle::Reason;
use crate::lifecycle::annotations::{ACKNOWLEDGE, APPROVE, CANCEL, DISCARD, UNLOCK};

/// How long the operator gets to forget an earlier request to unlock.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    /// NAME, workspace/NAME or stack/NAME
    object: Name,

    /// Do not ask first
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    wait: Wait,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct RunArgs {
    /// Only if it is this run
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    #[command(flatten)]
    args: Args,
}

#[derive(clap::Args)]
pub struct LockArgs {
    /// Only if it is this lock
    #[arg(long, value_name = "ID")]
    lock: Option<String>,

    #[command(flatten)]
    args: Args,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Approve,
    Discard,
    Cancel,
    Unlock,
    Acknowledge,
}

/// What a command is about.
struct Subject {
    /// The annotation's value.
    id: String,
    /// `the apply run run-1`.
    name: String,
    /// What to know before saying yes.
    caution: Option<String>,
}

impl RunArgs {
    pub async fn run(self, verb: Verb) -> Result<()> {
        self.args.run(verb, self.run.as_deref()).await
    }
}

impl LockArgs {
    pub async fn run(self) -> Result<()> {
        self.args.run(Verb::Unlock, self.lock.as_deref()).await
    }
}

impl Args {
    pub async fn run(self, verb: Verb, wanted: Option<&str>) -> Result<()> {
        let session = self.scope.connect().await?;
        let mut item = session.find(&self.object).await?;
        let label = session.label(&item);
        let Subject { id, name, caution } = verb.subject(&item, wanted).map_err(|why| {
            let explain = session.command("explain", &item, "");
            Failed(format!("{label} {why}; see `{explain}`"))
        })?;
        if matches!(verb, Verb::Approve | Verb::Discard) {
            show_plan(&session, &item, &id).await;
        }
        if let Some(caution) = caution {
            tell(format_args!("{}\n", paint(RED, wrap("", &caution))));
        }
        if !self.yes {
            let pin = match verb {
                Verb::Acknowledge => String::new(),
                Verb::Unlock => format!("--lock {} ", quoted(&id)),
                _ => format!("--run {} ", quoted(&id)),
            };
            let question = format!("{verb:?} {name} of {label}?");
            confirm(&question, &format!("add {pin}--yes"))?;
            // The question may have stood for a long time.
            item = session
                .refresh(&item)
                .await?
                .context("it has been deleted")?;
            let still = verb.subject(&item, Some(&id));
            still.map_err(|why| Failed(format!("too late: {label} {why}")))?;
        }

        if verb == Verb::Unlock {
            forget_unlock(&session, &item, &id).await?;
        }
        let item = session
            .annotate(&item, verb.annotation(), Some(&id))
            .await?;
        match self.format.is_json() {
            true if self.wait.wait => {}
            true => print_json(&item.to_json())?,
            false => print(format_args!("{} {name} of {label}.\n", verb.done()))?,
        }
        if !self.wait.wait {
            return Ok(());
        }
        let goal = match verb {
            Verb::Approve => Goal::Applied(id),
            Verb::Discard | Verb::Cancel => Goal::Ended(id),
            Verb::Unlock => Goal::Unlocked(id),
            Verb::Acknowledge => Goal::Acknowledged,
        };
        let goals = vec![(item, goal)];
        self.wait.follow(&session, goals, self.format).await
    }
}

impl Verb {
    fn annotation(self) -> &'static str {
        match self {
            Self::Approve => APPROVE,
            Self::Discard => DISCARD,
            Self::Cancel => CANCEL,
            Self::Unlock => UNLOCK,
            Self::Acknowledge => ACKNOWLEDGE,
        }
    }

    fn done(self) -> &'static str {
        match self {
            Self::Approve => "Approved",
            Self::Discard => "Asked to discard",
            Self::Cancel => "Asked to cancel",
            Self::Unlock => "Asked to release",
            Self::Acknowledge => "Acknowledged",
        }
    }

    /// The error completes a sentence that begins with the object's name.
    fn subject(self, item: &Item, wanted: Option<&str>) -> Result<Subject> {
        let overridable = item.head().filter(|run| run.is(Phase::AwaitingOverride));
        let (runs, state) = match self {
            Self::Unlock => return lock(item, wanted),
            Self::Acknowledge if item.reason() == Some(Reason::AdoptionPending) => {
                return adoption(item, wanted);
            }
            Self::Acknowledge if item.reason() == Some(Reason::PolicyMissing) => {
                return missing_policies(item, wanted);
            }
            Self::Acknowledge => return doubt(item, wanted),
            Self::Approve => ([item.awaiting(), None], "that awaits confirmation"),
            Self::Discard => ([item.awaiting(), overridable], "that awaits confirmation"),
            Self::Cancel => ([item.head(), item.unfinished()], "under way"),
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

    fn about(self, run: Head<'_>) -> Subject {
        let caution = match self {
            Self::Approve if run.operation == "destroy" => Some("This is a destroy."),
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

fn lock(item: &Item, wanted: Option<&str>) -> Result<Subject> {
    let locks = &item.status.locks;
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

/// The word of consent stands for the very list that the message gives.
fn adoption(item: &Item, wanted: Option<&str>) -> Result<Subject> {
    let consent = item.status.common.consent.as_deref();
    let consent = consent.context("names no consent to give")?;
    ensure!(
        wanted.is_none_or(|it| it == consent),
        "would now lose something else"
    );
    Ok(Subject {
        id: consent.to_owned(),
        name: "the adoption".to_owned(),
        caution: Some(item.account().to_owned()),
    })
}

fn missing_policies(item: &Item, wanted: Option<&str>) -> Result<Subject> {
    let protections = &item.status.memory.protections;
    let consent = protections.consent(&item.uid);
    let consent = consent.context("has nothing to acknowledge")?;
    ensure!(
        wanted.is_none_or(|it| it == consent),
        "now has something else to acknowledge"
    );
    let names = protections.missing().join(", ");
    Ok(Subject {
        id: consent,
        name: format!("the loss of the protection {names}"),
        caution: Some(
            "A platform policy guarded this object and has gone, perhaps by mistake. Whatever it held back, such as a destroy or an apply, will go ahead at once.".to_owned(),
        ),
    })
}

fn doubt(item: &Item, wanted: Option<&str>) -> Result<Subject> {
    let lost = matches!(
        item.reason(),
        Some(Reason::WorkspaceLost | Reason::WorkspaceNotFound)
    );
    let workspace = item.field("/status/workspaceID").filter(|_| lost);
    let (id, name, caution) = match (workspace, item.status.memory.suspect_run()) {
        (Some(id), _) => (
            id,
            format!("the loss of the workspace {id}"),
            "The operator will take it to be gone. A new one begins with an empty state, so its first apply builds everything again.",
        ),
        (None, Some(id)) => (
            id,
            format!("the interrupted run {id}"),
            "It may have made resources that the state does not record. A run would make them again, and a destroy would leave them behind.",
        ),
        (None, None) => return missing_policies(item, wanted),
    };
    ensure!(
        wanted.is_none_or(|wanted| wanted == id),
        "now has {name} to acknowledge"
    );
    Ok(Subject {
        id: id.to_owned(),
        name,
        caution: Some(caution.to_owned()),
    })
}

async fn show_plan(session: &Session, item: &Item, run: &str) {
    let history = History::read_current(session, item).await;
    let history = history.inspect_err(|error| warn(error)).unwrap_or_default();
    match history.plan(run) {
        Some(plan) => tell(listing(run, plan)),
        None => warn("the plan cannot be shown here; read it before you go on"),
    }
    let whole = item.url(Some(run));
    let whole = whole.unwrap_or_else(|| session.command("plan", item, &format!("--run {run}")));
    tell(format_args!("With its values: {whole}\n\n"));
}

/// A backend may give a later lock the same id, and a request counts only for the lock that it met.
async fn forget_unlock(session: &Session, item: &Item, id: &str) -> Result<()> {
    if !item.has_served(UNLOCK, id) {
        return Ok(());
    }
    session.annotate(item, UNLOCK, None).await?;
    let forgotten = async {
        while (session.refresh(item).await?).is_some_and(|now| now.has_served(UNLOCK, id)) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    };
    let in_time = tokio::time::timeout(PATIENCE, forgotten).await;
    in_time.context("the operator does not answer; check that it runs, and try again")?
}
