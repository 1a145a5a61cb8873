//! `runwarden ui`: its guard, and the page in a real browser.

use std::process::Command;
use std::sync::Arc;

use axum::http::Method;
use runwarden_tests::browser::{Browser, ENTER, TAB};
use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::people::{Person, wait_until_approvals_count};
use runwarden_tests::prelude::*;
use runwarden_tests::process::Process;
use runwarden_tests::{block_on, confined, http_client};

use crate::common::*;
use crate::stack_common::{Thing, applied, stack, v, with_node};

#[test]
fn only_the_page_itself_can_act_and_only_on_what_it_showed() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    request_run(&demo, "1");
    let seen = demo.wait_reason("AwaitingApproval");
    let (_server, address, token) = serve(&world, world.runwarden_command(), &[]);
    let bearer = format!("Bearer {token}");
    let (own, origin) = (("authorization", &*bearer), ("origin", &*address));
    let send = |method: Method, path: &str, headers: &[(&str, &str)], form: &str| {
        let request = http_client()
            .request(method, format!("{address}{path}"))
            .body(form.to_owned());
        let request = headers
            .iter()
            .fold(request, |it, (name, value)| it.header(*name, *value));
        let reply = block_on(request.send()).unwrap();
        assert_says(
            reply.headers()["content-security-policy"].to_str().unwrap(),
            "default-src 'none'",
        );
        (reply.status().as_u16(), block_on(reply.text()).unwrap())
    };
    let act = format!("/api/objects/{}/workspace/demo/act", world.tenant.name());
    let [uid, run, digest] = [
        "/metadata/uid",
        "/status/review/run",
        "/status/review/planDigest",
    ]
    .map(|it| seen.text(it));
    let form = format!("verb=approve&uid={uid}&id={run}&digest={digest}");

    assert_eq!(send(Method::GET, "/api/", &[], "").0, 401);
    assert_eq!(
        send(Method::GET, "/api/", &[("authorization", "Bearer ")], "").0,
        401
    );
    assert_eq!(
        send(Method::GET, "/api/", &[own, ("host", "rebound.test")], "").0,
        403
    );
    assert_eq!(send(Method::POST, &act, &[origin], &form).0, 401);
    assert_eq!(send(Method::POST, &act, &[own], &form).0, 403);
    assert_eq!(
        send(
            Method::POST,
            &act,
            &[own, ("origin", "http://127.0.0.1:1")],
            &form
        )
        .0,
        403
    );
    assert_says(
        &send(
            Method::POST,
            &act,
            &[own, origin],
            &form.replace(uid, "other"),
        )
        .1,
        "has been replaced",
    );
    assert_says(
        &send(
            Method::POST,
            &act,
            &[own, origin],
            &form.replace(digest, "other"),
        )
        .1,
        "another plan",
    );
    assert_says(
        &send(Method::GET, "/api/objects/%2e%2e%2f/stack/a", &[own], "").1,
        "not a namespace",
    );
    assert_eq!(demo.get().annotation("runwarden.io/approve"), "");

    assert_says(
        &send(Method::POST, &act, &[own, origin], &form).1,
        "Approved the apply run",
    );
    demo.wait_ready();
    assert_says(
        &exits(2, world.runwarden(&["ui", "--addr", "0.0.0.0:0"])),
        "only on loopback",
    );
    Ok(())
}

#[test]
fn the_page_shows_every_kind() {
    let world = with_every_kind();
    let objects = [
        ("Module", "subnets", "hashicorp/subnets/cidr"),
        ("AgentPool", "private", "apool-"),
        ("AgentToken", "datacenter", "datacenter-agents"),
        ("RunsCollector", "private", "apool-"),
    ];
    apply_example(&world, "module");
    apply_example(&world, "agents");
    for (kind, name, _) in objects {
        world.object(kind, name).wait_ready();
    }
    let (_server, address, token) = serve(&world, world.runwarden_command(), &[]);
    let get = |path: &str| {
        let request = http_client().get(format!("{address}/api/{path}"));
        let reply = block_on(request.bearer_auth(&token).send()).unwrap();
        block_on(reply.error_for_status().unwrap().text()).unwrap()
    };

    for (kind, name, fact) in objects {
        let path = format!(
            "objects/{}/{}/{name}",
            world.tenant.name(),
            kind.to_lowercase()
        );
        assert_says(&get(""), &path);
        assert_says(&get(&path), fact);
    }
}

#[test]
#[ignore = "needs Chromium: ./dev tools browser"]
fn a_browser_shows_a_large_fleet_and_plan_and_acts_on_them() -> Result<()> {
    confined::test(|| {
        let world = with_node(World::builder().private());
        let browser = Browser::start(world.scope());
        a_large_plan_is_approved_by_name(&world, &browser);
        let (_server, address, token) = serve(&world, world.runwarden_command(), &["-A"]);
        browser.open(&address);
        browser.sees("#outage", "Open the link that");
        browser.open(&format!("{address}/#token={token}"));
        a_large_fleet_is_searched(&world, &browser);
        a_stack_is_followed_and_its_state_restored(&world, &browser);
        a_policy_is_tried_in_the_workbench(&browser);

        assert_eq!(browser.errors(), [""; 0]);
        let elsewhere = "performance.getEntriesByType('resource').filter(it => !it.name.startsWith(location.origin))";
        assert_eq!(browser.eval(elsewhere).0, json!([]));
        Ok(())
    })
}

fn a_large_plan_is_approved_by_name(world: &World, browser: &Browser) {
    let ann = Person::new(world, "ann", &[], "approver");
    let (_server, address, token) = serve(world, ann.runwarden_command(), &[]);
    browser.open(&format!("{address}/#token={token}"));
    browser.sees("main", "There is nothing in namespace");
    browser.sees("#user", "ann");

    wait_until_approvals_count(world);
    let finding =
        json!({"severity": "warning", "address": "aws_instance.web[9876]", "message": MARKUP});
    world.apply(
        Policy::answering("fussy", json!({"action": "pass", "findings": [finding]}))
            .steps(&["review"]),
    );
    let demo = ready(world, workspace("demo").with_policies("fussy"));
    let creates =
        (1..10_000).map(|n| Change::new(Action::Create, &format!("aws_instance.web[{n}]")));
    let delete = Change::new(
        Action::Delete,
        &format!("aws_s3_bucket.old[{}]", json!(MARKUP)),
    );
    world.hcp.script(
        "demo",
        [Script::default()
            .changes(creates.chain([delete]))
            .fail(Phase::Apply, &lasting_error())],
    );
    request_run(&demo, "1");

    browser.sees("tbody", "AwaitingApproval");
    browser.click("demo");
    browser.click("Review the plan");
    browser.sees(".pager", "1–100 of 10000");
    let explained = world.runwarden(&["explain", "demo", "--all"]).success();
    assert!(explained.contains("aws_instance.web[9999]"));
    browser.sees(".changes tbody tr:first-child", MARKUP);
    browser.sees(".findings", MARKUP);
    assert_only_text(browser);
    browser.click("Next");
    browser.sees(".pager", "101–200 of 10000");
    browser.click("aws_instance.web[9876]");
    eventually("one change is left", || {
        browser.texts(".changes tbody tr").len() == 1
    });

    browser.click("Approve…");
    browser.sees("dialog[open]", "1 to delete, 9999 to create");
    browser.press(&format!("{TAB}{ENTER}"));
    demo.wait_for("is approved by ann", |seen| {
        seen["status"]["review"]["approvedBy"] == json!(["ann"])
    });
    browser.sees(".note", "RunFailed");
    browser.click("Logs");
    browser.sees(".log", MARKUP);
    assert_only_text(browser);

    browser.click("Run…");
    browser.sees("dialog[open]", "Ask for a run");
    browser.click("Run");
    browser.sees("dialog[open] .failure", "cannot patch resource");
}

fn a_large_fleet_is_searched(world: &World, browser: &Browser) {
    // The operator does not serve this namespace, so each status stays as it is written.
    let many = world.cluster.create_namespace("many");
    for number in 0..999 {
        let needs = (number % 10 > 0).then(|| json!([{"name": format!("s{}", number / 10 * 10)}]));
        let manifest =
            stack(&format!("s{number}")).with_label("team", &format!("t{}", number % 100));
        many.apply(manifest.with_spec(json!({"dependsOn": needs})));
    }
    browser.sees(".pager", "1–50 of 1000");

    browser.press("/team=t42");
    eventually("ten are found", || browser.texts("tbody tr").len() == 10);
    let stalled = json!({
        "type": "Stalled", "status": "True", "reason": "RunFailed", "message": MARKUP,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    many.object("Stack", "s942")
        .patch_status(json!({"conditions": [stalled]}));
    browser.sees("tbody tr:first-child", MARKUP);
    assert_eq!(browser.eval("document.activeElement.value").0, "team=t42");
    assert_only_text(browser);

    let background = || {
        browser
            .eval("getComputedStyle(document.body).backgroundColor")
            .0
    };
    let light = background();
    browser.click("◐");
    assert_ne!(background(), light);

    browser.click("Dependencies");
    browser.sees(".pager", "1–20 of 100");
    browser.press("/s942");
    eventually("one group is left", || {
        browser.texts("svg .edge").len() == 9
    });
    browser.click("s942");
    browser.sees("h1", "s942");
    many.object("Stack", "s942").delete();
    browser.sees(".failure", "there is no Stack s942");

    browser.narrow(375);
    browser.click("Fleet");
    browser.sees(".pager", "of 999");
    assert_fits(browser);
}

fn a_stack_is_followed_and_its_state_restored(world: &World, browser: &Browser) {
    let net = world.apply(stack("net"));
    let first = applied(&net, "");
    net.patch_spec(v("b"));
    let second = applied(&net, &first);
    Thing::named(world, "net").fail("destroy", &lasting_error());
    net.patch_spec(v("c"));
    net.wait_stalled("RunFailed");

    browser.press("/stack/net");
    eventually("it is found", || browser.texts("tbody tr").len() == 1);
    browser.press(&format!("{}{ENTER}", TAB.repeat(7)));
    browser.sees("h1", "net");
    browser.sees(".note", "RunFailed");
    for (tab, selector, text) in [
        ("Logs", ".log", MARKUP),
        ("Runs", "tbody", &second),
        ("Story", ".timeline", "standard"),
        ("Plan", ".changes", "terraform_data.x"),
    ] {
        browser.click(tab);
        browser.sees(selector, text);
        assert_only_text(browser);
        assert_fits(browser);
    }
    browser.click("terraform_data.x");
    browser.sees("dialog[open] .after", "\"c\"");
    browser.click("Close");

    browser.click("State");
    browser.click("Restore…");
    browser.sees("dialog[open]", "The state gains 0 records");
    browser.click("Restore");

    browser.sees("tbody tr:first-child", "restore");
}

fn a_policy_is_tried_in_the_workbench(browser: &Browser) {
    browser.click("Policies");
    browser.click("fussy");
    browser.sees(".facts", "workspace/demo");
    browser.click("Policies");
    browser.click("Try a new policy");
    let rego = "[name='file:policy.rego']";

    browser.fill(rego, "package runwarden\n\nanswer := {");
    browser.click("Replay");
    browser.sees(".result .failure", "policy.rego");

    browser.fill(rego, "package runwarden\nanswer := {\"action\": \"retry\", \"after\": \"5m\"} if input.step == \"retry\"");
    browser.click("Policies");
    browser.click("Try a new policy");
    browser.click("Replay");
    browser.sees(".result h2", "2 of ");
    browser.sees(".result .votes", "new-policy: retry");
    browser.sees(".result pre", "kind: ConfigMap");
}

/// Starts `runwarden ui`, and returns it, its address and its token.
fn serve(world: &World, mut command: Command, flags: &[&str]) -> (Arc<Process>, String, String) {
    command.args(["ui", "--addr", "127.0.0.1:0"]).args(flags);
    let process = world
        .scope()
        .spawn(&format!("ui{}", flags.concat()), &mut command);
    eventually("the page is served", || {
        let log = process.log();
        let (address, token) = log.lines().find_map(|line| line.split_once("/#token="))?;
        log.ends_with('\n')
            .then(|| (process.clone(), address.to_owned(), token.to_owned()))
    })
}

#[track_caller]
fn assert_only_text(browser: &Browser) {
    assert_eq!(browser.texts("main img, main script, main b"), [""; 0]);
}

#[track_caller]
fn assert_fits(browser: &Browser) {
    assert_eq!(
        browser
            .eval("document.documentElement.scrollWidth <= innerWidth")
            .0,
        true
    );
}
