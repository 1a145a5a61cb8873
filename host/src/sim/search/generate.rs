//! Random objects, outcomes and events. The same seed gives the same ones on every machine.

use runwarden_sdk::time::{Duration, Timestamp, hours, minutes, seconds};
use runwarden_sdk::{
    Actor, ApplyMethod, ChangeAction, DeletionPolicy, ErrorClass, Kind, Operation,
};

use crate::sim::format::{
    Edit, Either, Event, Fault, Given, Holder, Moment, NewRun, Outcome, PlannedChange, RunType,
    Scenario, Stage, Times, Word,
};

/// 2027-01-01T00:00:00Z. Lifecycles begin at any hour of that year.
const NEW_YEAR: u64 = 1_798_761_600;
/// Waits in seconds. Most end during a run, whose plan takes 10s and whose apply takes 30s.
const WAITS: [u64; 10] = [1, 5, 10, 11, 20, 42, 60, 120, 600, 7200];

/// The source of one lifecycle's choices.
pub struct Generator(fastrand::Rng);

impl Generator {
    pub fn new(seed: u64, lifecycle: u32) -> Self {
        let base = fastrand::Rng::with_seed(seed).u64(..);
        Self(fastrand::Rng::with_seed(base ^ u64::from(lifecycle)).fork())
    }

    /// A scenario with no events yet, whose object is as `fixed` says, and otherwise random.
    pub fn opening(&mut self, fixed: &Given) -> Scenario {
        let given = self.given(fixed);
        let mut outcomes: Vec<_> = (0..self.below(5)).map(|_| self.outcome()).collect();
        if let Some(outcome) = outcomes.first_mut()
            && given.kind == Some(Word(Kind::Stack))
            && self.one_in(3)
        {
            outcome.queue = Some(seconds(self.pick(&WAITS)));
        }
        if self.one_in(4) {
            let times = Some(Times::Always);
            outcomes.push(Outcome {
                times,
                ..self.outcome()
            });
        }
        Scenario {
            given,
            outcomes,
            ..Scenario::default()
        }
    }

    /// Random events, a deletion, more random events, and then `help`. Some of the events will not be possible.
    pub fn timeline(&mut self, long: Duration) -> Vec<Event> {
        let mut events = Vec::new();
        if self.one_in(2) {
            events.push(Event::Request(RunType::Apply));
        }
        for (most, last) in [(7, Event::Delete), (5, Event::Help)] {
            for _ in 0..self.below(most) {
                if !self.one_in(3) {
                    events.push(Event::Wait(seconds(self.pick(&WAITS))));
                }
                events.push(self.event());
            }
            if self.one_in(3) {
                events.push(Event::Wait(long));
            }
            events.push(last);
        }
        events
    }

    pub fn below(&mut self, limit: u64) -> u64 {
        self.0.u64(..limit)
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// An object that is as `fixed` says, and otherwise random.
    pub fn given(&mut self, fixed: &Given) -> Given {
        let mut given = fixed.clone();
        // A Module runs as a Workspace does, so it is searched only when `fixed` names it.
        let kind = *given
            .kind
            .get_or_insert(Word(self.pick(&[Kind::Workspace, Kind::Stack])));
        let policy = self.pick(DeletionPolicy::ALL);
        let policy = self.pick(&[policy, DeletionPolicy::Destroy]);
        given.deletion_policy.get_or_insert(Word(policy));
        let method = self.pick(&[ApplyMethod::Auto, ApplyMethod::Auto, ApplyMethod::Manual]);
        given.apply_method.get_or_insert(Word(method));
        given.resources.get_or_insert(self.pick(&[0, 1, 3, 3]));
        let now = Timestamp::from_unix(NEW_YEAR) + hours(self.below(365 * 24));
        given.now.get_or_insert(Moment(now));
        if kind.0 == Kind::Stack && self.one_in(4) {
            given.drift_interval.get_or_insert(hours(72));
        }
        given
    }

    fn outcome(&mut self) -> Outcome {
        let mut outcome = Outcome::default();
        let stage = self.pick(&[
            Stage::Queued,
            Stage::Planning,
            Stage::Applying,
            Stage::Applying,
        ]);
        match self.below(13) {
            0..=4 => {
                let class = self.pick(ErrorClass::ALL);
                let class = self.pick(&[class, class, class, ErrorClass::Unknown]);
                (outcome.fail, outcome.during) = (Some(Word(class)), Some(stage));
                outcome.leave = self.one_in(4).then(|| self.below(4));
            }
            5 => outcome.hang = Some(stage),
            6 => outcome.kill = Some(stage),
            // To the operator, a run that is gone before it is ever seen is a lost request.
            7 if stage == Stage::Queued => outcome.vanish = Some(Stage::Planning),
            7 => outcome.vanish = Some(stage),
            8 => outcome.leave = Some(1),
            9 => outcome.take = Some(minutes(self.below(180))),
            10 => outcome.plan = Some((0..self.below(3)).map(|n| self.change(n)).collect()),
            11 => outcome.kill = Some(Stage::Applying),
            _ => {}
        }
        outcome
    }

    fn change(&mut self, number: u64) -> PlannedChange {
        let known = self.pick(ChangeAction::ALL);
        let kind = self.pick(&["aws_db_instance", "aws_iam_role", "terraform_data"]);
        PlannedChange {
            action: Word(self.pick(&[known, known, known, ChangeAction::Unknown])),
            address: format!("{kind}.r{number}"),
            r#type: None,
            attributes: self.one_in(2).then(|| vec!["tags".into()]),
            before: None,
            after: None,
        }
    }

    fn event(&mut self) -> Event {
        use RunType::{Apply, Plan, Refresh};
        match self.below(38) {
            0..=2 => Event::Request(self.pick(&[Apply, Apply, Plan, Refresh])),
            3..=4 => Event::Change("source".into()),
            5..=7 => Event::Edit(self.edit()),
            8..=9 => Event::Approve,
            10..=12 => Event::Start(self.run()),
            13 => Event::Confirm,
            14 => Event::Discard,
            15..=16 => Event::Cancel,
            17 => Event::Lock(self.pick(&[Holder::User, Holder::OwnPod])),
            18 => Event::Unlock,
            19 => Event::RequestUnlock,
            20 => Event::Acknowledge,
            21 => Event::Abandon,
            22 => Event::Resources(self.pick(&[0, 0, 2])),
            23 => Event::Drift,
            24 => Event::Restart,
            25 => Event::Outage(seconds(self.pick(&WAITS))),
            26..=27 => Event::Copy,
            28 => Event::DeleteCopy,
            29 => Event::Restore,
            30 => Event::RemovePolicy,
            31 => Event::StateUnreadable,
            _ => Event::Fault(self.pick(&Fault::ALL)),
        }
    }

    fn edit(&mut self) -> Edit {
        let mut edit = Edit::default();
        match self.below(6) {
            0..=2 => edit.deletion_policy = Some(Word(self.pick(DeletionPolicy::ALL))),
            3 => edit.apply_method = Some(Word(self.pick(ApplyMethod::ALL))),
            4 => edit.dependents = Some(vec!["app".into()]),
            _ => edit.dependencies = Some([("network".into(), self.one_in(2))].into()),
        }
        edit
    }

    fn run(&mut self) -> Either<Word<Operation>, NewRun> {
        let operation = Word(self.pick(Operation::ALL));
        let mut run = NewRun::from(operation);
        match self.below(7) {
            0 => run.plan_only = Some(true),
            1 => run.targets = vec!["terraform_data.r0".into()],
            2 => run.auto_apply = Some(false),
            3 => run.started_by = Some(Word(Actor::Backend)),
            _ => return Either::Short(operation),
        }
        Either::Long(run)
    }
}
