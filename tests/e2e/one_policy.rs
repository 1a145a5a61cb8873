//! One wasm retry policy, with one configuration, steers the same deletion on every executor.

use std::fs;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{PULUMI, require};

use crate::common::*;
use crate::pulumi;
use crate::stack_common::{goes, job_by_job, run_is, stack, with_node};

const MODULE: &str = r#"
resource "terraform_data" "x" {
  provisioner "local-exec" { command = "touch /cloud/x" }
  provisioner "local-exec" {
    when    = destroy
    command = "cd /cloud; if [ -e x.fail ]; then cat x.fail; rm x.fail; exit 1; fi; rm x"
  }
}"#;

#[derive(Clone, Copy, PartialEq)]
enum On {
    Hcp,
    OpenTofu,
    Pulumi,
}

variants! {
    on_hcp: a_denied_destroy_is_held_and_a_throttled_one_is_retried(On::Hcp);
    on_opentofu: a_denied_destroy_is_held_and_a_throttled_one_is_retried(On::OpenTofu);
    #[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
    on_pulumi: a_denied_destroy_is_held_and_a_throttled_one_is_retried(On::Pulumi);
}

fn a_denied_destroy_is_held_and_a_throttled_one_is_retried(on: On) -> Result<()> {
    if on == On::Pulumi {
        require(&PULUMI);
    }
    let world = with_node(World::builder());
    let policy = Policy::rust("patient", PATIENT_RETRY).steps(&["retry"]);
    world.apply(policy.settings(json!({"limit": 3, "delay": "1s"})));
    let demo = on.provision(&world);

    on.fail_next_run(&world, "AccessDenied: not authorized")?;
    demo.delete();
    job_by_job(&world, "the destroy is held", || {
        demo.get()
            .message("Stalled")
            .contains("only throttling is retried")
            .then_some(())
    });
    assert!(on.has_resources(&world));

    on.fail_next_run(&world, "ThrottlingException: Rate exceeded")?;
    request_run(&demo, "again");
    goes(&world, &demo);
    assert!(!on.has_resources(&world));
    assert_says(
        &world.operator.log(),
        r#"policy="patient" answer=retry after 1s (throttled)"#,
    );
    Ok(())
}

impl On {
    fn provision(self, world: &World) -> Object {
        let manifest = match self {
            Self::Hcp => {
                return provisioned(world, automatic("demo", "destroy").with_policies("patient"));
            }
            Self::Pulumi => pulumi::stack("demo", pulumi::PROGRAM),
            Self::OpenTofu => {
                stack("demo").with_spec(json!({"source": {"inline": {"main.tf": MODULE}}}))
            }
        };
        let demo = world.apply(manifest.with_policies("patient"));
        run_is(world, 1, "succeeded");
        demo
    }

    fn fail_next_run(self, world: &World, text: &str) -> Result<()> {
        match self {
            Self::Hcp => world.hcp.script(
                "demo",
                [Script::default().fail(Phase::Apply, text).leave(3)],
            ),
            _ => fs::write(world.node().cloud().join("x.fail"), text)?,
        }
        Ok(())
    }

    fn has_resources(self, world: &World) -> bool {
        let erased = || world.hcp.erased().pop().map(|(workspace, _)| workspace);
        match self {
            Self::Hcp => {
                world
                    .hcp
                    .workspace("demo")
                    .or_else(erased)
                    .unwrap()
                    .resources
                    > 0
            }
            _ => world.node().cloud().join("x").exists(),
        }
    }
}
