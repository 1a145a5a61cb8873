//! One policy in a cluster: reading its versions, changing it, and hearing from the operator.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, PostParams};
use kube::{Api, ResourceExt};

use super::edit;
use crate::api::names::is_name;
use crate::cli::exit::Failed;
use crate::cli::objects::{Kinds, Scope, Session};
use crate::cli::terminal::warn;
use crate::cluster::{self, Error, same_uid, status_code};
use crate::policy::report::State;
use crate::policy::resolve::Found;
use crate::policy::{CANDIDATE, LABEL, Limits, Role, Rollout, Sandbox, Source};
use crate::view::policies::Stored;

const POLL: Duration = Duration::from_millis(200);

/// The arguments of every command that changes a rollout.
#[derive(clap::Args)]
pub struct Target {
    /// The policy's name, as objects and decisions have it
    name: String,

    /// How long to wait for the operator to load a version, and to confirm the change
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    timeout: runwarden_sdk::time::Duration,

    #[command(flatten)]
    scope: Scope,
}

/// A policy in a cluster.
pub struct Live {
    pub name: String,
    session: Session,
    api: Api<ConfigMap>,
    timeout: runwarden_sdk::time::Duration,
}

/// A ConfigMap as it was read.
pub struct Version {
    pub config_map: ConfigMap,
    pub stored: Stored,
}

/// The policy's ConfigMap was changed after it was read, so the command starts again.
#[derive(Debug, thiserror::Error)]
#[error("the policy's ConfigMap keeps changing; nothing was done")]
pub struct Conflict;

impl Target {
    pub async fn connect(&self) -> Result<Live> {
        let session = self.scope.connect(Kinds::WithRuns).await?;
        let namespace = session.namespace.as_ref();
        let namespace = namespace.context("-A does not go with this command; give -n")?;
        Ok(Live {
            name: self.name.clone(),
            api: Api::namespaced(session.client.clone(), namespace),
            session,
            timeout: self.timeout,
        })
    }
}

impl Version {
    pub fn contents(&self) -> Source {
        Source::from(&self.config_map)
    }

    pub fn rollout(&self) -> Option<&Rollout> {
        self.stored.role.rollout().map(|rollout| &**rollout)
    }

    fn new(config_map: ConfigMap) -> Self {
        let stored = Stored::new(&config_map);
        Self { config_map, stored }
    }
}

impl Live {
    /// The policy's own ConfigMap.
    pub async fn policy(&self) -> Result<Version> {
        let (name, list) = (&self.name, self.session.command_here("policy status"));
        let policy = self.read(name).await?.filter(|it| it.stored.is_labelled);
        let policy = policy.with_context(|| {
            format!("no ConfigMap {name} is labelled {LABEL}=true here; see `{list}`")
        })?;
        ensure!(
            policy.stored.role != Role::Candidate,
            "{name} is a candidate; give the name of the policy that it is a version of"
        );
        Ok(policy)
    }

    /// A ConfigMap that holds a second version.
    pub async fn second(&self, name: &str) -> Result<Version> {
        let second = self.read(name).await?;
        let second = second.with_context(|| format!("ConfigMap {name} does not exist"))?;
        ensure!(
            second.stored.role == Role::Candidate,
            "ConfigMap {name} is not labelled {LABEL}={CANDIDATE}; `policy pack --candidate` prints one that is"
        );
        Ok(second)
    }

    /// Stores `contents` as a version of `policy`, unless it is there already.
    pub async fn save(&self, policy: &Version, contents: &Source) -> Result<Version> {
        let new = edit::version_of(&policy.config_map, contents);
        let name = new.name_any();
        let saved = match self.api.create(&params(), &new).await {
            Err(error) if status_code(&error) == Some(409) => self.second(&name).await?,
            created => Version::new(
                created.map_err(Error::attempting(format!("create ConfigMap {name}")))?,
            ),
        };
        ensure!(
            saved.stored.version == contents.version(),
            "ConfigMap {name} holds something else than the version that it is named after; rename or delete it"
        );
        Ok(saved)
    }

    /// Gives the policy this rollout and these contents in one write, and waits until the operator
    /// has taken them up. Then deletes the saved versions that neither it nor `keep` names.
    pub async fn switch(
        &self,
        policy: &Version,
        rollout: Option<&Rollout>,
        contents: Option<&Source>,
        keep: &str,
    ) -> Result<()> {
        let changed = edit::changed(&policy.config_map, rollout, contents);
        let mut stale = self.saved(policy).await;
        stale.retain(|it| {
            it.name_any() != keep && rollout.iter().all(|r| r.other() != it.name_any())
        });
        match self.api.replace(&self.name, &params(), &changed).await {
            Err(error) if status_code(&error) == Some(409) => bail!(Conflict),
            written => {
                written.map_err(Error::attempting(format!("change ConfigMap {}", self.name)))?
            }
        };
        if let Some(tool) = edit::manager(&changed) {
            warn(format_args!(
                "{tool} manages this ConfigMap and may undo the change; make it there too"
            ));
        }
        for version in stale {
            // One that stays behind answers nothing, and goes with the next change.
            let _ = self
                .api
                .delete(&version.name_any(), &same_uid(&version))
                .await;
        }
        self.confirmed().await
    }

    /// Waits until the operator says that it has taken up the policy as it is stored.
    pub async fn confirmed(&self) -> Result<()> {
        let is_confirmed = |it: &Stored| is_settled(it.confirmations().map(|it| it.load.state));
        let late = "the change is stored, but the operator has not confirmed it";
        let policy = self.wait(&self.name, late, is_confirmed).await?;
        check_loaded(&policy, "the change is stored, but")
    }

    /// Waits until the operator has tried to load a second version, and fails if it could not.
    pub async fn loaded(&self, second: &Version) -> Result<()> {
        let name = &second.stored.name;
        let late = format!("nothing was changed, because the operator has not loaded {name}");
        let is_tried = |it: &Stored| is_settled(it.reports.iter().map(|it| it.load.state));
        let tried = self.wait(name, &late, is_tried).await?;
        // The operator compiles a large module only once it is in use.
        if tried.load().state == State::Unused {
            let contents = second.contents();
            let load =
                move || Found::in_source(&Sandbox::new(Limits::default())?, &contents)?.load();
            let loaded = tokio::task::spawn_blocking(load).await?;
            loaded.map_err(|why| Failed(format!("nothing was changed, because of {why:#}")))?;
        }
        check_loaded(&tried, "nothing was changed, because")
    }

    /// Waits until the policy's candidate could count at once, and fails if it cannot.
    pub async fn ready(&self, policy: &Version, candidate: &Version) -> Result<()> {
        let (name, version) = (&candidate.stored.name, candidate.stored.load().version);
        let late = format!("the operator has not loaded {name} beside {}", self.name);
        let is_tried = |it: &Stored| {
            let others = it.confirmations().filter_map(|it| it.other.as_ref());
            is_settled(others.filter(|it| it.version == version).map(|it| it.state))
        };
        let latest = self.wait(&self.name, &late, is_tried).await?;
        let was = &policy.stored;
        ensure!(
            latest.version == was.version && latest.role == was.role,
            Conflict
        );
        let mut others = latest.confirmations().filter_map(|it| it.other.as_ref());
        if let Some(failed) = others.find(|it| it.state < State::Loading) {
            let see = self.command("status");
            bail!(Failed(format!(
                "{name} is {:?}, so it cannot count; see `{see}`",
                failed.state
            )));
        }
        Ok(())
    }

    /// A `runwarden policy` command about this policy, ready to paste.
    pub fn command(&self, words: &str) -> String {
        let (verb, flags) = words.split_once(' ').unwrap_or((words, ""));
        let arguments = format!("policy {verb} {} {flags}", self.name);
        self.session.command_here(arguments.trim_end())
    }

    async fn read(&self, name: &str) -> Result<Option<Version>> {
        ensure!(is_name(name), "`{name}` is not a ConfigMap's name");
        Ok(cluster::get(&self.api, name).await?.map(Version::new))
    }

    /// The versions that these commands have saved for the policy.
    async fn saved(&self, policy: &Version) -> Vec<kube::api::PartialObjectMeta<ConfigMap>> {
        let candidates = ListParams::default().labels(&format!("{LABEL}={CANDIDATE}"));
        let listed = self.api.list_metadata(&candidates).await;
        let (mut all, uid) = (
            listed.map(|it| it.items).unwrap_or_default(),
            policy.config_map.uid(),
        );
        all.retain(|it| {
            (it.owner_references().iter()).any(|owner| Some(&owner.uid) == uid.as_ref())
        });
        all
    }

    async fn wait(
        &self,
        name: &str,
        late: &str,
        is_done: impl Fn(&Stored) -> bool,
    ) -> Result<Stored> {
        let began = Instant::now();
        loop {
            let version = self.read(name).await?;
            let stored = version
                .with_context(|| format!("ConfigMap {name} has gone"))?
                .stored;
            if is_done(&stored) {
                return Ok(stored);
            }
            let timeout = self.timeout;
            ensure!(
                began.elapsed() < timeout.into(),
                Failed(format!(
                    "{late} within {timeout}; check that it runs, serves this namespace and may patch its ConfigMaps"
                ))
            );
            tokio::time::sleep(POLL).await;
        }
    }
}

/// Whether some operator has reported, and none is still loading.
fn is_settled(states: impl Iterator<Item = State>) -> bool {
    let states = Vec::from_iter(states);
    !states.is_empty() && !states.contains(&State::Loading)
}

fn check_loaded(stored: &Stored, preface: &str) -> Result<()> {
    let (name, load) = (&stored.name, stored.load());
    let reason = load.reason.unwrap_or_default();
    ensure!(
        load.state > State::Loading,
        Failed(format!("{preface} {name} cannot be used: {reason}"))
    );
    Ok(())
}

fn params() -> PostParams {
    PostParams {
        field_manager: Some("runwarden-cli".into()),
        ..PostParams::default()
    }
}
