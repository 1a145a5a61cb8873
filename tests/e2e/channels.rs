//! Channels, on receivers that throttle and fail.

use std::time::Duration;

use runwarden_tests::prelude::*;
use runwarden_tests::webhook::{Receiver, sha256_signature};

use crate::common::{MARKUP, assert_says, lasting_error, ready, request_run};

#[test]
fn each_channel_hears_each_thing_once_in_its_format_and_a_dead_one_delays_nothing() {
    let [own, slack, teams, dead, forbidden] = [(); 5].map(|()| Receiver::start());
    let allowed = format!("--channel-host={},{}", own.address(), dead.address());
    let world = World::builder().flag(allowed).start();
    world.apply(channel("own", &own, &[("key", "made-up\n")]));
    world
        .platform
        .apply(channel("slack", &slack, &[("format", "slack")]));
    world
        .platform
        .apply(channel("teams", &teams, &[("format", "teams")]));
    let dying = world.apply(channel("dead", &dead, &[]));
    let refused = world.apply(channel("forbidden", &forbidden, &[]));
    slack.answer([429]);
    dead.answer([503; 1000]);

    let demo = ready(&world, workspace("demo"));
    world.hcp.script(
        "demo",
        [Script::default().fail(Phase::Apply, &lasting_error())],
    );
    request_run(&demo, "1");
    let waiting = own.taken(1).remove(0);
    let (run, namespace) = (waiting.text("/run"), world.tenant.name());
    assert_eq!(
        waiting["command"],
        format!("runwarden approve workspace/demo --run {run} -n {namespace}")
    );
    slack.taken(1);
    teams.taken(1);

    // A notice is recorded just after it is sent.
    eventually("three channels' ledgers have it", || {
        let all = [
            world.tenant.list("ConfigMap"),
            world.platform.list("ConfigMap"),
        ]
        .concat();
        all.iter()
            .filter(|it| it.name().starts_with("runwarden-channel-"))
            .count()
            == 3
    });
    world.operator.restart();
    world.settle();
    demo.annotate("runwarden.io/approve", run);
    let stalled = own.taken(2).remove(1);
    let (in_slack, in_teams) = (slack.taken(2).remove(1), teams.taken(2).remove(1));
    let failing = dying.wait_event("ChannelFailing");

    // What is no longer so by the time that a channel is back is not sent.
    eventually("the dead channel has been tried with the stall", || {
        dead.deliveries()
            .iter()
            .any(|it| it.body.contains("\"stalled\""))
    });
    dead.answer([]);
    dying.wait_event("ChannelRecovered");
    dying.delete();
    demo.patch_spec(json!({"applyMethod": "auto"}));
    request_run(&demo, "2");
    let events = |all: Vec<Json>| Vec::from_iter(all.iter().map(|it| it.text("/event").to_owned()));
    assert_eq!(
        events(own.taken(3)),
        ["approval-needed", "stalled", "recovered"]
    );
    assert_eq!(events(dead.taken(1))[0], "stalled");
    assert_eq!((slack.taken(3).len(), teams.taken(3).len()), (3, 3));

    assert_eq!(
        (stalled.text("/namespace"), stalled.text("/name")),
        (namespace, "demo")
    );
    assert_says(stalled.text("/cause"), MARKUP);
    for (body, plain) in [
        (in_slack, "/blocks/0/elements/0/elements/1"),
        (in_teams, "/attachments/0/content/body/1/inlines/0"),
    ] {
        assert!(["text", "TextRun"].contains(&body.text(&format!("{plain}/type"))));
        assert_says(body.text(&format!("{plain}/text")), MARKUP);
        assert_eq!(body.0.to_string().matches("onerror").count(), 1);
    }
    let first = &own.deliveries()[0];
    assert_eq!(
        first.headers["x-runwarden-signature-256"],
        sha256_signature("made-up", &first.body)
    );
    let tries = slack.deliveries();
    assert!(tries[1].at - tries[0].at >= Duration::from_secs(Receiver::RETRY_AFTER));
    assert_says(failing.text("/message"), "answered 503");
    assert_says(
        refused.wait_event("ChannelInvalid").text("/message"),
        "does not allow the host",
    );
    assert!(forbidden.deliveries().is_empty());
    assert!(!(failing.0.to_string() + &world.operator.log()).contains(SECRET_PATH));
}

#[test]
fn a_tenants_channel_hears_nothing_of_another_namespace() {
    let [own, platform] = [(); 2].map(|()| Receiver::start());
    let world = World::builder()
        .all_namespaces()
        .flag(format!("--channel-host={}", own.address()))
        .start();
    world.apply(channel("own", &own, &[]));
    world.platform.apply(channel("all", &platform, &[]));

    // It has no token there, so it stalls.
    world
        .cluster
        .create_namespace("other")
        .apply(workspace("theirs"));
    assert_eq!(platform.taken(1)[0]["namespace"], "other");
    world.apply(
        workspace("ours").with_spec(json!({"token": {"secretKeyRef": {"name": "missing"}}})),
    );

    assert_eq!(platform.taken(2)[1]["name"], "ours");
    assert_eq!(
        Vec::from_iter(own.taken(1).iter().map(|it| it.text("/name").to_owned())),
        ["ours"]
    );
}

const SECRET_PATH: &str = "made-up-secret-path";

fn channel(name: &str, receiver: &Receiver, more: &[(&str, &str)]) -> Json {
    let url = format!("{}/{SECRET_PATH}\n", receiver.address());
    secret(name, &[&[("url", url.as_str())], more].concat())
        .with_label("runwarden.io/channel", "true")
}
