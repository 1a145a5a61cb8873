//! Publishes a Stack's outputs from the report of the last Job that saw them.

use super::home::Site;
use super::inputs::Resolved;
use super::vault::Vault;
use super::{Pass, runs};
use crate::cluster::outputs::{self, Output};
use crate::cluster::{Error, MANAGED_BY, MANAGER};
use crate::lifecycle::{Condition, Reason};

impl Pass<'_> {
    /// If the outputs and that report are both gone, as after a restore, a Job reads them again.
    pub(super) async fn publish_outputs(
        &mut self,
        resolved: Option<&Resolved>,
        vault: Option<&Vault>,
    ) -> Result<(), Error> {
        let is_expected = self.last_success().is_some() || self.handle.memory().applied.is_some();
        if !is_expected || self.publish_from_report().await? || outputs::exist(self.handle).await? {
            return Ok(());
        }
        let obstacle = match resolved {
            Some(resolved) if self.next_run().is_none() => {
                self.read_in_a_job(resolved, vault).await?
            }
            _ => None,
        };
        let failure = self.read_failure().map(|why| {
            let message = format!("The outputs are gone, and the state cannot be read: {why}");
            Condition::stalled(Reason::StateUnreadable, message)
        });
        let pending = Condition::reconciling(
            Reason::OutputsPending,
            "A Job is reading the outputs again.",
        );
        if resolved.is_some() {
            self.degrade(failure.or(obstacle).unwrap_or(pending));
        }
        Ok(())
    }

    /// Returns whether there is a report to publish from.
    async fn publish_from_report(&mut self) -> Result<bool, Error> {
        let read = self
            .handle
            .status
            .outputs_from
            .clone()
            .map(|job| (Site::Own, job));
        let last = self
            .last_success()
            .and_then(|run| Some((self.site_of(run), runs::jobs(run).next_back()?.clone())));
        let Some((site, job)) = read.or(last) else {
            return Ok(false);
        };
        // The version covers the annotation that gives the outputs' types.
        let version = format!("{}/typed", job.name);
        if outputs::are_current(self.handle, &version, &mut self.memo.outputs).await? {
            return Ok(true);
        }
        let bundle = self
            .read_bundle(site, &job.name, &job.digest.unwrap_or_default())
            .await?;
        let Some(outputs) = bundle.and_then(|bundle| bundle.outputs) else {
            return Ok(false);
        };
        let outputs = Vec::from_iter(outputs.into_iter().map(|(name, output)| Output {
            name,
            sensitive: output.sensitive,
            value: output.value,
        }));
        let labels = [(MANAGED_BY, MANAGER)];
        outputs::publish(self.handle, &version, &labels, &outputs).await?;
        Ok(true)
    }
}
