//! The tools that a Stack runs after each plan, whose output policies can read.

use runwarden_sdk::time::{Duration, minutes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DEFAULT_TIMEOUT: Duration = minutes(5);

/// A tool that reads the plan and prints JSON, such as a scanner or a cost estimator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReportTool {
    /// The report's name, by which policies find it.
    #[schemars(length(max = 63), pattern(r"^[a-z]([a-z0-9_-]*[a-z0-9])?$"))]
    pub name: String,
    /// The program and its arguments. It runs in the Stack's folder with no shell, and $(PLAN_JSON) stands for the path of the plan.
    #[schemars(length(min = 1, max = 100))]
    pub command: Vec<String>,
    /// The exit codes with which the tool has done its work. The default is 0 alone. Many scanners exit with 1 when they find something.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub exit_codes: Vec<i32>,
    /// How long the tool may take, such as 90s. The default is 5m.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<String>,
}

impl ReportTool {
    /// How long the tool may take.
    pub fn time_limit(&self) -> Duration {
        let given = self.timeout.as_ref().and_then(|text| text.parse().ok());
        given.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// Whether the tool has done its work if it exits with this code.
    pub fn succeeds_with(&self, code: i32) -> bool {
        self.exit_codes.contains(&code) || self.exit_codes.is_empty() && code == 0
    }
}
