//! The report of a replay: what would change, and what could not be judged.

use std::collections::BTreeSet;

use runwarden_sdk::Step;
use serde_json::{Value, json};

use super::records::Record;
use crate::lifecycle::{Decision, Verdict};
use crate::sim::Replayed;
use crate::view::text::count;

/// A word such as `was`, and what it introduces.
type Line = (&'static str, String);

pub struct Findings<'a> {
    policy: &'a str,
    /// Whether the policy took the place of a recorded one.
    replaces: bool,
    /// The policy's steps for which no recorded decision could be replayed.
    unjudged: Vec<Step>,
    results: Vec<(&'a Record, Replayed)>,
}

impl<'a> Findings<'a> {
    /// `steps` are those at which the policy must have been asked for the replay to be complete.
    pub fn new(
        policy: &'a str,
        replaces: bool,
        steps: &[Step],
        results: Vec<(&'a Record, Replayed)>,
    ) -> Self {
        // If only the policy that it replaces was asked, the change is still known.
        let judged = results.iter().filter(|(_, now)| now.asked || now.changed);
        let judged: BTreeSet<_> = judged.map(|(it, _)| it.decision.input.step).collect();
        let unjudged = steps.iter().filter(|step| !judged.contains(step));
        Self {
            policy,
            replaces,
            unjudged: unjudged.copied().collect(),
            results,
        }
    }

    /// Why the command fails, if it does.
    pub fn failure(&self, check: bool) -> Option<String> {
        let (policy, faults) = (self.policy, self.count(|now| now.fault.is_some()));
        if faults > 0 {
            Some(format!("{policy} failed on {}", count(faults, "decision")))
        } else if check && self.count(|now| now.changed) > 0 {
            Some(self.verdict())
        } else if check && !self.gaps(false).is_empty() {
            Some(format!(
                "the records cannot show all that {policy} would change"
            ))
        } else {
            None
        }
    }

    pub fn to_text(&self, verbose: bool) -> String {
        let describe = |(Record { id, decision }, lines): (&Record, Vec<Line>)| {
            let (input, object) = (&decision.input, &decision.input.object);
            let lines =
                String::from_iter(lines.iter().map(|(word, it)| format!("  {word} {it}\n")));
            let (step, kind, name) = (input.step, object.kind, &object.name);
            format!("{id}: {step} of {kind} {name} at {}\n{lines}\n", input.now)
        };
        let text = String::from_iter(self.decisions(verbose).map(describe));
        format!("{text}{}\n", self.conclusions(true).join("\n"))
    }

    /// The decisions that would change or could not be judged, or with `all` every one.
    pub fn decisions(&self, all: bool) -> impl Iterator<Item = (&Record, Vec<Line>)> {
        let is_notable = |now: &Replayed| {
            let is_unjudged = now.cut || now.unread.is_some();
            now.changed || is_unjudged || now.fault.is_some() || now.overruled.is_some()
        };
        let shown = self
            .results
            .iter()
            .filter(move |(_, now)| all || is_notable(now));
        shown.map(|(record, now)| (*record, self.describe(&record.decision, now)))
    }

    /// The verdict, and then a sentence for each thing that qualifies it. `flags` adds the advice
    /// that names the command's flags.
    pub fn conclusions(&self, flags: bool) -> Vec<String> {
        let (policy, mut lines) = (self.policy, vec![format!("{}.", self.verdict())]);
        if let overruled @ 1.. = self.count(|now| now.overruled.is_some()) {
            let decisions = count(overruled, "decision");
            lines.push(format!(
                "In {decisions}, {policy} answers differently and another policy's answer counts."
            ));
        }
        lines.extend(self.rivals().iter().filter(|_| flags).map(|rival| {
            format!(
                "{policy} was asked beside {rival}. To compare the two, replay it in that place with \
                 --as {rival}."
            )
        }));
        let asked = self.results.iter().filter(|(_, now)| now.asked);
        let early = asked.filter(|(it, _)| it.decision.input.fleet.window_seconds == 0);
        if let early @ 1.. = early.count() {
            let decisions = count(early, "decision");
            lines.push(format!(
                "The records of {decisions} have no history, failure counts or fleet, so {policy} saw \
                 them empty."
            ));
        }
        lines.extend(self.gaps(flags));
        lines
    }

    pub fn to_json(&self) -> Value {
        let decisions = self.results.iter().map(|(Record { id, decision }, now)| {
            let (input, object) = (&decision.input, &decision.input.object);
            json!({
                "id": id,
                "object": {"kind": object.kind, "namespace": object.namespace, "name": object.name},
                "step": input.step,
                "at": input.now,
                "changed": now.changed,
                "fault": now.fault,
                "asked": now.asked,
                "overruled": now.overruled,
                "cut": now.cut,
                "unread": now.unread,
                "was": {"policy": decision.policy, "answer": decision.answer, "guard": decision.guard},
                "now": {"policy": now.policy, "answer": now.answer, "guard": now.guard},
            })
        });
        json!({
            "changed": self.count(|now| now.changed),
            "overruled": self.count(|now| now.overruled.is_some()),
            "askedBeside": self.rivals(),
            "unjudgedSteps": self.unjudged,
            "decisions": Value::from_iter(decisions),
        })
    }

    fn count(&self, is: impl Fn(&Replayed) -> bool) -> usize {
        self.results.iter().filter(|(_, now)| is(now)).count()
    }

    fn verdict(&self) -> String {
        let all = count(self.results.len(), "decision");
        format!("{} of {all} would change", self.count(|now| now.changed))
    }

    /// If the policy replaces none: the recorded policies that it might be a new version of.
    fn rivals(&self) -> BTreeSet<&str> {
        let asked = self.results.iter().filter(|(_, now)| now.asked);
        let votes = asked.filter(|_| !self.replaces).flat_map(|(record, now)| {
            let votes = record.decision.votes.iter();
            votes.filter(|vote| !vote.is_standard() && vote.policy == now.policy)
        });
        votes.map(|vote| vote.policy.as_str()).collect()
    }

    /// A sentence for each thing that the replay could not judge.
    fn gaps(&self, flags: bool) -> Vec<String> {
        let (policy, mut gaps) = (self.policy, Vec::new());
        for step in &self.unjudged {
            let mut recorded = self.results.iter().map(|(it, _)| it.decision.input.step);
            let why = match step {
                _ if recorded.any(|it| it == *step) => "its selectors choose none of the objects",
                Step::Progress => "it is recorded only while a policy is bound to that step",
                _ => "the records hold no such decision",
            };
            gaps.push(format!("Could not judge the {step} step: {why}."));
        }
        if !gaps.is_empty() && flags {
            gaps.push(
                "Bind the policy with `mode: shadow` and replay later, or cover those steps with \
                 scenarios and name the others with --steps."
                    .to_owned(),
            );
        } else if gaps.is_empty() && self.count(|now| now.asked || now.changed) == 0 {
            gaps.push(format!(
                "Could not judge anything: {policy} was never asked."
            ));
        }
        if let cut @ 1.. = self.count(|now| now.cut) {
            let plans = count(cut, "plan");
            gaps.push(format!(
                "Could not judge {plans}: the record holds only part of each."
            ));
        }
        if let unread @ 1.. = self.count(|now| now.unread.is_some()) {
            let decisions = count(unread, "decision");
            gaps.push(format!(
                "Could not judge {decisions}: {policy} needs details of the plan, which could not be read."
            ));
        }
        gaps
    }

    fn describe(&self, decision: &Decision, now: &Replayed) -> Vec<Line> {
        let outcome = |policy, answer, guard: &Verdict| match guard {
            Verdict::Allowed => format!("{policy}: {answer}"),
            Verdict::Deferred(why) => format!("{policy}: {answer}; deferred: {why}"),
            Verdict::Refused(why) => format!("{policy}: {answer}; refused: {why}"),
        };
        let (policy, winner) = (self.policy, &now.policy);
        let lost = |answer| format!("{policy}: {answer}; loses to {winner}");
        let cut = || "the record holds only part of the plan".to_owned();
        let lines = [
            (
                "was ",
                Some(outcome(&decision.policy, &decision.answer, &decision.guard)),
            ),
            (
                "now ",
                now.changed
                    .then(|| outcome(winner, &now.answer, &now.guard)),
            ),
            ("new ", now.overruled.as_ref().map(lost)),
            ("not judged:", now.cut.then(cut)),
            ("not judged:", now.unread.clone()),
            ("fault:", now.fault.clone()),
        ];
        (lines
            .into_iter()
            .filter_map(|(word, text)| Some((word, text?))))
        .collect()
    }
}
