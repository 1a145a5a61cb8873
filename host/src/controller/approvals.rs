//! Reads the Approvals of a plan that is under review, and deletes those that are long spent.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kube::api::{ApiResource, DeleteParams, DynamicObject, ListParams};
use kube::{Api, ResourceExt};
use parking_lot::Mutex;
use runwarden_sdk::Kind;
use runwarden_sdk::time::{Duration, Timestamp, hours};

use super::admission::Admission;
use crate::api::Runnable;
use crate::api::approval::Approval;
use crate::api::names::is_name;
use crate::cluster::{self, Cause, Change, Cluster, Error, Handle, Key, status_code, watch};
use crate::lifecycle::ObservedApproval;
use crate::lifecycle::annotations::APPROVE;
use crate::lifecycle::errors::printable;

/// How long an Approval of an earlier run stays. Its author's name stays in the decisions.
const RETENTION: Duration = hours(7 * 24);
/// How often to look for old Approvals of objects that do not exist, which no reconcile sees.
const SWEEP_INTERVAL: Duration = hours(1);

/// The Approvals in the served namespaces.
pub struct Approvals {
    cluster: Arc<Cluster>,
    /// Without it, no Approval counts and none is read.
    admission: Option<Admission>,
    index: Mutex<Index>,
}

#[derive(Default)]
struct Index {
    is_listed: bool,
    /// By namespace, and then by name.
    approvals: BTreeMap<String, BTreeMap<String, Entry>>,
}

struct Entry {
    object: Key,
    run: String,
    created_at: Timestamp,
}

impl Approvals {
    /// `policy` names the ValidatingAdmissionPolicy that checks their authors.
    pub fn new(cluster: Arc<Cluster>, policy: Option<String>) -> Self {
        Self {
            admission: policy.map(|name| Admission::new(cluster.client.clone(), name)),
            cluster,
            index: Mutex::default(),
        }
    }

    /// Requeues an object when what counts for it changes, and deletes the old Approvals that name
    /// a missing object of these kinds. Never returns.
    pub async fn follow(&self, kinds: Vec<ApiResource>) {
        let Some(admission) = &self.admission else {
            return std::future::pending().await;
        };
        let requeue_all = || {
            let index = self.index.lock();
            for entry in index.approvals.values().flat_map(BTreeMap::values) {
                self.cluster.queue.requeue(&entry.object, Cause::Routine);
            }
        };
        let approvals = watch(self.cluster.served::<Approval>(), None, |change| {
            if let Some(object) = self.index.lock().apply(&change) {
                self.cluster.queue.requeue(&object, Cause::Progress);
            }
        });
        tokio::join!(approvals, admission.follow(requeue_all), self.sweep(&kinds));
    }

    /// The object's Approvals that name this run, oldest first.
    pub(super) async fn read<K: Runnable>(
        &self,
        handle: &Handle<K>,
        run: &str,
    ) -> Result<Vec<ObservedApproval>, Error> {
        // `runwarden approve` sets the annotation a moment after it has created its Approval.
        let may_exist = handle.annotation(APPROVE) == Some(run) || {
            let index = self.index.lock();
            !index.is_listed || index.of(&handle.key).any(|(_, it)| it.run == run)
        };
        let Some(admission) = self.admission.as_ref().filter(|_| may_exist) else {
            return Ok(Vec::new());
        };
        let mut found = match handle.api::<Approval>().list(&ListParams::default()).await {
            Err(error) if status_code(&error) == Some(404) => Vec::new(),
            listed => listed.map_err(Error::attempting("list Approvals"))?.items,
        };
        found.retain(|it| it.spec.run == run && object_of(it).as_ref() == Some(&handle.key));
        if found.is_empty() {
            return Ok(Vec::new());
        }
        let version = |it: &Approval| it.resource_version()?.parse::<u64>().ok();
        found.sort_by_key(|it| (it.creation_timestamp(), version(it)));

        let since = match admission.in_force_since(&handle.key.namespace).await {
            Err(error) if !error.is_lasting() => return Err(error),
            Err(error) => Err(format!(
                "the operator {}",
                printable(&error.to_string(), 300)
            )),
            Ok(since) => since.ok_or(NOT_IN_FORCE.to_owned()),
        };
        let mut all = Vec::from_iter(found.into_iter().map(|it| observe(it, &since)));
        if let Some(review) = &handle.status.as_ref().review {
            all.iter_mut()
                .for_each(|it| it.uphold(&review.run, &review.rejected_by));
        }
        Ok(all)
    }

    /// Deletes the object's Approvals that are past their retention and name none of these runs.
    pub(super) async fn prune<K: Runnable>(&self, handle: &Handle<K>, runs: &[&str]) {
        let goes = |it: &Entry| it.is_old(cluster::now()) && !runs.contains(&&*it.run);
        self.delete(&handle.key, goes).await;
    }

    /// Deletes all of the object's Approvals. They have no owner, because a deletion in the
    /// foreground would take them while its destroy needs them.
    pub(super) async fn delete_all<K: Runnable>(&self, handle: &Handle<K>) {
        self.delete(&handle.key, |_| true).await;
    }

    async fn sweep(&self, kinds: &[ApiResource]) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL.into()).await;
            let now = cluster::now();
            let objects = self.index.lock().with_old_approvals(now);
            for object in objects {
                if self.is_missing(kinds, &object).await {
                    self.delete(&object, |it| it.is_old(now)).await;
                }
            }
        }
    }

    /// An object that the operator cannot read may be another operator's.
    async fn is_missing(&self, kinds: &[ApiResource], object: &Key) -> bool {
        let Some(kind) = kinds.iter().find(|it| it.kind == object.kind) else {
            return false;
        };
        let client = self.cluster.client.clone();
        let api = Api::<DynamicObject>::namespaced_with(client, &object.namespace, kind);
        !is_name(&object.name) || matches!(api.get_metadata_opt(&object.name).await, Ok(None))
    }

    async fn delete(&self, object: &Key, goes: impl Fn(&Entry) -> bool) {
        let names: Vec<String> = {
            let index = self.index.lock();
            let going = index.of(object).filter(|(_, entry)| goes(entry));
            going.map(|(name, _)| name.clone()).collect()
        };
        let api = self.cluster.api::<Approval>(&object.namespace);
        let params = DeleteParams::default();
        for name in names {
            if let Err(error) = api.delete_opt(&name, &params).await {
                tracing::warn!(%error, "the Approval {name} stays behind");
            }
        }
    }
}

impl Index {
    /// Returns the object that the change concerns.
    fn apply(&mut self, change: &Change<'_, Approval>) -> Option<Key> {
        match *change {
            Change::Applied(approval) => {
                let (object, created) = (object_of(approval)?, approval.creation_timestamp()?);
                let entry = Entry {
                    object: object.clone(),
                    run: approval.spec.run.clone(),
                    created_at: cluster::timestamp(created.0),
                };
                let neighbours = self.approvals.entry(approval.namespace()?).or_default();
                neighbours.insert(approval.name_any(), entry);
                Some(object)
            }
            Change::Deleted { namespace, name } => {
                let entry = self.approvals.get_mut(namespace)?.remove(name);
                self.approvals.retain(|_, left| !left.is_empty());
                entry.map(|it| it.object)
            }
            Change::Listed => {
                self.is_listed = true;
                None
            }
        }
    }

    fn of(&self, object: &Key) -> impl Iterator<Item = (&String, &Entry)> {
        let neighbours = self.approvals.get(&*object.namespace).into_iter().flatten();
        neighbours.filter(move |(_, entry)| entry.object == *object)
    }

    fn with_old_approvals(&self, now: Timestamp) -> BTreeSet<Key> {
        let all = self.approvals.values().flat_map(BTreeMap::values);
        let old = all.filter(|entry| entry.is_old(now));
        old.map(|entry| entry.object.clone()).collect()
    }
}

impl Entry {
    fn is_old(&self, now: Timestamp) -> bool {
        self.created_at + RETENTION < now
    }
}

const NOT_IN_FORCE: &str = "the admission policy that checks names is not in force";
const TOO_EARLY: &str =
    "it was made before the admission policy that checks names was in force, so make it again";

fn observe(found: Approval, since: &Result<jiff::Timestamp, String>) -> ObservedApproval {
    let created = found.creation_timestamp().map(|it| it.0);
    let spec = found.spec;
    let mut approval = runwarden_sdk::Approval::new(spec.user, spec.groups, spec.verdict.into());
    approval.comment = spec.comment.map(|it| printable(&it, usize::MAX));
    ObservedApproval {
        run: spec.run,
        plan_digest: spec.plan_digest,
        approval,
        is_upheld: false,
        doubt: match since {
            // Times are whole seconds, so an equal one may be earlier.
            Ok(since) => (created <= Some(*since)).then(|| TOO_EARLY.to_owned()),
            Err(why) => Some(why.clone()),
        },
    }
}

fn object_of(approval: &Approval) -> Option<Key> {
    let named = &approval.spec.object;
    let kind = Kind::ALL.iter().find(|it| it.as_str() == named.kind)?;
    let namespace = approval.metadata.namespace.as_ref()?;
    Some(Key::new(kind.as_str(), namespace, &named.name))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use axum::http::{Method, Request, Response};
    use kube::api::GroupVersionKind;
    use kube::client::Body;
    use serde_json::json;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_old_approval_is_swept_only_if_its_object_is_known_to_be_missing() {
        let (deletions, mut deleted) = tokio::sync::mpsc::unbounded_channel();
        let server = tower::service_fn(move |request: Request<Body>| {
            let name = request.uri().path().rsplit('/').next().unwrap();
            if request.method() == Method::DELETE {
                deletions.send(name.to_owned()).unwrap();
            }
            let (code, reason) = match name {
                "present" => (200, ""),
                "hidden" => (403, "Forbidden"),
                _ => (404, "NotFound"),
            };
            let body = json!({"metadata": {}, "status": "Failure", "code": code, "reason": reason});
            let body = Body::from(body.to_string().into_bytes());
            let response = Response::builder().status(code).body(body).unwrap();
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let cluster = Cluster::new(kube::Client::new(server, "team"), Vec::new(), String::new());
        let approvals = Approvals::new(cluster, None);
        let entries = [
            ("kept", "present", Timestamp::default()),
            ("unknown", "hidden", Timestamp::default()),
            ("stray", "missing", Timestamp::default()),
            ("early", "missing", cluster::now()),
        ];
        let entries = entries.map(|(name, stack, created_at)| {
            let entry = Entry {
                object: Key::new("Stack", "team", stack),
                run: "run".into(),
                created_at,
            };
            (name.to_owned(), entry)
        });
        approvals.index.lock().approvals = [("team".into(), entries.into())].into();
        let stack = GroupVersionKind::gvk("runwarden.io", "v1alpha1", "Stack");
        let kinds = [ApiResource::from_gvk(&stack)];
        let one_sweep = std::time::Duration::from(SWEEP_INTERVAL) * 3 / 2;

        (tokio::time::timeout(one_sweep, approvals.sweep(&kinds)).await).unwrap_err();

        let deleted = Vec::from_iter(std::iter::from_fn(|| deleted.try_recv().ok()));
        assert_eq!(deleted, ["stray"]);
    }
}
