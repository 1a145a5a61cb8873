//! How a Job can end, and what each ending makes of its Run.

use runwarden_sdk::{ErrorClass, Phase, RunError};

use super::runs;
use crate::api::run::RunStatus;
use crate::api::stack::{ActiveJob, JobStep};
use crate::lifecycle::errors::{self, printable};
use crate::runner::input::Outcome;

/// How a Job ended.
pub enum Ending {
    /// Its Pod handed in a result.
    Reported(Box<Outcome>),
    /// Its Pod is gone with no result. `stopped` says whether that is proven of its processes too.
    Lost { why: String, stopped: bool },
    /// No Pod began the work, for this reason.
    Unstarted(RunError),
    /// No Pod began the work, and another Job may.
    Withdrawn,
}

impl Ending {
    pub fn outcome(&self) -> Option<&Outcome> {
        match self {
            Self::Reported(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn error(&self) -> Option<RunError> {
        match self {
            Self::Reported(outcome) => outcome.error.clone(),
            Self::Lost { why, .. } => {
                Some(errors::of_class(ErrorClass::Interrupted, Some(why.clone())))
            }
            Self::Unstarted(error) => Some(error.clone()),
            Self::Withdrawn => None,
        }
    }

    pub fn has_stopped(&self) -> bool {
        !matches!(self, Self::Lost { stopped: false, .. })
    }

    /// Writes into the status of the Run that the Job served.
    pub fn write(&self, status: &mut RunStatus, job: &ActiveJob, plan_only: bool) {
        let applying = job.step == JobStep::Apply;
        let outcome = self.outcome();
        let record = if applying {
            &mut status.apply
        } else {
            &mut status.plan
        };
        if let Some(record) = record {
            record.pod.clone_from(&job.pod);
            record.stopped = self.has_stopped();
            record.digest = outcome.map(|outcome| printable(&outcome.digest, 64));
        }
        if let Some(outcome) = outcome.filter(|outcome| !applying && outcome.error.is_none()) {
            status.commit = outcome.commit.as_ref().map(|commit| printable(commit, 64));
            status.changes = Some(printable(outcome.changes.as_deref().unwrap_or("none"), 100));
        }
        let has_changes = outcome.is_some_and(|outcome| outcome.changes.is_some());
        status.phase = match (self, self.error()) {
            (Self::Reported(_), None) if applying => Phase::Succeeded,
            _ if status.cancelling => Phase::Cancelled,
            (Self::Lost { .. }, Some(error)) => return runs::fail(status, Phase::Vanished, &error),
            (_, Some(error)) => return runs::fail(status, Phase::Failed, &error),
            (Self::Reported(_), None) if has_changes && !plan_only => Phase::AwaitingConfirmation,
            (Self::Reported(_), None) => Phase::Succeeded,
            (_, None) => {
                *(if applying {
                    &mut status.apply
                } else {
                    &mut status.plan
                }) = None;
                Phase::Queued
            }
        };
    }
}
