//! Pulumi's examples in TypeScript and Python, with their state in an S3 emulator and no route out.

use std::collections::BTreeMap;
use std::fs;

use runwarden_tests::aws::{Aws, BUCKET};
use runwarden_tests::confined;
use runwarden_tests::git::GitServer;
use runwarden_tests::packages::Packages;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{read_folder, repo_path};

use crate::common::delete_in_foreground;
use crate::pulumi::{content, world};
use crate::stack_common::{goes, run_is};

type Files = BTreeMap<String, String>;

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn typescript_in_a_workspace_is_applied_as_planned_and_destroyed_in_the_foreground() -> Result<()> {
    confined::test(|| {
        let mut files = example("typescript", "thing.ts");
        append(&mut files, "index.ts", "import \"./thing\";");
        // npm writes a workspace's lock file at its root, which is above the project.
        files.remove("infra/package-lock.json");
        let root = json!({"workspaces": ["infra"], "dependencies": {"moving": "*"}});
        files.insert("package.json".into(), root.to_string());
        is_applied_as_planned_and_destroyed("typescript", &files)
    })
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn python_is_applied_as_planned_and_destroyed_in_the_foreground() -> Result<()> {
    confined::test(|| {
        let mut files = example("python", "thing.py");
        append(&mut files, "__main__.py", "import thing");
        append(&mut files, "requirements.txt", "moving");
        is_applied_as_planned_and_destroyed("python", &files)
    })
}

/// An example's files and one of the tests' own, in the folder `infra`.
fn example(language: &str, addition: &str) -> Files {
    let mut files = read_folder(repo_path("examples/pulumi").join(language));
    let text = fs::read_to_string(repo_path("tests/pulumi/programs").join(addition));
    files.insert(addition.into(), text.unwrap());
    let moved = |(name, text)| (format!("infra/{name}"), text);
    files.into_iter().map(moved).collect()
}

fn append(files: &mut Files, name: &str, line: &str) {
    *files.get_mut(&format!("infra/{name}")).unwrap() += &format!("{line}\n");
}

fn is_applied_as_planned_and_destroyed(language: &str, files: &Files) -> Result<()> {
    let (aws, packages, git) = (Aws::start(), Packages::start(), GitServer::start());
    let world = world();
    let files = Vec::from_iter(files.iter().map(|(name, text)| (&**name, &**text)));
    git.commit("main", &files);
    packages.publish("1.0.0");
    let env = Vec::from_iter(aws.env().into_iter().chain(packages.env()));
    let mut env = Vec::from_iter(env.iter().map(|(name, value)| (*name, &**value)));
    env.push(("PULUMI_CONFIG_PASSPHRASE", "open sesame"));
    world.apply(secret("greeting", &env));

    let manifest = Json::from_file(&format!("examples/pulumi/{language}/stack.yaml")).remove(0);
    let backend = format!("s3://{BUCKET}?endpoint={}&use_path_style=true", aws.url());
    let demo = world.apply(
        manifest
            .with(json!({"metadata": {"name": "demo"}}))
            .with_spec(json!({
                "source": {"path": "infra", "git": {"url": git.url()}},
                "backend": {"url": backend},
            })),
    );

    let first = run_is(&world, 1, "awaiting-confirmation");
    assert_eq!(first.text("/status/changes"), "create 1");
    let secrets = world.tenant.list("Secret");
    let stored: usize = secrets.iter().map(|it| it["data"].to_string().len()).sum();
    assert!(stored < 200_000, "{stored} bytes are stored with the plan");

    packages.publish("2.0.0");
    demo.annotate("runwarden.io/approve", first.name());
    run_is(&world, 1, "succeeded");
    assert_eq!(demo.wait_ready()["status"]["resources"], 1);
    assert_eq!(content(&world).as_deref(), Some("1.0.0"));
    let outputs = world.tenant.object("ConfigMap", "demo-outputs");
    outputs.wait_text("/data/greeting", "Hello, world");
    let key = format!(".pulumi/stacks/greeting-{language}/dev.json");
    let records_the_file = || aws.s3("GET", &key, "").unwrap().contains("/cloud/x");
    assert!(records_the_file());

    git.delete_branch("main");
    delete_in_foreground(&demo);
    let destroy = run_is(&world, 2, "awaiting-confirmation");
    assert_eq!(destroy.text("/status/changes"), "delete 1");
    demo.annotate("runwarden.io/approve", destroy.name());
    goes(&world, &demo);
    assert_eq!((content(&world), records_the_file()), (None, false));
    Ok(())
}
