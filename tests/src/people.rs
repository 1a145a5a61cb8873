//! People with names, groups and only the rights that a test gives them.

use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use crate::chart::RELEASE;
use crate::tools::{Output, run, run_with_input};
use crate::{Json, World, eventually};

/// The API server takes their requests as theirs, because their kubeconfig impersonates them.
pub struct Person<'a> {
    world: &'a World,
    kubeconfig: PathBuf,
}

impl<'a> Person<'a> {
    /// Someone who has one of the chart's roles, such as `approver`, in the tenant's namespace.
    pub fn new(world: &'a World, name: &str, groups: &[&str], role: &str) -> Self {
        let rbac = "rbac.authorization.k8s.io";
        world.apply(json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "RoleBinding",
            "metadata": {"name": format!("{name}-{role}")},
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": format!("{RELEASE}-{role}")},
            "subjects": [{"apiGroup": rbac, "kind": "User", "name": name}],
        }));
        let admin = world.cluster.admin_kubeconfig(world.tenant.name());
        let mut config: serde_json::Value =
            serde_json::from_str(&admin).expect("a kubeconfig in JSON");
        let user = &mut config["users"][0]["user"];
        (user["as"], user["as-groups"]) = (name.into(), groups.into());
        let kubeconfig = world.dir().join(format!("{name}.kubeconfig"));
        std::fs::write(&kubeconfig, config.to_string()).expect("write a kubeconfig");
        let person = Self { world, kubeconfig };
        eventually(&format!("{name} has the role"), || {
            run(person
                .kubectl_command()
                .args(["auth", "can-i", "list", "configmaps"]))
            .code
                == Some(0)
        });
        person
    }

    /// Runs `runwarden` as this person.
    #[track_caller]
    pub fn runwarden(&self, args: &[&str]) -> Output {
        run(self.runwarden_command().args(args))
    }

    /// The command behind [`Self::runwarden`], to add to.
    pub fn runwarden_command(&self) -> Command {
        let mut command = self.world.runwarden_command();
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// Runs `kubectl` as this person.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.kubectl_command().args(args))
    }

    /// Runs `kubectl create` as this person.
    #[track_caller]
    pub fn create(&self, manifest: &Json) -> Output {
        run_with_input(
            self.kubectl_command().args(["create", "-f", "-"]),
            &manifest.0.to_string(),
        )
    }

    fn kubectl_command(&self) -> Command {
        let mut command = self.world.cluster.kubectl();
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }
}

/// Waits until an Approval that is made now counts. It needs a private control plane.
#[track_caller]
pub fn wait_until_approvals_count(world: &World) {
    let name = admission_policy(world);
    eventually(
        "the operator has seen the admission policy in force",
        || {
            let binding = world
                .cluster
                .object("ValidatingAdmissionPolicyBinding", &name)
                .get();
            let proof = world.platform.object("ConfigMap", &name).find().ok()??;
            let since: jiff::Timestamp = proof.text("/metadata/creationTimestamp").parse().ok()?;
            let is_current = proof
                .text("/data/versions")
                .contains(binding.text("/metadata/uid"));
            (is_current && jiff::Timestamp::now().as_second() > since.as_second()).then_some(())
        },
    );
}

/// The name of the ValidatingAdmissionPolicy for Approvals, and of its binding.
pub fn admission_policy(world: &World) -> String {
    format!("{RELEASE}-approvals.{}", world.platform.name())
}
