//! Open Policy Agent, timed by its own `opa bench`: in its process, with the query prepared once.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use runwarden_tests::tools::{isolated, repo_path, run, run_with_input};
use serde_json::Value;

pub const VARIABLE: &str = "RUNWARDEN_OPA";

/// `opa bench` parses its input before the clock starts. So the input is one string, and the query
/// goes from text to text, as a module does.
const QUERY: &str = "json.marshal(data.patient_retry.answer(json.unmarshal(input)))";

pub struct Opa {
    path: OsString,
    pub version: String,
}

impl Opa {
    pub fn find() -> Result<Option<Self>> {
        let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) else {
            return Ok(None);
        };
        // Only `opa run` and `opa version --check` look for updates.
        let about = run(isolated(&path).arg("version")).success();
        let version = about
            .lines()
            .find_map(|line| line.strip_prefix("Version: "));
        let version = version.with_context(|| format!("{VARIABLE} is not an `opa` binary"))?;
        let version = version.to_owned();
        Ok(Some(Self { path, version }))
    }

    pub fn answer(&self, json: &str) -> Result<Vec<u8>> {
        let result = self.query(&["eval"], json)?;
        let answer = result["result"][0]["expressions"][0]["value"].as_str();
        Ok(answer.context("OPA gave no answer")?.into())
    }

    /// The fastest and the median of about a second's evaluations, by OPA's own timer.
    pub fn time(&self, json: &str) -> Result<(Duration, Duration)> {
        let result = self.query(&["bench", "--benchmem=false"], json)?;
        let time = |which: &str| {
            let key = format!("histogram_timer_rego_query_eval_ns_{which}");
            let nanoseconds = result["Extra"][key].as_f64();
            let time = nanoseconds.map(|count| Duration::from_nanos(count as u64));
            time.context("OPA reported no time")
        };
        Ok((time("min")?, time("median")?))
    }

    fn query(&self, command: &[&str], json: &str) -> Result<Value> {
        let mut opa = isolated(&self.path);
        opa.args(command);
        opa.args([QUERY, "--format=json", "--stdin-input", "--data"]);
        opa.arg(repo_path("host/benches/policies/patient_retry.rego"));
        let output = run_with_input(&mut opa, &Value::from(json).to_string());
        Ok(serde_json::from_str(&output.success())?)
    }
}
