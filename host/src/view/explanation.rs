//! Why an object has its status: what the operator observed, and what was decided.

use k8s_openapi::api::core::v1;
use kube::api::ListParams;
use kube::{Api, Client};
use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Action, Approval, Input, Run, Step, Verdict};
use serde::Serialize;

use super::object::Object;
use super::text::{age, count};
use crate::cluster::{self, Error};
use crate::lifecycle::annotations::POLICIES;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{self, Decision, Review, Vote, is_plan_only};

/// A Kubernetes Event. For a kind without runs, Events take the place of recorded decisions.
#[derive(Debug, Serialize)]
pub struct Event {
    /// When it was last raised.
    pub time: Timestamp,
    /// `Normal` or `Warning`.
    pub r#type: String,
    /// Its reason, in one word.
    pub reason: String,
    /// Its message.
    pub message: String,
}

/// Reads the Events about an object, oldest first.
pub async fn events(client: &Client, object: &Object) -> Result<Vec<Event>, Error> {
    let api: Api<v1::Event> = Api::namespaced(client.clone(), &object.namespace);
    let about = ListParams::default().fields(&format!("involvedObject.uid={}", object.uid));
    let failed = Error::attempting(format!("read the Events of {object}"));
    let text = |text: Option<String>| printable(&text.unwrap_or_default(), usize::MAX);
    let listed = api.list(&about).await.map_err(failed)?.into_iter();
    let mut events = Vec::from_iter(listed.filter_map(|event| {
        let time = event.last_timestamp.or(event.metadata.creation_timestamp)?;
        Some(Event {
            time: cluster::timestamp(time.0),
            r#type: text(event.type_),
            reason: text(event.reason),
            message: text(event.message),
        })
    }));
    events.sort_by_key(|event| event.time);
    Ok(events)
}

/// What the operator observed, as pairs of a title and a description.
pub fn facts(object: &Object) -> Vec<(&'static str, String)> {
    let (status, mut facts) = (&object.status, Vec::new());
    let setting = |key| Some(format!("{key} {}", object.field(&format!("/spec/{key}"))?));
    let spec = ["engine", "applyMethod", "deletionPolicy"].map(setting);
    let spec = Vec::from_iter(spec.into_iter().flatten());
    facts.extend((!spec.is_empty()).then(|| ("Spec", spec.join(", "))));
    let named = (object.annotation(POLICIES)).filter(|_| object.kind.has_runs());
    facts.extend(named.map(|names| ("Policies", format!("{names}, and any of the platform's"))));
    facts.extend((object.deleting_since).map(|at| ("Deletion", format!("began {} ago", age(at)))));
    let expiry = status.memory.idle.expiry.as_ref();
    facts.extend(expiry.map(|it| ("Expiry", format!("at {}, by policy {}", it.at, it.policy))));
    facts.extend(particulars(object));
    if !object.kind.has_runs() {
        for it in &status.common.conditions {
            let text = format!("{}={} ({})", it.r#type, it.status, it.reason);
            facts.push(("Condition", text));
        }
        return facts;
    }
    if let Some(run) = &status.memory.tracked {
        let mut text = format!("{}: {} {}", run.id, run.operation, run.phase);
        text.extend(run.phase_since.map(|since| match run.phase.has_ended() {
            true => format!(" {} ago", age(since)),
            false => format!(" for {}", age(since)),
        }));
        text += &format!(", started by {}", run.started_by);
        text.extend(run.trigger.map(|trigger| format!(" ({trigger})")));
        if let attempts @ 2.. = status.memory.attempts() {
            text += &format!(", attempt {attempts}");
        }
        facts.push(("Run", text));
    }
    if let Some(run) = &status.blocking_run {
        let text = format!("{}: {} {}, at its head", run.id, run.operation, run.phase);
        facts.push(("Queue", text));
    }
    let is_current = |review: &&Review| object.current_run() == Some(&review.run);
    if let Some(review) = status.review.as_ref().filter(is_current) {
        let sides = [
            ("Approved", &review.approved_by),
            ("Rejected", &review.rejected_by),
        ];
        let sides = sides.into_iter().filter(|(_, names)| !names.is_empty());
        facts.extend(sides.map(|(title, names)| (title, format!("by {}", names.join(", ")))));
    }
    let resources = status.resources.map(|number| count(number, "resource"));
    let mut state = resources.unwrap_or("not counted".to_owned());
    state.extend(object.is_drifted().then_some(", drifted"));
    state.extend((status.memory.suspect_run()).map(|run| format!(", suspect since {run}")));
    facts.push(("State", state));
    for lock in &status.locks {
        let life = match lock.alive {
            Some(true) => "alive",
            Some(false) => "dead",
            None => "not known to be alive or dead",
        };
        let text = format!("{}, held by {} ({life})", lock.id, lock.holder);
        facts.push(("Lock", text));
    }
    facts.extend(object.url(object.current_run()).map(|url| ("HCP", url)));
    facts
}

/// The facts that only a Module or a kind about agents has.
fn particulars(object: &Object) -> impl Iterator<Item = (&'static str, String)> {
    let text = |pointers: &[&str]| {
        let parts = Vec::from_iter(pointers.iter().filter_map(|it| object.field(it)));
        (!parts.is_empty()).then(|| parts.join(" "))
    };
    let status = object.raw_status();
    let tokens = status["agentTokens"].as_array().into_iter().flatten();
    let tokens = Vec::from_iter(tokens.filter_map(|it| it["name"].as_str()));
    let desired = status["autoscaling"]["desiredReplicas"].as_i64();
    let agents = text(&["/status/agentDeploymentName"]).map(|name| match desired {
        Some(desired) => format!("Deployment {name}, autoscaled to {desired}"),
        None => format!("Deployment {name}"),
    });
    let all = [
        (
            "Module",
            text(&["/spec/module/source", "/spec/module/version"]),
        ),
        (
            "Pool",
            text(&[
                "/status/agentPool/name",
                "/status/agentPool/id",
                "/status/agentPoolID",
            ]),
        ),
        ("Tokens", (!tokens.is_empty()).then(|| tokens.join(", "))),
        ("Agents", agents),
    ];
    all.into_iter()
        .filter_map(|(title, text)| Some((title, text?)))
}

/// The step that policies were asked, and the facts that it was about.
pub fn question(input: &Input) -> String {
    let describe = |run: &Run| {
        let mut text = format!("{} {} {}", run.operation, run.id, run.phase);
        text.extend(run.error.iter().map(|error| format!(" ({})", error.class)));
        text
    };
    let (runs, inputs) = (&input.runs, &input.inputs);
    let parts: Vec<String> = match input.step {
        Step::Reattach => runs.newer.iter().map(describe).collect(),
        _ if is_plan_only(input) => (runs.head.iter())
            .map(|run| format!("plan-only {}, on which nothing is decided", run.id))
            .collect(),
        Step::Idle => (input.idle.iter())
            .map(|idle| format!("since {}", idle.since))
            .collect(),
        Step::Review | Step::Progress => (runs.head.iter().map(describe))
            .chain(input.plan.iter().flat_map(|plan| &plan.approvals).map(said))
            .collect(),
        Step::Retry => (runs.tracked.iter().map(describe))
            .chain((runs.attempts > 0).then(|| format!("attempt {}", runs.attempts)))
            .collect(),
        Step::Lock => (input.state.locks.iter())
            .map(|lock| format!("held by {}", lock.holder))
            .collect(),
        Step::Delete => (input.state.resources.iter())
            .map(|resources| count(resources, "resource"))
            .chain([format!("deletionPolicy {}", input.object.deletion_policy)])
            .collect(),
        _ => {
            let operation = match inputs.plan_only {
                Some(true) => "plan",
                _ => inputs.operation.unwrap_or_default().as_str(),
            };
            let trigger = inputs.trigger.unwrap_or_default();
            vec![format!("{operation} wanted ({trigger})")]
        }
    };
    format!("{}: {}", input.step, parts.join(", "))
}

/// Such as `rejected by ann (not today)`.
pub fn said(approval: &Approval) -> String {
    let verb = match approval.verdict {
        Verdict::Approve => "approved",
        _ => "rejected",
    };
    let comment = String::from_iter(approval.comment.iter().map(|it| format!(" ({it})")));
    format!("{verb} by {}{comment}", approval.user)
}

/// What a decision's findings are about, such as `on run-1`.
pub fn occasion(Decision { input, .. }: &Decision) -> String {
    match (&input.plan, &input.runs.head) {
        (Some(_), Some(run)) => format!("on {}", run.id),
        _ => format!("at the {} step", input.step),
    }
}

/// What the guard did, unless it allowed the answer.
pub fn guard(decision: &Decision) -> Option<String> {
    match &decision.guard {
        lifecycle::Verdict::Allowed => None,
        lifecycle::Verdict::Deferred(why) => Some(format!("deferred it: {why}")),
        lifecycle::Verdict::Refused(why) => Some(format!("refused it: {why}")),
    }
}

/// Whether this vote is the one that counted.
pub fn has_won(decision: &Decision, vote: &Vote) -> bool {
    vote.binds() && vote.policy == decision.policy && vote.answer.action != Action::Pass
}

/// Who gave a vote: the policy, its version, and whether that is its candidate.
pub fn voter(vote: &Vote) -> String {
    let version = vote.version.iter().map(|version| format!("@{version}"));
    let candidate = vote.candidate.iter().map(|_| " (candidate)".to_owned());
    vote.policy.clone() + &String::from_iter(version.chain(candidate))
}

/// What one policy answered, with its reason.
pub fn answer(vote: &Vote) -> String {
    let mut answer = vote.answer.clone();
    // The length of a wait is of no interest afterwards.
    answer.after.take_if(|_| answer.action == Action::Wait);
    let marks = marks(vote);
    let mut text = match answer.reason.take() {
        Some(reason) if vote.fault => format!("{marks}at fault: {reason}"),
        Some(reason) => format!("{marks}{answer}: {reason}"),
        None => format!("{marks}{answer}"),
    };
    let instead = vote.would_decide.as_ref().map(|it| it.action);
    text.extend(instead.map(|action| format!("; enforced, it would make the outcome {action}")));
    text
}

/// How a vote counts, as in `(shadow, fallback) `. A plain vote has no marks.
fn marks(vote: &Vote) -> String {
    let enforcement = vote.enforcement.to_string();
    let all = [
        (vote.shadow, "shadow"),
        (vote.fallback, "fallback"),
        (vote.overridden, "overridden"),
        (
            !vote.enforcement.is_mandatory() && !vote.overridden,
            &enforcement,
        ),
    ];
    match Vec::from_iter(all.iter().filter(|(has, _)| *has).map(|(_, mark)| *mark)) {
        marks if marks.is_empty() => String::new(),
        marks => format!("({}) ", marks.join(", ")),
    }
}
