//! A scenario's Stack, whose runs are real OpenTofu's.

use anyhow::{bail, ensure};
use runwarden_tests::prelude::*;
use serde_json::Value;

use super::{Backend, NAME};
use crate::stack_common::{history_in, stack, state_of};

/// Three resources, as in the simulator. A change of `size` updates one of them.
const MODULE: &str = r#"variable "size" { default = "0" }
resource "terraform_data" "r0" {
  input = var.size
  provisioner "local-exec" { command = "sh /cloud/act" }
  provisioner "local-exec" {
    when    = destroy
    command = "sh /cloud/act"
  }
}
resource "terraform_data" "r1" {}
resource "terraform_data" "r2" {}
"#;

/// Fails the nth creation or destruction of `r0` with the text in `error-n`.
const ACT: &str = r#"cd /cloud
echo >> acts
error=error-$(wc -l < acts)
if [ -e "$error" ]; then cat "$error" >&2; exit 1; fi
"#;

pub struct Stack<'a>(pub &'a World);

impl Backend for Stack<'_> {
    fn create(&self, fields: Value, scenario: &Json) -> Result<Object> {
        ensure!(
            scenario["given"]["resources"].is_null(),
            "a Stack begins empty here"
        );
        let cloud = self.0.node().cloud();
        std::fs::write(cloud.join("act"), ACT)?;
        for (outcome, number) in scenario.items("/outcomes").iter().zip(1..) {
            for (key, value) in outcome.as_object().into_iter().flatten() {
                match (key.as_str(), value.as_str()) {
                    ("error", Some(text)) => {
                        std::fs::write(cloud.join(format!("error-{number}")), text)?
                    }
                    // These say what the engine does by itself.
                    ("leave" | "plan", _) => {}
                    _ => bail!("the outcome `{key}` cannot be scripted for a Stack here"),
                }
            }
        }
        let source = json!({"source": {"inline": {"main.tf": MODULE}}});
        Ok(self.0.apply(stack(NAME).with_spec(source).with(fields)))
    }

    fn perform(&self, object: &Object, name: &str, value: &Value, token: &str) -> Result<()> {
        match (name, value.as_str()) {
            ("change", Some("variable/size")) => {
                object.patch_spec(json!({"variables": [{"name": "size", "value": token}]}));
            }
            ("lock", Some("user")) => {
                self.set_lock(
                    json!({"ID": "theirs", "Who": "ada@laptop", "Created": "2027-01-04T12:00:00Z"}),
                );
            }
            ("unlock", _) => self.set_lock(Value::Null),
            _ => bail!("the event `{name}` cannot be performed on a Stack here"),
        }
        Ok(())
    }

    fn waiting_run(&self, _: &Object) -> String {
        let waits = |run: &Json| run.text("/status/phase") == "awaiting-confirmation";
        let run = eventually("a plan waits", || self.runs().into_iter().find(waits));
        run.name().to_owned()
    }

    /// A Run keeps no history, so the phase must be one that lasts.
    fn has_reached(&self, _: &Object, number: usize, phase: Option<&str>) -> bool {
        let run = self.runs().into_iter().nth(number - 1);
        run.is_some_and(|run| phase.is_none_or(|phase| run.text("/status/phase") == phase))
    }

    fn end(&self, object: &Object) -> Result<Value> {
        let kept = state_of(self.0, NAME).find()?;
        let mut end = json!({"state": if kept.is_some() { "kept" } else { "deleted" }});
        // The Runs go with their Stack. The decisions about them are still compared.
        if let Some(stack) = object.find()? {
            let describe = |run: &Json| {
                let ours = !run.annotation("runwarden.io/nonce").is_empty();
                json!({
                    "operation": run["spec"]["operation"],
                    "planOnly": run["spec"]["planOnly"] == true,
                    "startedBy": if ours { "operator" } else { "person" },
                    "phase": run["status"]["phase"],
                })
            };
            end["runs"] = self.runs().iter().map(describe).collect();
            end["resources"] = stack["status"]["state"]["resources"].clone();
            end["locked"] = kept
                .is_some_and(|it| history_in(&it)["lock"].is_object())
                .into();
        }
        Ok(end)
    }
}

impl Stack<'_> {
    /// Oldest first.
    fn runs(&self) -> Vec<Json> {
        let mut runs = self.0.tenant.list("Run");
        runs.sort_by_key(|run| run["status"]["number"].as_u64().unwrap_or(u64::MAX));
        runs
    }

    fn set_lock(&self, lock: Value) {
        let state = state_of(self.0, NAME);
        let history = history_in(&state.get()).with(json!({"lock": lock}));
        state.patch(json!({"stringData": {"history": history.0.to_string()}}));
    }
}
