//! Makes a plan with the secret variables marked, and keeps what is derived from them out of it.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use runwarden_sdk::{Operation, Plan};
use serde_json::{Value, json};

use super::installed::{self, MODULES};
use super::marks::{self, Marks};
use super::stream::Stream;
use super::{LOCK_FILE, PLAN, SECRETS, Terraform, state, succeed};
use crate::lifecycle::redact::quoted;
use crate::lifecycle::{add_warnings, terraform_plan};
use crate::runner::engine::carried::Snapshot;
use crate::runner::engine::plan_files::PlanFiles;
use crate::runner::engine::process::Finished;
use crate::runner::engine::{Engine, Error, Planned, Request, configuration};
use crate::runner::folder;

pub async fn make(engine: &Terraform, request: &Request) -> Result<Option<Planned>, Error> {
    let Terraform {
        setup,
        console,
        root,
        ..
    } = engine;
    installed::check(root, &setup.folder, setup)?;
    for (folder, module) in &engine.modules {
        installed::check(module, folder, setup)?;
    }
    let before = Snapshot::take(setup)?;

    let secret = engine.secret_variables();
    let mut marks = Marks::of(secret.clone());
    let (finished, stream) = loop {
        engine
            .hides_keys
            .fetch_or(marks.variables != secret, Ordering::Relaxed);
        let (finished, stream) = attempt(engine, request, &marks).await?;
        match revised(engine, &marks, &stream.errors).await? {
            Some(revised) => marks = revised,
            None => break (finished, stream),
        }
    };
    // An instance key that is in neither the code nor a plain variable may come of an unmarked secret.
    let hide_keys = |addresses: &mut dyn Iterator<Item = &str>| -> Vec<String> {
        let keys = addresses.filter(|_| engine.hides_keys()).flat_map(quoted);
        let mut keys = BTreeSet::from_iter(keys.map(|(_, key)| key));
        keys.retain(|key| !engine.is_public(key));
        console.guard(&keys);
        keys.into_iter().collect()
    };
    let mut keys = hide_keys(&mut stream.addresses());
    engine.hide_interpolated(&stream.warnings);
    let warnings = stream.text(&stream.warnings);
    match finished.status.code() {
        Some(0) => {
            console.say(&warnings);
            return Ok(None);
        }
        Some(2) if engine.plan_file().exists() => {}
        _ => return Err(engine.failure(&finished, &stream)),
    }

    let json = show(engine, "-json").await?;
    let mut summary = terraform_plan::summarize(&mut json.as_slice())
        .map_err(|error| Error::unreadable("the plan", &error))?;
    let planned = state::planned(&json).map_err(|error| Error::unreadable("the plan", &error))?;
    keys.extend(hide_keys(&mut planned.addresses.iter().map(String::as_str)));
    let covers_all = request.targets.is_empty() && marks.variables == secret;
    engine
        .hides_keys
        .fetch_and(!(covers_all && keys.is_empty()), Ordering::Relaxed);
    console.hide(&planned.secrets);
    console.say(&warnings);
    let brief = |warning: &Value| {
        let [summary, detail] =
            ["summary", "detail"].map(|part| warning[part].as_str().unwrap_or_default());
        let first_paragraph = console
            .redact(detail)
            .split("\n\n")
            .next()
            .map(str::to_owned);
        console.redact(&format!(
            "{summary}: {}",
            first_paragraph.unwrap_or_default()
        ))
    };
    add_warnings(&mut summary, stream.warnings.iter().map(brief));
    if request.operation == Operation::Apply {
        summary.needs_person = doubt(engine, &summary, planned.only_marks && !secret.is_empty());
    }
    let text = String::from_utf8_lossy(&show(engine, "-no-color").await?).into_owned();
    let text = console.redact(&format!("{text}\n{warnings}"));

    let mut saved = PlanFiles::default();
    saved.insert(PLAN, folder::read(&engine.plan_file())?);
    saved.insert(SECRETS, json!([keys, planned.secrets]).to_string().into());
    if setup.directory.join(LOCK_FILE).exists() {
        saved.insert(LOCK_FILE, folder::read(&setup.directory.join(LOCK_FILE))?);
    }
    before.save_changes(setup, &setup.directory.join(MODULES), &mut saved)?;
    let mut made = Planned::new(&saved, summary, text, console)?;
    made.state_size = planned.size;
    Ok(Some(made))
}

/// Why a plan that destroys something may not be what anybody meant.
fn doubt(engine: &Terraform, plan: &Plan, only_marks: bool) -> Option<String> {
    let counts = plan.counts.as_ref()?;
    if counts.delete > 0 && engine.root.declares_nothing() {
        let folder = configuration::place(&engine.setup.folder);
        return Some(format!(
            "{folder} declares no resource, and the plan deletes everything"
        ));
    }
    // To `replace_triggered_by` and `depends_on`, a new mark is a change like any other.
    (counts.replace > 0 && only_marks).then(|| {
        "the plan replaces a resource, perhaps only because a value from a Secret is newly marked sensitive".to_owned()
    })
}

async fn attempt<'a>(
    engine: &'a Terraform,
    request: &Request,
    marks: &Marks,
) -> Result<(Finished, Stream<'a>), Error> {
    mark(engine, marks)?;
    let mut stream = Stream::new(&engine.console, !engine.hides_keys());
    let call = engine
        .program
        .call(&["plan", "-no-color", "-json", "-detailed-exitcode"]);
    // It comes after any var file in `TF_CLI_ARGS`, and so wins.
    let call = call.args([format!("-var-file={}", engine.variables_file)]);
    let call = call
        .args(flags(request)?)
        .args(["-out".into(), engine.plan_file()]);
    let finished = call.reading(&mut |line| stream.read(line)).finish().await?;
    Ok((finished, stream))
}

/// The marks with which to plan again, if these errors may come of them.
///
/// The engine validates before it reads any infrastructure, so most such attempts end early.
async fn revised(
    engine: &Terraform,
    marks: &Marks,
    errors: &[Value],
) -> Result<Option<Marks>, Error> {
    if marks.variables.is_empty() {
        return Ok(None);
    }
    let mut revised = marks.clone();
    errors
        .iter()
        .for_each(|error| revised.give_way(error, &engine.root));
    if revised == *marks && errors.iter().any(marks::refuses_a_mark) {
        for variable in &marks.variables {
            if is_refused_alone(engine, variable).await? {
                revised.variables.remove(variable);
            }
        }
        if revised == *marks {
            revised.variables.clear();
        }
    }
    Ok((revised != *marks).then_some(revised))
}

async fn is_refused_alone(engine: &Terraform, variable: &str) -> Result<bool, Error> {
    mark(engine, &Marks::of([variable.to_owned()]))?;
    let call = engine.program.call(&["validate", "-no-color", "-json"]);
    let report: Value =
        serde_json::from_slice(&call.quiet().finish().await?.captured).unwrap_or_default();
    let mut diagnostics = report["diagnostics"].as_array().into_iter().flatten();
    Ok(diagnostics.any(marks::refuses_a_mark))
}

fn mark(engine: &Terraform, marks: &Marks) -> Result<(), Error> {
    let directory = &engine.setup.directory;
    if *marks == Marks::default() {
        return Ok(folder::remove(directory, [marks::FILE])?);
    }
    Ok(folder::write(directory, [(marks::FILE, marks.file())])?)
}

async fn show(engine: &Terraform, format: &str) -> Result<Vec<u8>, Error> {
    let call = engine.program.call(&["show", format]);
    succeed(call.args([engine.plan_file()]).captured()).await
}

fn flags(request: &Request) -> Result<Vec<String>, Error> {
    let mut flags = match request.operation {
        Operation::Apply => vec![],
        Operation::Destroy => vec!["-destroy".to_owned()],
        Operation::Refresh => vec!["-refresh-only".to_owned()],
        other => return Err(Error::no_operation(other)),
    };
    if request.no_refresh && request.operation != Operation::Refresh {
        flags.push("-refresh=false".into());
    }
    flags.extend(
        request
            .targets
            .iter()
            .map(|target| format!("-target={target}")),
    );
    Ok(flags)
}
