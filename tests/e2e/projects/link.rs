//! Which project is an object's: lost replies, adoption, restores, copies and 404s.

use runwarden_tests::hcp::{Hcp, TOKEN};
use runwarden_tests::prelude::*;

use super::{CREATE, id_of, levels, soft, watchful};
use crate::common::{ACKNOWLEDGE, ADOPT, assert_says, ready, set_token};

const LINK: &str = "runwarden.io/project";

#[test]
fn a_create_with_no_reply_is_never_duplicated_even_across_a_crash_and_a_rename() -> Result<()> {
    let world = World::start();
    let create = world.hcp.inject(Fault::on("POST", CREATE).gate_before());
    let demo = world.apply(project("demo"));
    create.arrived()?;
    assert_eq!(demo.get().text("/status/creating/name"), "demo");
    world.operator.kill();
    demo.patch_spec(json!({"name": "renamed"}));

    world.operator.restart();
    demo.wait_reason("BackendBusy");
    create.release();

    demo.wait_ready();
    assert_eq!(Vec::from_iter(world.hcp.projects().keys()), ["renamed"]);
    assert_eq!(world.hcp.count("POST", CREATE), 1);
    Ok(())
}

#[test]
fn a_create_that_never_arrived_is_sent_again_after_its_deadline() {
    let world = watchful().flag("--request-deadline=2s").start();
    world.hcp.inject(Fault::on("POST", CREATE).status(502));

    ready(&world, project("demo"));

    let writes = world.hcp.writes();
    assert_eq!(writes.len(), 2);
    assert!(writes[1].at.duration_since(writes[0].at).as_millis() > 1000);
}

#[test]
fn someone_elses_project_is_adopted_only_by_id_and_with_consent_to_removals() -> Result<()> {
    let world = World::start();
    let (id, team) = (world.hcp.add_project("Demo"), world.hcp.add_team("guests"));
    world.hcp.grant_project(&id, &team, "read")?;

    let demo = world.apply(soft("demo"));
    assert_says(&demo.wait_stalled("NameTaken").message("Stalled"), &id);
    demo.annotate(ADOPT, "prj-missing");
    demo.wait_stalled("AdoptionRefused");
    demo.annotate(ADOPT, id.as_str());
    let pending = demo.wait_stalled("AdoptionPending");
    assert_says(&pending.message("Stalled"), &team);
    assert_eq!(world.hcp.traffic().writes, 0);

    demo.annotate(ACKNOWLEDGE, pending.text("/status/consent"));
    demo.wait_ready();
    assert_eq!(world.hcp.projects()["demo"].id, id);
    assert_eq!(levels(&world, &id), [""; 0]);
    Ok(())
}

#[test]
fn adoption_needs_consent_when_the_projects_access_cannot_be_read() -> Result<()> {
    let world = World::start();
    let (id, team) = (world.hcp.add_project("demo"), world.hcp.add_team("guests"));
    world.hcp.grant_project(&id, &team, "read")?;
    world.hcp.set_entitlement("teams", false);

    let demo = world.apply(project("demo").with_annotation(ADOPT, &id));

    let pending = demo.wait_stalled("AdoptionPending");
    demo.annotate(ACKNOWLEDGE, pending.text("/status/consent"));
    demo.wait_ready();
    Ok(())
}

#[test]
fn a_restored_object_finds_its_project_and_a_copy_touches_nothing() {
    let world = World::start();
    let id = world.hcp.add_project("demo");
    let demo = ready(&world, project("demo").with_annotation(ADOPT, &id));
    let backup = project("demo").with_annotation(LINK, demo.get().annotation(LINK));
    let named = |name: &str| {
        let manifest = backup.clone().with(json!({"metadata": {"name": name}}));
        manifest.with_spec(json!({"deletionPolicy": "soft"}))
    };
    demo.delete();
    demo.wait_gone();

    // Neither a marker nor `adopt` leads to this project, so the annotation must.
    assert_eq!(id_of(&ready(&world, backup.clone())), id);
    let copies = [
        named("copy"),
        named("adopting").with_annotation(ADOPT, &id),
        named("patched"),
    ]
    .map(|manifest| world.apply(manifest));
    copies[2].patch_status(json!({"id": id}));
    copies[2].annotate(LINK, None);
    for copy in &copies {
        let seen = copy.wait_stalled("AlreadyOwned");
        assert_says(&seen.message("Stalled"), "/demo already manages");
    }

    demo.delete();
    copies[2].wait_ready();
    copies[2].patch_spec(json!({"deletionPolicy": "retain"}));
    copies[2].delete();
    for copy in &copies[..2] {
        copy.wait_for("is still a copy once no object has the project", |seen| {
            seen.message("Stalled").contains("is a copy of")
        });
        copy.delete();
        copy.wait_gone();
    }
    assert_eq!(world.hcp.traffic().writes, 0);
}

#[test]
fn an_object_that_is_applied_anew_finds_the_project_that_was_created_for_it() {
    let world = World::start();
    let demo = ready(&world, project("demo"));
    let id = id_of(&demo);
    demo.delete();
    demo.wait_gone();

    assert_eq!(id_of(&ready(&world, project("demo"))), id);
}

#[test]
fn a_404_is_absence_only_with_evidence() -> Result<()> {
    let world = watchful().start();
    let demo = ready(&world, soft("demo"));
    let id = id_of(&demo);
    let outsider = world.hcp.team_token(&world.hcp.add_team("outsiders"));

    set_token(&world, &outsider);
    demo.wait_stalled("NotFound");
    assert_eq!(id_of(&demo), id);

    set_token(&world, TOKEN);
    demo.wait_ready();
    world.hcp.delete_project(&id)?;
    demo.wait_event("ProjectLost");
    demo.wait_for("has a new project", |seen| {
        seen.is("Ready") && !["", &id].contains(&seen.text("/status/id"))
    });
    assert_eq!(world.hcp.count("POST", CREATE), 2);

    set_token(&world, &outsider);
    demo.delete();
    demo.wait_stalled("NotFound");
    demo.annotate(ACKNOWLEDGE, id_of(&demo).as_str());
    demo.wait_gone();
    Ok(())
}

#[test]
fn another_organization_or_server_stalls_the_object() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, soft("demo"));
    set_token(&world, &world.hcp.add_organization("other"));
    world.hcp.clear_requests();

    demo.patch_spec(json!({"organization": "other"}));
    demo.wait_stalled("LocationChanged");
    assert_eq!(world.hcp.traffic().writes, 0);

    world.operator.kill();
    demo.patch_spec(json!({"organization": "acme"}));
    demo.delete();
    let other = Hcp::start()?;
    let address = format!("--tfe-address={}", other.address());
    let _misdirected = world.add_operator(&[&address, "--leader-elect=false"]);
    demo.wait_stalled("LocationChanged");
    assert!(other.requests().is_empty());
    Ok(())
}
