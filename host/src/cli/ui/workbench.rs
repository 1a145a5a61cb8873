//! Edits a policy's text, and replays recorded decisions through it. It writes nothing to the cluster.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use maud::{Markup, html};

use super::app::App;
use super::html::{self, Params};
use crate::api::names::is_name;
use crate::cli::policy::replay::findings::Findings;
use crate::cli::policy::replay::plans::Plans;
use crate::cli::policy::replay::{self, records};
use crate::cluster;
use crate::lifecycle::Needs;
use crate::policy::resolve::Found;
use crate::policy::{CONFIG_KEY, Source, manifest};
use crate::sim;
use crate::view::explanation::question;
use crate::view::policies::Stored;
use crate::view::text::age;

/// What begins the name of a field that holds a file.
const FILE: &str = "file:";
const MAX_SHOWN: usize = 100;

/// What a new policy begins as.
const STARTER: [(&str, &str); 2] = [
    (
        "policy.rego",
        include_str!("../policy/scaffold/rego/policy.rego"),
    ),
    (
        CONFIG_KEY,
        "steps: [retry]\nsettings:\n  limit: 3\n  delay: 1m\n",
    ),
];

pub async fn page(app: &App, params: &Params) -> Result<Markup> {
    let stored = read(app, params).await?;
    let mut files = match &stored {
        Some(config_map) => Source::from(config_map).data,
        None => STARTER
            .map(|(key, text)| (key.to_owned(), text.to_owned()))
            .into(),
    };
    files.entry(CONFIG_KEY.to_owned()).or_default();
    Ok(html! {
        header.head data-refresh="never" {
            div {
                h1 { "Workbench" }
                p.dim { "Edit a policy, and see which recorded decisions it would change. Nothing here writes to the cluster." }
            }
        }
        form.columns.even.workbench method="post" action="/workbench" {
            div {
                input type="hidden" name="namespace" value=[params.get("namespace")];
                input type="hidden" name="policy" value=[params.get("policy")];
                label { "Name" input name="name" value=(params.get("policy").unwrap_or("new-policy")) required
                    readonly[stored.is_some()] spellcheck="false"; }
                @for (key, text) in &files {
                    label {
                        span.mono { (key) }
                        // A browser drops the first line break of a text area.
                        textarea name={ (FILE) (key) } rows=(text.lines().count().clamp(4, 24) + 1) spellcheck="false" { "\n" (text) }
                    }
                }
                button.primary aria-keyshortcuts="Control+Enter" { "Replay" } " " kbd { "Ctrl+Enter" }
            }
            div.result aria-live="polite" {
                (html::empty("Nothing has been replayed yet", "Every other policy answers as it was recorded."))
            }
        }
    })
}

pub async fn replay(app: &App, params: &Params) -> Result<Markup> {
    let stored = read(app, params).await?;
    let source = edited(stored.as_ref(), params)?;
    let mut found = Found::in_source(app.sandbox()?, &source)?;
    found.config.mode = found.config.mode.enforced();
    let steps = Vec::from_iter(found.answered_steps());
    let mut policy = replay::load(found)?;

    let namespace = match stored.as_ref().map(Stored::new) {
        Some(it) => (!it.is_platform).then_some(it.namespace),
        None => app.session.namespace.clone(),
    };
    let client = &app.session.client;
    let records = records::fetch(client, namespace.as_deref(), None).await?;
    let decisions = Vec::from_iter(records.iter().map(|record| &record.decision));
    policy.name = sim::policy_of_candidate(&decisions, &policy.name).unwrap_or(policy.name);
    let plans = match policy.needs() {
        Needs::Summary => Plans::default(),
        needs => Plans::fetch(client, &decisions, needs).await,
    };
    let replayed = sim::replay(&decisions, &policy, &|input| plans.get(input));
    let replaces = sim::is_recorded(&decisions, &policy.name);
    let findings = Findings::new(
        &policy.name,
        replaces,
        &steps,
        records.iter().zip(replayed).collect(),
    );

    let role = stored
        .as_ref()
        .map(|it| Stored::new(it).role)
        .unwrap_or_default();
    Ok(html! {
        (report(&findings))
        details.card {
            summary { "Its ConfigMap, for your repository or " code { "kubectl apply" } }
            (html::command(&manifest::render(&source, &role)?))
        }
    })
}

fn report(findings: &Findings) -> Markup {
    let (conclusions, notable) = (
        findings.conclusions(false),
        Vec::from_iter(findings.decisions(false)),
    );
    html! {
        section.card {
            @for (index, sentence) in conclusions.iter().enumerate() {
                @if index == 0 { h2 { (sentence) } } @else { p.dim { (html::prose(sentence)) } }
            }
            ol.timeline {
                @for (record, lines) in notable.iter().take(MAX_SHOWN) {
                    @let (input, object) = (&record.decision.input, &record.decision.input.object);
                    li {
                        time { (age(input.now)) " ago" }
                        div {
                            p { strong { (object.namespace) "/" (object.name) } " " (question(input)) }
                            ul.votes {
                                @for (index, (word, text)) in lines.iter().enumerate() {
                                    li class=(if index == 0 { "plain" } else { "warn won" }) { span.mono { (word) } span { (text) } }
                                }
                            }
                        }
                    }
                }
            }
            @if notable.len() > MAX_SHOWN { p.dim { "and " (notable.len() - MAX_SHOWN) " more" } }
        }
    }
}

/// The ConfigMap that the workbench was opened on, if any.
async fn read(app: &App, params: &Params) -> Result<Option<ConfigMap>> {
    let Some(name) = params.get("policy") else {
        return Ok(None);
    };
    let namespace = params.need("namespace")?;
    ensure!(
        is_name(name) && is_name(namespace),
        "`{namespace}/{name}` is not a policy's name"
    );
    let found = cluster::get(
        &Api::namespaced(app.session.client.clone(), namespace),
        name,
    )
    .await?;
    found
        .with_context(|| format!("there is no policy `{name}` in namespace {namespace}"))
        .map(Some)
}

/// The form's files, beside the ConfigMap's module if it has one.
fn edited(stored: Option<&ConfigMap>, params: &Params) -> Result<Source> {
    let mut source = stored.map(Source::from).unwrap_or_default();
    params.need("name")?.trim().clone_into(&mut source.name);
    ensure!(
        is_name(&source.name),
        "a policy's name has only lower-case letters, digits, `-` and `.`"
    );
    let files = params
        .0
        .iter()
        .filter_map(|(key, text)| Some((key.strip_prefix(FILE)?, text)));
    source.data = files
        .map(|(key, text)| (key.to_owned(), text.clone()))
        .collect();
    Ok(source)
}
