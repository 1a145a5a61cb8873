//! Which objects belong to the object that is being reconciled.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::Handle;
use crate::api::Managed;

/// The owner references of a child, which is then garbage-collected with the object.
pub fn owners(handle: &Handle<impl Managed>) -> Vec<OwnerReference> {
    let owner = handle.object().controller_owner_ref(&());
    Vec::from_iter(owner.map(|owner| OwnerReference {
        block_owner_deletion: Some(true),
        ..owner
    }))
}

/// Whether the object owns this one.
pub fn owns(handle: &Handle<impl Managed>, child: &impl ResourceExt) -> bool {
    (child.owner_references().iter()).any(|it| it.uid == handle.uid())
}

/// Whether nothing owns this one but an earlier object of the same kind and name, as after a
/// restore or `--cascade=orphan`.
pub fn is_orphan<K: Managed>(handle: &Handle<K>, child: &impl ResourceExt) -> bool {
    (child.owner_references().iter()).all(|it| it.kind == K::KIND && it.name == *handle.key.name)
}
