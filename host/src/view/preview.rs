//! A preview's result: what another git reference would change, and what policies would answer.

use anyhow::Result;
use kube::{Client, ResourceExt};
use runwarden_sdk::time::{Duration, Timestamp, minutes};
use runwarden_sdk::{Action, Phase, Plan};
use serde_json::{Value, json};

use super::history::History;
use super::object::Object;
use super::plan;
use crate::api::run::Run;
use crate::cluster;
use crate::lifecycle::errors::{printable, strip_escapes};
use crate::lifecycle::{Decision, Findings, Vote, if_applicable};

/// How long after a Run's end its review may take to appear in the record.
const UNTIL_RECORDED: Duration = minutes(2);

/// A preview that has ended.
pub struct Preview {
    /// The Stack, as `NAMESPACE/NAME`.
    pub stack: String,
    /// The Run's name.
    pub run: String,
    /// The reference that it planned.
    pub reference: String,
    /// The commit that it found there.
    pub commit: Option<String>,
    /// What came of it.
    pub outcome: Outcome,
}

/// What came of a preview.
pub enum Outcome {
    /// There is no plan, for this reason.
    Failed(String),
    /// There is nothing to apply, so no policy was asked.
    NoChanges,
    /// Policies have reviewed the plan.
    Reviewed(Box<Reviewed>),
}

/// A preview's plan, and the policies' answers.
pub struct Reviewed {
    /// The plan's summary.
    pub plan: Plan,
    /// Each bound policy's answer. If `standard` would decide, its answer is last.
    pub votes: Vec<Vote>,
    /// The answer that would count.
    pub winner: Vote,
    /// What the policies found.
    pub findings: Findings,
}

impl Preview {
    /// Reads the result of a Stack's preview, or `None` if there is none yet.
    pub async fn read(client: &Client, stack: &Object, run: &Run) -> Result<Option<Self>> {
        let (id, status) = (run.name_any(), run.status.clone().unwrap_or_default());
        let outcome = match status.phase {
            phase if !phase.has_ended() => return Ok(None),
            Phase::Succeeded if status.changes.as_deref() == Some(Run::NO_CHANGES) => {
                Outcome::NoChanges
            }
            Phase::Succeeded => {
                let ended: Option<Timestamp> = status.phase_since.and_then(|it| it.parse().ok());
                let is_coming = stack.status.memory.unreviewed.contains(&id)
                    || ended.is_some_and(|at| cluster::now() < at + UNTIL_RECORDED);
                match History::read(client, stack, Some(&id)).await?.review(&id) {
                    Some(decision) => Outcome::Reviewed(Box::new(Reviewed::of(decision))),
                    None if is_coming => return Ok(None),
                    None => Outcome::Failed(format!(
                        "The policies' answers are not recorded. Delete the Run {id}, and plan again."
                    )),
                }
            }
            phase => Outcome::Failed(strip_escapes(
                &(status.message).unwrap_or(format!("The Run is {phase}.")),
            )),
        };
        Ok(Some(Self {
            stack: format!("{}/{}", stack.namespace, stack.name),
            reference: printable(run.spec.reference.as_deref().unwrap_or_default(), 255),
            commit: status.commit,
            run: id,
            outcome,
        }))
    }

    /// Whether it has a plan that no policy refuses. A plan that only needs approvals passes.
    pub fn passes(&self) -> bool {
        match &self.outcome {
            Outcome::Failed(_) => false,
            Outcome::NoChanges => true,
            Outcome::Reviewed(it) => it.refusals().next().is_none(),
        }
    }

    /// The result in a line. It holds only counts and the names of policies.
    pub fn headline(&self) -> String {
        let it = match &self.outcome {
            Outcome::Failed(_) => return "The plan failed".to_owned(),
            Outcome::NoChanges => return "No changes".to_owned(),
            Outcome::Reviewed(it) => it,
        };
        let refusers = Vec::from_iter(it.refusals().map(|vote| vote.policy.as_str()));
        let then = match it.winner.answer.action {
            _ if !refusers.is_empty() => format!("refused by {}", refusers.join(", ")),
            Action::Approve => "it would be applied".to_owned(),
            Action::Hold => "it would need approval".to_owned(),
            _ if it.winner.is_standard() => "it would need approval".to_owned(),
            _ => format!("it would wait for {}", it.winner.policy),
        };
        format!("{}; {then}", plan::in_a_line(&it.plan))
    }

    /// The result for scripts. Keys are only ever added.
    pub fn to_json(&self) -> Value {
        let mut json = json!({
            "run": self.run,
            "ref": self.reference,
            "commit": self.commit,
            "succeeded": self.passes(),
            "result": self.headline(),
            "error": null,
            "summary": null,
            "votes": [],
            "findings": [],
            "omittedFindings": 0,
        });
        match &self.outcome {
            Outcome::Failed(why) => json["error"] = json!(why),
            Outcome::NoChanges => {}
            Outcome::Reviewed(it) => {
                (json["summary"], json["votes"]) = (json!(it.plan), json!(it.votes));
                json["findings"] = json!(it.findings.list);
                json["omittedFindings"] = json!(it.findings.omitted);
            }
        }
        json
    }
}

impl Reviewed {
    /// From the recorded review of a plan-only run.
    pub fn of(decision: &Decision) -> Self {
        let mut votes = decision.votes.clone();
        votes.retain(|vote| !vote.is_standard());
        votes.iter_mut().for_each(|vote| vote.version = None);
        let winner = if_applicable(&votes, &decision.input);
        votes.extend(winner.is_standard().then(|| winner.clone()));
        Self {
            plan: decision.input.plan.clone().unwrap_or_default(),
            findings: decision.findings(),
            votes,
            winner,
        }
    }

    /// The answers that would stop the plan even if people approved it.
    pub fn refusals(&self) -> impl Iterator<Item = &Vote> {
        self.votes.iter().filter(|vote| {
            matches!(vote.answer.action, Action::Hold | Action::Discard)
                && vote.binds()
                && !(vote.until_approved || vote.is_standard())
                && (!vote.fallback || self.winner.fallback)
        })
    }
}
