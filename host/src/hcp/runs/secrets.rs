//! The secret values that a workspace's runs may print, and whether all of them are known.

use std::collections::{BTreeSet, VecDeque};

use runwarden_sdk::Plan;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::observed::Observed;
use crate::api::remote_runs::{RemoteRuns, SHOW_LOG_TEXT};
use crate::cluster::Handle;
use crate::hcp::client::{Error, Request, Resource};
use crate::lifecycle::errors::printable;
use crate::lifecycle::redact::{credentials, quoted};
use crate::lifecycle::{ObservedRun, Redactor};

/// The secrets that an object's spec gives its workspace. By default it gives none.
#[derive(Default)]
pub struct Given {
    /// Each secret variable's name, and its value if that can be read.
    pub variables: Vec<(String, Option<SecretString>)>,
    /// The digest of all the object's inputs, if every value can be read.
    pub digest: Option<String>,
    /// Whether the workspace has no variables of its own but the spec's.
    pub is_complete: bool,
    /// One of the variable sets that the spec attaches.
    pub variable_set: Option<String>,
}

/// The secret values of the latest inputs, by their digest. A run uses the values that it began with.
#[derive(Default)]
pub struct Cache(VecDeque<(String, Vec<SecretString>)>);

/// The secret values of a workspace that one reconcile knows.
pub struct Secrets<'a> {
    cache: &'a Cache,
    given: &'a Given,
    observed: &'a Observed,
}

const REMEMBERED_INPUTS: usize = 8;

impl Cache {
    /// Remembers the current inputs' secret values, if all of them can be read.
    pub fn with<'a>(&'a mut self, given: &'a Given, observed: &'a Observed) -> Secrets<'a> {
        if let Some(digest) = given.digest.clone().filter(|digest| !self.has(digest)) {
            let values = given
                .variables
                .iter()
                .filter_map(|(_, value)| value.clone());
            self.0.reserve_exact(1);
            self.0.push_front((digest, values.collect()));
            self.0.truncate(REMEMBERED_INPUTS);
        }
        Secrets {
            cache: self,
            given,
            observed,
        }
    }

    fn has(&self, digest: &str) -> bool {
        self.0.iter().any(|(known, _)| known == digest)
    }
}

impl Secrets<'_> {
    /// A redactor for every known value.
    pub fn redactor(&self) -> Redactor {
        Redactor::new(self.values())
    }

    /// A redactor that finds the values which must not appear in the outputs ConfigMap.
    pub fn in_outputs(&self) -> Redactor {
        Redactor::new(self.values().flat_map(credentials))
    }

    /// Whether the values that the last full apply was given are known.
    pub fn were_applied(&self, handle: &Handle<impl RemoteRuns>) -> bool {
        (handle.memory().applied.as_ref()).is_some_and(|digest| self.cache.has(digest))
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        let current = self.given.variables.iter().flat_map(|(_, value)| value);
        let earlier = self.cache.0.iter().flat_map(|(_, values)| values);
        let token = &self.observed.session.token;
        (current.chain(earlier).chain([token])).map(ExposeSecret::expose_secret)
    }

    /// Whether a value cannot be read from its Secret. The workspace may have it all the same, as after a restore.
    pub fn has_unreadable_value(&self) -> bool {
        (self.given.variables.iter()).any(|(_, value)| value.is_none())
    }

    /// Redacts the known values in a plan. If the run may have had other values, it redacts every key too.
    pub fn redact_plan(
        &self,
        handle: &Handle<impl RemoteRuns>,
        run: &ObservedRun,
        plan: &mut Plan,
    ) {
        let mut redactor = self.redactor();
        if !self.covers(handle, run) {
            let moved = plan.moves.iter().flat_map(|it| [&it.from, &it.to]);
            let addresses = plan.changes.iter().map(|it| &it.address).chain(moved);
            redactor.extend(addresses.flat_map(|it| quoted(it)).map(|(_, key)| key));
            plan.changes.iter_mut().for_each(|it| it.attributes = None);
        }
        redactor.plan(plan);
    }

    /// Why text from this run's log cannot be shown, if it may hold a value that is not known.
    pub async fn why_withheld(
        &self,
        handle: &Handle<impl RemoteRuns>,
        run: &ObservedRun,
    ) -> Result<Option<String>, Error> {
        if !self.covers(handle, run) {
            return Ok(Some("The text is withheld, because a Secret has changed or gone since the run began. Read it in the run's log.".into()));
        }
        if handle.annotation(SHOW_LOG_TEXT) == Some("true") {
            return Ok(None);
        }
        let source = match self.given.is_complete || self.is_plain(self.own_variables()).await? {
            true => (self.sensitive_set().await?)
                .map(|set| format!("variable set {}", printable(&set, 100))),
            false => Some("the workspace's variables".to_owned()),
        };
        Ok(source.map(|source| {
            format!(
                "The text is withheld, because it may hold a sensitive value from {source}. \
                 Read it in the run's log, or set the annotation `{SHOW_LOG_TEXT}` to \"true\" for later runs."
            )
        }))
    }

    /// Whether every secret value that the spec gave this run is known.
    pub fn covers(&self, handle: &Handle<impl RemoteRuns>, run: &ObservedRun) -> bool {
        let tracked = (handle.memory().tracked.as_ref()).filter(|it| it.id == run.id);
        let made_from = tracked.and_then(|it| it.input_digest.as_deref());
        let forgotten = made_from.is_some_and(|digest| !self.cache.has(digest));
        (self.given.variables.iter()).all(|(_, value)| value.is_some() && !forgotten)
    }

    /// The names of the Terraform variables that hold a secret: the spec's, and those that are
    /// sensitive in the workspace or in one of its variable sets. `None` if the server does not say.
    pub async fn variables(&self) -> Result<Option<BTreeSet<String>>, Error> {
        let mut lists = vec![self.own_variables()];
        match self.sets().await {
            Ok(sets) => lists.extend(sets.iter().map(variables_of)),
            Err(error) if error.is_transient() => return Err(error),
            Err(_) if self.given.variable_set.is_none() => {}
            Err(_) => return Ok(None),
        }
        let mut keys = Vec::from_iter(self.given.variables.iter().map(|(name, _)| name.clone()));
        for request in lists {
            let variables = match self.observed.session.client.list::<Variable>(request).await {
                Err(error) if !error.is_transient() => return Ok(None),
                variables => variables?.into_iter().map(|it| it.attributes),
            };
            keys.extend((variables.filter(|it| it.sensitive != Some(false))).map(|it| it.key));
        }
        let name = |key: &String| key.strip_prefix("TF_VAR_").unwrap_or(key).to_owned();
        Ok(Some(keys.iter().map(name).collect()))
    }

    /// A variable set of the workspace that has a sensitive variable, or does not show that it has none.
    async fn sensitive_set(&self) -> Result<Option<String>, Error> {
        let sets = match self.sets().await {
            // A server without variable sets also refuses, so only the spec's sets are assumed.
            Err(error) if !error.is_transient() => return Ok(self.given.variable_set.clone()),
            sets => sets?,
        };
        for set in sets {
            if !self.is_plain(variables_of(&set)).await? {
                return Ok(Some(set.attributes.name));
            }
        }
        Ok(None)
    }

    /// Whether this list shows that none of its variables is sensitive.
    async fn is_plain(&self, list: Request) -> Result<bool, Error> {
        match self.observed.session.client.list::<Variable>(list).await {
            Ok(all) => Ok(all.iter().all(|it| it.attributes.sensitive == Some(false))),
            Err(error) if error.is_transient() => Err(error),
            Err(_) => Ok(false),
        }
    }

    /// The workspace's variable sets that may have variables.
    async fn sets(&self) -> Result<Vec<Resource<Set>>, Error> {
        let request = Request::get(&["workspaces", &self.observed.snapshot.id, "varsets"]);
        let mut sets = self.observed.session.client.list::<Set>(request).await?;
        sets.retain(|set| set.attributes.var_count != Some(0));
        Ok(sets)
    }

    fn own_variables(&self) -> Request {
        Request::get(&["workspaces", &self.observed.snapshot.id, "vars"])
    }
}

fn variables_of(set: &Resource<Set>) -> Request {
    Request::get(&["varsets", &set.id, "relationships", "vars"])
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Set {
    name: String,
    var_count: Option<u64>,
}

#[derive(Deserialize)]
struct Variable {
    #[serde(default)]
    key: String,
    sensitive: Option<bool>,
}
