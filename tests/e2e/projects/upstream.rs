//! Against HashiCorp's operator: its example Projects and its CRD.

use runwarden_tests::prelude::*;

use super::{id_of, levels};
use crate::common::ready;
use crate::upstream_common::{assert_superset_of_upstreams, examples_of, provide_token};

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn upstreams_example_projects_become_ready_unchanged() -> Result<()> {
    let examples = examples_of("Project")?;
    assert!(examples.len() >= 3, "only {} examples", examples.len());

    // They share their names, so each gets a world of its own.
    for example in examples {
        let world = World::start();
        provide_token(&world, &example);
        let mut wanted = Vec::new();
        for grant in example.items("/spec/teamAccess") {
            world.hcp.add_team(grant.text("/team/name"));
            wanted.push(format!(
                "{}={}",
                grant.text("/team/name"),
                grant.text("/access")
            ));
        }

        let id = id_of(&ready(&world, example.clone()));

        assert_eq!(world.hcp.projects()[example.text("/spec/name")].id, id);
        assert_eq!(levels(&world, &id), wanted);
    }
    Ok(())
}

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn the_crd_keeps_every_field_default_and_rule_of_upstreams() -> Result<()> {
    assert_superset_of_upstreams("projects")
}
