//! What a Job's namespace means for its Pod: the resources that it admits, the user that it
//! assigns, and the Secrets that pull images there.

use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use kube::api::ListParams;
use kube::{Api, ResourceExt};

use super::resources::Rules;
use crate::api::stack::{ActiveJob, NameRef, Stack};
use crate::cluster::{Error, Handle, get, status_code};
use crate::kinds::stack::defaults::Defaults;
use crate::kinds::stack::names;
use crate::kinds::stack::requests::{job_api, listed_if_allowed};

/// OpenShift admits only the users in this annotation of a namespace: `first/count` or `first-last`.
const USER_RANGE: &str = "openshift.io/sa.scc.uid-range";

/// The place where a Job is about to run.
#[derive(Default)]
pub struct Site {
    /// The Pod's service account.
    pub account: String,
    pub rules: Rules,
    /// The user that the platform gives the namespace's Pods, if it does.
    pub assigned_user: Option<i64>,
    /// The copies of the operator's pull Secrets that this Job gets. They are yet to be created.
    pub copies: Vec<Secret>,
    /// The pull Secrets that the Pod needs beside those in its `pod`.
    pub pull_secrets: Vec<NameRef>,
}

impl Site {
    /// Reads nothing for work that is left to a Pod which exists.
    pub async fn read(
        handle: &Handle<Stack>,
        job: &ActiveJob,
        account: String,
        defaults: &Defaults,
    ) -> Result<Self, Error> {
        if job.runs_in.is_some() {
            return Ok(Self::default());
        }
        let all = ListParams::default();
        let (ranges, quotas) = (job_api(handle, job), job_api(handle, job));
        let (ranges, quotas, assigned_user) = tokio::try_join!(
            listed_if_allowed(&ranges, &all),
            listed_if_allowed(&quotas, &all),
            assigned_user(handle, job),
        )?;
        let copies = copy_pull_secrets(handle, job, defaults).await?;
        let mut names = Vec::from_iter(copies.iter().map(ResourceExt::name_any));
        // Kubernetes gives a Pod its account's pull Secrets only if the Pod names none.
        let has_defaults = !(names.is_empty() && defaults.pod.image_pull_secrets.is_empty());
        if has_defaults && handle.object().spec.pod.image_pull_secrets.is_empty() {
            let found = get::<ServiceAccount>(&job_api(handle, job), &account).await?;
            let secrets = found.and_then(|it| it.image_pull_secrets);
            names.extend(secrets.into_iter().flatten().map(|it| it.name));
        }
        Ok(Self {
            account,
            rules: Rules { ranges, quotas },
            assigned_user,
            copies,
            pull_secrets: names.into_iter().map(|name| NameRef { name }).collect(),
        })
    }
}

async fn assigned_user(handle: &Handle<Stack>, job: &ActiveJob) -> Result<Option<i64>, Error> {
    let name = names::job_namespace(&handle.key, job);
    let api = Api::<Namespace>::all(handle.cluster.client.clone());
    let namespace = match api.get_metadata(&name).await {
        Err(error) if status_code(&error) == Some(403) => return Ok(None),
        read => read.map_err(Error::attempting(format!("read Namespace {name}")))?,
    };
    let range = namespace.annotations().get(USER_RANGE);
    Ok(range.and_then(|range| range.split(['/', '-']).next()?.parse().ok()))
}

/// A copy is labelled as part of the Job's input, and so is deleted when the Job ends.
async fn copy_pull_secrets(
    handle: &Handle<Stack>,
    job: &ActiveJob,
    defaults: &Defaults,
) -> Result<Vec<Secret>, Error> {
    let own = Api::<Secret>::default_namespaced(handle.cluster.client.clone());
    let mut copies = Vec::new();
    for (index, name) in defaults.copied_pull_secrets.iter().enumerate() {
        let Some(original) = get(&own, name).await? else {
            tracing::warn!("the pull Secret {name} is not in the operator's namespace");
            continue;
        };
        let mut copy = Secret {
            metadata: names::job_metadata(handle, &job.name, &format!("{}-pull-{index}", job.name)),
            ..original
        };
        (copy.labels_mut()).insert(names::JOB_INPUT.into(), "true".into());
        copies.push(copy);
    }
    Ok(copies)
}
