//! The secret values that a workspace's runs may print, and whether all of them are known.

use std::collections::{BTreeSet, VecDeque};

use runwarden_sdk::Plan;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::inputs::Inputs;
use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::SHOW_LOG_TEXT;
use crate::cluster::Handle;
use crate::hcp::Session;
use crate::hcp::client::{Error, Request, Resource};
use crate::lifecycle::errors::printable;
use crate::lifecycle::redact::{credentials, quoted};
use crate::lifecycle::{InputDigests, ObservedRun, Redactor};

/// The secret values of the latest inputs, by their digest. A run uses the values that it began with.
#[derive(Default)]
pub struct Cache(VecDeque<(String, Vec<SecretString>)>);

/// The secret values of a workspace that one reconcile knows.
pub struct Secrets<'a> {
    cache: &'a Cache,
    inputs: &'a Inputs,
    session: &'a Session,
}

const REMEMBERED_INPUTS: usize = 8;

impl Cache {
    /// Remembers the current inputs' secret values, if all of them can be read.
    pub fn with<'a>(&'a mut self, inputs: &'a Inputs, session: &'a Session) -> Secrets<'a> {
        let digest = inputs.digests.as_ref().map(InputDigests::digest);
        if let Some(digest) = digest.filter(|digest| !self.has(digest)) {
            let values = inputs.secrets().filter_map(|input| input.value.clone());
            self.0.push_front((digest, values.collect()));
            self.0.truncate(REMEMBERED_INPUTS);
        }
        Secrets {
            cache: self,
            inputs,
            session,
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
    pub fn were_applied(&self, handle: &Handle<Workspace>) -> bool {
        (handle.memory().applied.as_ref()).is_some_and(|digest| self.cache.has(digest))
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        let current = (self.inputs.secrets()).filter_map(|input| input.value.as_ref());
        let earlier = self.cache.0.iter().flat_map(|(_, values)| values);
        (current.chain(earlier).chain([&self.session.token])).map(ExposeSecret::expose_secret)
    }

    /// Whether the workspace has been given a value that can no longer be read from its Secret.
    pub fn has_unreadable_value(&self, handle: &Handle<Workspace>) -> bool {
        let written = &handle.status.variables;
        (self.inputs.secrets().filter(|input| input.value.is_none())).any(|input| {
            (written.iter())
                .any(|it| it.name == input.variable.name && it.category == input.category)
        })
    }

    /// Redacts the known values in a plan. If the run may have had other values, it redacts every key too.
    pub fn redact_plan(&self, handle: &Handle<Workspace>, run: &ObservedRun, plan: &mut Plan) {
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
        handle: &Handle<Workspace>,
        run: &ObservedRun,
    ) -> Result<Option<String>, Error> {
        if !self.covers(handle, run) {
            return Ok(Some("The text is withheld, because a Secret has changed or gone since the run began. Read it in the run's log.".into()));
        }
        if handle.annotation(SHOW_LOG_TEXT) == Some("true") {
            return Ok(None);
        }
        Ok(self.sensitive_set(handle).await?.map(|set| {
            format!(
                "The text is withheld, because it may hold a sensitive value from variable set {}. \
                 Read it in the run's log, or set the annotation `{SHOW_LOG_TEXT}` to \"true\" for later runs.",
                printable(&set, 100)
            )
        }))
    }

    /// Whether every secret value that the spec gave this run is known.
    pub fn covers(&self, handle: &Handle<Workspace>, run: &ObservedRun) -> bool {
        let tracked = (handle.memory().tracked.as_ref()).filter(|it| it.id == run.id);
        let made_from = tracked.and_then(|it| it.input_digest.as_deref());
        let forgotten = made_from.is_some_and(|digest| !self.cache.has(digest));
        (self.inputs.secrets()).all(|input| input.value.is_some() && !forgotten)
    }

    /// The names of the Terraform variables that hold a secret: the spec's, and those that are
    /// sensitive in the workspace or in one of its variable sets. `None` if the server does not say.
    pub async fn variables(
        &self,
        handle: &Handle<Workspace>,
    ) -> Result<Option<BTreeSet<String>>, Error> {
        let (client, id) = (&self.session.client, &handle.status.workspace_id);
        let mut lists = vec![Request::get(&["workspaces", id, "vars"])];
        match client
            .list::<Set>(Request::get(&["workspaces", id, "varsets"]))
            .await
        {
            Ok(sets) => {
                let sets = sets
                    .iter()
                    .filter(|set| set.attributes.var_count != Some(0));
                lists.extend(
                    sets.map(|set| Request::get(&["varsets", &set.id, "relationships", "vars"])),
                );
            }
            Err(error) if error.is_transient() => return Err(error),
            Err(_) if handle.object().spec.variable_sets.is_empty() => {}
            Err(_) => return Ok(None),
        }
        let mut keys = Vec::from_iter(self.inputs.secrets().map(|it| it.variable.name.clone()));
        for request in lists {
            let variables = match client.list::<Variable>(request).await {
                Err(error) if !error.is_transient() => return Ok(None),
                variables => variables?.into_iter().map(|it| it.attributes),
            };
            keys.extend((variables.filter(|it| it.sensitive != Some(false))).map(|it| it.key));
        }
        let name = |key: &String| key.strip_prefix("TF_VAR_").unwrap_or(key).to_owned();
        Ok(Some(keys.iter().map(name).collect()))
    }

    /// A variable set of the workspace that has a sensitive variable, or does not show that it has none.
    async fn sensitive_set(&self, handle: &Handle<Workspace>) -> Result<Option<String>, Error> {
        let client = &self.session.client;
        let request = Request::get(&["workspaces", &handle.status.workspace_id, "varsets"]);
        let sets = match client.list::<Set>(request).await {
            // A server without variable sets also refuses, so only the spec's sets are assumed.
            Err(error) if !error.is_transient() => {
                let first = handle.object().spec.variable_sets.first();
                return Ok(first.map(|set| set.label().to_owned()));
            }
            sets => sets?,
        };
        let is_plain = |it: &Resource<Variable>| it.attributes.sensitive == Some(false);
        for set in (sets.into_iter()).filter(|set| set.attributes.var_count != Some(0)) {
            let request = Request::get(&["varsets", &set.id, "relationships", "vars"]);
            match client.list(request).await {
                Ok(variables) if variables.iter().all(is_plain) => {}
                Err(error) if error.is_transient() => return Err(error),
                _ => return Ok(Some(set.attributes.name)),
            }
        }
        Ok(None)
    }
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
