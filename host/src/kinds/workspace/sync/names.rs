//! Turns names into ids. Answers are shared by all objects with one token and organization.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::features::{Entry, flag, text};
use super::survey::refusal;
use crate::api::workspace::Reference;
use crate::cluster::Cause;
use crate::kinds::workspace::client::{Error, Request};
use crate::kinds::workspace::session::Session;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// What a name in a spec can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Catalog {
    AgentPools,
    Members,
    Projects,
    RunTasks,
    SshKeys,
    Teams,
    VariableSets,
    Workspaces,
}

/// One thing in the organization.
#[derive(Clone, Debug)]
pub struct Named {
    pub id: String,
    pub name: String,
    /// Whether it is a variable set that applies everywhere, and so is never attached.
    pub global: bool,
}

/// The answers that the server has given.
#[derive(Default)]
pub struct Names(Mutex<Answers>);

/// Looks names up for one pass.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    session: &'a Session,
    began: Instant,
    /// How old an answer may be that has the name.
    hits: Duration,
    /// How old any other may be.
    misses: Duration,
}

impl<'a> Lookup<'a> {
    /// For a pass with this cause. Whoever edits an object may just have made what it names.
    pub fn new(session: &'a Session, cause: Cause) -> Self {
        let pace = &session.sync;
        let (hits, misses) = match cause {
            Cause::Edited => (pace.poll_interval, Duration::ZERO),
            _ => (pace.period, pace.poll_interval),
        };
        Self {
            session,
            began: Instant::now(),
            hits,
            misses,
        }
    }

    /// The same for a pass that is about to write, and must not go by a name's former owner.
    pub fn recent(self) -> Self {
        Self {
            hits: self.hits.min(self.session.sync.poll_interval),
            ..self
        }
    }

    /// What a reference stands for. Its name counts before its id.
    pub async fn find(&self, catalog: Catalog, target: &Reference) -> Result<Named, Condition> {
        let label = target.name.as_deref().unwrap_or(target.label());
        // Only a variable set has more to it than its id.
        if target.name.is_none() && catalog != Catalog::VariableSets {
            return Ok(Named::new(label.to_owned(), label));
        }
        let is_it = |one: &&Named| match (&target.name, catalog) {
            (None, _) => one.id == label,
            (_, Catalog::Members | Catalog::Workspaces) => one.name.eq_ignore_ascii_case(label),
            _ => one.name == label,
        };
        let question = match catalog {
            Catalog::Members => Question::Member(label.to_owned()),
            Catalog::Workspaces => Question::Workspace(label.to_owned()),
            _ => Question::List(catalog),
        };
        let shelf_life = |outcome: &Outcome| match outcome {
            Ok(all) if all.iter().any(|one| is_it(&one)) => self.hits,
            _ => self.misses,
        };
        let (_, noun, needs) = catalog.describe();
        let all = self.ask(question, shelf_life).await;
        let all = all.map_err(|error| refusal(&error, needs))?;
        let (organization, label) = (&self.session.organization, printable(label, 100));
        let message = match all.iter().filter(is_it).collect::<Vec<_>>()[..] {
            [one] => return Ok(one.clone()),
            [] => format!("This token sees no {noun} {label:?} in organization {organization}."),
            _ => format!("More than one {noun} is named {label:?}."),
        };
        Err(Condition::stalled(Reason::ReferenceNotFound, message).with_exit())
    }

    /// The organization's default project. Older Terraform Enterprise has none.
    pub async fn default_project(&self) -> Result<Option<String>, Error> {
        self.fact(Question::DefaultProject).await
    }

    /// The team whose token this is, if it is a team's.
    pub async fn own_team(&self) -> Result<Option<String>, Error> {
        self.fact(Question::OwnTeam).await
    }

    async fn fact(&self, question: Question) -> Result<Option<String>, Error> {
        let shelf_life = |outcome: &Outcome| match outcome {
            Ok(_) => self.session.sync.period,
            Err(_) => self.misses,
        };
        let all = self.ask(question, shelf_life).await?;
        Ok(all.first().map(|one| one.id.clone()))
    }

    /// Everyone with the same question waits for one request.
    async fn ask(&self, question: Question, shelf_life: impl Fn(&Outcome) -> Duration) -> Outcome {
        let shared = &self.session.sync;
        let slot = shared.names.0.lock().slot(&question, shared.period);
        let mut answer = slot.lock().await;
        if let Some((asked, outcome)) = &*answer
            && self.began.saturating_duration_since(*asked) <= shelf_life(outcome)
        {
            return outcome.clone();
        }
        let asked = Instant::now();
        let outcome = question.send(self.session).await.map(Arc::from);
        *answer = Some((asked, outcome.clone()));
        outcome
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Question {
    /// A whole catalog: one listing serves a fleet.
    List(Catalog),
    Member(String),
    Workspace(String),
    DefaultProject,
    OwnTeam,
}

type Outcome = Result<Arc<[Named]>, Error>;
type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Outcome)>>>;

#[derive(Default)]
struct Answers {
    slots: BTreeMap<Question, Slot>,
    swept: Option<Instant>,
}

impl Answers {
    fn slot(&mut self, question: &Question, period: Duration) -> Slot {
        if self.swept.is_none_or(|at| at.elapsed() > period) {
            self.swept = Some(Instant::now());
            self.slots.retain(|_, slot| match slot.try_lock() {
                Ok(answer) => answer.as_ref().is_none_or(|(at, _)| at.elapsed() <= period),
                Err(_) => true,
            });
        }
        Arc::clone(self.slots.entry(question.clone()).or_default())
    }
}

impl Question {
    async fn send(&self, session: &Session) -> Result<Vec<Named>, Error> {
        let (client, organization) = (&session.client, session.organization.as_str());
        let list =
            |catalog: Catalog| Request::get(&["organizations", organization, catalog.describe().0]);
        let request = match self {
            Self::List(catalog) => list(*catalog),
            Self::Member(email) => list(Catalog::Members).query("filter[email]", email),
            Self::Workspace(name) => {
                Request::get(&["organizations", organization, "workspaces", name])
            }
            Self::DefaultProject => Request::get(&["organizations", organization]),
            Self::OwnTeam => Request::get(&["account", "details"]),
        };
        let entries: Vec<Entry> = match self {
            Self::List(_) | Self::Member(_) => client.list(request).await?,
            _ => match client.one(request).await {
                Err(error) if error.is_not_found() => Vec::new(),
                one => vec![one?],
            },
        };
        Ok(entries.iter().filter_map(|one| self.read(one)).collect())
    }

    fn read(&self, entry: &Entry) -> Option<Named> {
        Some(match self {
            Self::List(_) | Self::Workspace(_) => Named {
                global: flag(entry, "global"),
                ..Named::new(entry.id.clone(), text(entry, "name"))
            },
            Self::Member(_) => Named::new(entry.related_id("user")?, text(entry, "email")),
            Self::DefaultProject => Named::new(entry.related_id("default-project")?, ""),
            Self::OwnTeam => {
                let holder = entry.related("authenticated-resource");
                Named::new(holder.filter(|holder| holder.kind == "teams")?.id, "")
            }
        })
    }
}

impl Named {
    fn new(id: String, name: &str) -> Self {
        Self {
            id,
            name: name.to_owned(),
            global: false,
        }
    }
}

impl Catalog {
    /// Its path under the organization, what one entry is called, and what listing it needs.
    fn describe(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::AgentPools => (
                "agent-pools",
                "agent pool",
                "a plan that includes agents, and a token that may list agent pools",
            ),
            Self::Members => (
                "organization-memberships",
                "member",
                "a token that may list the organization's members",
            ),
            Self::Projects => (
                "projects",
                "project",
                "a token that may list projects, which older Terraform Enterprise lacks",
            ),
            Self::RunTasks => (
                "tasks",
                "run task",
                "a plan that includes run tasks, which older Terraform Enterprise lacks, and a token that may list them",
            ),
            Self::SshKeys => (
                "ssh-keys",
                "SSH key",
                "a user or team token that may list SSH keys. An organization token cannot: give the key's id",
            ),
            Self::Teams => (
                "teams",
                "team",
                "a plan that includes teams, and a token that may list them",
            ),
            Self::VariableSets => (
                "varsets",
                "variable set",
                "a token that may list variable sets, which older Terraform Enterprise lacks",
            ),
            Self::Workspaces => ("workspaces", "workspace", "a token that may read it"),
        }
    }
}
