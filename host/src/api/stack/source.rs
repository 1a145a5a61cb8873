//! Where a Stack's code comes from.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NameRef, ValueFrom};

/// Where the code comes from. Give exactly one of inline, configMap and git.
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
}
