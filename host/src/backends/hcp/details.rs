//! What takes requests of its own to learn about a run: its plan, and why it failed. Each is read once.

use std::collections::BTreeMap;

use runwarden_sdk::{ErrorClass, Phase, Plan, RunError};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::{Client, Document, Error, Failure, Request, Resource};
use super::inputs::Inputs;
use super::observe::Sight;
use super::remote::log;
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::lifecycle::{Observation, Redactor, errors, terraform_plan};

/// What has been read, for as long as it is needed.
#[derive(Default)]
pub struct Notes {
    /// By run id. The plan is `None` if this token cannot read it.
    plan: Option<(String, Option<Plan>)>,
    diagnoses: BTreeMap<String, Diagnosis>,
    /// How many passes in a row have failed to read a plan or a log.
    failures: u32,
    /// The last state version that was found to be processed.
    pub processed_state: Option<String>,
}

#[derive(Clone)]
struct Diagnosis {
    error: RunError,
    state_unsaved: bool,
}

/// After this many failures, policies are told that a plan or log cannot be read, rather than nothing.
const PATIENCE: u32 = 3;
/// Errors come last in a log.
const LOG_TAIL: usize = 256 << 10;

/// Adds the plan of the run that awaits confirmation, and the errors that the lifecycle lacks.
pub async fn add(
    handle: &Handle<Workspace>,
    notes: &mut Notes,
    sight: &Sight,
    inputs: &Inputs,
    seen: &mut Observation,
) -> Result<(), Error> {
    let patient = notes.failures < PATIENCE;
    notes.failures += 1;
    let session = &sight.watch.session;
    let waiting = seen.runs.iter().find(|run| {
        Some(&run.id) == seen.head.as_ref() && run.phase == Phase::AwaitingConfirmation
    });
    notes
        .plan
        .take_if(|(id, _)| waiting.is_none_or(|run| run.id != *id));
    if let Some(run) = waiting.filter(|_| notes.plan.is_none()) {
        match plan(&session.client, &run.id).await {
            Err(error) if patient && error.is_transient() => return Err(error),
            read => {
                let read =
                    read.inspect_err(|error| tracing::warn!(%error, "the plan cannot be read"));
                notes.plan = Some((run.id.clone(), read.ok()));
            }
        }
    }
    seen.plan = notes.plan.as_ref().and_then(|(_, plan)| plan.clone());

    let tracked = handle.memory().tracked.as_ref();
    let mut secrets = inputs.secrets();
    secrets
        .iter_mut()
        .for_each(|secrets| secrets.push(session.token.expose_secret()));
    notes
        .diagnoses
        .retain(|id, _| seen.runs.iter().any(|run| run.id == *id));
    for run in seen
        .runs
        .iter_mut()
        .filter(|run| run.phase == Phase::Failed)
    {
        if tracked.is_some_and(|tracked| tracked.id == run.id && tracked.error.is_some()) {
            continue;
        }
        let diagnosis = match notes.diagnoses.get(&run.id) {
            Some(known) => known.clone(),
            None => diagnose(&session.client, &run.id, secrets.as_deref(), patient).await?,
        };
        notes.diagnoses.insert(run.id.clone(), diagnosis.clone());
        run.error = Some(diagnosis.error);
        run.state_unsaved |= diagnosis.state_unsaved;
    }
    notes.failures = 0;
    Ok(())
}

async fn plan(client: &Client, run: &str) -> Result<Plan, Error> {
    let whole = Request::get(&["runs", run, "plan", "json-output"]);
    let download = match client.follow("the plan", whole.clone()).await {
        // Only a workspace's admin may read the whole plan.
        Err(error) if error.is_not_found() => {
            let about = client
                .one::<IgnoredAny>(Request::get(&["runs", run]))
                .await?;
            let id = about.related_id("plan").ok_or(error)?;
            client
                .follow(
                    "the plan",
                    Request::get(&["plans", &id, "json-output-redacted"]),
                )
                .await?
        }
        download => download?,
    };
    let unready = Error {
        request: whole.to_string(),
        failure: Failure::NoReply("the plan is not ready".into()),
    };
    download
        .ok_or(unready)?
        .parse(terraform_plan::summarize)
        .await
}

/// A plan or an apply.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Stage {
    status: String,
    log_read_url: Option<String>,
}

/// Without `secrets`, the text is withheld: it may hold a value that can no longer be recognised.
async fn diagnose(
    client: &Client,
    id: &str,
    secrets: Option<&[&str]>,
    patient: bool,
) -> Result<Diagnosis, Error> {
    let request = Request::get(&["runs", id]).query("include", "plan,apply");
    let reply: Document<Resource<IgnoredAny>> = client.document(request).await?;
    let failed = |name| {
        reply
            .included
            .get::<Stage>(&reply.data.related(name)?)
            .filter(|stage| stage.attributes.status == "errored")
    };
    let (apply, plan) = (failed("apply"), failed("plan"));
    let state_unsaved = match &apply {
        Some(apply) => {
            client
                .offers(Request::get(&["applies", &apply.id, "errored-state"]))
                .await?
        }
        None => false,
    };
    let Some(stage) = apply.or(plan) else {
        let text = "Neither its plan nor its apply failed: look to its configuration source, run tasks and policy checks.";
        return Ok(Diagnosis {
            error: errors::of_class(ErrorClass::Unknown, Some(text.into())),
            state_unsaved,
        });
    };
    let text = match error_text(client, stage.attributes.log_read_url.as_deref()).await {
        Err(error) if patient && error.is_transient() => return Err(error),
        read => read
            .inspect_err(|error| tracing::warn!(%error, "the log cannot be read"))
            .unwrap_or_default(),
    };
    let error = match (text, secrets) {
        (Some(text), Some(secrets)) => errors::describe(&text, &Redactor::new(secrets)),
        (Some(text), None) => {
            errors::of_class(errors::describe(&text, &Redactor::default()).class, None)
        }
        (None, _) => errors::of_class(ErrorClass::Unknown, None),
    };
    Ok(Diagnosis {
        error,
        state_unsaved,
    })
}

async fn error_text(client: &Client, url: Option<&str>) -> Result<Option<String>, Error> {
    let Some(url) = url else { return Ok(None) };
    Ok(log::errors(
        &client
            .download("the log", url)
            .await?
            .tail(LOG_TAIL)
            .await?,
    ))
}
