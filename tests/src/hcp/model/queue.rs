//! The run queue: one run at a time in each workspace, oldest first.
//!
//! A step returns `None` when its run or workspace has been erased, which ends it quietly.

use std::collections::VecDeque;
use std::time::Duration;

use super::RunStatus::*;
use super::{
    Caller, Configuration, Event, Lock, NewRun, Phase, Role, Run, RunStatus, Script, World,
};

/// What can be asked of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command {
    Apply,
    Discard,
    Cancel,
}

impl World {
    /// Queues a run and returns its id, or `None` if the workspace has no configuration.
    pub fn create_run(
        &mut self,
        workspace_id: &str,
        asked: NewRun,
        caller: &Caller,
    ) -> Option<String> {
        let (configuration_version, configuration) =
            self.workspaces.get(workspace_id)?.configuration.clone()?;
        let id = self.new_id("run");
        let script = self.next_script(workspace_id)?;
        let may_apply = caller.rights(self.workspaces.get(workspace_id)?)?.apply;
        let workspace = self.workspaces.get_mut(workspace_id)?;
        let auto_apply = asked
            .auto_apply
            .unwrap_or(workspace.settings["auto-apply"] == true);
        let variables = workspace.all("vars").map(|var| {
            (
                format!("{}/{}", var.text("category"), var.text("key")),
                var.text("value").to_owned(),
            )
        });
        let outside_queue = asked.plan_only || asked.save_plan;
        let run = Run {
            id: id.clone(),
            workspace: workspace_id.into(),
            status: Pending,
            history: vec![(Pending, self.now)],
            asked,
            auto_apply: auto_apply && may_apply && !outside_queue,
            by_hand: caller.role == Role::Person,
            variables: variables.collect(),
            changes: Vec::new(),
            commands: Vec::new(),
            creator: caller.user.clone(),
            triggered: false,
            named_configuration: None,
            configuration_version,
            configuration,
            execution_mode: workspace.settings["execution-mode"].clone(),
            script,
            planned: false,
            has_changes: false,
            held: false,
            errored_state: None,
        };
        workspace.runs.push(id.clone());
        self.organizations
            .get_mut(&workspace.organization)?
            .runs
            .push(id.clone());
        self.runs.insert(id.clone(), run);
        if outside_queue {
            self.schedule(self.options.timing.queue, Event::Step(id.clone(), Pending));
        } else {
            self.enqueue(workspace_id, &id);
        }
        Some(id)
    }

    /// Takes a command now and carries it out a little later.
    pub fn accept(&mut self, id: &str, command: Command) {
        self.schedule(
            self.options.timing.action,
            Event::Command(id.into(), command),
        );
    }

    /// Lifts the earliest hold that the run still has.
    pub fn release_run(&mut self, id: &str) -> Option<()> {
        let run = self.runs.get_mut(id)?;
        run.script.holds.pop_first()?;
        if std::mem::take(&mut run.held) {
            let status = run.status;
            self.step(id, status);
        }
        Some(())
    }

    pub fn erase_run(&mut self, id: &str) -> Option<()> {
        self.finish(id, Canceled);
        let run = self.runs.remove(id)?;
        let workspace = self.workspaces.get_mut(&run.workspace)?;
        workspace.runs.retain(|other| other != id);
        if workspace.current_run.as_deref() == Some(id) {
            let was_current = |id: &&String| {
                let run = &self.runs[*id];
                !run.asked.plan_only && run.status.is_final() && run.entered(PlanQueued).is_some()
            };
            workspace.current_run = workspace.runs.iter().rfind(was_current).cloned();
        }
        Some(())
    }

    pub(super) fn dequeue(&mut self, workspace: &str) -> Option<()> {
        let workspace = self
            .workspaces
            .get_mut(workspace)
            .filter(|workspace| workspace.lock.is_none())?;
        let id = workspace.queue.pop_front()?;
        workspace.lock = Some(Lock::Run(id.clone()));
        workspace.current_run = Some(id.clone());
        let saved_plan = self.runs.get(&id)?.planned;
        self.enter(&id, if saved_plan { ApplyQueued } else { PlanQueued })
    }

    pub(super) fn step(&mut self, id: &str, from: RunStatus) -> Option<()> {
        let run = self.runs.get_mut(id).filter(|run| run.status == from)?;
        if from
            .phase()
            .is_some_and(|phase| run.script.holds.contains(&phase))
        {
            run.held = true;
            return Some(());
        }
        let fails = from
            .phase()
            .is_some_and(|phase| run.error_in(phase).is_some());
        match from {
            PlanQueued | Planning if fails => self.finish(id, Errored),
            Pending => self.enter(id, PlanQueued),
            PlanQueued => self.enter(id, Planning),
            Planning => self.end_plan(id),
            Planned if run.applies_by_itself() => self.enter(id, Confirmed),
            Confirmed if run.asked.save_plan => {
                let workspace = run.workspace.clone();
                self.enqueue(&workspace, id)
            }
            Confirmed => self.enter(id, ApplyQueued),
            ApplyQueued => {
                if run.execution_mode
                    != self.workspaces.get(&run.workspace)?.settings["execution-mode"]
                {
                    run.script = Script::default()
                        .fail(Phase::Apply, "The execution mode changed after the plan");
                }
                self.enter(id, Applying)
            }
            Applying => self.end_apply(id, if fails { Errored } else { Applied }),
            _ => Some(()),
        }
    }

    pub(super) fn obey(&mut self, id: &str, command: Command) -> Option<()> {
        let run = self.runs.get(id).filter(|run| run.allows(command))?;
        match command {
            Command::Apply => self.enter(id, Confirmed),
            Command::Discard => self.finish(id, Discarded),
            Command::Cancel if run.status == Applying => self.end_apply(id, Canceled),
            Command::Cancel => self.finish(id, Canceled),
        }
    }

    pub(super) fn finish(&mut self, id: &str, status: RunStatus) -> Option<()> {
        let workspace = self
            .runs
            .get(id)
            .filter(|run| !run.status.is_final())?
            .workspace
            .clone();
        self.enter(id, status);
        let holder = self.workspaces.get_mut(&workspace)?;
        holder.queue.retain(|queued| queued != id);
        if holder.lock == Some(Lock::Run(id.into())) {
            self.unlock(&workspace);
        }
        Some(())
    }

    fn next_script(&mut self, workspace: &str) -> Option<Script> {
        let keys = [workspace, self.workspaces.get(workspace)?.name()];
        let queued = keys
            .iter()
            .find_map(|key| self.scripts.get_mut(*key).and_then(VecDeque::pop_front));
        let standing = keys.iter().find_map(|key| self.standing_scripts.get(*key));
        Some(queued.unwrap_or_else(|| standing.unwrap_or(&self.options.script).clone()))
    }

    fn enqueue(&mut self, workspace: &str, id: &str) -> Option<()> {
        self.workspaces
            .get_mut(workspace)?
            .queue
            .push_back(id.into());
        self.schedule(self.options.timing.queue, Event::Dequeue(workspace.into()));
        Some(())
    }

    fn enter(&mut self, id: &str, status: RunStatus) -> Option<()> {
        let run = self.runs.get_mut(id)?;
        run.status = status;
        run.history.push((status, self.now));
        let timing = self.options.timing;
        let usual: Duration = match status {
            Planning => timing.plan,
            Applying => timing.apply,
            PlanQueued | Planned | Confirmed | ApplyQueued => timing.queue,
            _ => return Some(()),
        };
        let scripted = status
            .phase()
            .and_then(|phase| run.script.durations.get(&phase).copied());
        self.schedule(scripted.unwrap_or(usual), Event::Step(id.into(), status));
        Some(())
    }

    fn state_before(&self, id: &str) -> Option<Configuration> {
        let state = self.current_state(&self.runs.get(id)?.workspace);
        Some(state.map(|state| state.content.clone()).unwrap_or_default())
    }

    fn end_plan(&mut self, id: &str) -> Option<()> {
        let state = self.state_before(id)?;
        let run = self.runs.get_mut(id)?;
        run.plan(&state);
        if run.script.hard_fails_policy {
            self.finish(id, Errored)
        } else if run.asked.plan_only && run.script.soft_fails_policy {
            self.finish(id, PolicySoftFailed)
        } else if run.script.soft_fails_policy {
            self.enter(id, PolicyOverride)
        } else if run.asked.plan_only || !(run.has_changes || run.asked.allow_empty_apply) {
            self.finish(id, PlannedAndFinished)
        } else if run.asked.save_plan {
            self.workspaces
                .get_mut(&run.workspace)?
                .saved_plans
                .push(id.into());
            self.enter(id, PlannedAndSaved)
        } else {
            self.enter(id, Planned)
        }
    }

    fn end_apply(&mut self, id: &str, status: RunStatus) -> Option<()> {
        let before = self.state_before(id)?;
        let run = self.runs.get_mut(id)?;
        let workspace = run.workspace.clone();
        let after = run.leftovers(&before);
        if run.script.loses_state {
            run.errored_state = after.or_else(|| Some(run.outcome(&before)));
        } else if let Some(after) =
            after.or_else(|| (status == Applied).then(|| run.outcome(&before)))
        {
            self.write_state(&workspace, after, Some(id));
        }
        if status == Applied {
            for follower in self.workspaces.get(&workspace)?.followers.clone() {
                self.trigger(&workspace, &follower);
            }
        }
        self.finish(id, status)
    }

    fn trigger(&mut self, source: &str, follower: &str) -> Option<()> {
        let workspace = self.workspaces.get(follower)?;
        workspace
            .all("run-triggers")
            .find(|trigger| trigger.related("sourceable") == source)?;
        let asked = NewRun::apply()
            .auto_apply(workspace.settings["auto-apply-run-trigger"] == true)
            .message("Triggered by an apply in another workspace");
        let id = self.create_run(follower, asked, &Caller::person())?;
        self.runs.get_mut(&id)?.triggered = true;
        Some(())
    }
}
