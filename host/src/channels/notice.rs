//! What is news about an object, given what a channel was last told of it.

use runwarden_sdk::time::Timestamp;
use serde::Serialize;

use crate::api::StatusCondition;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Reason, digest};
use crate::view::remedy::{Command, remedies};
use crate::view::{Object, State};

/// Slack takes 3,000 characters in a block.
const LONGEST_CAUSE: usize = 1_500;

/// One message. As JSON it is what a channel gets by default, so keys are only ever added.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    /// The same if the notice is ever sent again.
    pub id: String,
    pub event: Event,
    /// Since when the object has had its condition.
    pub since: Option<Timestamp>,
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub run: Option<String>,
    pub reason: String,
    pub cause: String,
    pub command: String,
    /// What makes this the same news as an earlier notice.
    #[serde(skip)]
    mark: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    ApprovalNeeded,
    Stalled,
    Recovered,
    Drifted,
}

/// What there is to tell of one object now.
#[derive(Debug, PartialEq)]
pub struct Standing {
    /// Its key in a ledger.
    pub key: String,
    pub namespace: String,
    /// A ready object has [`Event::Recovered`] here, which is news only after a stall.
    notices: Vec<Notice>,
}

/// The marks of the last notices that a channel got about one object. An empty one is none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Told {
    pub plan: String,
    pub stall: String,
    pub drift: String,
}

impl Standing {
    pub fn of(object: &Object) -> Self {
        let (state, reason) = (object.state(), object.reason());
        let needs_person = object.review().is_some_and(|review| review.needs_person);
        let event = match reason {
            Some(Reason::AwaitingApproval | Reason::PolicyHold) if needs_person => {
                Some(Event::ApprovalNeeded)
            }
            Some(Reason::AwaitingOverride) => Some(Event::ApprovalNeeded),
            // A person did that on purpose.
            Some(Reason::Suspended | Reason::Paused) => None,
            _ if state == State::Stalled => Some(Event::Stalled),
            _ => (state == State::Ready).then_some(Event::Recovered),
        };
        let drifted = (object.status.common.condition("Drifted")).filter(|it| it.is_true());
        let conditions = [
            Some(Event::Drifted).zip(drifted),
            event.zip(object.condition()),
        ];
        let conditions = conditions.into_iter().flatten();
        Self {
            key: digest([&object.uid])[..12].to_owned(),
            namespace: object.namespace.clone(),
            notices: conditions
                .map(|(event, it)| Notice::new(event, object, it))
                .collect(),
        }
    }

    /// The next change to what the channel has been told, and the notice to send for it, if any.
    pub fn next(&self, told: &Told) -> Option<(Told, Option<&Notice>)> {
        let mut then = told.clone();
        for notice in &self.notices {
            let (slot, mark) = match notice.event {
                Event::ApprovalNeeded => (&mut then.plan, &*notice.mark),
                Event::Stalled => (&mut then.stall, &*notice.mark),
                Event::Drifted => (&mut then.drift, &*notice.mark),
                Event::Recovered => (&mut then.stall, ""),
            };
            if slot != mark {
                mark.clone_into(slot);
                return Some((then, Some(notice)));
            }
        }
        let has = |event| self.notices.iter().any(|it| it.event == event);
        if has(Event::Recovered) {
            then.plan.clear();
        }
        if !has(Event::Drifted) {
            then.drift.clear();
        }
        (then != *told).then_some((then, None))
    }
}

impl Notice {
    fn new(event: Event, object: &Object, condition: &StatusCondition) -> Self {
        let (run, since) = (
            object.current_run(),
            condition.last_transition_time.as_deref(),
        );
        let (mark, cause) = match event {
            Event::Drifted => ([since, None], &*condition.message),
            Event::ApprovalNeeded => ([run, None], object.short_message()),
            _ => (
                [object.followed_run(), Some(&*condition.reason)],
                object.short_message(),
            ),
        };
        let mark = digest(mark.map(Option::unwrap_or_default))[..8].to_owned();
        let id = [
            &object.uid,
            &mark,
            &format!("{event:?}"),
            since.unwrap_or_default(),
        ];
        Self {
            id: digest(id)[..32].to_owned(),
            event,
            since: since.and_then(|it| it.parse().ok()),
            kind: object.kind.name(),
            namespace: object.namespace.clone(),
            name: object.name.clone(),
            run: run.map(str::to_owned),
            reason: condition.reason.clone(),
            cause: printable(cause, LONGEST_CAUSE),
            command: command(event, object).line("runwarden", &object.namespace),
            mark,
        }
    }

    /// A line that holds only our words and the object's names.
    pub fn title(&self) -> String {
        let what = match self.event {
            Event::ApprovalNeeded => "has a plan that needs a person",
            Event::Stalled => "has stalled",
            Event::Recovered => "has recovered",
            Event::Drifted => "has drifted",
        };
        format!("{} {}/{} {what}", self.kind, self.namespace, self.name)
    }
}

/// Remedies that use kubectl lift a protection or edit the spec, which nobody should paste from a chat.
fn command(event: Event, object: &Object) -> Command {
    let all = (event != Event::Recovered).then(|| remedies(object));
    let mut commands = all.into_iter().flatten().filter_map(|it| it.command);
    let first = commands.find(|it| matches!(it, Command::Runwarden(_)));
    first.unwrap_or(Command::Runwarden(format!("explain {object}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::view::Kind;

    /// `reason` may be followed by a run's id, and by `drifted`.
    fn stack(state: &str, words: &str) -> Standing {
        let words = Vec::from_iter(words.split(' '));
        let (reason, run) = (words[0], words.get(1).unwrap_or(&"run-1"));
        let awaits = ["AwaitingApproval", "PolicyHold"].contains(&reason);
        let phase = if awaits {
            "awaiting-confirmation"
        } else {
            "failed"
        };
        let drifted = if words.contains(&"drifted") {
            "True"
        } else {
            "False"
        };
        let object = json!({
            "metadata": {"name": "net", "namespace": "team", "uid": "1"},
            "status": {
                "conditions": [
                    {"type": state, "status": "True", "reason": reason},
                    {"type": "Drifted", "status": drifted},
                ],
                "run": {"id": run, "operation": "apply", "phase": phase, "startedBy": "operator", "attempts": 1},
                "review": {"run": run, "needsPerson": !words.contains(&"window")},
                "lifecycle": {"tracked": {"id": run, "phase": phase}},
            },
        });
        let kind = Kind::all().iter().find(|kind| kind.is_stack()).unwrap();
        Standing::of(&Object::new(kind, serde_json::from_value(object).unwrap()))
    }

    fn heard(story: &[(&str, &str)]) -> (Vec<Event>, Told) {
        let (mut events, mut told) = (Vec::new(), Told::default());
        for (state, words) in story {
            let standing = stack(state, words);
            while let Some((then, notice)) = standing.next(&told) {
                events.extend(notice.map(|it| it.event));
                told = then;
            }
        }
        (events, told)
    }

    #[test]
    fn a_plan_is_news_once_whatever_happens_while_it_waits() {
        let (events, told) = heard(&[
            ("Reconciling", "AwaitingApproval run-0 window"),
            ("Reconciling", "AwaitingApproval"),
            ("Reconciling", "BackendBusy"),
            ("Stalled", "PolicyHold"),
            ("Stalled", "PolicyHold run-2"),
            ("Ready", "Settled"),
        ]);
        assert_eq!(events, [Event::ApprovalNeeded; 2]);
        assert_eq!(told, Told::default());
    }

    #[test]
    fn only_being_ready_ends_a_stall_and_another_failed_run_is_another() {
        let (events, _) = heard(&[
            ("Ready", "Settled"),
            ("Stalled", "Suspended"),
            ("Stalled", "RunFailed"),
            ("Reconciling", "BackendBusy"),
            ("Stalled", "RunFailed"),
            ("Stalled", "RunFailed run-2"),
            ("Reconciling", "RunInProgress run-3"),
            ("Ready", "Settled run-3"),
            ("Ready", "Settled run-4"),
        ]);
        assert_eq!(events, [Event::Stalled, Event::Stalled, Event::Recovered]);
    }

    #[test]
    fn drift_is_news_again_only_once_it_has_gone() {
        let (drifted, settled) = (("Ready", "Settled run-1 drifted"), ("Ready", "Settled"));
        let later = ("Ready", "Settled run-2 drifted");
        assert_eq!(
            heard(&[drifted, later, settled, drifted]).0,
            [Event::Drifted; 2]
        );
    }
}
