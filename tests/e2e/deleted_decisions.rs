//! A deleted object's decisions are kept for a while, so that a delete policy can be replayed.

use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn finished_deletions_are_replayed_until_they_expire_even_from_a_deleted_namespace() {
    let world = World::builder().cluster_wide_rights().start();
    let deleted_from = |it: &Json| !it["metadata"]["labels"]["runwarden.io/deleted-from"].is_null();
    let kept = || {
        world
            .platform
            .list("Secret")
            .into_iter()
            .filter(deleted_from)
            .count()
    };
    // The policy would have held each deletion, at the decision that began it.
    let held = |flags: &[&str]| {
        let replay = "policy replay builtin:deletion-protection --cluster -o json --settings";
        let settings = ["{labels: [env=prod]}"];
        let args = [&Vec::from_iter(replay.split(' ')), &settings[..], flags].concat();
        let found = Json(serde_json::from_str(&world.runwarden(&args).success()).unwrap());
        let decisions = found.items("/decisions").into_iter();
        let is_held =
            |it: &Json| it["changed"] == true && it.text("/was/answer/action") == "force-delete";
        decisions.filter(is_held).count()
    };
    let demo = || provisioned(&world, automatic("demo", "force").with_label("env", "prod"));

    for _ in 0..2 {
        let demo = demo();
        demo.delete();
        demo.wait_gone();
    }
    let last = demo();
    assert_eq!(held(&[]), 2);
    assert!(
        !world
            .runwarden(&["explain", "demo", "--all"])
            .success()
            .contains("delete:")
    );

    add_account(&world, "reader", "--verb=get,list --resource=configmaps");
    let file = kubeconfig_file(&world, "reader");
    let tenant = |line: &str| {
        let mut command = world.runwarden_command();
        runwarden_tests::tools::run(command.env("KUBECONFIG", &file).args(line.split(' ')))
    };
    let replay = "policy replay builtin:standard --cluster -v";
    eventually("the role has taken effect", || {
        tenant(replay).code == Some(0)
    });
    assert_eq!(
        tenant(replay)
            .stdout
            .matches("was  standard: force-delete")
            .count(),
        2
    );
    let others = tenant(&format!(
        "{replay} --policy-namespace {}",
        world.platform.name()
    ));
    assert_says(&exits(2, others), "forbidden");
    assert_says(
        &exits(0, tenant("policy status")),
        "warning: what the policies bind to is unknown",
    );

    world.tenant.itself().delete();
    last.wait_gone();
    world.tenant.itself().wait_gone();
    assert_eq!((kept(), held(&[])), (3, 3));

    world.operator.terminate();
    let _restarted = world.add_operator(&["--decision-retention=1s"]);
    eventually("they have expired", || kept() == 0);
}
