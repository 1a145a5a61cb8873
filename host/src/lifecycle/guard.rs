//! The guard: the rules that no policy can lift. It checks the winning answer against the facts.

use runwarden_sdk::{Action, Answer, DeletionPolicy, Input, Mode, Operation, Phase, Run};
use serde::{Deserialize, Serialize};

use super::annotations::{ABANDON, ACKNOWLEDGE, APPROVE};

/// The guard's verdict on an answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", tag = "verdict", content = "why")]
pub enum Verdict {
    /// The answer is carried out.
    Allowed,
    /// The answer is allowed, but must wait for this reason.
    Deferred(String),
    /// The answer would break a guarantee, and counts as a `hold`.
    Refused(String),
}

/// What the guard needs to know besides the facts that policies get.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Circumstances {
    pub crd_deleting: bool,
    /// A second object waits for this one's workspace or state.
    pub has_successor: bool,
    /// A run may have been created or confirmed, and the observation does not show that yet.
    pub run_imminent: bool,
}

type Check = Result<(), Verdict>;

/// The guard's verdict from the facts alone, as in a test or a replay.
pub fn judge(answer: &Answer, input: &Input) -> Verdict {
    judge_in(answer, input, Circumstances::default())
}

pub(super) fn judge_in(answer: &Answer, input: &Input, circumstances: Circumstances) -> Verdict {
    let (head, tracked) = (input.runs.head.as_ref(), input.runs.tracked.as_ref());
    let check = match answer.action {
        Action::Attach => attach(answer, input),
        Action::Unlock => unlock(input),
        Action::Approve => head.map_or(Ok(()), |run| approve(run, input, circumstances)),
        Action::Replan => head.map_or(Ok(()), |run| repeat(run, input)),
        Action::Retry => tracked.map_or(Ok(()), |run| repeat(run, input)),
        Action::Start => start(answer, input),
        Action::Destroy => destructive("destroy", DeletionPolicy::Destroy, input, circumstances),
        Action::SafeDelete => safe_delete(input, circumstances),
        Action::ForceDelete => {
            destructive("force-delete", DeletionPolicy::Force, input, circumstances)
                .and_then(|()| at_rest(input, circumstances))
        }
        Action::Release => release(input, circumstances),
        Action::Expire => expire(input, circumstances),
        _ => Ok(()),
    };
    check.err().unwrap_or(Verdict::Allowed)
}

/// Whether releasing the object now could leave resources that nothing manages.
pub(super) fn may_leave_resources(input: &Input, circumstances: Circumstances) -> bool {
    let mut runs = input.runs.head.iter().chain(&input.runs.tracked);
    let unfinished = runs.any(|run| !run.phase.has_ended() && !run.plan_only);
    !input.state.is_empty() || circumstances.run_imminent || unfinished
}

fn refuse_if(condition: bool, why: impl FnOnce() -> String) -> Check {
    if condition {
        Err(Verdict::Refused(why()))
    } else {
        Ok(())
    }
}

fn attach(answer: &Answer, input: &Input) -> Check {
    let id = answer.run.as_deref().unwrap_or_default();
    refuse_if(!input.runs.newer.iter().any(|run| run.id == id), || {
        format!("`{id}` is not one of the newer runs")
    })
}

fn unlock(input: &Input) -> Check {
    let living = input
        .state
        .locks
        .iter()
        .find(|lock| lock.alive == Some(true));
    living.map_or(Ok(()), |lock| {
        Err(Verdict::Refused(format!(
            "{}, which holds the lock, is alive",
            lock.holder
        )))
    })
}

fn approve(run: &Run, input: &Input, circumstances: Circumstances) -> Check {
    if let Some(rejection) = input.plan.as_ref().and_then(|plan| plan.rejection()) {
        let user = super::errors::printable(&rejection.user, 100);
        return Err(Verdict::Refused(format!("{user} has rejected the plan")));
    }
    let by_a_person = input.plan.as_ref().is_some_and(|plan| plan.approved);
    let doubt = input
        .plan
        .as_ref()
        .and_then(|plan| plan.needs_person.as_ref());
    if let Some(why) = doubt.filter(|_| !by_a_person) {
        return Err(Verdict::Refused(format!(
            "{why}, so it needs a person's {APPROVE}"
        )));
    }
    if run.operation != Operation::Destroy {
        return trusted(Some(run.operation), input);
    }
    if by_a_person && !circumstances.crd_deleting {
        return uncontested(input, circumstances);
    }
    destructive(
        &format!("approving a destroy without a person's {APPROVE}"),
        DeletionPolicy::Destroy,
        input,
        circumstances,
    )
}

/// Checks that the operator can repeat a run without doing more than it did. The operator's runs
/// are never targeted, and destroy only during deletion.
fn repeat(run: &Run, input: &Input) -> Check {
    refuse_if(!run.targets.is_empty(), || {
        format!(
            "{} is targeted, and the operator's runs cover everything",
            run.id
        )
    })?;
    refuse_if(run.operation == Operation::Unknown, || {
        format!("{} is of a kind that the operator cannot start", run.id)
    })?;
    match (
        run.operation == Operation::Destroy,
        input.object.is_deleting(),
    ) {
        (true, false) => Err(Verdict::Refused(
            "the operator destroys only when the object is deleted".to_owned(),
        )),
        (false, true) => Err(Verdict::Refused(
            "during deletion only destroys start".to_owned(),
        )),
        _ => Ok(()),
    }
}

fn start(answer: &Answer, input: &Input) -> Check {
    match (answer.mode, input.inputs.operation) {
        (Some(mode @ Mode::RefreshOnly), Some(operation @ Operation::Destroy))
        | (Some(mode @ Mode::NoRefresh), Some(operation @ Operation::Refresh)) => Err(
            Verdict::Refused(format!("a {operation} run cannot be {mode}")),
        ),
        (Some(Mode::RefreshOnly), _) => Ok(()),
        _ if input.inputs.plan_only == Some(true) => Ok(()),
        (_, operation) => trusted(operation, input),
    }
}

/// Refuses an apply on a suspect state, which would create the unrecorded resources a second time.
fn trusted(operation: Option<Operation>, input: &Input) -> Check {
    let creates =
        operation.is_some_and(|it| !matches!(it, Operation::Destroy | Operation::Refresh));
    refuse_if(creates && input.state.suspect, why_suspect)
}

fn why_suspect() -> String {
    format!("the state is suspect until a person sets {ACKNOWLEDGE}")
}

/// Refuses while a successor waits. A rename creates one object and deletes another, and must keep
/// the infrastructure.
fn uncontested(input: &Input, circumstances: Circumstances) -> Check {
    refuse_if(
        circumstances.has_successor && input.object.is_deleting(),
        || "a second object waits to take over".to_owned(),
    )
}

fn destructive(
    what: &str,
    needs: DeletionPolicy,
    input: &Input,
    circumstances: Circumstances,
) -> Check {
    let actual = input.object.deletion_policy;
    refuse_if(actual != needs, || {
        format!("{what} needs deletionPolicy {needs}, and it is {actual}")
    })?;
    uncontested(input, circumstances)?;
    crd_stays(circumstances)
}

fn crd_stays(circumstances: Circumstances) -> Check {
    refuse_if(circumstances.crd_deleting, || {
        format!(
            "the CRD is being deleted, so nothing destructive runs; to let the object go, set deletionPolicy to retain or {ABANDON} to \"true\""
        )
    })
}

fn safe_delete(input: &Input, circumstances: Circumstances) -> Check {
    let state = &input.state;
    let policy = input.object.deletion_policy;
    let allowed = matches!(
        policy,
        DeletionPolicy::Soft | DeletionPolicy::Destroy | DeletionPolicy::Force
    );
    refuse_if(!allowed, || {
        format!("deletionPolicy {policy} keeps the state")
    })?;
    crd_stays(circumstances)?;
    uncontested(input, circumstances)?;
    at_rest(input, circumstances)?;
    refuse_if(state.suspect, why_suspect)?;
    refuse_if(!state.pending_operations.is_empty(), || {
        "the state has pending operations".to_owned()
    })?;
    match state.resources {
        Some(0) => unlocked(input),
        Some(count) => Err(Verdict::Refused(format!(
            "the state still holds {count} resources"
        ))),
        None => Err(Verdict::Deferred(
            "the state's resources have not been counted yet".to_owned(),
        )),
    }
}

/// Defers while the state is locked. Otherwise the request would be rejected repeatedly until a
/// person acts.
fn unlocked(input: &Input) -> Check {
    let waits = |run: &&Run| {
        matches!(
            run.phase,
            Phase::AwaitingConfirmation | Phase::AwaitingOverride
        )
    };
    let why = match input.runs.head.as_ref().filter(waits) {
        Some(run) => format!("{} must first be confirmed or discarded", run.id),
        None if input.state.locks.is_empty() => return Ok(()),
        None => "the state is locked".to_owned(),
    };
    Err(Verdict::Deferred(why))
}

fn at_rest(input: &Input, circumstances: Circumstances) -> Check {
    let mut runs = input.runs.head.iter().chain(&input.runs.tracked);
    match runs.find(|run| run.phase.is_executing() && !run.plan_only) {
        Some(run) => Err(Verdict::Deferred(format!("{} is still executing", run.id))),
        None if circumstances.run_imminent => {
            Err(Verdict::Deferred("a run may just have started".to_owned()))
        }
        None => Ok(()),
    }
}

/// An expiry begins a deletion, which nobody can take back. So it also needs the way to be clear.
fn expire(input: &Input, circumstances: Circumstances) -> Check {
    let object = &input.object;
    refuse_if(!object.allow_expiry, || {
        "the object does not set spec.allowExpiry".to_owned()
    })?;
    let why = if !object.dependents.is_empty() {
        format!("the object is needed by {}", object.dependents.join(", "))
    } else if circumstances.has_successor {
        "a second object waits to take over".to_owned()
    } else if input.state.suspect {
        why_suspect()
    } else {
        return Ok(());
    };
    Err(Verdict::Deferred(why))
}

fn release(input: &Input, circumstances: Circumstances) -> Check {
    let policy = input.object.deletion_policy;
    let free =
        matches!(policy, DeletionPolicy::Retain | DeletionPolicy::Force) || input.object.abandoned;
    refuse_if(!free && may_leave_resources(input, circumstances), || {
        format!(
            "the state may hold resources, so under deletionPolicy {policy} a release needs {ABANDON}: \"true\""
        )
    })
}
