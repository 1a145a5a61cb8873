//! A Stack with the real AWS provider and an `s3` backend, against an emulator and with no route out.

use runwarden_tests::aws::Aws;
use runwarden_tests::confined;
use runwarden_tests::prelude::*;

use crate::common::assert_says;
use crate::rego::recipe;
use crate::stack_common::{goes, inline, run_is, stack, with_node};

const NETWORK: &str = r#"
resource "aws_vpc" "main" {
  cidr_block = "10.7.0.0/16"
  tags       = { Owner = "platform" }
}
output "id" { value = aws_vpc.main.id }
"#;

const OPEN_GROUP: &str = r#"
resource "aws_security_group" "web" {
  ingress {
    protocol    = "tcp"
    from_port   = 22
    to_port     = 22
    cidr_blocks = ["0.0.0.0/0"]
  }
}
"#;

fn on_aws(world: &World, aws: &Aws, code: &str) -> Json {
    let env = aws.env();
    let env = Vec::from_iter(env.iter().map(|(name, value)| (*name, &**value)));
    world.apply(secret("aws", &env));
    let manifest = stack("demo").with_spec(inline(&[("main.tf", code)]));
    manifest.with_spec(json!({
        "image": "opentofu-aws",
        "backend": {"hcl": Aws::backend("network.tfstate")},
        "envFrom": [{"secretRef": {"name": "aws"}}],
    }))
}

/// The recipe's offline test expects the same reason and the same finding.
#[test]
#[ignore = "needs the AWS provider: ./dev test aws -- --ignored"]
fn rego_from_a_config_map_stops_an_open_range() -> Result<()> {
    confined::test(|| {
        let (aws, world) = (Aws::start(), with_node(World::builder()));
        world.apply(recipe("no-open-ingress"));
        let demo = world.apply(on_aws(&world, &aws, OPEN_GROUP).with_policies("no-open-ingress"));

        let held = demo.wait_stalled("PolicyHold").message("Stalled");
        assert_says(&held, "a security group would be open to the world");
        eventually("the finding is shown", || {
            let story = world.runwarden(&["explain", "demo"]).stdout;
            story.contains("aws_security_group.web: it admits any address")
        });
        assert!(
            !aws.ec2("Action=DescribeSecurityGroups")
                .contains("Managed by")
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs the AWS provider: ./dev test aws -- --ignored"]
fn a_network_is_created_drifts_is_repaired_and_is_destroyed() -> Result<()> {
    confined::test(|| {
        let (aws, world) = (Aws::start(), with_node(World::builder()));
        let demo = world.apply(on_aws(&world, &aws, NETWORK));
        let networks = || aws.ec2("Action=DescribeVpcs");
        let state = || aws.s3("GET", "network.tfstate", "").unwrap();

        let created = run_is(&world, 1, "succeeded");
        assert_eq!(created.text("/status/changes"), "create 1");
        demo.wait_ready();
        let outputs = world.tenant.object("ConfigMap", "demo-outputs").get();
        let id = outputs.text("/data/id");
        assert!(id.starts_with("vpc-") && networks().contains(id) && state().contains(id));

        let tag = "Tag.1.Key=Owner&Tag.1.Value=nobody";
        aws.ec2(&format!("Action=CreateTags&ResourceId.1={id}&{tag}"));
        assert!(networks().contains("nobody"));
        demo.patch_spec(json!({"driftInterval": "1s", "applyMethod": "manual"}));
        let repair = run_is(&world, 2, "awaiting-confirmation");
        assert_eq!(repair.text("/status/changes"), "update 1");
        demo.wait_event("DriftFound");
        demo.patch_spec(json!({"driftInterval": null, "applyMethod": "auto"}));
        run_is(&world, 2, "succeeded");
        assert!(networks().contains("platform") && !networks().contains("nobody"));

        demo.delete();
        goes(&world, &demo);
        assert!(!networks().contains(id) && !state().contains(id));
        assert_eq!(aws.s3("GET", "network.tfstate.tflock", ""), None);
        Ok(())
    })
}
