//! Implements the controller's traits for Modules.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use kube::api::ObjectMeta;
use runwarden_sdk::Phase;

use super::workspace::{self, Context};
use super::{claim, configuration, plans, root_module, status};
use crate::api::Managed;
use crate::api::approval::Approval;
use crate::api::hcp::HcpObject;
use crate::api::module::Module;
use crate::cluster::{Error, Handle};
use crate::controller::{Executor, Reconciled, Reconciler, Shared, run_lifecycle};
use crate::hcp;
use crate::hcp::claims::{Owners, Share, full_name};
use crate::hcp::resources::Snapshot;
use crate::hcp::runs::{self, Code, Given, Observed, Periods};
use crate::lifecycle::{
    Condition, Effect, Failure, Health, Observation, ObservedRun, Reason, Unavailable,
};
use crate::runner::details::PackedDetails;

/// The flags that apply only to Modules.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "module")]
pub struct Options {
    /// How often to try again what the server has refused a Module
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = hcp::period)]
    module_sync_period: Duration,
}

/// Serves Modules.
pub struct Modules(Context);

/// What is held in memory for one Module between reconciles.
#[derive(Default)]
pub struct Cache {
    runs: runs::Cache,
    upload: configuration::Cache,
    /// How many reconciles in a row could not observe the workspace.
    failures: u32,
}

/// What one reconcile has found.
#[derive(Default)]
pub struct Findings {
    /// `None` if the workspace does not exist, cannot be read, or belongs to another Module.
    synced: Option<runs::Synced>,
    /// In that case the whole observation. Otherwise what the sync adds to it.
    seen: Observation,
}

impl Reconciler for Modules {
    type Object = Module;
    type Options = Options;
    type Cache = Cache;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::module::crd(), Approval::crd()]
    }

    async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
        shared.why_not_beside_upstream::<Module>().await
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        let sessions = shared.hcp.sessions()?;
        shared.cluster.fleet.expect(Module::KIND);
        sessions.occupants.expect(Module::KIND);
        let periods = Periods {
            poll: sessions.options.poll_interval,
            sync: options.module_sync_period,
            request_deadline: shared.bounds.request_deadline.into(),
        };
        let owners = Owners::new(shared.cluster.clone(), "workspace");
        Ok(Self(Context {
            sessions,
            owners,
            periods,
        }))
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        self.0.sessions.options.serves(object)
    }

    async fn watch(&self) {
        let sessions = &self.0.sessions;
        let watching = self.0.owners.index.watch_and(|cluster, change| {
            let activity = |it: &Module| Some(it.status()?.lifecycle.memory.activity.clone());
            cluster.count_in_fleet::<Module, _>(change, activity);
            let occupant = |it: &Module| claim::occupant(it, &sessions.options);
            (sessions.occupants).update(cluster, Module::KIND, change, occupant);
        });
        watching.await;
    }

    async fn reconcile(
        &self,
        shared: &Shared,
        handle: &mut Handle<Module>,
        cache: &mut Cache,
    ) -> Result<Reconciled, Error> {
        configuration::inherit(handle);
        run_lifecycle(self, shared, handle, cache).await
    }
}

impl Executor for Modules {
    type Observed = Findings;

    async fn sync(
        &self,
        handle: &mut Handle<Module>,
        cache: &mut Cache,
    ) -> Result<Findings, Error> {
        let seen = match sync(&self.0, handle, cache).await {
            Ok(findings) => return Ok(findings),
            Err(hcp::Error::Cluster(error)) => return Err(error),
            Err(hcp::Error::Condition(why)) if why.reason == Reason::AlreadyOwned => {
                *cache = Cache::default();
                Observation::foreign(why)
            }
            Err(hcp::Error::Condition(why)) => {
                // The workspace is often applied together with its Module, and about to appear.
                if why.reason == Reason::ReferenceNotFound {
                    handle.requeue_after(self.0.periods.backoff(&why, cache.failures));
                }
                self.0.periods.unobserved(handle, &mut cache.failures, why)
            }
        };
        Ok(Findings { synced: None, seen })
    }

    async fn observe(
        &self,
        handle: &Handle<Module>,
        cache: &mut Cache,
        findings: &mut Findings,
    ) -> Result<Observation, Error> {
        let added = std::mem::take(&mut findings.seen);
        let Some(mut synced) = findings.synced.take() else {
            return Ok(added);
        };
        let seen = match runs::observe(handle, &mut cache.runs, &mut synced).await {
            Ok(seen) => seen,
            Err(error) => {
                return Ok(self.0.periods.unobserved(
                    handle,
                    &mut cache.failures,
                    error.condition(),
                ));
            }
        };
        (cache.failures, findings.synced) = (0, Some(synced));
        let mut seen = Observation {
            inputs: Some(root_module::inputs(&handle.object().spec)),
            first_inputs_want_run: true,
            state_stays: true,
            degraded: added.unwritten_spec.clone().or(seen.degraded),
            unwritten_spec: added.unwritten_spec,
            not_startable: added.not_startable,
            outdated_plans: added.outdated_plans,
            successor: added.successor,
            ..seen
        };
        plans::mark(handle, &mut seen);
        Ok(seen)
    }

    async fn plan_details(
        &self,
        handle: &Handle<Module>,
        cache: &mut Cache,
        findings: &Findings,
        run: &ObservedRun,
        with_plan: bool,
    ) -> Result<PackedDetails, Unavailable> {
        runs::plan_details(
            handle,
            &mut cache.runs,
            findings.synced.as_ref(),
            run,
            with_plan,
        )
        .await
    }

    fn report(&self, handle: &mut Handle<Module>, findings: &Findings) {
        status::report_runs(handle, findings.synced.as_ref());
    }

    async fn act(
        &self,
        handle: &mut Handle<Module>,
        _: &mut Cache,
        findings: &Findings,
        effect: &Effect,
    ) -> Result<(), Failure> {
        match (findings.synced.as_ref().map(|it| &it.observed), effect) {
            (None, _) => runs::without_workspace(effect),
            (Some(observed), Effect::Start(intent)) => {
                let code = Code {
                    configuration_version: configuration::to_run(handle, observed).await?,
                    ..Code::default()
                };
                runs::start(handle, observed, intent, code).await
            }
            (Some(observed), _) => runs::act(handle, observed, effect).await,
        }
    }
}

/// Reads the workspace, gives it the spec's code, and publishes the outputs.
async fn sync(
    context: &Context,
    handle: &mut Handle<Module>,
    cache: &mut Cache,
) -> Result<Findings, hcp::Error> {
    let Some(observed) = workspace::connect(context, handle, &mut cache.runs).await? else {
        return Ok(Findings {
            synced: None,
            seen: Observation::absent(),
        });
    };
    let mut seen = Observation {
        successor: (context.owners.successor(handle).await?).map(|key| key.to_string()),
        unwritten_spec: handle.object().validate().err(),
        ..Observation::default()
    };
    if seen.unwritten_spec.is_none() {
        seen.unwritten_spec = workspace::check_spec(handle, &observed).await?;
        // A plan for a workspace that the spec no longer names must not be applied.
        let tracked = handle
            .memory()
            .tracked
            .iter()
            .filter(|_| seen.unwritten_spec.is_some());
        seen.outdated_plans = Vec::from_iter(tracked.map(|run| run.id.clone()));
    }
    if seen.unwritten_spec.is_none()
        && (!handle.is_deleting() || handle.object().needs_token_to_delete())
    {
        let unusable = configuration::sync(handle, &mut cache.upload, &observed).await?;
        // Code that the server refuses must not block a destroy, which can use the code before.
        seen.not_startable =
            unusable.filter(|why| !handle.is_deleting() || why.health != Health::Stalled);
    }
    let share = share(context, handle, &observed).await?;
    if let Share::AllBut(workspace, theirs) = &share
        && theirs.is_syncing
        && !handle.is_deleting()
    {
        // Nothing requeues the object if a Workspace that has no id gives up.
        handle.requeue_after(observed.periods.poll * 6);
        let message = format!("Waiting for {workspace} to write its variables.");
        (seen.not_startable).get_or_insert(Condition::reconciling(Reason::BackendBusy, message));
    }
    // Until the module has been applied, the state's outputs are someone else's.
    let was_applied = status::was_applied(handle);
    let version = (handle.status.configuration_version.as_ref()).map(|it| it.id.clone());
    let has_outputs = |snapshot: &Snapshot| {
        let mut current = snapshot.current_run.iter();
        was_applied
            || current.any(|it| {
                it.phase == Phase::Succeeded
                    && version.is_some()
                    && it.configuration_version == version
            })
    };
    let known = (Given::default(), share);
    let synced = runs::catch_up(handle, &mut cache.runs, observed, known, has_outputs).await?;
    Ok(Findings {
        synced: Some(synced),
        seen,
    })
}

/// A Workspace knows its workspace only by name until it has stored the id, which takes a while if
/// the reply to its create is lost. It goes from the name to the id, so they are asked in that order.
async fn share(
    context: &Context,
    handle: &Handle<Module>,
    observed: &Observed,
) -> Result<Share, Condition> {
    let (occupants, snapshot) = (&context.sessions.occupants, &observed.snapshot);
    let name = full_name(&observed.session.organization, &snapshot.attributes.name);
    let by_name = occupants.share(&handle.key, &name).await?;
    match occupants.share(&handle.key, &snapshot.id).await? {
        Share::All => Ok(by_name),
        by_id => Ok(by_id),
    }
}
