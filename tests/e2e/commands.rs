//! The day-to-day commands, against Workspaces. `stacks` has what differs for a Stack.

mod advice;
#[cfg(target_os = "linux")]
mod stacks;
#[cfg(target_os = "linux")]
mod terminal;

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, isolated, run, runwarden_bin, tool};
use serde_json::Value;

use crate::common::*;

const BROKEN: &str = "Unsupported argument \u{1b}[2J\u{1b}]0;owned\u{7}in main.tf";

/// Runs `runwarden` with the words of `line`.
#[track_caller]
fn cli(world: &World, line: &str) -> Output {
    world.runwarden(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn json_lines(output: Output) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap();
    output.success().lines().map(parse).collect()
}

/// Pastes the command with this word in it that `explain` offers, with these flags added.
#[track_caller]
fn follow_advice(world: &World, object: &str, word: &str, flags: &[&str]) -> Output {
    let command = eventually(&format!("explain offers `{word}`"), || {
        let story = cli(world, &format!("explain {object}")).success();
        let mut next = story.lines().skip_while(|&line| line != "Next");
        let offered = next.find(|line| line.starts_with("    ") && line.contains(word));
        offered.map(str::to_owned).ok_or(story.clone())
    });
    let words: Vec<_> = (command.split_whitespace())
        .map(|word| word.trim_matches('\''))
        .chain(flags.to_vec())
        .collect();
    match words[0] {
        "kubectl" => world.kubectl(&words[1..]),
        _ => world.runwarden(&words[1..]),
    }
}

/// A Workspace whose run has failed, and which no policy retries.
fn stalled(world: &World, manifest: Json) -> Object {
    world.apply(Policy::builtin("by-class", "retry-by-class"));
    let object = ready(world, manifest.with_policies("by-class"));
    let failure = Script::default().fail(Phase::Plan, BROKEN);
    world.hcp.script(object.name(), [failure]);
    request_run(&object, "from-git");
    object.wait_stalled("RunFailed");
    object
}

/// A manual Workspace whose plan awaits approval, and that run's id.
fn awaiting(world: &World) -> (Object, String) {
    let demo = ready(world, workspace("demo"));
    let changes = [
        Change::new(Action::Create, "aws_s3_bucket.logs"),
        Change::new(Action::Delete, "aws_db_instance.main"),
    ];
    world
        .hcp
        .script("demo", [Script::default().changes(changes)]);
    cli(world, "run demo").success();
    let id = demo
        .wait_reason("AwaitingApproval")
        .text("/status/run/id")
        .to_owned();
    (demo, id)
}

#[test]
fn status_lists_what_needs_a_person_first_in_plain_text() {
    let world = World::start();
    ready(&world, workspace("alpha").with_label("team", "a"));
    stalled(&world, automatic("omega", "retain"));

    let table = cli(&world, "status").success();
    let column = |index| -> Vec<_> {
        let cells = table.lines().map(|line| line.split_whitespace().nth(index));
        cells.flatten().collect()
    };
    assert_eq!(column(0), ["NAME", "workspace/omega", "workspace/alpha"]);
    assert_eq!(column(1), ["STATUS", "Stalled", "Ready"]);
    assert_says(&table, "Unsupported argument in main.tf");
    assert!(!table.contains('\u{1b}'), "{table:?}");

    let names = |flags: &str| -> Vec<_> {
        let objects = json_lines(cli(&world, &format!("status -o json {flags}")));
        objects.into_iter().map(|it| it["name"].clone()).collect()
    };
    assert_eq!(names("--stalled"), ["omega"]);
    assert_eq!(names("-l team=a"), ["alpha"]);
    assert_eq!(names("alpha workspace/alpha"), ["alpha"]);
    assert!(names(&format!("-n {}", world.platform.name())).is_empty());
    assert_says(&cli(&world, "status -A").success(), world.tenant.name());
}

#[test]
fn a_watch_in_a_pipe_prints_each_change_until_the_object_is_gone() {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let mut command = world.runwarden_command();
    let watch = world.scope().spawn("watch", command.args(["status", "-w"]));
    let shows = |text: &str| eventually(text, || watch.log().contains(text));
    shows("Ready");

    request_run(&demo, "1");
    shows("AwaitingApproval");
    demo.delete();
    shows("Gone");
    watch.kill();
    let log = watch.log();
    assert_eq!(log.matches("NAME").count(), 1, "{log}");
    assert!(!log.contains('\u{1b}'), "{log:?}");
}

#[test]
fn explain_tells_of_a_failure_and_its_command_ends_the_stall() {
    let world = World::start();
    let demo = stalled(&world, automatic("demo", "retain"));
    eventually("the story has the policy's answer", || {
        let story = cli(&world, "explain demo").success();
        story.contains("> by-class  hold: errors of class configuration are not retried")
    });
    let log = cli(&world, "logs demo").success();
    assert_says(&log, "Unsupported argument in main.tf");
    let failed = &world.hcp.runs("demo")[0].id;
    assert_says(&log, &format!("/app/acme/workspaces/demo/runs/{failed}"));

    let progress = follow_advice(&world, "demo", "runwarden run", &[]).success();
    let runs = world.hcp.runs("demo");
    assert_eq!(runs.len(), 2);
    assert_says(&progress, &format!("run {} succeeded", runs[1].id));
    assert_eq!(demo.get().annotation("runwarden.io/run"), "from-git");
}

#[test]
fn explain_shows_what_the_guard_refused_and_how_to_let_the_object_go() {
    let world = World::start();
    world.apply(Policy::answering("rash", json!({"action": "force-delete"})).steps(&["delete"]));
    let demo = provisioned(&world, automatic("demo", "soft").with_policies("rash"));
    demo.delete();
    demo.wait_stalled("GuardRefused");
    eventually("the story has the guard's verdict", || {
        let story = cli(&world, "explain demo").success();
        story.contains("refused it: force-delete needs deletionPolicy force")
    });
    let story = &json_lines(cli(&world, "explain demo -o json"))[0];
    let last = story["decisions"].as_array().unwrap().last().unwrap();
    assert_eq!(last["guard"]["verdict"], "refused");

    follow_advice(&world, "demo", "runwarden.io/policies=", &[]).success();
    demo.wait_reason("DeletionWaiting");
    follow_advice(&world, "demo", "retain", &[]).success();
    demo.wait_gone();
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 3);
}

#[test]
fn waiting_for_a_run_that_fails_exits_with_1() {
    let world = World::start();
    stalled(&world, automatic("demo", "retain"));
    let failure = Script::default().fail(Phase::Plan, "Unsupported block type");
    world.hcp.script("demo", [failure]);

    let output = exits(1, cli(&world, "run demo --wait"));
    assert_says(&output, "Unsupported block type");
    assert!(!output.contains("main.tf"), "the old failure: {output}");
}

#[test]
fn waiting_ends_when_a_policy_skips_the_run_or_time_is_up() {
    let world = World::start();
    world.apply(
        Policy::answering("no", json!({"action": "skip", "reason": "not today"})).steps(&["start"]),
    );
    ready(&world, workspace("skipped").with_policies("no"));
    assert_says(&exits(1, cli(&world, "run skipped -w")), "not today");

    ready(&world, workspace("manual"));
    let output = exits(1, cli(&world, "run manual -w --timeout 2s"));
    assert_says(&output, "still waiting for workspace/manual after 2s");
}

#[test]
fn a_plan_only_run_is_waited_for_and_applies_nothing() {
    let world = World::start();
    ready(&world, automatic("demo", "retain"));
    let output = cli(&world, "run demo --type plan --wait").success();
    let run = &world.hcp.runs("demo")[0];
    assert_says(&output, &format!("plan-only run {} succeeded", run.id));
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 0);
}

#[test]
fn asking_twice_before_the_operator_answers_makes_one_run() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    world.operator.kill();
    cli(&world, "run demo").success();
    assert_says(&cli(&world, "run demo").success(), "already due");
    let other = exits(2, cli(&world, "run demo --type plan"));
    assert_says(&other, "has yet to start an apply run");

    world.operator.restart();
    nth_run(&world, &demo, 1, RunStatus::Applied);
    world.settle();
    assert_eq!(world.hcp.runs("demo").len(), 1);
}

#[test]
fn a_bulk_retry_runs_only_the_selected_failures_and_only_with_consent() {
    let world = World::start();
    for (name, team) in [("a", "db"), ("b", "db"), ("other", "web")] {
        stalled(&world, automatic(name, "retain").with_label("team", team));
    }
    ready(&world, automatic("fine", "retain").with_label("team", "db"));

    assert_says(&exits(2, cli(&world, "run")), "name an object");
    assert_says(&exits(2, cli(&world, "run --failed")), "add --yes");
    let results = json_lines(cli(&world, "run -l team=db --failed -y -w -o json"));

    assert_eq!(results.len(), 2);
    assert!(results.iter().all(|it| it["succeeded"] == true));
    let runs = ["a", "b", "other", "fine"].map(|name| world.hcp.runs(name).len());
    assert_eq!(runs, [2, 2, 1, 0]);
}

#[test]
fn a_request_during_deletion_is_called_a_destroy_and_needs_consent() {
    let world = World::start();
    world.apply(Policy::builtin("by-class", "retry-by-class"));
    let manifest = automatic("demo", "destroy").with_policies("by-class");
    let demo = provisioned(&world, manifest);
    let failure = Script::default().fail(Phase::Plan, BROKEN);
    world.hcp.script("demo", [failure]);
    demo.delete();
    demo.wait_stalled("RunFailed");

    let plan = exits(2, cli(&world, "run demo --type plan --yes"));
    assert_says(&plan, "runs only destroys");
    assert_says(&exits(2, cli(&world, "run demo")), "this destroys it");
    assert_eq!(demo.get().annotation("runwarden.io/run-request"), "");

    let output = cli(&world, "run demo --yes --wait").success();
    assert_says(&output, "Its deletion is done.");
    ends_safely(&world, &demo);
}

#[test]
fn approve_shows_the_plan_and_binds_to_its_run() {
    let world = World::start();
    let (demo, id) = awaiting(&world);
    assert_says(
        &cli(&world, "plan demo").success(),
        "1 to delete, 1 to create",
    );

    let unasked = exits(2, cli(&world, "approve demo"));
    assert_says(&unasked, "- delete   aws_db_instance.main");
    assert_says(&unasked, &format!("add --run {id} --yes"));
    let stale = exits(1, cli(&world, "approve demo --run run-old --yes"));
    assert_says(&stale, &format!("but has {id}"));
    assert_eq!(demo.get().annotation("runwarden.io/approve"), "");

    follow_advice(&world, "demo", "approve", &["--yes", "--wait"]).success();
    assert!(
        world.hcp.runs("demo")[0]
            .entered(RunStatus::Applied)
            .is_some()
    );
    let again = exits(1, cli(&world, "approve demo --yes"));
    assert_says(&again, "has no run that awaits confirmation");
}

#[test]
fn discard_reaches_a_plan_that_status_does_not_follow() {
    let world = World::start();
    world.apply(Policy::answering("aloof", json!({"action": "ignore"})).steps(&["reattach"]));
    let demo = ready(&world, workspace("demo").with_policies("aloof"));
    let id = world.hcp.start_run("demo", NewRun::apply()).unwrap();
    let seen = demo.wait_reason("AwaitingApproval");
    assert_eq!(seen.text("/status/run/id"), "");

    assert_says(&cli(&world, "discard demo -y -w").success(), &id);
    assert!(
        world.hcp.runs("demo")[0]
            .entered(RunStatus::Discarded)
            .is_some()
    );
}

#[test]
fn cancel_warns_of_an_apply_and_interrupts_it() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    assert_says(&exits(1, cli(&world, "cancel demo -y")), "no run under way");
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Apply)]);
    cli(&world, "run demo").success();
    demo.wait_text("/status/run/phase", "applying");

    let output = exits(0, follow_advice(&world, "demo", "cancel", &["-y", "-w"]));
    assert_says(&output, "It is applying.");
    assert_eq!(demo.get().text("/status/run/phase"), "cancelled");
}

#[test]
fn a_reader_of_one_kind_can_look_and_cannot_approve() {
    let world = World::start();
    let (demo, _) = awaiting(&world);
    let rule = "--verb=get,list --resource=workspaces.app.terraform.io";
    add_account(&world, "reader", rule);
    let file = kubeconfig_file(&world, "reader");
    let reader = |line| cli(&world, &format!("{line} --kubeconfig {}", file.display()));

    eventually("the role has taken effect", || {
        reader("status").code == Some(0)
    });
    assert_says(&reader("status").success(), "workspace/demo");
    let story = exits(0, reader("explain demo"));
    assert_says(&story, "warning: cannot read the decisions");
    assert_says(&story, "reader.kubeconfig");
    assert_says(
        &exits(2, reader("approve demo -y")),
        "cannot patch resource",
    );
    assert_says(&exits(2, reader("status -w")), "cannot watch");
    assert_eq!(demo.get().annotation("runwarden.io/approve"), "");
}

#[test]
fn a_wrong_name_or_context_is_an_error_with_the_likely_fix() {
    let world = World::builder().stopped().start();
    world.apply(workspace("network"));
    let error = |line| exits(2, cli(&world, line));
    assert_says(&error("explain netwrok"), "did you mean `network`?");
    assert_says(&error("explain stack/network"), "mean workspace/network?");
    assert_says(&error("status --context elsewhere"), "elsewhere");
    let story = cli(&world, "explain network").success();
    assert_says(&story, "Check that the operator runs");
}

#[test]
fn it_works_as_a_kubectl_plugin_and_offers_commands_in_that_form() {
    let world = World::start();
    awaiting(&world);
    std::os::unix::fs::symlink(runwarden_bin(), world.dir().join("kubectl-runwarden")).unwrap();
    let mut kubectl = world.cluster.aim(tool("kubectl"));
    kubectl.env("PATH", world.dir());
    kubectl.args(["runwarden", "explain", "demo", "-n", world.tenant.name()]);
    let story = run(&mut kubectl).success();
    assert_says(
        &story,
        "    kubectl runwarden approve workspace/demo --run ",
    );
}

#[test]
fn bash_completes_a_flag_with_the_printed_script() {
    let script = r#"source <("$0" completions bash)
        COMP_WORDS=(runwarden run --fa) COMP_CWORD=2
        _runwarden runwarden --fa run
        echo "${COMPREPLY[@]}""#;
    let mut bash = isolated("bash");
    let completed = run(bash.args(["-c", script]).arg(runwarden_bin())).success();
    assert_eq!(completed, "--failed\n");
}
