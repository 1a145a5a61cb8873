//! `approve`, `reject`, `override`, `discard`, `cancel`, `unlock` and `acknowledge`.
//!
//! Each command shows what it will act on and asks for confirmation. Its request then names that
//! exact run or lock, so the action can never apply to a later one.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use runwarden_sdk::Phase;

use super::render;
use super::request::{self, until};
use super::session::{Kinds, Session, Target};
use super::wait::{Goal, Wait};
use crate::api::approval::ApprovalSpec;
use crate::cli::exit::Failed;
use crate::cli::format::print_json;
use crate::cli::terminal::{RED, confirm, paint, print, tell, warn, wrap};
use crate::view::action::{Subject, Verb};
use crate::view::runs::Runs;
use crate::view::text::quoted;
use crate::view::{Object, State};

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
pub struct VerdictArgs {
    /// Why, in at most 500 characters
    #[arg(short = 'm', long, value_name = "TEXT", value_parser = comment)]
    comment: Option<String>,

    #[command(flatten)]
    args: RunArgs,
}

#[derive(clap::Args)]
pub struct LockArgs {
    /// Act only on the lock with this id
    #[arg(long, value_name = "ID")]
    pub lock: Option<String>,

    #[command(flatten)]
    pub args: Args,
}

impl VerdictArgs {
    pub async fn run(self, verb: Verb) -> Result<()> {
        self.args.args.run(verb, self.args.run, self.comment).await
    }
}

impl Args {
    /// `wanted` is the id of the only run or lock that the command may act on.
    pub async fn run(
        self,
        verb: Verb,
        wanted: Option<String>,
        comment: Option<String>,
    ) -> Result<()> {
        let (session, mut object) = self.target.find(Kinds::WithRuns).await?;
        let (label, format) = (session.label(&object), self.target.format);
        let is_about_plan = verb.is_about_plan(&object);
        ensure!(
            verb != Verb::Override || is_about_plan || !self.wait.wait,
            "{label} has no plan to wait for; leave --wait out"
        );
        if is_about_plan && verb.subject(&object, wanted.as_deref()).is_err() {
            object = catch_up(&session, object, wanted.as_deref()).await?;
        }
        let subject = verb.subject(&object, wanted.as_deref()).map_err(|why| {
            let explain = session.command(&object, &format!("explain {object}"));
            Failed(format!("{label} {why}; see `{explain}`"))
        })?;
        let Subject { id, name, .. } = &subject;
        if is_about_plan {
            show_plan(&session, &object, id).await;
        }
        if let Some(caution) = &subject.caution {
            tell(format_args!("{}\n", paint(RED, wrap("", caution))));
        }
        if !self.yes {
            let pin = match verb {
                Verb::Acknowledge => String::new(),
                Verb::Override if !is_about_plan => String::new(),
                Verb::Unlock => format!("--lock {} ", quoted(id)),
                _ => format!("--run {} ", quoted(id)),
            };
            let question = format!("{verb:?} {name} of {label}?");
            confirm(&question, &format!("add {pin}--yes"))?;
            // The user may have taken a long time to answer.
            let fresh = session.refresh(&object).await?;
            object = fresh.with_context(|| format!("{label} has been deleted"))?;
            let still = verb.still(&object, id, subject.digest.as_deref());
            still.map_err(|why| Failed(format!("too late: {label} {why}")))?;
        }

        let (object, done) = request::act(&session, &object, verb, &subject, comment).await?;
        match format.is_json() {
            true if self.wait.wait => {}
            true => print_json(&object.summary())?,
            false => print(format_args!("{done}\n"))?,
        }
        if !self.wait.wait {
            return Ok(());
        }
        let goal = match verb {
            Verb::Approve | Verb::Override => Goal::Applied(subject.id),
            Verb::Reject => Goal::Rejected(subject.id),
            Verb::Discard | Verb::Cancel => Goal::Ended(subject.id),
            Verb::Unlock => Goal::Unlocked(subject.id),
            Verb::Acknowledge => Goal::Acknowledged,
        };
        let goals = vec![(object, goal)];
        self.wait.follow(&session, goals, format).await
    }
}

fn comment(text: &str) -> Result<String> {
    let most = ApprovalSpec::MAX_COMMENT;
    ensure!(
        text.chars().count() <= most,
        "it is over {most} characters; shorten it"
    );
    Ok(text.to_owned())
}

async fn show_plan(session: &Session, object: &Object, run: &str) {
    let history = session.history(object, Some(run)).await;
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
