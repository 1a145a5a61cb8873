//! The kinds that can be imported, each as an API group and a kind.

use serde_json::Value;

pub const PULUMI_STACK: (&str, &str) = ("pulumi.com", "Stack");
pub const PULUMI_PROGRAM: (&str, &str) = ("pulumi.com", "Program");
pub const TERRAFORM: (&str, &str) = ("tf.galleybytes.com", "Terraform");
pub const OLD_TERRAFORM: (&str, &str) = ("tf.isaaguilar.com", "Terraform");

/// An object's API group and kind.
pub fn kind(object: &Value) -> (&str, &str) {
    let [version, kind] =
        ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    (version.split('/').next().unwrap_or_default(), kind)
}
