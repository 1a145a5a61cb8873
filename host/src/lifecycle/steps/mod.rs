//! The seven steps of a pass: when each applies, and what each answer does.

mod head;
mod start;

use runwarden_sdk::time::seconds;
use runwarden_sdk::{Action, DeletionPolicy, Kind, Phase, Step};

use super::condition::{describe_lock, describe_run};
use super::errors::printable;
use super::pass::{Flow, Pass};
use super::{Condition, Effect, Reason, Remote, guard};

const GO_ON: Flow = Flow::Continue(());

impl Pass<'_> {
    pub(super) fn run(&mut self) -> Flow {
        if self.memory.remote_deleted && self.subject.is_deleting() {
            return self.send(Effect::Release {
                leaves_resources: false,
            });
        }
        match &self.seen.remote {
            // Nothing there is this object's, so there is nothing to ask about.
            Remote::Foreign(_) if self.subject.is_deleting() => {
                return self.send(Effect::Release {
                    leaves_resources: false,
                });
            }
            Remote::Unknown(why) | Remote::Foreign(why) => self.note(why.clone()),
            _ => self.note_doubts(),
        }
        if self.seen.remote != Remote::Present {
            return self.delete().map_continue(drop);
        }
        self.reattach()?;
        self.lock()?;
        self.head()?;
        let destroying = self.delete()?;
        if self.memory.intent.is_some() || self.subject.is_deleting() && !destroying {
            return GO_ON;
        }
        let retry = self.retry();
        self.start(retry)
    }

    /// Notes what no step will be asked about, and a person must still see.
    fn note_doubts(&mut self) {
        // Runs fail and deletion waits because the state is lost, so that is what to show.
        if let Some(lost) = self
            .seen
            .degraded
            .clone()
            .filter(|why| why.reason == Reason::StateLost)
        {
            self.note(lost);
        }
        if let Some(run) = self.memory.suspect_run() {
            let message = match &self.seen.rescued_state {
                Some(secret) => format!(
                    "Run {run} could not save its state, which was rescued to the Secret {secret}: push that to the backend first."
                ),
                None => format!("Nothing proves that run {run} saved its state."),
            };
            self.note(Condition::stalled(Reason::StateSuspect, message).with_exit());
        }
        let takes_anything = self.subject.is_deleting()
            && self.input.object.deletion_policy != DeletionPolicy::Retain;
        if let Some(successor) = self.seen.successor.as_ref().filter(|_| takes_anything) {
            let message =
                format!("{successor} waits to take over what this deletion would remove.");
            self.note(Condition::stalled(Reason::SuccessorWaiting, message).with_exit());
        }
        if let Some(intent) = self.memory.intent.clone() {
            self.requeue_at(
                (intent.deadline + seconds(1))
                    .clamp(self.context.now + seconds(1), self.context.now + seconds(5)),
            );
            let message = format!("Asked the backend to start {}.", intent.want);
            self.note(Condition::reconciling(Reason::StartingRun, message));
        }
        let invalid = self
            .memory
            .open_requests(self.subject)
            .find(|request| request.operation().is_none());
        if let Some(request) = invalid.filter(|_| !self.subject.is_deleting()) {
            let message = format!(
                "{} asks for a run of type `{}`.",
                request.annotation,
                printable(request.run_type, 40)
            );
            self.note(Condition::stalled(Reason::InvalidRequest, message).with_exit());
        }
    }

    fn reattach(&mut self) -> Flow {
        let free = self.runs.unfinished().is_none() && self.memory.intent.is_none();
        let Some(newest) = self.runs.newer.last().filter(|_| free).cloned() else {
            return GO_ON;
        };
        let answer = self.ask(Step::Reattach, Some(&newest.id), "");
        let id = answer
            .filter(|answer| answer.action == Action::Attach)
            .and_then(|answer| answer.run);
        let Some(run) = self
            .runs
            .newer
            .iter()
            .find(|run| Some(&run.id) == id.as_ref())
        else {
            return GO_ON;
        };
        self.memory.attach(run.clone());
        self.remembered()
    }

    fn lock(&mut self) -> Flow {
        let locks = &self.input.state.locks;
        let held_by_run = self
            .runs
            .head
            .as_ref()
            .is_some_and(|head| head.phase != Phase::Queued);
        let Some(first) = locks
            .first()
            .filter(|_| !held_by_run)
            .map(|lock| lock.id.clone())
        else {
            return GO_ON;
        };
        let context: Vec<_> = locks
            .iter()
            .map(|lock| describe_lock(lock, self.subject))
            .collect();
        let locks = locks.iter().map(|lock| lock.id.clone()).collect();
        match self.ask(Step::Lock, Some(&first), &context.join(" ")) {
            Some(_) => self.send(Effect::Unlock { locks }),
            None => GO_ON,
        }
    }

    /// Continues with whether the answer was `destroy`.
    fn delete(&mut self) -> Flow<bool> {
        if !self.subject.is_deleting() {
            return Flow::Continue(false);
        }
        let context = match self.input.state.resources {
            Some(count @ 1..) => format!("The state holds {count} resources."),
            _ => String::new(),
        };
        let Some(answer) = self.ask(Step::Delete, None, &context) else {
            return Flow::Continue(false);
        };
        let effect = match (answer.action, &self.seen.remote) {
            (_, Remote::Absent) => Effect::Release {
                leaves_resources: false,
            },
            (Action::Release, _) => Effect::Release {
                leaves_resources: guard::may_leave_resources(&self.input, self.circumstances()),
            },
            (_, Remote::Unknown(_)) => return Flow::Continue(false),
            (Action::SafeDelete | Action::ForceDelete, _) if self.seen.state_stays => {
                Effect::Release {
                    leaves_resources: !self.input.state.is_empty(),
                }
            }
            (Action::SafeDelete, _) => Effect::SafeDelete,
            (Action::ForceDelete, _) => Effect::ForceDelete,
            _ => return Flow::Continue(true),
        };
        // The Job would lose its rights, and with them what it has made.
        let applying = self
            .runs
            .head
            .as_ref()
            .filter(|run| run.phase == Phase::Applying);
        if let Some(run) = applying.filter(|_| self.input.object.kind == Kind::Stack) {
            let message = format!("{} The Stack goes once that has ended.", describe_run(run));
            self.note(Condition::reconciling(Reason::Deleting, message));
            return Flow::Continue(false);
        }
        self.send(effect).map_continue(|()| false)
    }
}
