//! The default backend: a Secret for the state and a Lease for its lock, in the state namespace.
//!
//! The engine's `kubernetes` backend writes them. The operator creates them, so that a Pod needs
//! no right to create anything and may change only its own two.

use std::collections::BTreeMap;
use std::io::Read;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, ObjectMeta, Preconditions};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::home::{Home, Site};
use super::requests::{create, delete, get, replace};
use super::{Pass, Snag, names};
use crate::api::stack::RecordedLock;
use crate::cluster::{Error, MANAGED_BY};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::engine::Backend;
use crate::runner::input::StateFacts;
use crate::runner::store;

/// How many gzipped bytes a Secret holds.
pub const STATE_LIMIT: u64 = 1 << 20;
const LOCK_INFO: &str = "app.terraform.io/lock-info";

/// The two objects, as they were just read.
#[derive(Default)]
pub struct Vault {
    secret: Option<Secret>,
    lease: Option<Lease>,
}

/// What can be read of the state.
#[derive(Debug, Default, PartialEq)]
pub struct Content {
    pub facts: StateFacts,
    /// OpenTofu can encrypt all but the lineage and serial. The count in `facts` is then no count.
    pub encrypted: bool,
}

/// The least that must be read of a state file. Values are skipped, so none is held in memory.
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

impl Pass<'_> {
    pub(super) fn state_secret(&self) -> String {
        format!("tfstate-default-{}", self.state_suffix())
    }

    fn state_suffix(&self) -> String {
        names::state_suffix(
            self.spec()
                .state_name
                .as_deref()
                .unwrap_or(&self.handle.key.name),
        )
    }

    pub(super) fn state_lease(&self) -> String {
        format!("lock-{}", self.state_secret())
    }

    /// What the engine is told.
    pub(super) fn default_backend(&self) -> Backend {
        let config = [
            ("namespace", json!(self.name_of(Site::Home))),
            ("secret_suffix", json!(self.state_suffix())),
            ("in_cluster_config", json!(true)),
        ];
        Backend::Default {
            kind: "kubernetes".to_owned(),
            config: config.map(|(key, value)| (key.to_owned(), value)).into(),
        }
    }

    pub(super) async fn open_vault(&self) -> Result<Vault, Snag> {
        self.trust_home()?;
        if self.home == Home::Missing {
            return Ok(Vault::default());
        }
        Ok(Vault {
            secret: get(&self.api(Site::Home), &self.state_secret()).await?,
            lease: get(&self.api(Site::Home), &self.state_lease()).await?,
        })
    }

    /// Creates whichever of the two is missing. Call it only once the pin has been checked.
    pub(super) async fn furnish_vault(&mut self, vault: &Vault) -> Result<(), Snag> {
        self.make_home().await?;
        if vault.secret.is_none() {
            let secret = Secret {
                metadata: self.vault_metadata(&self.state_secret()),
                ..Secret::default()
            };
            create(&self.api(Site::Home), &secret).await?;
        }
        // After a rename, the state must wake its new owner.
        if let Some(mut secret) = vault.secret.clone()
            && names::stack_of(&secret.metadata).is_some_and(|stack| stack != self.handle.key)
        {
            let ours = names::waking(&self.handle.key, "");
            secret
                .annotations_mut()
                .extend(ours.annotations.unwrap_or_default());
            replace(&self.api(Site::Home), &secret).await?;
        }
        if vault.lease.is_none() {
            let lease = Lease {
                metadata: self.vault_metadata(&self.state_lease()),
                spec: Some(LeaseSpec::default()),
            };
            create(&self.api(Site::Home), &lease).await?;
        }
        Ok(())
    }

    /// Releases the lock if it still has one of these ids.
    pub(super) async fn unlock_vault(&self, vault: Vault, ids: &[String]) -> Result<(), Error> {
        let named = vault.lock().is_some_and(|lock| ids.contains(&lock.id));
        let Some(mut lease) = vault.lease.filter(|_| named) else {
            return Ok(());
        };
        lease.spec.get_or_insert_default().holder_identity = None;
        lease.annotations_mut().remove(LOCK_INFO);
        replace(&self.api(Site::Home), &lease).await
    }

    /// Deletes both, unless either has changed since it was read. The lock goes first: if someone
    /// has just taken it, the state stays.
    pub(super) async fn delete_vault(&self, vault: &Vault) -> Result<(), Error> {
        if let Some(lease) = &vault.lease {
            delete(
                &self.api::<Lease>(Site::Home),
                &lease.name_any(),
                &as_read(&lease.metadata),
            )
            .await?;
        }
        if let Some(secret) = &vault.secret {
            delete(
                &self.api::<Secret>(Site::Home),
                &secret.name_any(),
                &as_read(&secret.metadata),
            )
            .await?;
        }
        Ok(())
    }

    /// With the labels by which the engine looks for its state.
    fn vault_metadata(&self, name: &str) -> ObjectMeta {
        let suffix = self.state_suffix();
        let labels = BTreeMap::from([
            ("tfstate", "true"),
            ("tfstateSecretSuffix", &suffix),
            ("tfstateWorkspace", "default"),
            (MANAGED_BY, "terraform"),
        ]);
        let mut metadata = names::waking(&self.handle.key, name);
        let labels = labels
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        metadata.labels.get_or_insert_default().extend(labels);
        metadata
    }
}

impl Vault {
    pub async fn content(&self) -> Result<Content, Condition> {
        let secret = self.secret.as_ref();
        let Some(packed) = secret.and_then(|secret| store::bytes(secret, "tfstate")) else {
            return Ok(Content::default());
        };
        let packed = packed.to_vec();
        let read = tokio::task::spawn_blocking(move || parse(store::gunzip(&packed))).await;
        read.ok().flatten().ok_or_else(|| {
            let name = secret.map(ResourceExt::name_any).unwrap_or_default();
            let message =
                format!("The state in the Secret {name} cannot be read. Restore it from a backup.");
            Condition::stalled(Reason::StateLost, message)
        })
    }

    pub fn lock(&self) -> Option<RecordedLock> {
        let lease = self.lease.as_ref()?;
        let id = lease.spec.as_ref()?.holder_identity.as_ref()?;
        let info = lease.annotations().get(LOCK_INFO);
        let info: LockInfo = info
            .and_then(|info| serde_json::from_str(info).ok())
            .unwrap_or_default();
        Some(RecordedLock {
            id: printable(id, 100),
            holder: printable(&info.who, 200),
            since: info
                .created
                .map(|at| crate::cluster::timestamp(at).to_string()),
        })
    }
}

fn parse(json: impl Read) -> Option<Content> {
    let file: StateFile = serde_json::from_reader(json).ok()?;
    let encrypted = file.encrypted_data.is_some();
    // What lists no resources, as an older format does not, must not pass for an empty state.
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

fn as_read(metadata: &ObjectMeta) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions {
        uid: metadata.uid.clone(),
        resource_version: metadata.resource_version.clone(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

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
