//! The state store, which keeps the state of a Stack that names no backend.
//!
//! Only this file knows how the state is kept: in a Secret, with a Lease for its lock, both in the
//! state namespace. The engine's `kubernetes` backend writes them. The operator creates them, so a
//! Pod needs no right to create anything and may change only these two objects.

use std::io::Read;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use kube::{Api, ResourceExt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::stack::{RecordedLock, Stack};
use crate::cluster::{self, Error, Handle, Key, MANAGED_BY};
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::names;
use crate::kinds::stack::namespaces::Namespaces;
use crate::kinds::stack::requests::{Namespaced, create, delete, get, replace, rule};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::engine::Backend;
use crate::runner::input::StateFacts;
use crate::runner::store;

const LOCK_INFO: &str = "app.terraform.io/lock-info";

/// The kind to watch, besides Secrets, so that a change to a lock requeues its Stack.
pub type WatchedLock = Lease;

/// One Stack's state and lock, as they were when the store was opened.
pub struct StateStore<'a> {
    namespaces: &'a Namespaces,
    stack: Key,
    suffix: String,
    secret: Option<Secret>,
    lease: Option<Lease>,
}

/// What can be read of the state.
#[derive(Debug, Default, PartialEq)]
pub struct Content {
    pub facts: StateFacts,
    /// OpenTofu can encrypt all but the lineage and serial. The count in `facts` is then meaningless.
    pub encrypted: bool,
}

/// The fields that are read from a state file. Values are skipped, so none is held in memory.
#[derive(Deserialize)]
struct StateFile {
    lineage: String,
    serial: u64,
    resources: Option<Vec<StateResource>>,
    encrypted_data: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct StateResource {
    mode: String,
    instances: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct LockInfo {
    who: String,
    created: Option<jiff::Timestamp>,
}

impl<'a> StateStore<'a> {
    /// The largest state that the store holds, in gzipped bytes.
    pub const SIZE_LIMIT: u64 = 1 << 20;

    /// The backend configuration with which the engine reaches the store.
    pub fn backend(handle: &Handle<Stack>) -> Backend {
        let namespace = names::state_namespace(&handle.key.namespace);
        let config = [
            ("namespace", json!(namespace)),
            (
                "secret_suffix",
                json!(suffix(&handle.object().state_name())),
            ),
            ("in_cluster_config", json!(true)),
        ];
        Backend::Default {
            kind: "kubernetes".to_owned(),
            config: config.map(|(key, value)| (key.to_owned(), value)).into(),
        }
    }

    /// Reads the state and its lock. Returns `None` if the Stack has a backend of its own.
    pub async fn open(
        handle: &Handle<Stack>,
        namespaces: &'a Namespaces,
    ) -> Result<Option<Self>, StepError> {
        if handle.object().spec.backend.is_some() {
            return Ok(None);
        }
        let mut store = Self {
            namespaces,
            stack: handle.key.clone(),
            suffix: suffix(&handle.object().state_name()),
            secret: None,
            lease: None,
        };
        if namespaces.has_state_namespace()? {
            store.secret = get(&store.api(), &store.secret_name()).await?;
            store.lease = get(&store.api(), &store.lease_name()).await?;
        }
        Ok(Some(store))
    }

    /// Where the state is. Status shows this text, and no other state has the same.
    pub fn address(&self) -> String {
        format!("{}/{}", self.namespaces.state, self.secret_name())
    }

    /// What the state holds. A state that was never written is empty, and a corrupt one is an error.
    pub async fn content(&self) -> Result<Content, Condition> {
        let secret = self.secret.as_ref();
        let Some(packed) = secret.and_then(|secret| store::bytes(secret, "tfstate")) else {
            return Ok(Content::default());
        };
        let (packed, name) = (packed.to_vec(), self.secret_name());
        let read = tokio::task::spawn_blocking(move || parse(store::gunzip(&packed))).await;
        read.ok().flatten().ok_or_else(|| {
            let message =
                format!("The state in the Secret {name} cannot be read. Restore it from a backup.");
            Condition::stalled(Reason::StateLost, message)
        })
    }

    /// The lock, if anyone holds it.
    pub fn lock(&self) -> Option<RecordedLock> {
        let lease = self.lease.as_ref()?;
        let id = lease.spec.as_ref()?.holder_identity.as_ref()?;
        let info = lease.annotations().get(LOCK_INFO);
        let info = info.and_then(|info| serde_json::from_str(info).ok());
        let LockInfo { who, created } = info.unwrap_or_default();
        Some(RecordedLock {
            id: printable(id, 100),
            holder: printable(&who, 200),
            since: created.map(|at| cluster::timestamp(at).to_string()),
        })
    }

    /// Makes the store ready for a Job. Call it only after the state has been checked against the pin.
    pub async fn prepare(&self) -> Result<(), StepError> {
        self.namespaces.ensure_state_namespace().await?;
        let metadata = self.metadata(&self.secret_name());
        if let Some(mut secret) = self.secret.clone() {
            // After a Stack is renamed, a change to the state must requeue the new Stack.
            if names::stack_of(&secret.metadata).is_some_and(|stack| stack != self.stack) {
                let ours = metadata.annotations.unwrap_or_default();
                secret.annotations_mut().extend(ours);
                replace(&self.api(), &secret).await?;
            }
        } else {
            let secret = Secret {
                metadata,
                ..Secret::default()
            };
            create(&self.api(), &secret).await?;
        }
        if self.lease.is_none() {
            let metadata = self.metadata(&self.lease_name());
            let spec = Some(LeaseSpec::default());
            create(&self.api(), &Lease { metadata, spec }).await?;
        }
        Ok(())
    }

    /// The rights that a Job needs to use the store, and the namespace in which it needs them.
    pub fn access(&self) -> (&str, Vec<PolicyRule>) {
        let (secret, lease) = (vec![self.secret_name()], vec![self.lease_name()]);
        let rules = vec![
            // The engine lists Secrets to find its workspaces, and RBAC cannot narrow a list.
            rule("", "secrets", &["list"], Vec::new()),
            rule("", "secrets", &["get", "update"], secret),
            rule("coordination.k8s.io", "leases", &["get", "update"], lease),
        ];
        (&self.namespaces.state, rules)
    }

    /// Releases the lock if it still has one of these ids.
    pub async fn unlock(&self, ids: &[String]) -> Result<(), Error> {
        let is_named = self.lock().is_some_and(|lock| ids.contains(&lock.id));
        let Some(mut lease) = self.lease.clone().filter(|_| is_named) else {
            return Ok(());
        };
        lease.spec.get_or_insert_default().holder_identity = None;
        lease.annotations_mut().remove(LOCK_INFO);
        replace(&self.api(), &lease).await
    }

    /// Deletes the state, unless it or its lock has changed since the store was opened.
    pub async fn delete(&self) -> Result<(), Error> {
        // The lock is deleted first. If someone has just taken it, the state stays.
        self.delete_unchanged(self.lease.as_ref()).await?;
        self.delete_unchanged(self.secret.as_ref()).await
    }

    async fn delete_unchanged<K: Namespaced>(&self, object: Option<&K>) -> Result<(), Error> {
        let Some(object) = object else { return Ok(()) };
        let unchanged = DeleteParams::default().preconditions(Preconditions {
            uid: object.uid(),
            resource_version: object.resource_version(),
        });
        delete(&self.api::<K>(), &object.name_any(), &unchanged).await
    }

    fn api<K: Namespaced>(&self) -> Api<K> {
        self.namespaces.state_api()
    }

    fn secret_name(&self) -> String {
        format!("tfstate-default-{}", self.suffix)
    }

    fn lease_name(&self) -> String {
        format!("lock-{}", self.secret_name())
    }

    /// Metadata with the labels by which the engine finds its state.
    fn metadata(&self, name: &str) -> ObjectMeta {
        let labels = [
            ("tfstate", "true"),
            ("tfstateSecretSuffix", &self.suffix),
            ("tfstateWorkspace", "default"),
            (MANAGED_BY, "terraform"),
        ];
        let mut metadata = names::unowned_metadata(&self.stack, name);
        let labels = labels.map(|(key, value)| (key.into(), value.into()));
        metadata.labels.get_or_insert_default().extend(labels);
        metadata
    }
}

/// The backend's `secret_suffix`. It must not end in a number, which Terraform reads as a chunk's.
fn suffix(state_name: &str) -> String {
    format!("{}-state", names::fit(state_name, 57))
}

fn parse(json: impl Read) -> Option<Content> {
    let file: StateFile = serde_json::from_reader(json).ok()?;
    let encrypted = file.encrypted_data.is_some();
    // An older format has no `resources`, and must not be read as an empty state.
    let resources = file.resources.or(encrypted.then(Vec::new))?;
    let managed = resources.iter().filter(|resource| resource.mode != "data");
    Some(Content {
        facts: StateFacts {
            lineage: Some(printable(&file.lineage, 100)),
            serial: Some(file.serial),
            resources: managed
                .map(|resource| resource.instances.len() as u64)
                .sum(),
            pending_operations: Vec::new(),
        },
        encrypted,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_longest_stack_name_gives_a_suffix_that_fits_a_label() {
        let stack = "a.".repeat(126) + "a";
        assert!(suffix(&stack).len() <= 63);
    }

    #[test]
    fn an_encrypted_or_broken_state_does_not_read_as_an_empty_one() {
        let read = |file: serde_json::Value| parse(file.to_string().as_bytes());
        let resources = json!([
            {"mode": "managed", "instances": [{}, {}]},
            {"mode": "data", "instances": [{}]},
        ]);

        let plain = read(json!({"lineage": "a", "serial": 3, "resources": resources})).unwrap();
        let encrypted =
            read(json!({"lineage": "a", "serial": 3, "encrypted_data": "AA=="})).unwrap();

        assert_eq!((plain.facts.resources, plain.encrypted), (2, false));
        assert!(encrypted.encrypted);
        assert_eq!(read(json!({})), None);
    }

    #[test]
    fn fuzzed_state_reads_as_empty_only_if_it_lists_no_resource() {
        let sample =
            r#"{"lineage":"a","serial":3,"resources":[{"mode":"managed","instances":[{}]}]}"#;
        crate::fuzz::fuzz(sample, |bytes| {
            let Some(content) = parse(bytes) else {
                return false;
            };
            if let (0, Ok(whole)) = (
                content.facts.resources,
                serde_json::from_slice::<Value>(bytes),
            ) {
                let listed = whole["resources"].as_array().expect("it lists resources");
                let is_empty = |it: &Value| it["instances"].as_array().is_some_and(Vec::is_empty);
                assert!(listed.iter().all(is_empty));
            }
            true
        });
    }
}
