//! The `delete` step: what happens to the state of an object that is being deleted.

use runwarden_sdk::{Action, Kind, Phase, Step};

use crate::lifecycle::evaluation::{Evaluation, Flow};
use crate::lifecycle::{Condition, Effect, Reason, Remote, describe, guard};

/// Asks the `delete` step. If the evaluation continues, the value says whether the answer was
/// `destroy`.
pub(super) fn delete(eval: &mut Evaluation) -> Flow<bool> {
    if !eval.subject.is_deleting() {
        return Flow::Continue(false);
    }
    let situation = match eval.input.state.resources {
        Some(1) => "The state holds 1 resource.".to_owned(),
        Some(count @ 2..) => format!("The state holds {count} resources."),
        _ => String::new(),
    };
    let Some(answer) = eval.ask(Step::Delete, None, &situation) else {
        return Flow::Continue(false);
    };
    let input = &eval.input;
    let effect = match (answer.action, &eval.seen.remote) {
        (_, Remote::Absent) => release(false),
        (Action::Release, _) => release(guard::may_leave_resources(input, eval.circumstances())),
        (_, Remote::Unknown(_)) => return Flow::Continue(false),
        (Action::SafeDelete | Action::ForceDelete, _) if eval.seen.state_stays => {
            release(!input.state.is_empty())
        }
        (Action::SafeDelete, _) => Effect::SafeDelete,
        (Action::ForceDelete, _) => Effect::ForceDelete,
        _ => return Flow::Continue(true),
    };
    // A Job that is applying would lose its permissions, and so fail to record what it has created.
    if let Some(run) = &eval.runs.head
        && (run.phase, input.object.kind) == (Phase::Applying, Kind::Stack)
    {
        let message = format!(
            "{} The Stack is deleted when that run has ended.",
            describe::run(run)
        );
        eval.report(Condition::reconciling(Reason::Deleting, message));
        return Flow::Continue(false);
    }
    eval.send(effect).map_continue(|()| false)
}

pub(super) fn release(leaves_resources: bool) -> Effect {
    Effect::Release { leaves_resources }
}
