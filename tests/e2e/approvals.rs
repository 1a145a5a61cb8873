//! Named approvals, under the chart's admission policy and roles.

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::people::{Person, admission_policy, wait_until_approvals_count};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::Output;

use crate::common::{assert_says, exits, ready, request_run};
use crate::stack_common::{Thing, applied, manual, run_in, stack, v, with_node};

#[test]
fn two_people_who_may_only_approve_get_a_plan_applied_and_nothing_else_does() {
    let world = with_node(World::builder().private());
    let [ann, bob] = ["ann", "bob"].map(|name| Person::new(&world, name, &["sre"], "approver"));
    let cat = Person::new(&world, "cat", &["dev"], "approver");
    let eve = Person::new(&world, "eve", &["sre"], "editor");
    let quorum = Policy::builtin("quorum", "require-approvals");
    world.platform.apply(
        quorum
            .settings(json!({"count": 2, "groups": ["sre"]}))
            .with(json!({"selector": {}})),
    );
    wait_until_approvals_count(&world);
    let (net, thing) = (
        world.apply(stack("net").with_spec(manual())),
        Thing::named(&world, "net"),
    );
    let approve = |person: &Person| exits(0, person.runwarden(&["approve", "net", "--yes"]));

    let earlier = run_in(&net, "awaiting-confirmation", "");
    let earlier_review = says(&net, "0 of the 2");
    assert_says(&approve(&bob), "as bob.");
    says(&net, "1 of the 2");

    // A new plan starts afresh.
    net.patch_spec(v("b"));
    let run = run_in(&net, "awaiting-confirmation", &earlier);
    let review = says(&net, "0 of the 2");
    let by = |user: &str, review: &Json| approval("Stack", "net", user, review);
    exits(
        0,
        bob.create(&by("bob", &earlier_review).with_spec(json!({"run": run}))),
    );
    says(&net, "of bob does not count: it is for another plan");

    // Whoever may edit can set the annotation, and can make no Approval.
    assert_says(&approve(&eve), "this approval has no name");
    says(&net, "the annotation names nobody");
    refused(eve.create(&by("eve", &review)), "cannot create resource");

    refused(ann.create(&by("bob", &review)), "must be your own name");
    refused(
        cat.create(&by("cat", &review).with_spec(json!({"groups": ["sre"]}))),
        "only your own groups",
    );
    refused(
        ann.kubectl(&["annotate", "stack", "net", "a=b"]),
        "cannot patch",
    );
    refused(
        ann.kubectl(&["delete", "approvals", "--all"]),
        "cannot delete",
    );
    refused(ann.kubectl(&["get", "secrets"]), "cannot list");

    assert_says(&approve(&ann), "create   terraform_data.x");
    approve(&ann);
    approve(&cat);
    says(
        &net,
        "1 of the 2 named approvals that it needs from sre; not a member: cat",
    );
    exits(
        0,
        bob.runwarden(&["reject", "net", "--yes", "--wait", "-m", "not today"]),
    );
    assert_says(
        &net.wait_stalled("PolicyHold").message("Stalled"),
        "not today",
    );
    assert_eq!(thing.log(), [""; 0]);

    approve(&bob);

    assert_eq!(applied(&net, &earlier), run);
    assert_eq!(thing.log(), ["create b"]);
    assert_eq!(
        world.object("Run", &run).get()["status"]["approvedBy"],
        json!(["ann", "cat", "bob"])
    );
    let explained = exits(0, ann.runwarden(&["explain", "net", "--all"]));
    assert_says(&explained, "by ann, cat, bob");
    assert_says(&explained, "rejected by bob (not today)");
}

#[test]
fn an_approval_that_the_admission_policy_did_not_check_never_counts() {
    let world = World::builder().private().start();
    let ann = Person::new(&world, "ann", &[], "approver");
    wait_until_approvals_count(&world);
    let demo = ready(&world, workspace("demo"));
    world.hcp.script_always(
        "demo",
        Script::default().changes([Change::new(Action::Update, "a.b")]),
    );
    request_run(&demo, "1");
    let review = says(&demo, "awaits confirmation");
    let binding = world.cluster.object(
        "ValidatingAdmissionPolicyBinding",
        &admission_policy(&world),
    );
    let spec = binding.get()["spec"].clone();

    binding.delete();
    eventually("a false name is taken", || {
        ann.create(&approval("Workspace", "demo", "boss", &review))
            .code
            == Some(0)
    });
    says(
        &demo,
        "of boss does not count: the admission policy that checks names is not in force",
    );
    assert_says(
        &exits(2, ann.runwarden(&["approve", "demo", "--yes"])),
        "no admission policy checks",
    );

    world.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": binding.kind(),
        "metadata": {"name": binding.name()},
        "spec": spec,
    }));
    says(&demo, "of boss does not count: it was made before");
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 0);

    wait_until_approvals_count(&world);
    exits(0, ann.runwarden(&["approve", "demo", "--yes", "--wait"]));
    assert_eq!(demo.get()["status"]["review"]["approvedBy"], json!(["ann"]));

    // A rejection that has counted goes on counting, or the annotation would apply this plan.
    request_run(&demo, "2");
    let run = says(&demo, "awaits confirmation").text("/run").to_owned();
    exits(0, ann.runwarden(&["reject", "demo", "--yes", "--wait"]));
    binding.delete();
    demo.annotate("runwarden.io/approve", run.as_str());
    world.settle();
    assert_says(&demo.get().message("Stalled"), "ann rejected it");

    demo.delete();
    eventually("its Approvals have gone with it", || {
        world.tenant.list("Approval").is_empty()
    });
}

/// Waits until the object's message has this text, and returns its `status.review`.
#[track_caller]
fn says(object: &Object, text: &str) -> Json {
    let seen = object.wait_for(&format!("says {text:?}"), |seen| {
        seen.message("Reconciling").contains(text)
    });
    seen["status"]["review"].clone().into()
}

#[track_caller]
fn refused(output: Output, why: &str) {
    assert_says(&exits(1, output), why);
}

fn approval(kind: &str, name: &str, user: &str, review: &Json) -> Json {
    Json(json!({
        "apiVersion": "runwarden.io/v1alpha1",
        "kind": "Approval",
        "metadata": {"generateName": "by-hand-"},
        "spec": {
            "object": {"kind": kind, "name": name},
            "run": review["run"],
            "planDigest": review["planDigest"],
            "verdict": "approve",
            "user": user,
        },
    }))
}
