//! The Stack that is being built, and readers for the Kubernetes fields that both operators use.

use std::collections::BTreeSet;

use serde_json::Value;

use super::field::Field;
use super::note::Weight::{Check, Note, ToDo};
use crate::api::stack::{EnvFrom, EnvVar, Git, KeyRef, NameRef, StackSpec, ValueFrom};

pub struct Draft {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: StackSpec,
}

impl Draft {
    /// The spec. As in a container, the last variable with a name wins.
    pub fn finish(self) -> StackSpec {
        let (mut spec, mut seen) = (self.spec, BTreeSet::new());
        spec.env.reverse();
        spec.env
            .retain(|variable| seen.insert(variable.name.clone()));
        spec.env.reverse();
        spec
    }

    pub fn set_env(&mut self, name: &str, value: Option<String>, value_from: Option<ValueFrom>) {
        self.spec.env.push(EnvVar {
            name: name.into(),
            value,
            value_from,
        });
    }

    pub fn env_from_secret(&mut self, name: String) {
        let secret_ref = Some(NameRef { name });
        self.spec.env_from.push(EnvFrom {
            secret_ref,
            ..EnvFrom::default()
        });
    }

    /// Reads `env`, `envFrom`, `resources` and `volumeMounts`, as a container has them.
    pub fn container(&mut self, container: &Field) {
        for variable in container.get("env").items() {
            self.env(&variable);
        }
        for from in container.get("envFrom").items() {
            let name = |path| from.get(path).text().map(|name| NameRef { name });
            self.spec.env_from.push(EnvFrom {
                secret_ref: name("secretRef.name"),
                config_map_ref: name("configMapRef.name"),
                prefix: from.get("prefix").text(),
            });
        }
        let pod = &mut self.spec.pod;
        let resources = container.get("resources").take().cloned();
        pod.resources = resources.or(pod.resources.take());
        append(&mut pod.volume_mounts, &container.get("volumeMounts"));
    }

    pub fn pod_metadata(&mut self, labels: &Field, annotations: &Field) {
        let pod = &mut self.spec.pod;
        pod.labels.append(&mut labels.parse().unwrap_or_default());
        pod.annotations
            .append(&mut annotations.parse().unwrap_or_default());
    }

    /// The name of a Secret, which must be in the Stack's namespace.
    pub fn secret_name(&self, reference: &Field) -> Option<String> {
        let namespace = reference.get("namespace");
        let given = namespace.text();
        if given.is_some() && given != self.namespace {
            namespace.note(
                ToDo,
                "a Stack reads Secrets of its own namespace only: copy it there",
            );
        }
        reference.get("name").required()
    }

    /// A Stack also needs the git server's host keys, which neither operator's object has.
    pub fn use_ssh_key(&self, git: &mut Git, key: Option<ValueFrom>, field: &Field) {
        let name = format!("{}-known-hosts", self.name);
        field.note(
            ToDo,
            format!("put the git server's public keys in the ConfigMap {name}, under known_hosts"),
        );
        git.known_hosts = key.is_some().then(|| config_map_key(name, "known_hosts"));
        git.ssh_key = key;
    }

    fn env(&mut self, variable: &Field) {
        let Some(name) = variable.get("name").required() else {
            return;
        };
        let from = variable.get("valueFrom");
        let key = |kind| {
            let reference = from.get(kind);
            Some(KeyRef {
                name: reference.get("name").text()?,
                key: reference.get("key").required()?,
            })
        };
        let value_from = ValueFrom {
            secret_key_ref: key("secretKeyRef"),
            config_map_key_ref: key("configMapKeyRef"),
            stack_output: None,
        };
        let value = variable.get("value");
        if value_from != ValueFrom::default() {
            self.set_env(&name, None, Some(value_from));
        } else if from.is_given() {
            from.leave(
                Check,
                format!("{name} is left out: only Secrets and ConfigMaps can give a value"),
            );
        } else {
            let text = value.text();
            if text.as_ref().is_some_and(|text| text.contains("$(")) {
                value.note(Check, "a Stack does not expand $(NAME)");
            }
            self.set_env(&name, text, None);
        }
    }
}

pub fn secret_key(name: String, key: impl Into<String>) -> ValueFrom {
    let key = key.into();
    ValueFrom {
        secret_key_ref: Some(KeyRef { name, key }),
        ..ValueFrom::default()
    }
}

pub fn config_map_key(name: String, key: impl Into<String>) -> ValueFrom {
    let key = key.into();
    ValueFrom {
        config_map_key_ref: Some(KeyRef { name, key }),
        ..ValueFrom::default()
    }
}

pub fn append(list: &mut Vec<Value>, field: &Field) {
    list.append(&mut field.parse().unwrap_or_default());
}

pub fn is_http(url: &str) -> bool {
    url.starts_with("https://") || url.starts_with("http://")
}

/// Sets the commit, tag or branch that a reference names. A short name does not say whether it is a
/// branch or a tag. A wrong guess is safe, because the fetch then fails.
pub fn pin(field: &Field, git: &mut Git, reference: Option<&str>) {
    let is_commit = |name: &str| name.len() >= 7 && name.chars().all(|c| c.is_ascii_hexdigit());
    let is_version = |name: &str| {
        name.trim_start_matches('v')
            .starts_with(|c: char| c.is_ascii_digit())
    };
    match reference {
        Some(id) if is_commit(id) => git.commit = Some(id.into()),
        Some(name) if let Some(tag) = name.strip_prefix("refs/tags/") => git.tag = Some(tag.into()),
        Some(tag) if is_version(tag) => {
            git.tag = Some(tag.into());
            field.note(
                Note,
                "its ref is taken for a tag; if it is a branch, write source.git.branch",
            );
        }
        branch => {
            git.branch = branch.map(|name| short_branch(name).into());
            field.note(Check, "a Stack follows a branch and plans each new commit; to stay put, give a tag or a commit");
        }
    }
}

pub fn short_branch(name: &str) -> &str {
    let remote = name.strip_prefix("refs/remotes/origin/");
    name.strip_prefix("refs/heads/").or(remote).unwrap_or(name)
}
