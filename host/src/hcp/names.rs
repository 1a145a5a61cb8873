//! Looks up ids by name. All objects with one token and organization share the results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::client::{Client, Entry, Error, Request};
use crate::api::hcp::Reference;
use crate::cluster::Cause;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// The type of thing that a name in a spec refers to.
#[expect(missing_docs, reason = "named as in the API")]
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
    /// Its id.
    pub id: String,
    /// Its name, or a member's email address.
    pub name: String,
    /// Whether it is a variable set that applies everywhere, and so is never attached.
    pub global: bool,
}

/// Looks up names in one organization with one token, and caches the results.
pub struct Names {
    client: Client,
    organization: String,
    poll_interval: Duration,
    cache: Mutex<Cache>,
}

/// Looks up names for one reconcile.
#[derive(Clone, Copy)]
pub struct Lookup<'a> {
    names: &'a Names,
    began: Instant,
    period: Duration,
    /// How old a cached result may be if it has the name.
    hits: Duration,
    /// How old any other cached result may be.
    misses: Duration,
}

impl Names {
    pub(super) fn new(client: Client, organization: &str, poll_interval: Duration) -> Self {
        Self {
            client,
            organization: organization.to_owned(),
            poll_interval,
            cache: Mutex::default(),
        }
    }

    /// For a reconcile with this cause. No result is older than `period`, the kind's sync period.
    ///
    /// Results are fresher after an edit, because the editor may have just created what it names.
    pub fn lookup(&self, cause: Cause, period: Duration) -> Lookup<'_> {
        let (hits, misses) = match cause {
            Cause::Edited => (self.poll_interval, Duration::ZERO),
            _ => (period, self.poll_interval),
        };
        Lookup {
            names: self,
            began: Instant::now(),
            period,
            hits,
            misses,
        }
    }
}

impl Lookup<'_> {
    /// For use before a write, which must not go to something that used to have the name.
    pub fn recent(mut self) -> Self {
        self.hits = self.hits.min(self.names.poll_interval);
        self
    }

    /// Finds what a reference refers to. If it has both a name and an id, the name is used.
    pub async fn find(&self, catalog: Catalog, target: &Reference) -> Result<Named, Condition> {
        // An id needs no look-up, except that a variable set may be global.
        if target.name.is_none() && catalog != Catalog::VariableSets {
            return Ok(Named::new(target.label().to_owned(), target.label()));
        }
        self.confirm(catalog, target).await
    }

    /// Like [`Lookup::find`], but an id is looked up too, in the whole catalog.
    pub async fn confirm(&self, catalog: Catalog, target: &Reference) -> Result<Named, Condition> {
        let label = target.name.as_deref().unwrap_or(target.label());
        let is_it = |one: &&Named| match (&target.name, catalog) {
            (None, _) => one.id == label,
            (_, Catalog::Members | Catalog::Workspaces) => one.name.eq_ignore_ascii_case(label),
            _ => one.name == label,
        };
        let query = match catalog {
            Catalog::Members => Query::Member(label.to_owned()),
            Catalog::Workspaces => Query::Workspace(label.to_owned()),
            _ => Query::List(catalog),
        };
        let max_age = |outcome: &Outcome| match outcome {
            Ok(all) if all.iter().any(|one| is_it(&one)) => self.hits,
            _ => self.misses,
        };
        let (_, noun, needs) = catalog.describe();
        let all = self.cached_or_send(query, max_age).await;
        let all = all.map_err(|error| error.condition_needing(needs))?;
        let (organization, label) = (&self.names.organization, printable(label, 100));
        let message = match all.iter().filter(is_it).collect::<Vec<_>>()[..] {
            [one] => return Ok(one.clone()),
            [] => format!("This token sees no {noun} {label:?} in organization {organization}."),
            _ => format!("More than one {noun} is named {label:?}."),
        };
        Err(Condition::stalled(Reason::ReferenceNotFound, message).with_exit())
    }

    /// The organization's default project. Older Terraform Enterprise has none.
    pub async fn default_project(&self) -> Result<Option<String>, Error> {
        self.single_id(Query::DefaultProject).await
    }

    /// The team whose token this is, if it is a team's.
    pub async fn own_team(&self) -> Result<Option<String>, Error> {
        self.single_id(Query::OwnTeam).await
    }

    async fn single_id(&self, query: Query) -> Result<Option<String>, Error> {
        let max_age = |outcome: &Outcome| match outcome {
            Ok(_) => self.period,
            Err(_) => self.misses,
        };
        let all = self.cached_or_send(query, max_age).await?;
        Ok(all.first().map(|one| one.id.clone()))
    }

    /// Concurrent callers with the same query share one request.
    async fn cached_or_send(
        &self,
        query: Query,
        max_age: impl Fn(&Outcome) -> Duration,
    ) -> Outcome {
        let slot = self.names.cache.lock().slot(&query, self.period);
        let mut cached = slot.lock().await;
        if let Some((asked, outcome)) = &*cached
            && self.began.saturating_duration_since(*asked) <= max_age(outcome)
        {
            return outcome.clone();
        }
        let asked = Instant::now();
        let outcome = query.send(self.names).await.map(Arc::from);
        *cached = Some((asked, outcome.clone()));
        outcome
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Query {
    /// A whole catalog: one listing serves every object.
    List(Catalog),
    Member(String),
    Workspace(String),
    DefaultProject,
    OwnTeam,
}

type Outcome = Result<Arc<[Named]>, Error>;
type Slot = Arc<tokio::sync::Mutex<Option<(Instant, Outcome)>>>;

#[derive(Default)]
struct Cache {
    slots: BTreeMap<Query, Slot>,
    swept: Option<Instant>,
    /// The longest sync period of the kinds that use the cache. A result is of use for that long.
    period: Duration,
}

impl Cache {
    fn slot(&mut self, query: &Query, period: Duration) -> Slot {
        self.period = self.period.max(period);
        let period = self.period;
        if self.swept.is_none_or(|at| at.elapsed() > period) {
            self.swept = Some(Instant::now());
            self.slots.retain(|_, slot| match slot.try_lock() {
                Ok(cached) => cached.as_ref().is_none_or(|(at, _)| at.elapsed() <= period),
                Err(_) => true,
            });
        }
        Arc::clone(self.slots.entry(query.clone()).or_default())
    }
}

impl Query {
    async fn send(&self, names: &Names) -> Result<Vec<Named>, Error> {
        let (client, organization) = (&names.client, names.organization.as_str());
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
            _ => Vec::from_iter(client.optional(request).await?),
        };
        Ok(entries.iter().filter_map(|one| self.read(one)).collect())
    }

    fn read(&self, entry: &Entry) -> Option<Named> {
        Some(match self {
            Self::List(_) | Self::Workspace(_) => Named {
                global: entry.flag("global"),
                ..Named::new(entry.id.clone(), entry.text("name"))
            },
            Self::Member(_) => Named::new(entry.related_id("user")?, entry.text("email")),
            Self::DefaultProject => Named::new(entry.related_id("default-project")?, ""),
            Self::OwnTeam => {
                let holder = entry.related("authenticated-resource");
                Named::new(holder.filter(|holder| holder.kind == "teams")?.id, "")
            }
        })
    }
}

impl From<Named> for Reference {
    fn from(named: Named) -> Self {
        Self {
            id: Some(named.id),
            name: Some(named.name),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_with_a_short_period_leaves_the_results_that_another_may_still_use() {
        let (mut cache, hour) = (Cache::default(), Duration::from_secs(3600));
        let teams = Query::List(Catalog::Teams);
        let asked = Instant::now() - Duration::from_secs(20);
        *cache.slot(&teams, hour).try_lock().unwrap() = Some((asked, Ok(Arc::default())));
        cache.swept = None;

        cache.slot(&Query::List(Catalog::AgentPools), Duration::from_secs(15));

        assert!(cache.slots.contains_key(&teams));
    }
}
