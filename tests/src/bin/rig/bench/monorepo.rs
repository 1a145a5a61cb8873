//! Many Stacks in one large repository: what a commit starts, and what is stored.

use anyhow::ensure;
use runwarden_tests::eventually_within;
use runwarden_tests::git::{GitServer, noise};
use runwarden_tests::prelude::*;

use super::report::{CommitFigures, Figures};
use super::stacks::Pods;
use super::tally::Tally;
use super::{PATIENCE, Trial};

/// One Stack in this many calls the shared module.
const EVERY: usize = 10;
/// Every kind of object that the operator makes for a Stack.
const STORED: [&str; 7] = [
    "Stack",
    "Run",
    "Job",
    "Pod",
    "Secret",
    "ConfigMap",
    "ServiceAccount",
];

pub fn run(trial: Trial, stacks: usize, megabytes: usize) -> Result<Figures> {
    // The node has no scheduler, and each Job holds a checkout.
    let builder = World::builder().all_namespaces().flag("--max-jobs=4");
    let (world, git) = (builder.node().start(), GitServer::start());
    let names = Vec::from_iter((0..trial.scaled(stacks)).map(|n| format!("s{n:02}")));
    let mut files = vec![("modules/shared/main.tf".to_owned(), resource("first"))];
    for (index, name) in names.iter().enumerate() {
        files.push((format!("stacks/{name}/main.tf"), resource("first")));
        let call = r#"module "shared" { source = "../../modules/shared" }"#;
        files.extend(
            (index % EVERY == 0).then(|| (format!("stacks/{name}/shared.tf"), call.into())),
        );
    }
    let assets = 0..trial.scaled(megabytes) * 10;
    files.extend(assets.map(|n| (format!("assets/{}/{n}.txt", n % 100), noise(100_000))));
    git.commit(
        "main",
        &Vec::from_iter(files.iter().map(|(a, b)| (&**a, &**b))),
    );
    git.repack();
    let pods = Tally::<Pods>::start(&world);
    trial.line_up()?;

    for name in &names {
        world.tenant.try_apply(stack(name, &git.url()))?;
    }
    let edit = |path: &str, users: &[&String]| -> Result<CommitFigures> {
        let (before, pods_before) = (runs(&world), pods.with(|pods| pods.ever.len()));
        settle(&world, &git.edit("main", &[(path, &resource("second"))]));
        let mut started = runs(&world);
        started.retain(|run| !before.contains(run));
        let has_run = |name: &&String| started.iter().any(|(stack, _)| stack == *name);
        ensure!(users.iter().all(has_run), "{path} started only {started:?}");
        trial.say(&format!("committed {path}"));
        Ok(CommitFigures {
            users: users.len(),
            runs: started.len(),
            pods: pods.with(|pods| pods.ever.len()) - pods_before,
        })
    };
    settle(&world, "");
    trial.say("applied");
    let users = Vec::from_iter(names.iter().step_by(EVERY));
    let commits = [
        edit(&format!("stacks/{}/main.tf", names[0]), &users[..1])?,
        edit("modules/shared/main.tf", &users)?,
    ];

    let home = format!("runwarden-state-{}", world.tenant.name());
    let objects = STORED.iter().flat_map(|kind| world.tenant.list(kind));
    let objects = objects.chain(world.cluster.namespace(&home).list("Secret"));
    let bytes: usize = objects.map(|object| object.0.to_string().len()).sum();
    Ok(Figures {
        objects: names.len(),
        commits,
        stored_megabytes: bytes as f64 / 1e6 / names.len() as f64,
        ..Figures::default()
    })
}

/// Waits until every Stack is ready, and has checked this commit if one is given.
fn settle(world: &World, commit: &str) {
    let is_settled = |stack: &Json| {
        let checked = stack.text("/status/source/checked/commit");
        checked.starts_with(commit)
            && stack["status"]["source"]["checked"]["uses"].is_object()
            && stack.is("Ready")
    };
    eventually_within(PATIENCE, "every Stack has dealt with the commit", || {
        world.tenant.list("Stack").iter().all(is_settled)
    });
}

/// Each Run's Stack and name.
fn runs(world: &World) -> Vec<(String, String)> {
    let runs = world.tenant.list("Run").into_iter();
    Vec::from_iter(runs.map(|run| (run.text("/spec/stack").into(), run.name().into())))
}

fn resource(input: &str) -> String {
    format!(r#"resource "terraform_data" "x" {{ input = "{input}" }}"#)
}

fn stack(name: &str, url: &str) -> Json {
    let source = json!({"git": {"url": url}, "path": format!("stacks/{name}")});
    let spec = json!({"source": source, "applyMethod": "auto", "deletionPolicy": "destroy"});
    runwarden_tests::stack(name, spec)
}
