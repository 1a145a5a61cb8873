//! Runs the tools of `spec.reports` on a plan.
//!
//! A tool gets the masked plan, so that it can neither quote a secret from it nor send one to its
//! maker. The plan is saved before any tool runs, so no tool changes what is applied.

use std::collections::BTreeMap;
use std::path::Path;

use runwarden_sdk::Report;
use serde_json::Value;

use super::engine::Console;
use super::engine::process::Program;
use super::folder;
use crate::api::stack::ReportTool;
use crate::lifecycle::details::redact_json;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{MaskedPlan, Redactor, Unavailable};
use crate::size::Size;

/// The variable that holds the path of the plan.
const PLAN_JSON: &str = "PLAN_JSON";
const PLAN_FILE: &str = "masked-plan.json";
const MAX_REPORT: Size = Size::mib(4);
/// How many characters of a failure reach policies. The Job's log has the rest.
const MAX_ERROR: usize = 300;

/// Where the tools run, and on what.
pub struct Tools<'a> {
    /// The Stack's folder.
    pub directory: &'a Path,
    pub scratch: &'a Path,
    pub console: &'a Console,
    pub plan: &'a Result<MaskedPlan, Unavailable>,
    /// Every value that is known to be secret, or that the plan marks.
    pub secrets: &'a Redactor,
}

impl Tools<'_> {
    /// Runs each tool in turn. One that fails has a failed report, and stops nothing.
    pub async fn run(&self, tools: &[ReportTool]) -> BTreeMap<String, Report> {
        let mut reports = BTreeMap::new();
        for tool in tools {
            let name = &tool.name;
            self.console.log(&format!("Making the report {name}."));
            let result = self.output(tool).await.map_err(|why| {
                let why = printable(&self.secrets.redact(&why), MAX_ERROR);
                self.console
                    .log(&format!("The report {name} failed: {why}"));
                why
            });
            reports.insert(name.clone(), result.map_or_else(Report::failed, Report::ok));
        }
        reports
    }

    async fn output(&self, tool: &ReportTool) -> Result<Value, String> {
        let plan = self.plan.as_ref().map_err(ToString::to_string)?;
        let file = self.scratch.join(PLAN_FILE);
        folder::write_file(self.scratch, PLAN_FILE, plan.json().get())
            .map_err(|error| error.to_string())?;
        let (name, arguments) = tool.command.split_first().ok_or("its command is empty")?;
        let mut program = Program::new(name, self.directory, self.scratch, self.console)
            .map_err(|error| error.to_string())?;
        program.set(PLAN_JSON, &file);
        let (reference, path) = (format!("$({PLAN_JSON})"), file.to_string_lossy());
        let call = program.call(&[]).captured_up_to(MAX_REPORT);
        let call = call.args(arguments.iter().map(|it| it.replace(&reference, &path)));
        let finished = call.within(tool.time_limit().into()).finish().await;
        let finished = finished.map_err(|error| error.to_string())?;

        match finished.status.code() {
            Some(code) if tool.succeeds_with(code) => {}
            Some(code) if parse(&finished.captured).is_ok() => {
                return Err(format!(
                    "{name} exited with {code}; if that is how it reports findings, add {code} to exitCodes"
                ));
            }
            _ => {
                let last = finished.stderr.trim_end().lines().next_back();
                let last = last.map(|line| format!(": {line}")).unwrap_or_default();
                return Err(format!("{name} ended with {}{last}", finished.status));
            }
        }
        let mut data = parse(&finished.captured).map_err(|why| format!("{name} {why}"))?;
        redact_json(&mut data, self.secrets);
        Ok(data)
    }
}

/// A parser's message may quote a secret, so only its position is kept.
fn parse(output: &[u8]) -> Result<Value, String> {
    serde_json::from_slice(output).map_err(|error| match error.is_eof() {
        true => "printed no whole JSON document; have it print one to standard output".into(),
        false => format!(
            "printed something other than one JSON document, at line {}, column {}",
            error.line(),
            error.column()
        ),
    })
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::{Change, ChangeAction, Configuration};
    use serde_json::json;

    use super::*;

    async fn report(tool: Value) -> Report {
        let scratch = tempfile::tempdir().unwrap();
        let env = [("PATH", "/usr/bin:/bin"), ("TOKEN", "canary-4711")];
        let console = Console::new(env, std::io::sink());
        console.guard(["canary-4711"]);
        let change = Change::new(ChangeAction::Create, "aws_vpc.main", "aws_vpc");
        let tools = Tools {
            directory: scratch.path(),
            scratch: scratch.path(),
            console: &console,
            plan: &Ok(MaskedPlan::from_changes(
                &[change],
                Configuration::default(),
            )),
            secrets: &console.secrets_of_plan(),
        };
        let mut tool = tool;
        tool["name"] = "scan".into();
        let mut reports = tools.run(&[serde_json::from_value(tool).unwrap()]).await;
        assert!(!console.tail().contains("canary"));
        reports.remove("scan").unwrap()
    }

    fn script(text: &str) -> Value {
        json!({"command": ["sh", "-c", text]})
    }

    #[tokio::test]
    async fn a_tool_finds_the_plan_by_argument_or_by_variable() {
        let by_argument = json!({"command": ["cat", "$(PLAN_JSON)"]});
        for tool in [by_argument, script("cat \"$PLAN_JSON\"")] {
            let data = report(tool).await.data.unwrap();
            assert_eq!(data["resource_changes"][0]["address"], "aws_vpc.main");
        }
    }

    #[tokio::test]
    async fn findings_may_come_with_an_exit_code_and_never_with_a_secret() {
        let mut tool = script(r#"echo "{\"high\": 1, \"line\": \"key = $TOKEN\"}"; exit 1"#);
        tool["exitCodes"] = json!([0, 1]);
        let expected = json!({"high": 1, "line": "key = [redacted]"});
        assert_eq!(report(tool).await, Report::ok(expected));
    }

    #[tokio::test]
    async fn a_secret_in_a_key_hides_none_of_the_findings_beside_it() {
        let tool = script(r#"echo "{\"db.$TOKEN\": 1, \"vpc.main\": 2}""#);
        let expected = json!({"[redacted] 0": 1, "vpc.main": 2});
        assert_eq!(report(tool).await, Report::ok(expected));
    }

    #[tokio::test]
    async fn a_tool_that_gives_no_result_has_a_failed_report_that_says_why() {
        let endless =
            json!({"command": ["sh", "-c", "echo {}; tail -f /dev/null"], "timeout": "1s"});
        for (tool, why) in [
            (json!({"command": ["scanner"]}), "not on the PATH"),
            (script("true"), "no whole JSON document"),
            (script("echo $TOKEN"), "line 1, column 1"),
            (script("echo {} {}"), "other than one JSON document"),
            (script("echo {}; exit 1"), "add 1 to exitCodes"),
            (script("echo bad $TOKEN >&2; exit 2"), "2: bad [redacted]"),
            (script("echo {}; kill -9 $$"), "SIGKILL"),
            (script("cat /dev/zero"), "more than 4 MiB"),
            (endless, "did not end within 1s"),
        ] {
            let report = report(tool).await;
            assert_eq!(report.data, None);
            let error = report.error.unwrap();
            assert!(error.contains(why), "{error}");
        }
    }
}
