//! Makes a plan with the secret variables marked sensitive, and saves it for the apply. Values
//! derived from those variables stay out of its text and summary.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use runwarden_sdk::{Operation, Plan};
use serde_json::{Value, json};

use super::installed::{self, MODULES};
use super::planned_state;
use super::sensitive::{self, Marks};
use super::stream::Stream;
use super::working_dir::{PLAN, WorkingDir, succeed};
use crate::lifecycle::redact::quoted;
use crate::lifecycle::{MaskedPlan, Redactor, add_warnings, terraform_plan};
use crate::runner::engine::plan_files::PlanFiles;
use crate::runner::engine::process::Finished;
use crate::runner::engine::snapshot::{self, Snapshot};
use crate::runner::engine::{Error, Planned, Request, configuration};
use crate::runner::folder;

const LOCK_FILE: &str = ".terraform.lock.hcl";
/// The file of a saved plan that lists the secret instance keys and values that planning found.
const SECRETS: &str = "secrets.json";
/// A plan that is made this quickly has a small state and small providers, so two engines at once
/// fit in a Pod's memory.
const SMALL_PLAN: Duration = Duration::from_secs(1);

pub async fn make(dir: &WorkingDir, request: &Request) -> Result<Option<Planned>, Error> {
    let (setup, console) = (&dir.setup, &dir.console);
    installed::check(&dir.root, &setup.folder, setup)?;
    for (folder, module) in &dir.modules {
        installed::check(module, folder, setup)?;
    }
    installed::prune(&setup.directory)?;
    let before = Snapshot::take(setup)?;

    let secret = dir.secret_variables();
    let mut marks = Marks::of(secret.clone());
    let began = Instant::now();
    let (finished, stream) = loop {
        dir.hides_keys.fetch_or(marks.variables != secret, Relaxed);
        let (finished, stream) = attempt(dir, request, &marks).await?;
        match revised(dir, &marks, &stream.errors).await? {
            Some(revised) => marks = revised,
            None => break (finished, stream),
        }
    };
    // An instance key that is in neither the code nor a plain variable may come from an unmarked
    // secret.
    let hide_keys = |addresses: &mut dyn Iterator<Item = &str>| -> Vec<String> {
        let keys = addresses.filter(|_| dir.hides_keys()).flat_map(quoted);
        let mut keys = BTreeSet::from_iter(keys.map(|(_, key)| key));
        keys.retain(|key| !dir.is_public(key));
        console.guard(&keys);
        keys.into_iter().collect()
    };
    let mut keys = hide_keys(&mut stream.addresses());
    dir.hide_interpolated(&stream.warnings);
    let warnings = stream.text(&stream.warnings);
    match finished.status.code() {
        Some(0) => {
            console.log(&warnings);
            return Ok(None);
        }
        Some(2) if dir.plan_file().exists() => {}
        _ => return Err(dir.failure(&finished, &stream)),
    }

    let (json, text) = match began.elapsed() < SMALL_PLAN {
        true => {
            let (json, text) = tokio::join!(show(dir, "-json"), show(dir, "-no-color"));
            (json?, Some(text?))
        }
        false => (show(dir, "-json").await?, None),
    };
    let mut summary =
        terraform_plan::summarize(&mut json.as_slice()).map_err(Error::unreadable("the plan"))?;
    let planned = planned_state::parse(&json).map_err(Error::unreadable("the plan"))?;
    keys.extend(hide_keys(&mut planned.addresses.iter().map(String::as_str)));
    let covers_all = request.targets.is_empty() && marks.variables == secret;
    if covers_all && keys.is_empty() {
        dir.hides_keys.store(false, Relaxed);
    }
    console.hide(&planned.secrets);
    console.log(&warnings);
    let brief = |warning: &Value| {
        let [summary, detail] =
            ["summary", "detail"].map(|part| warning[part].as_str().unwrap_or_default());
        let detail = console.redact(detail);
        let first_paragraph = detail.split("\n\n").next().unwrap_or_default();
        console.redact(&format!("{summary}: {first_paragraph}"))
    };
    add_warnings(&mut summary, stream.warnings.iter().map(brief));
    if request.operation == Operation::Apply {
        summary.needs_person =
            needs_person(dir, &summary, planned.only_marks && !secret.is_empty());
    }
    let mut secrets = console.secrets_of_plan();
    let masked = MaskedPlan::from_terraform(&json, &mut secrets, &|name| secret.contains(name));
    drop(json);
    hide_marked_keys(dir, &secrets, &mut summary);
    let text = match text {
        Some(text) => text,
        None => show(dir, "-no-color").await?,
    };
    let text = String::from_utf8_lossy(&text).into_owned();
    let text = console.redact(&format!("{text}\n{warnings}"));

    let mut saved = PlanFiles::default();
    saved.insert(PLAN, folder::read(&dir.plan_file())?);
    saved.insert(SECRETS, json!([keys, planned.secrets]).to_string().into());
    if setup.directory.join(LOCK_FILE).exists() {
        saved.insert(LOCK_FILE, folder::read(&setup.directory.join(LOCK_FILE))?);
    }
    before.save_changes(setup, &setup.directory.join(MODULES), &mut saved)?;
    let mut made = Planned::new(&saved, summary, text, (masked, secrets), console)?;
    made.state_size = planned.size;
    Ok(Some(made))
}

/// Puts a saved plan and its files in place. Returns the flags that stop `init` from replacing them.
pub fn restore(dir: &WorkingDir, saved: &PlanFiles) -> Result<Vec<String>, Error> {
    let setup = &dir.setup;
    let [keys, secrets]: [Vec<String>; 2] = saved.json(SECRETS)?.unwrap_or_default();
    dir.console.guard(keys);
    dir.console.hide(secrets);
    snapshot::restore(setup, saved)?;
    let plan = saved.get(PLAN).ok_or_else(Error::no_plan)?;
    folder::write_file(&setup.scratch, PLAN, plan)?;
    restore_lock_file(dir, saved)?;
    let mut flags = vec!["-upgrade=false".to_owned()];
    flags.extend(installed::exist(&setup.directory).then(|| "-get=false".into()));
    Ok(flags)
}

/// Puts the plan's lock file in place. Call it again after `init`, which may add to the file.
///
/// OpenTofu refuses `-lockfile=readonly` if the file names a provider of `registry.terraform.io`.
pub fn restore_lock_file(dir: &WorkingDir, saved: &PlanFiles) -> Result<(), Error> {
    let file = saved.get(LOCK_FILE).map(|content| (LOCK_FILE, content));
    Ok(folder::write(&dir.setup.directory, file)?)
}

/// Redacts each key that holds a marked value, as one can that is made from an unmarked copy.
fn hide_marked_keys(dir: &WorkingDir, secrets: &Redactor, summary: &mut Plan) {
    /// A shorter member of a sensitive object, such as a region, may well be a key too.
    const SHORTEST: usize = 12;
    let moved = summary.moves.iter().map(|it| &it.from);
    let addresses = summary.changes.iter().map(|it| &it.address).chain(moved);
    let instances = addresses.flat_map(|it| quoted(it)).map(|(_, key)| key);
    let paths = (summary.changes.iter()).flat_map(|it| it.attributes.iter().flatten());
    let members = paths.filter_map(|path| Some(path.split_once('.')?.1.to_owned()));
    let mut keys = BTreeSet::from_iter(instances.chain(members));
    keys.retain(|key| secrets.longest_in(key) >= SHORTEST && !dir.is_public(key));
    let mut hidden = Redactor::default();
    hidden.extend_whole(keys);
    hidden.plan(summary);
}

/// Why a person must review this plan, if it may destroy something by accident.
fn needs_person(dir: &WorkingDir, plan: &Plan, only_marks: bool) -> Option<String> {
    let counts = plan.counts.as_ref()?;
    if counts.delete > 0 && dir.root.declares_nothing() {
        let folder = configuration::place(&dir.setup.folder);
        return Some(format!(
            "{folder} declares no resource, and the plan deletes everything"
        ));
    }
    // `replace_triggered_by` and `depends_on` treat a new `sensitive` mark like any other change.
    (counts.replace > 0 && only_marks).then(|| {
        "the plan replaces a resource, perhaps only because a value from a Secret is newly marked sensitive".to_owned()
    })
}

async fn attempt<'a>(
    dir: &'a WorkingDir,
    request: &Request,
    marks: &Marks,
) -> Result<(Finished, Stream<'a>), Error> {
    mark(dir, marks)?;
    let mut stream = Stream::new(&dir.console, !dir.hides_keys());
    let command = ["plan", "-no-color", "-json", "-detailed-exitcode"];
    let call = dir.program.call(&command);
    // This flag comes after any var file in `TF_CLI_ARGS`, so it wins.
    let call = call.args([format!("-var-file={}", dir.variables_file)]);
    let call = call
        .args(flags(request)?)
        .args(["-out".into(), dir.plan_file()]);
    let finished = call.reading(&mut |line| stream.read(line)).finish().await?;
    Ok((finished, stream))
}

/// The marks to plan again with, if the current marks may have caused these errors.
///
/// The engine validates before it reads any infrastructure, so most such attempts end early.
async fn revised(
    dir: &WorkingDir,
    marks: &Marks,
    errors: &[Value],
) -> Result<Option<Marks>, Error> {
    if marks.variables.is_empty() {
        return Ok(None);
    }
    let mut revised = marks.clone();
    for error in errors {
        revised.adjust_for(error, &dir.root);
    }
    if revised == *marks && errors.iter().any(sensitive::refuses_a_mark) {
        for variable in &marks.variables {
            if is_refused_alone(dir, variable).await? {
                revised.variables.remove(variable);
            }
        }
        if revised == *marks {
            revised.variables.clear();
        }
    }
    Ok((revised != *marks).then_some(revised))
}

async fn is_refused_alone(dir: &WorkingDir, variable: &str) -> Result<bool, Error> {
    mark(dir, &Marks::of([variable.to_owned()]))?;
    let call = dir.program.call(&["validate", "-no-color", "-json"]);
    let report: Value =
        serde_json::from_slice(&call.quiet().finish().await?.captured).unwrap_or_default();
    let mut diagnostics = report["diagnostics"].as_array().into_iter().flatten();
    Ok(diagnostics.any(sensitive::refuses_a_mark))
}

fn mark(dir: &WorkingDir, marks: &Marks) -> Result<(), Error> {
    let directory = &dir.setup.directory;
    if *marks == Marks::default() {
        return Ok(folder::remove(directory, [sensitive::FILE])?);
    }
    Ok(folder::write(directory, [(sensitive::FILE, marks.file())])?)
}

async fn show(dir: &WorkingDir, format: &str) -> Result<Vec<u8>, Error> {
    let call = dir.program.call(&["show", format]);
    succeed(call.args([dir.plan_file()]).captured()).await
}

fn flags(request: &Request) -> Result<Vec<String>, Error> {
    let mut flags = match request.operation {
        Operation::Apply => vec![],
        Operation::Destroy => vec!["-destroy".to_owned()],
        Operation::Refresh => vec!["-refresh-only".to_owned()],
        other => return Err(Error::unknown_operation(other)),
    };
    if request.no_refresh && request.operation != Operation::Refresh {
        flags.push("-refresh=false".into());
    }
    flags.extend(request.no_lock.then(|| "-lock=false".to_owned()));
    flags.extend(request.targets.iter().map(|it| format!("-target={it}")));
    Ok(flags)
}
