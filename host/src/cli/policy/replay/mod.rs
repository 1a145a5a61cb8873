//! `runwarden policy replay`: shows which recorded decisions a new policy would change.

pub mod findings;
pub mod plans;
pub mod records;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use runwarden_sdk::Step;
use serde_json::Value;

use self::findings::Findings;
use self::plans::Plans;
use self::records::Record;
use super::finder::{Finder, is_bare, put_under_test, yaml_value};
use crate::cli::exit::Failed;
use crate::cli::format::Output;
use crate::cli::objects::{Kinds, Scope};
use crate::cli::runtime::block_on;
use crate::cli::terminal::print;
use crate::files::word::{Word, unknown};
use crate::lifecycle::errors::strip_escapes;
use crate::lifecycle::{Decision, Needs};
use crate::policy::project::Project;
use crate::policy::resolve::Found;
use crate::policy::{Limits, Policy};
use crate::sim;

#[derive(clap::Args)]
#[command(mut_group("Scope", |flags| flags.requires("cluster")))]
pub struct Args {
    /// Files of decisions, as `kubectl get configmap -o json` or `-o yaml` prints them [default:
    /// standard input]. A .rego, .wasm or .wasm.gz file or builtin:NAME among them is taken as --policy
    #[arg(value_name = "FILE")]
    files: Vec<String>,

    /// The new policy: a module, a project's folder, a ConfigMap manifest or builtin:NAME
    /// [default: the project here]
    #[arg(short, long)]
    policy: Option<String>,

    /// The recorded policy that it replaces [default: the one of the same name]
    #[arg(long = "as", value_name = "NAME")]
    name: Option<String>,

    /// Its settings, as YAML [default: its own, or else the recorded ones]
    #[arg(long, value_name = "YAML", value_parser = yaml_value::<Value>)]
    settings: Option<Value>,

    /// Fetch the decisions from the cluster with your kubeconfig, and the plans that the policy needs
    #[arg(long)]
    cluster: bool,

    /// The operator's namespace, which has the decisions of deleted namespaces [default: any that
    /// you may read]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    policy_namespace: Option<String>,

    /// Only the decisions about the object of this name
    #[arg(long, value_name = "NAME")]
    object: Option<String>,

    /// Only the decisions at these steps [default: all that the policy is asked]
    #[arg(long, value_name = "STEP", value_delimiter = ',', value_parser = yaml_value::<Word<Step>>)]
    steps: Vec<Word<Step>>,

    /// Instead of replaying, print the decision with this id, or `last`, as a test file
    #[arg(long, value_name = "ID")]
    case: Option<String>,

    /// Exit with 1 if any decision would change, or if the records are not enough to tell
    #[arg(long)]
    check: bool,

    /// Show the decisions that would not change, too
    #[arg(short, long)]
    verbose: bool,

    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t)]
    output: Output,

    #[command(flatten)]
    scope: Scope,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub fn run(mut self) -> Result<()> {
        let mut named: Vec<_> = self.files.extract_if(.., |file| is_bare(file)).collect();
        named.extend(self.policy.take());
        let records = self.records()?;
        if let Some(id) = &self.case {
            return self.print_case(id, &records);
        }

        let mut policy = self.load(&named)?;
        let decisions: Vec<_> = records.iter().map(|record| &record.decision).collect();
        policy.name = sim::policy_of_candidate(&decisions, &policy.name).unwrap_or(policy.name);
        let replaces = sim::is_recorded(&decisions, &policy.name);
        if self.name.is_some() && !replaces {
            let votes = decisions.iter().flat_map(|decision| &decision.votes);
            let names = votes.filter(|vote| !vote.is_standard());
            let names = BTreeSet::from_iter(names.map(|vote| vote.policy.as_str()));
            bail!("--as: {}", unknown("recorded policy", &policy.name, names));
        }
        let bare = named.first().is_some_and(|reference| is_bare(reference));
        // Code without a policy.yaml inherits the steps of the policy that it replaces.
        let inherits = bare && replaces;
        let due = |step: &Step| match self.steps.is_empty() {
            true => !inherits && policy.code.answers(*step),
            false => self.steps.contains(&Word(*step)),
        };
        let steps: Vec<_> = policy.config.steps().filter(due).collect();
        let plans = self.plans(&decisions, &policy)?;
        let replayed = sim::replay(&decisions, &policy, &|input| plans.get(input));
        let mut results: Vec<_> = records.iter().zip(replayed).collect();
        results.retain(|(record, _)| {
            self.steps.is_empty() || self.steps.contains(&Word(record.decision.input.step))
        });
        let findings = Findings::new(&policy.name, replaces, &steps, results);
        print(match self.output {
            Output::Json => format!("{:#}\n", findings.to_json()),
            Output::Text => strip_escapes(&findings.to_text(self.verbose)),
        })?;
        let failure = findings.failure(self.check);
        failure.map_or(Ok(()), |why| bail!(Failed(why)))
    }

    fn records(&self) -> Result<Vec<Record>> {
        let mut all = Vec::new();
        if self.cluster {
            all = block_on(self.fetch())?;
        } else if self.files.is_empty() {
            ensure!(
                !io::stdin().is_terminal(),
                "name a file of decisions, pipe one in, or fetch them with --cluster"
            );
            records::read("-", &mut all)?;
        }
        (self.files.iter()).try_for_each(|file| records::read(file, &mut all))?;
        if let Some(name) = &self.object {
            all.retain(|record| record.decision.input.object.name == *name);
        }
        ensure!(
            !all.is_empty(),
            "found no decisions; the operator keeps them beside each object, \
             in ConfigMaps labelled {}",
            crate::cluster::decisions::LABEL
        );
        Ok(all)
    }

    /// The stored plans that the policy needs. Files of decisions have none.
    fn plans(&self, decisions: &[&Decision], policy: &Policy) -> Result<Plans> {
        match policy.needs() {
            needs if self.cluster && needs != Needs::Summary => block_on(async {
                let session = self.scope.connect(Kinds::WithRuns).await?;
                Ok(Plans::fetch(&session.client, decisions, needs).await)
            }),
            _ => Ok(Plans::default()),
        }
    }

    async fn fetch(&self) -> Result<Vec<Record>> {
        let session = self.scope.connect(Kinds::WithRuns).await?;
        let namespace = session.namespace.as_deref();
        records::fetch(&session.client, namespace, self.policy_namespace.as_deref()).await
    }

    fn load(&self, named: &[String]) -> Result<Policy> {
        let mut policies = Finder::new(self.limits.clone())?.named(named)?;
        // Of a policy and its candidate, the candidate is the new one, and is tried on every object.
        if let [_, candidate] = &mut policies[..]
            && candidate
                .config
                .side
                .take()
                .is_some_and(|it| it.candidate.is_some())
        {
            policies.remove(0);
        }
        put_under_test(&mut policies, self.settings.as_ref())?;
        let Ok([mut found]) = <[Found; 1]>::try_from(policies) else {
            bail!("give one policy; the others answer as they were recorded");
        };
        found.name = self.name.clone().unwrap_or(found.name);
        load(found)
    }

    fn print_case(&self, id: &str, records: &[Record]) -> Result<()> {
        let is_meant = |record: &&Record| record.id == id || record.id.ends_with(&format!("/{id}"));
        let meant: Vec<_> = match id {
            "last" => Vec::from_iter(records.iter().max_by_key(|r| r.decision.input.now)),
            _ => records.iter().filter(is_meant).collect(),
        };
        let decision = match meant[..] {
            [record] => &record.decision,
            [] => bail!("no decision has the id `{id}`; --verbose lists them all"),
            [a, b, ..] => bail!("`{id}` could be {} or {}; give more of it", a.id, b.id),
        };
        let project = || Some(Project::open(Path::new(".")).ok()?.name);
        let policy = self.name.clone().or_else(project);
        let input = &decision.input;
        let name = format!("{} of {} at {}", input.step, input.object.name, input.now);
        print(sim::as_case(decision, &name, policy.as_deref()))
    }
}

/// Without settings of its own, the policy gets each decision's, so there are none to validate here.
pub fn load(found: Found) -> Result<Policy> {
    match found {
        Found { name, config, code } if config.settings.is_null() => {
            Ok(Policy { name, config, code })
        }
        found => found.load(),
    }
}

#[cfg(test)]
mod tests {
    use clap::Args as _;
    use clap::error::ErrorKind;

    use super::Args;

    #[test]
    fn the_flags_that_choose_a_cluster_need_cluster() {
        let refusal = |flags: &[&str]| {
            let command = Args::augment_args(clap::Command::new("replay").no_binary_name(true));
            command
                .try_get_matches_from(flags)
                .err()
                .map(|it| it.kind())
        };
        assert_eq!(refusal(&[]), None);
        for flag in ["--namespace=a", "-A", "--context=a", "--kubeconfig=a"] {
            assert_eq!(refusal(&[flag]), Some(ErrorKind::MissingRequiredArgument));
            assert_eq!(refusal(&[flag, "--cluster"]), None);
        }
    }
}
