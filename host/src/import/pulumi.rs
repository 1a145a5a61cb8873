//! Imports the `Stack` of the Pulumi Kubernetes Operator, versions 1 and 2.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::draft::{Draft, append, config_map_key, is_http, pin, secret_key, short_branch};
use super::field::Field;
use super::kind::{PULUMI_PROGRAM, kind};
use super::note::Weight::{Check, Note, ToDo, Unsupported};
use crate::api::stack::{
    ApplyMethod, Backend, DeletionPolicy, Engine, EnvFrom, FluxSource, Git, NameRef, Pulumi,
    ValueFrom, Variable,
};

/// The Programs of each name, in the input's order, each with its namespace.
type Programs<'a> = BTreeMap<&'a str, Vec<(Option<&'a str>, &'a Value)>>;

pub fn programs<'a>(objects: &[&'a Value]) -> Programs<'a> {
    let mut programs = Programs::new();
    for &program in objects.iter().filter(|it| kind(it) == PULUMI_PROGRAM) {
        let [name, namespace] = ["name", "namespace"].map(|key| program["metadata"][key].as_str());
        let namesakes = programs.entry(name.unwrap_or_default()).or_default();
        namesakes.push((namespace, program));
    }
    programs
}

pub fn read(spec: &Field, draft: &mut Draft, programs: &Programs) {
    draft.spec.engine = Engine::Pulumi;
    state(spec, draft);
    source(spec, draft, programs);
    workspace(&spec.get("workspaceTemplate.spec"), draft);
    environment(spec, draft);
    configuration(spec, draft);
    behaviour(spec, draft);
}

fn state(spec: &Field, draft: &mut Draft) {
    draft.spec.pulumi = Some(Pulumi {
        stack: spec.get("stack").required().unwrap_or_default(),
        secrets_provider: spec.get("secretsProvider").text(),
        enforce_plan: None,
    });
    let backend = spec.get("backend");
    let url = backend.text();
    if url.as_ref().is_some_and(|url| url.starts_with("file:")) {
        backend.note(
            Check,
            "the Stack runs only if pod.volumeMounts puts a persistent volume there",
        );
    }
    draft.spec.backend = Some(Backend {
        from_source: url.is_none(),
        url,
        ..Backend::default()
    });
    spec.get("useLocalStackOnly")
        .leave(Check, "a stack that does not exist is created");
}

fn source(spec: &Field, draft: &mut Draft, programs: &Programs) {
    let (flux, program) = (spec.get("fluxSource"), spec.get("programRef.name"));
    if flux.is_given() {
        let (name, kind) = (flux.get("sourceRef.name"), flux.get("sourceRef.kind"));
        let named = name.required().zip(kind.required().and(kind.parse()));
        draft.spec.source.flux = named.map(|(name, kind)| FluxSource {
            kind,
            name,
            namespace: None,
        });
        draft.spec.source.path = flux.get("dir").text();
        flux.ignore(&["sourceRef.apiVersion"]);
    } else if let Some(name) = program.text() {
        match project(&name, draft, programs) {
            Some(text) => draft.spec.source.inline = Some([("Pulumi.yaml".into(), text)].into()),
            None => program.note(
                Unsupported,
                format!("the Program {name} is not in the input: add its file"),
            ),
        }
    } else if let Some(url) = spec.get("projectRepo").required() {
        let mut git = Git {
            url,
            ..Git::default()
        };
        let commit = spec.get("commit");
        if let Some(reference) = commit.text() {
            pin(&commit, &mut git, Some(&reference));
        }
        if let Some(name) = spec.get("branch").text() {
            match name.strip_prefix("refs/tags/") {
                Some(tag) => git.tag = Some(tag.into()),
                None => git.branch = Some(short_branch(&name).into()),
            }
        }
        git_auth(spec, draft, &mut git);
        draft.spec.source.git = Some(git);
        draft.spec.source.path = spec.get("repoDir").text();
    }
    spec.ignore(&["shallow"]);
}

/// The project is named after the Program, and that name is part of every resource's URN.
fn project(name: &str, draft: &Draft, programs: &Programs) -> Option<String> {
    let (_, program) = programs.get(name)?.iter().find(|(namespace, _)| {
        let namespaces = namespace.zip(draft.namespace.as_deref());
        namespaces.is_none_or(|(theirs, ours)| theirs == ours)
    })?;
    let mut project = program["program"].as_object()?.clone();
    project.insert("name".into(), json!(name));
    project.insert("runtime".into(), json!("yaml"));
    serde_saphyr::to_string(&project).ok()
}

fn git_auth(spec: &Field, draft: &Draft, git: &mut Git) {
    let (auth, secret) = (spec.get("gitAuth"), spec.get("gitAuthSecret"));
    let from_secret = |field: Field| match reference(&field, draft) {
        (None, from) => from,
        (Some(_), _) => {
            field.note(Unsupported, "move the credential to a Secret");
            None
        }
    };
    if is_http(&git.url) {
        git.token = from_secret(auth.any(&["accessToken", "basicAuth.password"]));
        let username = auth.get("basicAuth.userName");
        git.username = reference(&username, draft).0;
        if username.is_given() && git.username.is_none() {
            username.note(
                ToDo,
                "write the name in source.git.username, if the server cares",
            );
        }
        if let Some(name) = secret.text().filter(|_| git.token.is_none()) {
            git.token = Some(secret_key(name, "accessToken"));
            secret.note(
                Note,
                "its key accessToken is used; for a password, change source.git.token",
            );
        }
    } else {
        let key = from_secret(auth.get("sshAuth.sshPrivateKey"));
        let key = key.or(secret.text().map(|name| secret_key(name, "sshPrivateKey")));
        draft.use_ssh_key(git, key, &spec.get("projectRepo"));
        auth.get("sshAuth.password")
            .leave(ToDo, "the key must have no passphrase");
    }
    auth.get("githubApp").leave(
        ToDo,
        "a Stack cannot sign in as an app: give source.git.token",
    );
}

/// Reads a `ResourceRef`, as either a literal value or the place to read the value from.
fn reference(field: &Field, draft: &Draft) -> (Option<String>, Option<ValueFrom>) {
    match field.get("type").peek().as_str() {
        Some("Literal") => {
            field.ignore(&["type"]);
            let literal = field.get("literal.value").text().unwrap_or_default();
            (Some(literal), None)
        }
        Some("Secret") => {
            field.ignore(&["type"]);
            let secret = field.get("secret");
            let found = draft.secret_name(&secret).zip(secret.get("key").required());
            (None, found.map(|(name, key)| secret_key(name, key)))
        }
        _ => {
            field.leave(
                Check,
                "left out: only the types Literal and Secret carry over",
            );
            (None, None)
        }
    }
}

fn environment(spec: &Field, draft: &mut Draft) {
    let names = |key| spec.get(key).items().into_iter().filter_map(|it| it.text());
    for name in names("envs") {
        let config_map_ref = Some(NameRef { name });
        draft.spec.env_from.push(EnvFrom {
            config_map_ref,
            ..EnvFrom::default()
        });
    }
    names("envSecrets").for_each(|name| draft.env_from_secret(name));
    if let Some(name) = spec.get("accessTokenSecret").text() {
        let token = secret_key(name, "accessToken");
        draft.set_env("PULUMI_ACCESS_TOKEN", None, Some(token));
    }
    for (name, field) in spec.get("envRefs").entries() {
        let (value, from) = reference(&field, draft);
        if value.is_some() || from.is_some() {
            draft.set_env(name, value, from);
        }
    }
    spec.get("environment").leave(
        Check,
        "list the ESC environments in Pulumi.<stack>.yaml instead",
    );
}

fn configuration(spec: &Field, draft: &mut Draft) {
    let mut found = Vec::new();
    let named = |name: &str| Variable {
        name: name.into(),
        ..Variable::default()
    };
    for (key, sensitive) in [("config", false), ("secrets", true)] {
        for (name, field) in spec.get(key).entries() {
            found.push(Variable {
                value: field.take().cloned(),
                sensitive,
                ..named(name)
            });
        }
    }
    for (name, field) in spec.get("configRef").entries() {
        let [config_map, key] = ["name", "key"].map(|key| field.get(key).required());
        let value_from = config_map
            .zip(key)
            .map(|(name, key)| config_map_key(name, key));
        found.push(Variable {
            value_from,
            hcl: field.get("json").flag(),
            ..named(name)
        });
    }
    for (name, field) in spec.get("secretsRef").entries() {
        let (value, value_from) = reference(&field, draft);
        found.push(Variable {
            value: value.map(Value::String),
            value_from,
            sensitive: true,
            ..named(name)
        });
    }
    let variables = &mut draft.spec.variables;
    for variable in found {
        if variable.value.is_some() || variable.value_from.is_some() {
            variables.retain(|earlier| earlier.name != variable.name);
            variables.push(variable);
        }
    }
}

fn workspace(workspace: &Field, draft: &mut Draft) {
    draft.spec.image = workspace.get("image").text();
    draft.spec.service_account_name = workspace.get("serviceAccountName").text();
    draft.container(workspace);
    workspace.leave_all(
        &["imagePullPolicy", "pulumiLogLevel"],
        Note,
        "not carried over",
    );
    let profile = workspace.get("securityProfile");
    if profile.text().is_some_and(|name| name != "restricted") {
        profile.note(Note, "a Stack's Pods are always restricted");
    }

    let template = workspace.get("podTemplate");
    let metadata = template.get("metadata");
    draft.pod_metadata(&metadata.get("labels"), &metadata.get("annotations"));
    let old = template.get("spec");
    for container in old.get("containers").items() {
        if container.get("name").peek() == "pulumi" {
            container.ignore(&["name"]);
            draft.container(&container);
        }
    }
    let pod = &mut draft.spec.pod;
    pod.node_selector = old.get("nodeSelector").parse().unwrap_or_default();
    pod.affinity = old.get("affinity").take().cloned();
    pod.priority_class_name = old.get("priorityClassName").text();
    pod.runtime_class_name = old.get("runtimeClassName").text();
    pod.image_pull_secrets = old.get("imagePullSecrets").parse().unwrap_or_default();
    append(&mut pod.tolerations, &old.get("tolerations"));
    append(&mut pod.volumes, &old.get("volumes"));
}

fn behaviour(spec: &Field, draft: &mut Draft) {
    let new = &mut draft.spec;
    let account = spec.get("serviceAccountName").text();
    new.service_account_name = account.or(new.service_account_name.take());
    for prerequisite in spec.get("prerequisites").items() {
        new.depends_on.extend(prerequisite.name_ref());
        let requirement = prerequisite.get("requirement");
        requirement.leave(Note, "the other Stack need only be ready");
    }

    let (preview, destroy) = (spec.get("preview"), spec.get("destroyOnFinalize").flag());
    if preview.flag() {
        preview.note(
            Note,
            "plans wait for a person, and deletion destroys nothing",
        );
    } else {
        new.apply_method = ApplyMethod::Auto;
        new.deletion_policy = match destroy {
            true => DeletionPolicy::Destroy,
            false => DeletionPolicy::Retain,
        };
    }
    let refresh = spec.get("refresh");
    if !refresh.flag() {
        refresh.note(
            Check,
            "a Stack refreshes before each plan, so it undoes changes made by hand",
        );
    }

    let seconds = spec.get("resyncFrequencySeconds").parse::<u64>();
    let seconds = seconds.filter(|seconds| *seconds > 0);
    let interval = format!("{}s", seconds.unwrap_or_default().max(60));
    if let Some(git) = new.source.git.as_mut().filter(|git| git.commit.is_none()) {
        git.interval = seconds.map(|_| interval.clone());
    }
    let resync = spec.get("continueResyncOnCommitMatch");
    if resync.flag() {
        new.drift_interval = Some(interval);
        resync.note(
            Note,
            "it became driftInterval; a check plans at that interval",
        );
    }

    spec.leave_all(
        &["targets", "targetDependents"],
        Check,
        "plans and destroys cover every resource",
    );
    spec.leave_all(
        &["retryOnUpdateConflict", "retryMaxBackoffDurationSeconds"],
        Note,
        "policies decide on retries",
    );
    spec.leave_all(
        &["workspaceReclaimPolicy", "updateTemplate"],
        Note,
        "no Pod outlasts its work, and historyLimit says how many Runs are kept",
    );
}
