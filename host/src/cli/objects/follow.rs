//! `--wait`: follows objects until what was asked of each has come about, or cannot.

use std::time::{Duration, Instant};

use anyhow::Result;
use runwarden_sdk::{Kind, Phase};

use super::item::{Item, State};
use super::live::Live;
use super::output::plan_only_phase;
use super::remedy::remedies;
use super::session::Session;
use super::words::count;
use super::{Format, print_json};
use crate::cli::Failed;
use crate::cli::terminal::{DIM, GREEN, RED, paint, show, warn, wrap};
use crate::lifecycle::Reason;
use crate::lifecycle::annotations::RUN_REQUEST;

#[derive(clap::Args, Clone, Copy)]
pub struct Wait {
    /// Show progress until it is done, and exit with 1 unless it succeeds
    #[arg(short, long)]
    pub wait: bool,

    /// Stop waiting after this long, such as 30m. What was asked for goes on
    #[arg(long, value_name = "DURATION", requires = "wait")]
    timeout: Option<runwarden_sdk::time::Duration>,
}

/// What is waited for.
#[derive(Clone, Debug)]
pub enum Goal {
    /// The requested run, or one of its retries, succeeds.
    Requested,
    /// The requested plan-only run succeeds.
    Planned,
    /// This run succeeds.
    Applied(String),
    /// This run is over.
    Ended(String),
    /// This lock is released.
    Unlocked(String),
    /// The doubt is lifted.
    Acknowledged,
}

struct Quest {
    /// The object as it was once the annotation had been set.
    start: Item,
    goal: Goal,
    /// The last progress that was shown.
    shown: String,
}

/// How a quest ended, in words.
type Ending = Result<String, String>;

impl Wait {
    pub async fn follow(
        self,
        session: &Session,
        goals: Vec<(Item, Goal)>,
        format: Format,
    ) -> Result<()> {
        let items: Vec<_> = goals.iter().map(|(item, _)| item.clone()).collect();
        let mut live = Live::of(session, &items);
        let mut open: Vec<_> = goals.into_iter().map(Quest::new).collect();
        let (began, alone, mut failures) = (Instant::now(), open.len() == 1, 0);
        while !open.is_empty() {
            if let Some(limit) = self.timeout.filter(|&limit| began.elapsed() > limit.into()) {
                let which = match open.as_slice() {
                    [quest] => quest.start.to_string(),
                    _ => count(open.len(), "object"),
                };
                return Err(Failed(format!("still waiting for {which} after {limit}")).into());
            }
            let troubled = live.trouble.is_some();
            live.beat().await?;
            live.trouble.iter().filter(|_| !troubled).for_each(warn);

            let reporter = Reporter {
                session,
                format,
                alone,
                elapsed: began.elapsed(),
            };
            for mut quest in std::mem::take(&mut open) {
                let now = live.get(&quest.start.uid);
                match quest.ending(session, now).await {
                    Some(ending) => {
                        failures += usize::from(ending.is_err());
                        reporter.ending(&quest.start, now, &ending)?;
                    }
                    None => {
                        now.map_or(Ok(()), |now| reporter.progress(&mut quest, now))?;
                        open.push(quest);
                    }
                }
            }
        }
        match (failures, items.as_slice()) {
            (0, _) => Ok(()),
            (_, [item]) => Err(Failed(format!("{item} did not succeed")).into()),
            _ => Err(Failed(format!("{failures} of {} did not succeed", items.len())).into()),
        }
    }
}

impl Quest {
    fn new((start, goal): (Item, Goal)) -> Self {
        // How it stood before is no news, unless that is what keeps the request from being served.
        let shown = match (start.state(), start.reason()) {
            (State::Ready, _) | (_, Some(Reason::RunFailed | Reason::DestroyNeeded)) => true,
            _ => !matches!(goal, Goal::Requested | Goal::Planned),
        };
        let shown = if shown { start.message() } else { "" }.to_owned();
        Self { start, goal, shown }
    }

    async fn ending(&self, session: &Session, now: Option<&Item>) -> Option<Ending> {
        let Some(now) = now else {
            return Some(match self.start.deleting_since {
                Some(_) => Ok("Its deletion is done.".to_owned()),
                None => Err("It has been deleted.".to_owned()),
            });
        };
        let is_open = |id: &str| (now.head().iter().chain(&now.unfinished())).any(|it| it.id == id);
        match &self.goal {
            Goal::Requested => self.requested(now),
            Goal::Planned => self.planned(session, now).await,
            Goal::Applied(id) => (!is_open(id)).then(|| applied(now, id)),
            Goal::Ended(id) => (!is_open(id)).then(|| Ok(format!("Run {id} is over."))),
            Goal::Unlocked(id) => (now.status.locks.iter().all(|lock| lock.id != *id))
                .then(|| Ok(format!("Lock {id} is released."))),
            Goal::Acknowledged => (now.status.memory.suspect_run().is_none()
                && now.status.memory.protections.missing().is_empty()
                && !matches!(
                    now.reason(),
                    Some(
                        Reason::WorkspaceLost | Reason::WorkspaceNotFound | Reason::AdoptionPending
                    )
                ))
            .then(|| Ok("The operator carries on.".to_owned())),
        }
    }

    fn requested(&self, now: &Item) -> Option<Ending> {
        let id = |item: &Item| item.status.run.as_ref().map(|run| run.id.clone());
        if !is_served(now) {
            return None;
        }
        if id(now) == id(&self.start) {
            return skipped(now);
        }
        let run = now.status.memory.tracked.as_ref()?;
        match run.phase {
            _ if run.phase.has_ended() && now.has_failed() || run.phase.is_unsuccessful() => {
                (now.state() == State::Stalled).then(|| Err(now.account().to_owned()))
            }
            // Only its going shows that a destroy left nothing behind.
            Phase::Succeeded if now.deleting_since.is_none() => Some(applied(now, &run.id)),
            Phase::Succeeded if now.state() == State::Stalled => {
                Some(Err(now.account().to_owned()))
            }
            _ => None,
        }
    }

    async fn planned(&self, session: &Session, now: &Item) -> Option<Ending> {
        let id = now.status.memory.speculative.as_ref();
        if !is_served(now) {
            return None;
        }
        let Some(id) = id.filter(|&id| Some(id) != self.start.status.memory.speculative.as_ref())
        else {
            return skipped(now);
        };
        let phase = match plan_only_phase(session, now, id).await {
            Ok(phase) => phase,
            Err(error) => return Some(Err(error.to_string())),
        };
        let verb = if phase == Phase::Succeeded {
            "plan"
        } else {
            "logs"
        };
        let look = match now.kind {
            Kind::Workspace => now.url(Some(id)).unwrap_or_default(),
            _ => session.command(verb, now, &format!("--run {id}")),
        };
        let text = format!("The plan-only run {id} {phase}. See {look}");
        (phase.has_ended()).then_some(if phase == Phase::Succeeded {
            Ok(text)
        } else {
            Err(text)
        })
    }
}

/// Whether the operator has taken up the request, and any run that it asked for has been seen.
fn is_served(item: &Item) -> bool {
    let request = item.annotation(RUN_REQUEST);
    request.is_none_or(|token| item.has_served(RUN_REQUEST, token))
        && item.status.memory.intent.is_none()
}

fn skipped(item: &Item) -> Option<Ending> {
    // A request that a policy skipped leaves nothing owed; one that the backend refused does.
    (!item.status.memory.owes_a_run()).then(|| {
        let last = item.status.last_decision.as_ref();
        Err(match last.filter(|decision| decision.action == "skip") {
            Some(skip) => {
                let why = skip.reason.as_deref().unwrap_or("it gave no reason");
                format!("Policy {} skipped the run: {why}.", skip.policy)
            }
            None => "The request was withdrawn, or a policy skipped it.".to_owned(),
        })
    })
}

fn applied(item: &Item, id: &str) -> Ending {
    match (item.status.run.as_ref()).filter(|run| run.id == id) {
        Some(run) if run.phase == Phase::Succeeded.as_str() => {
            Ok(format!("The {} run {id} succeeded.", run.operation))
        }
        Some(_) if item.has_failed() => Err(item.account().to_owned()),
        Some(run) => Err(format!("Run {id} was {}.", run.phase)),
        None => Err(format!(
            "Run {id} is over, and status does not follow it, so its result is not known."
        )),
    }
}

struct Reporter<'a> {
    session: &'a Session,
    format: Format,
    alone: bool,
    elapsed: Duration,
}

impl Reporter<'_> {
    fn progress(&self, quest: &mut Quest, now: &Item) -> Result<()> {
        let dull = match now.reason() {
            Some(Reason::Settled) => true,
            // Of many objects, only what needs a person or takes long is worth a line.
            Some(Reason::StartingRun | Reason::RunInProgress | Reason::Deleting) => !self.alone,
            _ => false,
        };
        if self.format.is_json() || dull || quest.shown == now.message() {
            return Ok(());
        }
        now.message().clone_into(&mut quest.shown);
        self.line(now, now.account(), |text| text)?;
        if now.state() == State::Stalled || now.reason() == Some(Reason::AwaitingApproval) {
            self.advise(now)?;
        }
        Ok(())
    }

    fn ending(&self, start: &Item, now: Option<&Item>, ending: &Ending) -> Result<()> {
        let (Ok(text) | Err(text)) = ending;
        if self.format.is_json() {
            let mut json = now.unwrap_or(start).to_json();
            if now.is_none() {
                json["status"] = "Gone".into();
            }
            (json["succeeded"], json["result"]) = (ending.is_ok().into(), text.as_str().into());
            return print_json(&json);
        }
        let style = if ending.is_ok() { GREEN } else { RED };
        self.line(start, text, |text| paint(style, text).to_string())?;
        (now.filter(|_| ending.is_err())).map_or(Ok(()), |now| self.advise(now))
    }

    fn line(&self, item: &Item, text: &str, colour: impl Fn(String) -> String) -> Result<()> {
        let seconds = self.elapsed.as_secs();
        let clock = format!("{:>3}:{:02}  ", seconds / 60, seconds % 60);
        let text = match self.alone {
            true => text.to_owned(),
            false => format!("{}: {text}", self.session.label(item)),
        };
        let lines = wrap(&clock, &text).split_off(clock.len());
        show(format_args!("{}{}\n", paint(DIM, clock), colour(lines)))
    }

    fn advise(&self, item: &Item) -> Result<()> {
        let remedies = self.alone.then(|| remedies(self.session, item));
        remedies.iter().flatten().try_for_each(show)
    }
}
