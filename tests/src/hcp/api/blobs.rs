//! Blob storage: logs, JSON plans and state files, on a port of its own and without tokens.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::document::{Outcome, Refusal, Reply, found, permit};
use super::runs::phase_status;
use crate::hcp::model::{Configuration, Phase, Run, World};

/// A link that expires as HCP's do.
pub fn url(world: &World, kind: &str, id: &str) -> String {
    let life = if kind.ends_with("plan") {
        Duration::from_mins(1)
    } else {
        Duration::from_hours(25)
    };
    format!(
        "{}/v1/object/{kind}/{id}/{}",
        world.blob_address,
        (world.now + life).as_second()
    )
}

pub fn route(world: &World, path: &str, query: &BTreeMap<String, String>) -> Outcome {
    let path: Vec<_> = path.split('/').collect();
    let ["", "v1", "object", kind, id, expiry] = path[..] else {
        return Err(Refusal::bare(404));
    };
    permit(
        expiry
            .parse()
            .is_ok_and(|expiry: i64| expiry >= world.now.as_second()),
    )?;
    let run = || found(world.runs.get(id));
    let document = match kind {
        "plan-log" => return Ok(window(&log(world, run()?, Phase::Plan), query)),
        "apply-log" => return Ok(window(&log(world, run()?, Phase::Apply), query)),
        "plan" => plan(run()?),
        "redacted-plan" => {
            let changes = plan(run()?)["resource_changes"].take();
            json!({"plan_format_version": "1.2", "resource_changes": changes, "provider_schemas": {}})
        }
        "errored-state" => state_file(found(run()?.errored_state.as_ref())?),
        "state" => state_file(&found(world.states.get(id))?.content),
        _ => return Err(Refusal::bare(404)),
    };
    Ok(Reply::bytes(
        200,
        "application/json",
        document.to_string().into(),
    ))
}

/// `aws_vpc` and `main`, for `module.net.aws_vpc.main`.
pub fn type_and_name(address: &str) -> (&str, &str) {
    let mut parts = address.rsplit('.');
    let name = parts.next().unwrap_or_default();
    (parts.next().unwrap_or_default(), name)
}

fn window(log: &str, query: &BTreeMap<String, String>) -> Reply {
    let number = |name: &str| query.get(name)?.parse::<usize>().ok();
    let bytes = log
        .bytes()
        .skip(number("offset").unwrap_or(0))
        .take(number("limit").unwrap_or(usize::MAX));
    Reply::bytes(200, "text/plain", bytes.collect())
}

fn log(world: &World, run: &Run, phase: Phase) -> String {
    let status = phase_status(run, phase);
    if matches!(status, "pending" | "queued" | "unreachable") {
        return String::new();
    }
    let settings = &world.workspaces[&run.workspace].settings;
    let structured = settings["structured-run-output-enabled"] == true;
    let info = |message: String| match structured {
        true => format!(
            "{}\n",
            json!({"@level": "info", "@message": message, "@module": "terraform.ui"})
        ),
        false => format!("\x1b[0m\x1b[1m{message}\x1b[0m\n"),
    };
    let version = settings["terraform-version"].as_str().unwrap_or_default();
    let mut log = format!("\x02Terraform v{version}\non linux_amd64\n");
    for change in &run.changes {
        log += &info(format!(
            "{}: {}",
            change.address,
            change.action.steps().join(", ")
        ));
    }
    for warning in run.script.warnings.iter().filter(|_| phase == Phase::Plan) {
        log += &diagnostic("Warning", warning, structured);
    }
    if let Some(error) = run.error_in(phase).filter(|_| status == "errored") {
        log.extend(
            (error.split("\n\nError: ")).map(|error| diagnostic("Error", error, structured)),
        );
    }
    if status != "running" {
        log.push('\x03');
    }
    log
}

/// The text's first line is the summary, and the rest is the detail.
fn diagnostic(severity: &str, text: &str, structured: bool) -> String {
    let (summary, detail) = text.split_once('\n').unwrap_or((text, ""));
    if structured {
        let line = json!({
            "@level": if severity == "Error" { "error" } else { "warn" },
            "@message": format!("{severity}: {summary}"),
            "@module": "terraform.ui",
            "type": "diagnostic",
            "diagnostic": {"severity": severity.to_lowercase(), "summary": summary, "detail": detail},
        });
        return format!("{line}\n");
    }
    let bar = "\x1b[31m│\x1b[0m ";
    let detail: String = (detail.lines().flat_map(wrap))
        .map(|line| format!("{bar}{line}\n"))
        .collect();
    format!(
        "\x1b[31m╷\x1b[0m\n{bar}\x1b[1m\x1b[31m{severity}: \x1b[0m\x1b[1m{summary}\x1b[0m\n{bar}\n{detail}\x1b[31m╵\x1b[0m\n"
    )
}

/// Breaks a line at spaces, as Terraform does when it has no terminal.
fn wrap(line: &str) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in line.split(' ') {
        match lines.last_mut() {
            Some(last) if last.len() + word.len() < 76 => *last += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn plan(run: &Run) -> Value {
    let changes = run.changes.iter().map(|change| {
        let (kind, name) = type_and_name(&change.address);
        json!({
            "address": change.address, "mode": "managed", "type": kind, "name": name,
            "change": {
                "actions": change.action.steps(), "before": change.before, "after": change.after,
                "after_unknown": {}, "before_sensitive": false, "after_sensitive": false,
            },
        })
    });
    // The plan is unredacted: it holds even sensitive variables in the clear.
    let variables = run.variables.iter().filter_map(|(key, value)| {
        Some((key.strip_prefix("terraform/")?, json!({"value": value})))
    });
    let mut plan = json!({"format_version": "1.2", "variables": variables.collect::<Value>(), "errored": false});
    if !run.changes.is_empty() {
        plan["resource_changes"] = changes.collect();
    }
    for (name, value) in &run.script.plan_fields {
        plan[name] = value.clone();
    }
    plan
}

fn state_file(content: &Configuration) -> Value {
    let resources = content.addresses.iter().map(|address| {
        let (kind, name) = type_and_name(address);
        let mode = if address.starts_with("data.") {
            "data"
        } else {
            "managed"
        };
        json!({"mode": mode, "type": kind, "name": name, "instances": [{"attributes": {}}]})
    });
    json!({"version": 4, "resources": resources.collect::<Value>()})
}
