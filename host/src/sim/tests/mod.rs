//! The lifecycle's tests in the simulator, and the simulator's own.

mod answers;
mod breaks;
mod format;
mod fuzz;
mod history;
mod idle;
mod policies;
mod properties;
mod replay;

use runwarden_sdk::time::minutes;
use runwarden_sdk::{Answer, Input};

use super::format::{Scenario, TestFile};
use super::{Bindable, Pace, Policies, Report, Simulation, play};
use crate::lifecycle::{PolicyChain, Vote};
use crate::policy::{Code, Config, Policy};

/// One policy, called `p`, that is a function.
struct Answering<F>(F);

impl<F: FnMut(&Input) -> Result<Answer, String>> PolicyChain for Answering<F> {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        vec![Vote::new("p", self.0(input))]
    }
}

impl<F: FnMut(&Input) -> Result<Answer, String>> Bindable for Answering<F> {}

/// A policy that is a function, with these keys in its `policy.yaml`.
fn native(name: &str, keys: &str, evaluate: fn(&Input) -> Answer) -> Policy {
    let builtin = runwarden_policies::Builtin {
        evaluate,
        ..*runwarden_policies::find("standard").unwrap()
    };
    let config = Config::parse(name, format!("{{{keys}}}").as_bytes()).unwrap();
    Policy::new(name, config, Code::Builtin(Box::leak(Box::new(builtin)))).unwrap()
}

/// Plays a scenario that must pass under these policies.
#[track_caller]
fn check<const N: usize>(keys: &str, policies: [Policy; N]) -> Report {
    let report = play(&scenario(keys), &mut Policies::new(policies));
    assert_eq!(report.failures, [], "{keys}\n{:#?}", report.timeline);
    report
}

/// A scenario from its keys, in YAML.
fn scenario(keys: &str) -> Scenario {
    let text = format!("{{name: test, {keys}}}");
    crate::files::yaml::one("test", text).unwrap()
}

fn parse(text: &str) -> Result<Vec<TestFile>, String> {
    TestFile::parse("f.yaml", text.as_bytes()).map_err(|error| error.to_string())
}

impl Simulation<'_> {
    /// Whether more reconciles change neither memory nor status, and come no more than once a minute.
    fn is_quiet(&mut self) -> bool {
        let written = |it: &Self| (it.env.operator.writes, it.env.operator.status.clone());
        let (before, reconciles) = (written(self), self.env.operator.reconciles);
        self.env.pace = Pace::Exact;
        self.env.operator.notify(self.env.now);
        self.react();
        self.wait(minutes(3));
        written(self) == before && self.env.operator.reconciles - reconciles <= 4
    }
}
