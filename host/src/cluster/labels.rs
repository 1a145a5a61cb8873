//! The labels on the objects that the operator creates.

use std::collections::BTreeMap;

/// The label on objects that the operator created. Its value is [`MANAGER`].
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The operator's name, in labels and as a field manager.
pub const MANAGER: &str = "runwarden";
/// The label that holds the UID of the Workspace, Module or Stack for which an object was created.
pub const OWNER_UID: &str = "runwarden.io/owner-uid";

/// The labels of an object that the operator creates for the owner with this UID.
pub fn labels_for(uid: &str) -> BTreeMap<String, String> {
    [(MANAGED_BY, MANAGER), (OWNER_UID, uid)]
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .into()
}
