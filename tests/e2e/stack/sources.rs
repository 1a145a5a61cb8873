//! The code that is applied is whole, and is the code that was reviewed.

use runwarden_tests::git::{GitServer, Submodule};
use runwarden_tests::prelude::*;

use crate::common::assert_says;
use crate::stack_common::*;

#[test]
fn an_emptied_config_map_plans_nothing_and_its_last_content_still_destroys() {
    let world = with_node(World::builder());
    let code = world.apply(config_map("code", &[("main.tf", &module("demo"))]));
    let source = json!({"source": {"inline": null, "configMap": {"name": "code"}}});
    let demo = world.apply(stack("demo").with_spec(source));
    applied(&demo, "");

    code.patch(json!({"data": {"main.tf": null}}));

    let stalled = demo.wait_stalled("SourceUnavailable");
    assert_says(&stalled.message("Stalled"), "ConfigMap code");
    assert_eq!(world.tenant.list("Run").len(), 1);
    demo.delete();
    leaves_nothing(&world, &demo);
    assert_eq!(
        Thing::named(&world, "demo").log(),
        ["create a", "destroy a"]
    );
}

#[test]
fn a_path_to_a_folder_with_no_configuration_destroys_nothing() {
    let (world, git) = (with_node(World::builder()), GitServer::start());
    git.commit("main", &[("envs/prod/main.tf", &module("demo"))]);
    let demo = world.apply(stack("demo").with_spec(from_git(&git, "envs/prod")));
    applied(&demo, "");

    demo.patch_spec(json!({"source": {"path": "envs"}}));

    let stalled = demo.wait_stalled("RunFailed");
    assert_says(
        &stalled.message("Stalled"),
        "the folder envs holds no configuration",
    );
    assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
}

#[test]
fn a_folder_with_nothing_but_settings_deletes_everything_only_once_a_person_approves() {
    let world = with_node(World::builder());
    world.apply(Policy::answering("eager", json!({"action": "approve"})).steps(&["review"]));
    let files = [
        ("prod/main.tf", &*module("demo")),
        ("versions.tf", "terraform {}"),
    ];
    let demo = stack("demo")
        .with_spec(inline(&files))
        .with_policies("eager");
    let demo = world.apply(demo.with_spec(json!({"source": {"path": "prod"}})));
    let first = applied(&demo, "");

    demo.patch_spec(json!({"source": {"path": null}}));

    let stalled = demo.wait_stalled("GuardRefused");
    assert_says(
        &stalled.message("Stalled"),
        "top folder declares no resource",
    );
    assert_eq!(stalled["status"]["resources"], 1);
    demo.annotate("runwarden.io/approve", stalled.text("/status/run/id"));
    applied(&demo, &first);
    assert_eq!(demo.get()["status"]["resources"], 0);
}

#[test]
fn terraform_is_refused_a_module_that_only_opentofu_reads_whole() {
    let world = with_node(World::builder());
    let files = [("main.tf", "locals {}"), ("thing.tofu", &module("demo"))];
    let demo = world.apply(stack("demo").with_spec(inline(&files)));
    applied(&demo, "");

    demo.patch_spec(json!({"engine": "terraform"}));

    assert_says(
        &demo.wait_stalled("SourceUnavailable").message("Stalled"),
        "thing.tofu",
    );
    assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
}

#[test]
fn a_folder_that_becomes_a_submodule_keeps_its_resources_and_one_out_of_reach_is_refused() {
    let (world, git) = (with_node(World::builder()), GitServer::start());
    let main = r#"resource "terraform_data" "x" { for_each = fileset("data", "*") }"#;
    git.commit("main", &[("main.tf", main), ("data/a", "1")]);
    let demo = world.apply(stack("demo").with_spec(from_git(&git, "")));
    let mut run = applied(&demo, "");
    let commit = git.repository("data.git").commit("main", &[("a", "1")]);

    for (url, phase) in [("../data.git", "succeeded"), ("../moved.git", "failed")] {
        let (path, commit) = ("data", commit.as_str());
        git.commit_with(
            "main",
            &[("main.tf", main)],
            &[Submodule { path, url, commit }],
        );
        demo.annotate("example.com/look", url);
        run = run_in(&demo, phase, &run);
        assert_eq!(demo.get()["status"]["resources"], 1);
    }
    assert_says(&demo.get().message("Ready"), "the submodule data");
}

#[test]
fn the_apply_has_the_files_and_the_remote_modules_that_the_plan_had() {
    let (world, git) = (with_node(World::builder()), GitServer::start());
    let remote = |text: &str| {
        let main = r#"resource "terraform_data" "x" {
            provisioner "local-exec" { command = "cp ${path.module}/text /cloud/remote" }
        }"#;
        git.commit("main", &[("main.tf", main), ("text", text)]);
    };
    remote("reviewed");
    let root = format!(
        "module \"fn\" {{ source = \"../../modules/fn\" }}\nmodule \"remote\" {{ source = \"git::{}\" }}",
        git.url()
    );
    let function = r#"
        data "archive_file" "fn" {
          for_each    = toset(["${path.module}/fn.zip", "/tmp/fn.zip"])
          type        = "zip"
          source_dir  = "${path.module}/src"
          output_path = each.key
        }
        resource "terraform_data" "upload" {
          for_each = data.archive_file.fn
          provisioner "local-exec" { command = "md5sum ${each.key} | grep ${each.value.output_md5}" }
        }"#;
    let source = inline(&[
        ("envs/dev/main.tf", &root),
        ("modules/fn/main.tf", function),
        ("modules/fn/src/index.py", "print(1)"),
        ("modules/fn/fn.zip", "an old build"),
    ]);
    let only = json!({"source": {"path": "envs/dev"}, "applyMethod": "manual"});
    let demo = world.apply(stack("demo").with_spec(source).with_spec(only));
    let run = run_in(&demo, "awaiting-confirmation", "");

    remote("pushed during the review");
    demo.annotate("runwarden.io/approve", &*run);

    assert_eq!(applied(&demo, ""), run);
    assert_eq!(
        Thing::named(&world, "remote").content().unwrap(),
        "reviewed"
    );
}

#[test]
fn a_plan_is_superseded_at_once_when_the_spec_names_a_branch_that_is_not_pushed_yet() {
    let (world, git) = (with_node(World::builder()), GitServer::start());
    git.commit("main", &[("main.tf", &module("demo"))]);
    let demo = world.apply(
        stack("demo")
            .with_spec(from_git(&git, ""))
            .with_spec(manual()),
    );
    let old = world.object("Run", &run_in(&demo, "awaiting-confirmation", ""));

    demo.patch_spec(json!({"source": {"git": {"branch": "next"}}}));

    assert_eq!(run_in(&demo, "superseded", ""), old.name());
    demo.wait_stalled("SourceUnavailable");
    let commit = git.commit("next", &[("main.tf", &module("next"))]);
    demo.annotate("runwarden.io/approve", old.name());
    let new = world.object("Run", &run_in(&demo, "awaiting-confirmation", old.name()));
    assert_eq!(new.get().text("/status/commit"), commit);
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);
}

/// `--poll-git-in-jobs` is how every source over SSH is followed.
#[test]
fn a_job_looks_for_the_commit_before_an_apply_and_before_a_requested_run() {
    let world = with_node(World::builder().flag("--poll-git-in-jobs"));
    let git = GitServer::start();
    let commit = |name| git.commit("main", &[("main.tf", &module(name))]);
    let (good, _) = (commit("good"), commit("withdrawn"));
    let demo = world.apply(
        stack("demo")
            .with_spec(from_git(&git, ""))
            .with_spec(manual()),
    );
    let planned_from = |run: &str| {
        world
            .object("Run", run)
            .get()
            .text("/status/commit")
            .to_owned()
    };
    let withdrawn = run_in(&demo, "awaiting-confirmation", "");

    git.reset("main", &good);
    demo.annotate("runwarden.io/approve", &*withdrawn);
    let second = run_in(&demo, "awaiting-confirmation", &withdrawn);
    assert_eq!(planned_from(&second), good);
    assert_eq!(Thing::named(&world, "withdrawn").log(), [""; 0]);

    demo.annotate("runwarden.io/discard", &*second);
    demo.wait_stalled("RunFailed");
    let pushed = commit("pushed");
    demo.annotate("runwarden.io/run", "1");
    assert_eq!(
        planned_from(&run_in(&demo, "awaiting-confirmation", &second)),
        pushed
    );
}

#[test]
fn a_stack_waits_until_its_dependency_has_dealt_with_the_commit_that_changes_both() {
    let (world, git) = (with_node(World::builder()), GitServer::start());
    let commit = |value: &str| {
        let code = |name| module(name).replace("\"a\"", &format!("{value:?}"));
        git.commit(
            "main",
            &[("net/main.tf", &code("net")), ("app/main.tf", &code("app"))],
        );
    };
    commit("a");
    world.apply(stack("net").with_spec(from_git(&git, "net")));
    let after = json!({"dependsOn": [{"name": "net"}]});
    let app = world.apply(
        stack("app")
            .with_spec(from_git(&git, "app"))
            .with_spec(after),
    );
    let first = applied(&app, "");
    let net = Thing::named(&world, "net");
    net.hold("create");

    commit("b");
    app.annotate("example.com/look", "now");

    net.wait_for("create b");
    assert_eq!(app.wait_reason("PolicyWait").text("/status/run/id"), first);
    net.allow("create");
    applied(&app, &first);
    assert_eq!(Thing::named(&world, "app").content().unwrap(), "b");
}
