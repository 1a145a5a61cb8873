//! Open Policy Agent, timed by its own `opa bench`: in its process, with the query prepared once.

use std::time::Duration;

use anyhow::{Context, Result};
use runwarden_tests::tools::{repo_path, run, run_with_input, tool};
use serde_json::Value;

/// One rule of a Rego file in this folder.
pub struct Opa {
    file: &'static str,
    rule: &'static str,
}

/// The fastest and the median of about a second's evaluations, by OPA's own timer.
#[derive(Clone, Copy)]
pub struct Times {
    pub best: Duration,
    pub median: Duration,
}

impl Opa {
    pub fn new(file: &'static str, rule: &'static str) -> Self {
        Self { file, rule }
    }

    pub fn version() -> Result<String> {
        // Only `opa run` and `opa version --check` look for updates.
        let about = run(tool("opa").arg("version")).success();
        let version = about.lines().find_map(|it| it.strip_prefix("Version: "));
        Ok(version.context("`opa` gave no version")?.to_owned())
    }

    pub fn answer(&self, json: &str) -> Result<Value> {
        let mut result = self.query(&["eval", self.rule], json)?;
        Ok(result["result"][0]["expressions"][0]["value"].take())
    }

    /// From JSON text to JSON text, as a policy is asked. `opa bench` parses its input before the
    /// clock starts, so the input is one string.
    pub fn time(&self, json: &str) -> Result<Times> {
        let rule = self.rule;
        let query =
            format!("facts := json.unmarshal(input); json.marshal({rule}) with input as facts");
        self.bench(&query, &Value::from(json).to_string())
    }

    /// The evaluation alone.
    pub fn time_without_parsing(&self, json: &str) -> Result<Times> {
        self.bench(self.rule, json)
    }

    fn bench(&self, query: &str, input: &str) -> Result<Times> {
        let result = self.query(&["bench", "--benchmem=false", query], input)?;
        let time = |which: &str| {
            let key = format!("histogram_timer_rego_query_eval_ns_{which}");
            let nanoseconds = result["Extra"][key].as_f64();
            let time = nanoseconds.map(|count| Duration::from_nanos(count as u64));
            time.context("OPA reported no time")
        };
        let (best, median) = (time("min")?, time("median")?);
        Ok(Times { best, median })
    }

    fn query(&self, command: &[&str], input: &str) -> Result<Value> {
        let mut opa = tool("opa");
        opa.args(command);
        opa.args(["--format=json", "--stdin-input", "--data"]);
        opa.arg(repo_path("host/benches/policies").join(self.file));
        Ok(serde_json::from_str(
            &run_with_input(&mut opa, input).success(),
        )?)
    }
}
