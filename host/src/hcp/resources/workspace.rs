//! A workspace with its current run and state, all from one reply.

use jiff::{SignedDuration, Timestamp};
use runwarden_sdk::Phase;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Run, run};
use crate::hcp::client::{Client, Error, Identifier, Included, Request, Resource, null_as_default};

/// A workspace at the moment it was read. The poller compares snapshots to find changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    /// Its id.
    pub id: String,
    /// Its own attributes.
    pub attributes: Attributes,
    /// The organization that holds it.
    pub organization: Option<String>,
    /// The project that holds it.
    pub project_id: Option<String>,
    /// The agents that execute its runs.
    pub agent_pool_id: Option<String>,
    /// The SSH key of its runs.
    pub ssh_key_id: Option<String>,
    /// The run, user or team that holds its lock.
    pub locked_by: Option<Identifier>,
    /// The run in progress, or else the last that finished. Never a plan-only or queued run.
    pub current_run: Option<Run>,
    /// Its current state.
    pub state: CurrentState,
    /// The configuration that a run gets if it names none.
    pub configuration_version: Option<String>,
    /// Its latest health assessment.
    pub assessment: Option<Assessment>,
}

/// The attributes of a `workspaces` resource that matter here.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "kebab-case")]
#[expect(missing_docs, reason = "named as in the API")]
pub struct Attributes {
    pub name: String,
    pub description: Option<String>,
    pub working_directory: Option<String>,
    pub execution_mode: Option<String>,
    agent_pool_id: Option<String>,
    pub terraform_version: Option<String>,
    pub auto_apply: Option<bool>,
    /// Missing on older Terraform Enterprise.
    pub auto_apply_run_trigger: Option<bool>,
    pub allow_destroy_plan: Option<bool>,
    pub global_remote_state: Option<bool>,
    pub project_remote_state: Option<bool>,
    /// Whether its states and plans are encrypted with the customer's own key. The server then has
    /// only placeholders for their sensitive values.
    #[serde(deserialize_with = "null_as_default")]
    pub hyok_enabled: bool,
    pub speculative_enabled: Option<bool>,
    pub file_triggers_enabled: Option<bool>,
    #[serde(deserialize_with = "null_as_default")]
    pub trigger_patterns: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub trigger_prefixes: Vec<String>,
    pub vcs_repo: Option<Box<VcsRepo>>,
    #[serde(deserialize_with = "null_as_default")]
    pub tag_names: Vec<String>,
    pub source_url: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub locked: bool,
    pub updated_at: Option<Timestamp>,
    #[serde(deserialize_with = "null_as_default")]
    pub permissions: Permissions,
    /// Lags behind the state: use [`Snapshot::resources`].
    resource_count: Option<u64>,
}

/// A workspace's repository.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "kebab-case")]
#[expect(missing_docs, reason = "named as in the API")]
pub struct VcsRepo {
    pub identifier: Option<String>,
    pub oauth_token_id: Option<String>,
    pub branch: Option<String>,
}

/// What this token may do to a workspace; `None` where the server does not say.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "kebab-case")]
pub struct Permissions {
    /// Whether it may delete the workspace.
    pub can_destroy: Option<bool>,
    /// Present, true or false, exactly on servers that have safe-delete.
    pub can_force_delete: Option<bool>,
    /// Whether it may read state, without which every request for state answers 404.
    pub can_read_state_versions: Option<bool>,
}

/// What a server says of a workspace's state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CurrentState {
    /// The reply does not say.
    #[default]
    Unknown,
    /// No state was ever written.
    Absent,
    /// This is the latest version.
    Version(StateVersion),
}

/// A version of a workspace's state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateVersion {
    /// Its id.
    pub id: String,
    /// Whether its resources and outputs have been extracted; `None` if the server did not say.
    pub processed: Option<bool>,
    /// How many managed resources it lists, if it has a list.
    pub listed: Option<u64>,
    /// Whether that list has any entry. A server that does not list resources leaves it empty.
    pub lists_any: bool,
    /// When it was written.
    pub created_at: Option<Timestamp>,
}

/// The result of a health assessment.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(default, rename_all = "kebab-case")]
#[expect(missing_docs, reason = "named as in the API")]
pub struct Assessment {
    pub succeeded: Option<bool>,
    pub drifted: Option<bool>,
    pub resources_drifted: Option<u64>,
    pub created_at: Option<Timestamp>,
}

impl Snapshot {
    /// Joins a workspace with what was sideloaded. Returns `None` if its current run was not
    /// sideloaded, so that this is not mistaken for having no run.
    pub fn join(resource: Resource<Attributes>, included: &Included) -> Option<Self> {
        let current_run: Option<Run> = match resource.related("current-run") {
            Some(run) => Some(included.get::<run::Attributes>(&run)?.into()),
            None => None,
        };
        let state = match resource.related("current-state-version") {
            Some(version) => {
                let details: StateAttributes = sideloaded(included, &version).unwrap_or_default();
                CurrentState::Version(StateVersion::new(version.id, &details))
            }
            None if resource.has_none("current-state-version") => CurrentState::Absent,
            None => CurrentState::Unknown,
        };
        let assessment = resource.related("current-assessment-result");
        // Some servers do not name the lock's holder. A run that has left the queue holds it.
        let at_work = |run: &&Run| !run.phase.has_ended() && run.status != "pending";
        let holder = (current_run.as_ref().filter(at_work))
            .filter(|_| resource.attributes.locked)
            .map(|run| Identifier {
                id: run.id.clone(),
                kind: "runs".to_owned(),
            });
        Some(Self {
            organization: resource.related_id("organization"),
            project_id: resource.related_id("project"),
            agent_pool_id: agent_pool_id(&resource),
            ssh_key_id: resource.related_id("ssh-key"),
            configuration_version: resource.related_id("current-configuration-version"),
            locked_by: resource.related("locked-by").or(holder),
            assessment: assessment.and_then(|result| sideloaded(included, &result)),
            current_run,
            state,
            id: resource.id,
            attributes: resource.attributes,
        })
    }

    /// How many resources the state holds, if the count is known to describe the latest state.
    pub fn resources(&self, now: Timestamp) -> Option<u64> {
        let count = self.attributes.resource_count;
        let some = count.filter(|count| *count > 0);
        match &self.state {
            _ if self.state_is_coming(now) => None,
            CurrentState::Unknown => some,
            CurrentState::Absent => count.or(Some(0)),
            // The workspace's count includes data sources, and the state's list tells them apart.
            CurrentState::Version(state) if state.processed == Some(true) => {
                let exact = state.listed.filter(|_| state.lists_any);
                exact.or(some).or(state.listed).or(count)
            }
            CurrentState::Version(_) => None,
        }
    }

    /// Whether the server shows that it counts resources. Some servers always report 0.
    pub fn is_counted(&self) -> bool {
        self.attributes
            .resource_count
            .is_some_and(|count| count > 0)
    }

    /// Whether this token may read the state; `None` if the server does not say.
    pub fn may_read_state(&self) -> Option<bool> {
        let permissions = self.attributes.permissions;
        // Only an admin may delete a workspace.
        (permissions.can_read_state_versions).or(permissions.can_destroy.filter(|admin| *admin))
    }

    /// Whether the current run has written state, or may have, that is not current yet.
    pub fn state_is_coming(&self, now: Timestamp) -> bool {
        let Some(run) = &self.current_run else {
            return false;
        };
        let holds_lock = self
            .locked_by
            .as_ref()
            .is_some_and(|holder| holder.id == run.id);
        if !run.phase.has_ended() {
            return matches!(run.phase, Phase::Applying | Phase::Unknown);
        }
        let state_is_older = match self.state.version() {
            Some(state) => state
                .created_at
                .is_some_and(|at| Some(at) < run.queued_at()),
            None => true,
        };
        let just_ended = run
            .since
            .is_some_and(|at| now.duration_since(at) < STATE_DELAY);
        holds_lock || (run.status == "applied" && run.has_changes && state_is_older && just_ended)
    }
}

impl CurrentState {
    /// The latest version, if one is known.
    pub fn version(&self) -> Option<&StateVersion> {
        match self {
            Self::Version(version) => Some(version),
            Self::Unknown | Self::Absent => None,
        }
    }
}

impl StateVersion {
    /// Sends a request that answers with a state version. The address of its file is a secret.
    pub async fn fetch(client: &Client, request: Request) -> Result<(Self, Option<String>), Error> {
        let Resource::<StateAttributes> { id, attributes, .. } = client.one(request).await?;
        let version = Self::new(id, &attributes);
        // Where there is a sanitized file, the other one is encrypted.
        let sanitized = attributes.sanitized_state_download_url;
        let sanitized = sanitized.filter(|url| !url.is_empty());
        Ok((version, sanitized.or(attributes.hosted_state_download_url)))
    }

    fn new(id: String, attributes: &StateAttributes) -> Self {
        let managed = |resources: &Vec<Listed>| {
            let managed = resources
                .iter()
                .filter(|it| !it.r#type.starts_with("data."));
            managed.fold(0, |sum: u64, it| sum.saturating_add(it.count.unwrap_or(1)))
        };
        Self {
            id,
            processed: attributes.resources_processed,
            listed: attributes.resources.as_ref().map(managed),
            lists_any: attributes.resources.iter().any(|all| !all.is_empty()),
            created_at: attributes.created_at,
        }
    }
}

/// The id of a workspace's agent pool. Some servers give it as an attribute.
pub fn agent_pool_id(workspace: &Resource<Attributes>) -> Option<String> {
    let attribute = workspace
        .attributes
        .agent_pool_id
        .clone()
        .filter(|id| !id.is_empty());
    workspace.related_id("agent-pool").or(attribute)
}

/// How long after an apply its state may still be on its way.
const STATE_DELAY: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct StateAttributes {
    resources_processed: Option<bool>,
    resources: Option<Vec<Listed>>,
    hosted_state_download_url: Option<String>,
    sanitized_state_download_url: Option<String>,
    created_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    r#type: String,
    count: Option<u64>,
}

fn sideloaded<A: DeserializeOwned>(included: &Included, target: &Identifier) -> Option<A> {
    included.get(target).map(|resource| resource.attributes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hcp::client::Document;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn after_a_destroy(state_written: i64, processed: Option<bool>) -> Snapshot {
        let run = Run {
            id: "run-1".into(),
            status: "applied".into(),
            phase: Phase::Succeeded,
            has_changes: true,
            created_at: Some(at(100)),
            since: Some(at(200)),
            ..Run::default()
        };
        Snapshot {
            attributes: Attributes {
                resource_count: Some(3),
                ..Attributes::default()
            },
            current_run: Some(run),
            state: CurrentState::Version(StateVersion {
                id: "sv-1".into(),
                listed: None,
                lists_any: false,
                processed,
                created_at: Some(at(state_written)),
            }),
            ..Snapshot::default()
        }
    }

    #[test]
    fn the_count_is_unknown_until_state_is_processed() {
        assert_eq!(after_a_destroy(199, Some(false)).resources(at(201)), None);
        assert_eq!(after_a_destroy(199, None).resources(at(201)), None);
        assert_eq!(after_a_destroy(199, Some(true)).resources(at(201)), Some(3));
    }

    #[test]
    fn an_old_count_is_not_paired_with_a_newer_success() {
        assert_eq!(after_a_destroy(50, Some(true)).resources(at(201)), None);
        let mut locked = after_a_destroy(150, Some(true));
        locked.locked_by = Some(Identifier {
            id: "run-1".into(),
            kind: "runs".into(),
        });
        assert_eq!(locked.resources(at(201)), None);
    }

    #[test]
    fn an_apply_that_wrote_no_state_does_not_hide_the_count_for_ever() {
        assert_eq!(after_a_destroy(50, Some(true)).resources(at(300)), Some(3));
    }

    #[test]
    fn a_count_of_zero_stands_only_if_the_server_says_that_there_is_no_state() {
        for (relationships, expected) in [
            (r#"{"current-state-version": {"data": null}}"#, Some(0)),
            (r#"{"current-state-version": {"links": {}}}"#, None),
            (r#"{"current-state-version": {"data": {}}}"#, None),
            ("{}", None),
        ] {
            let text = format!(
                r#"{{"id": "ws-1", "attributes": {{"resource-count": 0}}, "relationships": {relationships}}}"#
            );
            let snapshot =
                Snapshot::join(serde_json::from_str(&text).unwrap(), &Included::default());
            assert_eq!(
                snapshot.unwrap().resources(at(0)),
                expected,
                "{relationships}"
            );
        }
    }

    #[test]
    fn a_current_run_that_was_not_sideloaded_is_not_mistaken_for_none() {
        let text = r#"{"data": {"id": "ws-1", "attributes": {"name": "a", "tag-names": null},
            "relationships": {"current-run": {"data": {"id": "run-1", "type": "runs"}}}}}"#;
        let reply: Document<Resource<Attributes>> = serde_json::from_str(text).unwrap();
        assert_eq!(Snapshot::join(reply.data, &reply.included), None);
    }
}
