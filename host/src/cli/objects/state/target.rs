//! Finds a Stack's state, and checks that it may be written.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::runtime::wait::await_condition;
use kube::{Api, Client, ResourceExt};

use crate::api::run::Run;
use crate::api::stack::{Stack, StateStatus};
use crate::cli::objects::selection::Name;
use crate::cli::objects::session::{Kinds, Scope, Session};
use crate::cli::terminal::warn;
use crate::cluster::{self, Patience};
use crate::lifecycle::Reason;
use crate::runner::store::read_bytes;
use crate::state::{Error, History, Secrets, Store, unpack};

/// How long the operator may take to prepare the store for a new Stack.
const OPERATOR_TIMEOUT: Duration = Duration::from_secs(60);

/// The arguments that name a Stack.
#[derive(clap::Args)]
pub struct Target {
    /// The Stack's name
    #[arg(value_name = "NAME")]
    stack: Name,

    #[command(flatten)]
    scope: Scope,
}

/// A state in the store, and the Stack that uses it.
pub struct State {
    pub client: Client,
    pub namespace: String,
    pub name: String,
    /// `None` for a state that has outlived its Stack.
    pub stack: Option<Stack>,
    pub store: Store,
}

impl Target {
    pub async fn find(&self) -> Result<(Session, State)> {
        ensure!(
            self.stack.kind.is_none_or(|kind| kind.is_stack()),
            "only a Stack keeps its state in the cluster"
        );
        let session = self.scope.connect(Kinds::WithRuns).await?;
        let namespace = match &session.namespace {
            Some(namespace) => namespace.clone(),
            None => session.find(&self.stack).await?.namespace,
        };
        let state = State::find(&session.client, &namespace, &self.stack.name).await?;
        if state.stack.is_none()
            && state
                .store
                .secrets
                .list()
                .await
                .unwrap_or_default()
                .is_empty()
        {
            let other = session.find(&self.stack).await?;
            bail!("{other} is not a Stack, and only a Stack keeps its state in the cluster");
        }
        Ok((session, state))
    }
}

impl State {
    pub async fn find(client: &Client, namespace: &str, name: &str) -> Result<Self> {
        let stack =
            cluster::get::<Stack>(&Api::namespaced(client.clone(), namespace), name).await?;
        let state = stack.as_ref().map_or(name.to_owned(), Stack::state_name);
        Ok(Self {
            store: Store {
                secrets: Secrets::new(client, namespace, name, &state, Patience::COMMAND),
            },
            client: client.clone(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            stack,
        })
    }

    /// What the Stack's status says of its state.
    pub fn known(&self) -> Option<&StateStatus> {
        self.stack.as_ref()?.status.as_ref()?.state.as_ref()
    }

    /// The history. If that is lost, it is rebuilt from the chunks.
    pub async fn history(&self) -> Result<History> {
        let stored = self.store.history().await;
        // What a move has left behind can be read, but must not pass for the Stack's state.
        if matches!(&stored, Ok(Some(history)) if history.moved.is_some()) {
            warn(format!(
                "the state of stack/{} has been moved; these are the versions from before that",
                self.name
            ));
        } else {
            self.check_uses_store()?;
        }
        match stored {
            Ok(Some(history)) => return Ok(history),
            Ok(None) => {}
            Err(Error::Damaged(why)) => {
                warn(format!("{why} These versions are from their chunks."))
            }
            Err(other) => return Err(other.into()),
        }
        Ok(self.store.salvage().await?)
    }

    /// Fails unless the operator has vouched for the state namespace, and no Job is at work.
    pub async fn check_writable(&mut self) -> Result<()> {
        self.check_uses_store()?;
        let (name, address) = (self.name.clone(), self.store.secrets.address());
        ensure!(
            self.stack.is_some(),
            "there is no Stack `{name}` in namespace {}: create it with `suspend: true` first",
            self.namespace
        );
        let objection = |stack: &Stack| {
            let conditions = &stack.status.as_ref()?.lifecycle.common.conditions;
            let reasons = [
                Reason::StateNamespaceTaken,
                Reason::StateNamespaceTerminating,
            ];
            let objects =
                |reason: &str| Reason::named(reason).is_some_and(|it| reasons.contains(&it));
            conditions
                .iter()
                .find(|it| objects(&it.reason))
                .map(|it| it.message.clone())
        };
        let is_decided = |stack: Option<&Stack>| {
            let shown =
                stack.and_then(|stack| stack.status.as_ref()?.state.as_ref()?.secret.as_ref());
            shown == Some(&address) || stack.and_then(objection).is_some()
        };
        if !is_decided(self.stack.as_ref()) {
            let api = Api::namespaced(self.client.clone(), &self.namespace);
            let decided =
                tokio::time::timeout(OPERATOR_TIMEOUT, await_condition(api, &name, is_decided))
                    .await;
            self.stack = decided.with_context(|| {
                format!("the operator has not prepared the state store for stack/{name}; `runwarden explain` may say why")
            })??;
        }
        if let Some(why) = self.stack.as_ref().and_then(objection) {
            bail!(why);
        }
        let job = self
            .stack
            .as_ref()
            .and_then(|stack| stack.status.as_ref()?.job.as_ref());
        match job.filter(|job| job.step.runs_engine()) {
            Some(job) => bail!(
                "the Job {} is using the state of stack/{name}: wait for it to end, or cancel its run",
                job.host()
            ),
            None => Ok(()),
        }
    }

    fn check_uses_store(&self) -> Result<()> {
        ensure!(
            self.stack.iter().all(|stack| stack.spec.backend.is_none()),
            "stack/{} has a backend of its own: use the engine's commands on that",
            self.name
        );
        Ok(())
    }

    /// The name of the last Run that could not save its state, and that state.
    pub async fn rescued(&self) -> Result<(String, Vec<u8>)> {
        let api = Api::<Run>::namespaced(self.client.clone(), &self.namespace);
        let runs = api
            .list(&Default::default())
            .await
            .map_err(cluster::Error::attempting("list Runs"))?;
        let rescued = |run: Run| Some((run.number(), run.name_any(), run.status?.rescued_state?));
        let ours = runs.into_iter().filter(|run| run.spec.stack == self.name);
        let last = ours.filter_map(rescued).max();
        let (_, run, secret) =
            last.with_context(|| format!("stack/{} has no rescued state", self.name))?;
        let packed = read_bytes(
            &Api::namespaced(self.client.clone(), &self.namespace),
            &secret,
            None,
        )
        .await?;
        let json = unpack(&packed)
            .with_context(|| format!("the state in the Secret {secret} cannot be unpacked"))?;
        Ok((run, json))
    }
}
