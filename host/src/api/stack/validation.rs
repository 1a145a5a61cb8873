//! What a Stack's spec must satisfy beyond its schema.

use k8s_openapi::api::core::v1::{Affinity, ResourceRequirements, Toleration, Volume, VolumeMount};
use runwarden_sdk::time::{Duration, seconds};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Backend, Engine, Git, HostCredentials, PodOverrides, PullRequests};
use super::{Source, StackSpec, ValueFrom};

/// The volume types that the restricted Pod Security level allows.
const VOLUME_TYPES: [&str; 8] = [
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "persistentVolumeClaim",
    "projected",
    "secret",
];

type Check = Result<(), String>;

/// Checks the spec. The error names the field and the way out.
pub fn validate(spec: &StackSpec) -> Check {
    source(&spec.source)?;
    spec.module_credentials.iter().try_for_each(credentials)?;
    var_files(spec)?;
    values(spec)?;
    state(spec)?;
    interval("driftInterval", spec.drift_interval.as_deref())?;
    for tool in &spec.reports {
        let field = format!("reports[{}]", tool.name);
        interval(&format!("{field}.timeout"), tool.timeout.as_deref())?;
        require(
            !matches!(&tool.command[..], [line] if line.contains(' ')),
            format!(
                "{field}.command runs with no shell: list the program and each argument apart, or begin with sh, -c"
            ),
        )?;
    }
    require(
        spec.image.is_none() || spec.version.is_none(),
        "give only one of image and version",
    )?;
    pod(&spec.pod)
}

fn values(spec: &StackSpec) -> Check {
    for variable in &spec.variables {
        let field = format!("variables[{}]", variable.name);
        // Templates often leave `value: null` beside `valueFrom`.
        let value =
            (variable.value.as_ref()).filter(|it| !it.is_null() || variable.value_from.is_none());
        let given = [value.is_some(), variable.value_from.is_some()];
        exactly_one(&field, "value and valueFrom", &given)?;
        require(
            spec.engine != Engine::Pulumi || !value.is_some_and(|it| it.is_null()),
            format!("{field} is null, which Pulumi's config cannot hold: leave the variable out"),
        )?;
        value_from(&field, variable.value_from.as_ref())?;
    }
    for variable in &spec.env {
        let field = format!("env[{}]", variable.name);
        require(
            variable.value.is_none() || variable.value_from.is_none(),
            format!("{field} needs only one of value and valueFrom"),
        )?;
        value_from(&field, variable.value_from.as_ref())?;
    }
    spec.env_from.iter().try_for_each(|from| {
        let given = [from.secret_ref.is_some(), from.config_map_ref.is_some()];
        exactly_one("each envFrom", "secretRef and configMapRef", &given)
    })
}

fn state(spec: &StackSpec) -> Check {
    let backend = spec.backend.as_ref();
    backend.map(|it| own_backend("backend", it)).transpose()?;
    previous_backend(spec)?;
    require(
        backend.is_none() || spec.state_name.is_none() || spec.leaves_store(),
        "stateName is for the state store: remove either stateName or backend",
    )?;
    if spec.engine == Engine::Pulumi {
        require(spec.pulumi.is_some(), "engine pulumi needs pulumi.stack")?;
        require(
            spec.workspace.is_none(),
            "engine pulumi has no workspace: use pulumi.stack",
        )?;
        return require(
            backend.is_some_and(|backend| backend.url.is_some() || backend.from_source),
            "engine pulumi needs backend.url or backend.fromSource",
        );
    }
    require(
        spec.pulumi.is_none() && backend.is_none_or(|backend| backend.url.is_none()),
        "pulumi and backend.url need engine: pulumi",
    )?;
    require(
        backend.is_some() || spec.workspace.is_none(),
        "workspace needs a backend: in the state store, each Stack has a state of its own",
    )
}

fn previous_backend(spec: &StackSpec) -> Check {
    let Some(previous) = &spec.previous_backend else {
        return Ok(());
    };
    require(
        spec.engine != Engine::Pulumi && previous.backend.url.is_none(),
        "previousBackend is for OpenTofu and Terraform: move a Pulumi state with `pulumi stack export` and `import`",
    )?;
    previous
        .own()
        .map(|it| own_backend("previousBackend", it))
        .transpose()?;
    require(
        previous.own().is_some() || previous.workspace.is_none(),
        "previousBackend names the state store, which has no workspaces: remove previousBackend.workspace",
    )?;
    require(
        (previous.own(), &previous.workspace) != (spec.backend.as_ref(), &spec.workspace),
        "previousBackend and backend name the same place: change backend, or remove previousBackend",
    )
}

fn own_backend(field: &str, backend: &Backend) -> Check {
    let given = [
        backend.r#type.is_some(),
        backend.hcl.is_some(),
        backend.url.is_some(),
        backend.from_source,
    ];
    exactly_one(field, "type, hcl, url and fromSource", &given)?;
    require(
        backend.config.is_empty() || backend.r#type.is_some(),
        format!("{field}.config needs {field}.type"),
    )?;
    require(
        backend.r#type.as_deref() != Some("local"),
        format!(
            "{field}.type local would lose the state with the Pod: remove {field} to use the state store"
        ),
    )
}

fn source(source: &Source) -> Check {
    let given = [
        source.inline.is_some(),
        source.config_map.is_some(),
        source.git.is_some(),
        source.flux.is_some(),
    ];
    exactly_one("source", "inline, configMap, git and flux", &given)?;
    require(
        source.inline.as_ref().is_none_or(|files| !files.is_empty()),
        "source.inline has no files",
    )?;
    source.git.as_ref().map_or(Ok(()), git)
}

fn git(git: &Git) -> Check {
    let references = [&git.branch, &git.tag, &git.commit];
    require(
        references.into_iter().flatten().count() <= 1,
        "source.git needs only one of branch, tag and commit",
    )?;
    let is_id = |id: &str| id.len() == 40 && id.chars().all(|c| c.is_ascii_hexdigit());
    require(
        git.commit.as_deref().is_none_or(is_id),
        "source.git.commit must be the commit's full id",
    )?;
    require(
        git.token.is_none() || git.ssh_key.is_none(),
        "source.git needs only one of token and sshKey",
    )?;
    login("source.git", &git.token, &git.ssh_key, &git.known_hosts)?;
    interval("source.git.interval", git.interval.as_deref())
}

/// Checks the settings for pull requests. A mistake in them does not stop the Stack itself.
pub fn pull_requests(spec: &StackSpec, git: &Git, settings: &PullRequests) -> Check {
    require(
        git.tag.is_none() && git.commit.is_none(),
        "pullRequests needs a source that follows a branch",
    )?;
    require(
        !git.preview_refs.is_empty(),
        "pullRequests needs previewRefs, such as [\"*\"] for every branch of the repository",
    )?;
    require(
        !settings.forks || git.preview_identity.is_some(),
        "pullRequests.forks lets anyone run code, so it needs a previewIdentity",
    )?;
    require(
        !settings.forks || git.may_preview(&settings.head(1)).is_ok(),
        format!(
            "pullRequests.forks needs {} in previewRefs",
            settings.head("*")
        ),
    )?;
    let replaced = git.preview_identity.iter().flat_map(|it| &it.variables);
    for variable in spec.variables.iter().filter(|_| settings.forks) {
        let is_secret = variable
            .value_from
            .iter()
            .any(|it| it.secret_key_ref.is_some());
        require(
            !is_secret || replaced.clone().any(|it| it.name == variable.name),
            format!(
                "pullRequests.forks would give anyone the variable {}, so replace it in previewIdentity.variables",
                variable.name
            ),
        )?;
    }
    interval("pullRequests.interval", settings.interval.as_deref())
}

fn credentials(given: &HostCredentials) -> Check {
    let field = format!("moduleCredentials[{}]", given.host);
    require(
        given.token.is_some() || given.ssh_key.is_some(),
        format!("{field} needs token or sshKey"),
    )?;
    login(&field, &given.token, &given.ssh_key, &given.known_hosts)
}

fn login(
    field: &str,
    token: &Option<ValueFrom>,
    ssh_key: &Option<ValueFrom>,
    known_hosts: &Option<ValueFrom>,
) -> Check {
    require(
        ssh_key.is_some() == known_hosts.is_some(),
        format!("{field}.sshKey and knownHosts go together"),
    )?;
    value_from(&format!("{field}.token"), token.as_ref())?;
    value_from(&format!("{field}.sshKey"), ssh_key.as_ref())?;
    value_from(&format!("{field}.knownHosts"), known_hosts.as_ref())
}

fn var_files(spec: &StackSpec) -> Check {
    require(
        spec.var_files.is_empty() || spec.engine != Engine::Pulumi,
        "varFiles is for OpenTofu and Terraform: Pulumi reads Pulumi.<stack>.yaml by itself",
    )?;
    let absolute = spec.var_files.iter().find(|path| path.starts_with('/'));
    absolute.map_or(Ok(()), |path| {
        Err(format!(
            "varFiles has {path}: give a path from the Stack's folder, such as ../common.tfvars"
        ))
    })
}

/// Checks a Stack's `pod`, or the defaults for it.
pub fn pod(pod: &PodOverrides) -> Check {
    shaped::<ResourceRequirements>("pod.resources", &pod.resources)?;
    shaped::<Affinity>("pod.affinity", &pod.affinity)?;
    shaped::<Toleration>("pod.tolerations", &pod.tolerations)?;
    shaped::<Volume>("pod.volumes", &pod.volumes)?;
    shaped::<VolumeMount>("pod.volumeMounts", &pod.volume_mounts)?;
    let mut types = pod.volumes.iter().filter_map(Value::as_object).flatten();
    if let Some((kind, _)) =
        types.find(|(key, _)| *key != "name" && !VOLUME_TYPES.contains(&key.as_str()))
    {
        return Err(format!(
            "pod.volumes has a {kind} volume, and the restricted Pod Security level allows only {}",
            VOLUME_TYPES.join(", ")
        ));
    }
    let lifts =
        |key: &&String| key.contains("apparmor.security.") || key.contains("seccomp.security.");
    pod.annotations.keys().find(lifts).map_or(Ok(()), |key| {
        Err(format!(
            "pod.annotations has {key}, which could lift the restricted Pod Security level: remove it"
        ))
    })
}

/// The schema leaves these open, so a misspelled field would otherwise be silently dropped.
fn shaped<'a, T: Serialize + DeserializeOwned>(
    field: &str,
    values: impl IntoIterator<Item = &'a Value>,
) -> Check {
    values.into_iter().try_for_each(|value| {
        let understood = T::deserialize(value)
            .and_then(serde_json::to_value)
            .map_err(|error| format!("{field}: {error}"))?;
        dropped(value, &understood).map_or(Ok(()), |key| Err(format!("{field} has no field {key}")))
    })
}

/// The first key, at any depth, that `given` has and `understood` lacks.
fn dropped<'a>(given: &'a Value, understood: &Value) -> Option<&'a str> {
    match given {
        Value::Object(fields) => fields
            .iter()
            .find_map(|(key, value)| match understood.get(key) {
                None if !value.is_null() => Some(key.as_str()),
                kept => dropped(value, kept?),
            }),
        Value::Array(items) => {
            (items.iter().enumerate()).find_map(|(index, item)| dropped(item, &understood[index]))
        }
        _ => None,
    }
}

fn value_from(field: &str, from: Option<&ValueFrom>) -> Check {
    from.map_or(Ok(()), |from| {
        let given = [
            &from.secret_key_ref,
            &from.config_map_key_ref,
            &from.stack_output,
        ];
        let fields = "secretKeyRef, configMapKeyRef and stackOutput";
        exactly_one(field, fields, &given.map(Option::is_some))
    })
}

fn interval(field: &str, text: Option<&str>) -> Check {
    let interval = text.map(str::parse::<Duration>).transpose();
    let interval = interval.map_err(|error| format!("{field}: {error}"))?;
    require(
        interval.is_none_or(|interval| interval >= seconds(1)),
        format!("{field} must be 1s or more"),
    )
}

fn exactly_one(field: &str, of: &str, given: &[bool]) -> Check {
    require(
        given.iter().filter(|given| **given).count() == 1,
        format!("{field} needs exactly one of {of}"),
    )
}

fn require(condition: bool, otherwise: impl Into<String>) -> Check {
    if condition {
        Ok(())
    } else {
        Err(otherwise.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(fields: &Value) -> Check {
        let mut spec = json!({"source": {"inline": {"main.tf": ""}}});
        json_patch::merge(&mut spec, fields);
        validate(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn a_spec_with_overrides_within_the_restricted_level_is_valid() {
        let pod = json!({
            "resources": {"limits": {"cpu": "2", "memory": "1Gi"}},
            "volumes": [{"name": "cache", "emptyDir": {}}],
            "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
        });
        assert_eq!(check(&json!({"pod": pod, "driftInterval": "6h"})), Ok(()));
    }

    #[test]
    fn a_wrong_spec_is_refused_with_the_field_that_is_wrong() {
        let git = |git: Value| json!({"source": {"inline": null, "git": git}});
        let unconfined =
            json!({"container.apparmor.security.beta.kubernetes.io/runner": "unconfined"});
        for (fields, expected) in [
            (
                json!({"source": {"configMap": {"name": "a"}}}),
                "source needs exactly one",
            ),
            (
                git(json!({"url": "u", "branch": "a", "tag": "b"})),
                "only one of branch",
            ),
            (git(json!({"url": "u", "commit": "abc123"})), "full id"),
            (
                git(json!({"url": "u", "commit": "a".repeat(64)})),
                "full id",
            ),
            (
                json!({"variables": [{"name": "v"}]}),
                "variables[v] needs exactly one",
            ),
            (
                json!({"engine": "pulumi", "pulumi": {"stack": "a"}, "variables": [{"name": "v", "value": null}], "backend": {"url": "s3://a"}}),
                "variables[v] is null",
            ),
            (
                json!({"env": [{"name": "E", "valueFrom": {}}]}),
                "env[E] needs exactly one",
            ),
            (
                json!({"varFiles": ["/prod.tfvars"]}),
                "from the Stack's folder",
            ),
            (
                json!({"moduleCredentials": [{"host": "a.test"}]}),
                "moduleCredentials[a.test] needs token or sshKey",
            ),
            (json!({"driftInterval": "often"}), "driftInterval:"),
            (
                json!({"backend": {"type": "local"}}),
                "would lose the state",
            ),
            (json!({"previousBackend": {}}), "the same place"),
            (
                json!({"previousBackend": {"config": {"key": "a"}}}),
                "previousBackend needs exactly one",
            ),
            (json!({"workspace": "prod"}), "workspace needs a backend"),
            (
                json!({"engine": "pulumi", "pulumi": {"stack": "a"}}),
                "needs backend.url",
            ),
            (
                json!({"pod": {"volumes": [{"name": "a", "hostPath": {"path": "/"}}]}}),
                "a hostPath volume",
            ),
            (json!({"pod": {"annotations": unconfined}}), "could lift"),
            (
                json!({"pod": {"tolerations": [{"efect": "NoSchedule"}]}}),
                "no field efect",
            ),
        ] {
            let error = check(&fields).unwrap_err();
            assert!(error.contains(expected), "{fields}: {error}");
        }
    }
}
