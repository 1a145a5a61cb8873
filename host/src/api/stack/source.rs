//! Where a Stack's code comes from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NameRef, PreviewIdentity, PullRequests, ValueFrom, preview};

/// Where the code comes from. Give exactly one of inline, configMap, git and flux.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    /// The text of each file, by its relative path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inline: Option<BTreeMap<String, String>>,
    /// A ConfigMap in which each key is a file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config_map: Option<NameRef>,
    /// A git repository.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git: Option<Git>,
    /// A source of Flux's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flux: Option<FluxSource>,
    /// The folder of the root module or project within the source. The default is the top folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
}

/// A git repository. With none of branch, tag and commit, its default branch is followed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Git {
    /// An https, http or ssh URL, or user@host:path.
    pub url: String,
    /// The branch to follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// The tag to follow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// The full id of one commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// How often to poll for a new commit. The default is 1m over HTTP, and 10m when a Job has to poll.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// A token or password, for an https URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<ValueFrom>,
    /// The user name that goes with the token, if the server needs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// A private key with no passphrase, for SSH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_key: Option<ValueFrom>,
    /// The server's lines of a known_hosts file. SSH needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_hosts: Option<ValueFrom>,
    /// The other references that may be planned, and so run their code. * stands for any text, and a pattern that does not begin with refs/ is for branches. The default is none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 255)))]
    pub preview_refs: Vec<String>,
    /// The identity of those previews. Without it, they have the Stack's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preview_identity: Option<PreviewIdentity>,
    /// Has the operator preview each open pull request, and report in a comment and a commit status.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pull_requests: Option<PullRequests>,
}

/// An object of source.toolkit.fluxcd.io/v1, whose artifact holds the code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FluxSource {
    /// Its kind.
    pub kind: FluxKind,
    /// Its name.
    #[schemars(pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
    /// Its namespace. The default is the Stack's, and any other must be in the operator's --flux-namespaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

/// The kind of a Flux source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FluxKind {
    /// A git repository.
    GitRepository,
    /// An artifact in an OCI registry.
    #[serde(rename = "OCIRepository")]
    OciRepository,
    /// A bucket of an object store.
    Bucket,
}

/// Credentials for one git server or registry. Give token, sshKey or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HostCredentials {
    /// The host's name, with any port. Put http:// before it for a git server that has no TLS.
    #[schemars(pattern(r"^(https?://)?[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]{1,5})?/?$"))]
    pub host: String,
    /// A token or password, for git over HTTPS and for a registry of modules or providers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<ValueFrom>,
    /// The user name that goes with the token, if the git server needs one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
    /// A private key with no passphrase, for git over SSH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_key: Option<ValueFrom>,
    /// The server's lines of a known_hosts file. SSH needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_hosts: Option<ValueFrom>,
}

impl Git {
    /// Fails, with the way out, unless the reference may be previewed.
    pub fn may_preview(&self, reference: &str) -> Result<(), String> {
        let name = preview::full_ref(reference);
        match &self.preview_refs[..] {
            patterns if preview::matches(patterns, &name) => Ok(()),
            [] => Err(format!(
                "a preview of {name} would run its code with credentials, so list it in spec.source.git.previewRefs first"
            )),
            patterns => Err(format!(
                "{name} matches none of spec.source.git.previewRefs, which has {}",
                patterns.join(", ")
            )),
        }
    }
}

impl FluxSource {
    /// Its kind, namespace and name, for a Stack in this namespace.
    pub fn describe(&self, stack_namespace: &str) -> String {
        let namespace = self.namespace.as_deref().unwrap_or(stack_namespace);
        format!("{} {namespace}/{}", self.kind.as_str(), self.name)
    }
}

impl FluxKind {
    /// The kind as Kubernetes spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::GitRepository => "GitRepository",
            Self::OciRepository => "OCIRepository",
            Self::Bucket => "Bucket",
        }
    }
}
