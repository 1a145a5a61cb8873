//! `runwarden policy eval`: prints a policy's answer to one input.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::finder::{load_for, put_under_test, read_plan};
use crate::cli::exit::Failed;
use crate::cli::terminal::print;
use crate::files::{self, yaml};
use crate::lifecycle;
use crate::lifecycle::errors::printable;
use crate::policy::resolve::{self, Found};
use crate::policy::{self, Code, Limits, Sandbox};
use crate::sim::format::Question;
use crate::sim::{self, Policies};
use crate::size::Size;

const FILE: &str = "standard input";
const MAX_INPUT: Size = Size::mib(32);
/// The most characters of a fault that are shown.
const MAX_FAULT: usize = 600;

#[derive(clap::Args)]
pub struct Args {
    /// A .rego, .wasm or .wasm.gz file, a project's folder, a ConfigMap manifest or builtin:NAME
    #[arg(default_value = ".")]
    module: String,

    /// Review this file, which `terraform show -json` has printed, instead of reading an input
    #[arg(long, value_name = "FILE", conflicts_with = "lines")]
    plan: Option<PathBuf>,

    /// Print the fuel and memory used, on standard error
    #[arg(long)]
    usage: bool,

    /// Read one JSON input from each line, and answer each on a line
    #[arg(long)]
    lines: bool,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let sandbox = Sandbox::new(self.limits.clone())?;
        let policy = resolve::find_one(&sandbox, Path::new(""), &self.module)?;
        if self.plan.is_some() {
            return self.answer(&policy, b"step: review");
        }
        let bytes = files::read_stdin(MAX_INPUT)?;
        if !self.lines {
            return self.answer(&policy, &bytes);
        }
        let lines = bytes.split(|&byte| byte == b'\n').zip(1..);
        lines
            .filter(|(line, _)| !line.trim_ascii().is_empty())
            .try_for_each(|(line, number)| {
                (self.answer(&policy, line)).with_context(|| format!("input {number}"))
            })
    }

    fn answer(&self, versions: &[Found], bytes: &[u8]) -> Result<()> {
        let Question(mut input) = read(bytes)?;
        let found = (versions.iter()).find(|it| !it.config.is_standby(&input.object));
        let found = found.context("no version of the policy counts")?;
        let mut alone = vec![found.clone()];
        let settings = Some(input.settings.take()).filter(|settings| !settings.is_null());
        put_under_test(&mut alone, settings.as_ref())?;
        let loaded = load_for(input.step, alone).map_err(as_policy_failure)?;

        let mut policies = Policies::new(loaded);
        let plan = self.plan.as_ref().map(|path| read_plan(path, input.step));
        sim::supply(&mut policies, &mut input, plan.transpose()?);
        let mut votes = lifecycle::consult(&mut policies, &mut input).votes;
        let mut receipts = policies.take_receipts();
        for receipt in &receipts {
            receipt.log.lines().for_each(|line| eprintln!("{line}"));
            match found.code {
                Code::Builtin(_) if self.usage => eprintln!("built in: runs natively, unmetered"),
                _ if self.usage => eprintln!("{}", receipt.usage),
                _ => {}
            }
        }
        (policies.notes().iter()).for_each(|note| eprintln!("note: {note}"));
        let own = votes.extract_if(.., |vote| !vote.is_standard()).next();
        let vote = own.unwrap_or_default();
        if let Some(why) = vote.answer.reason.as_ref().filter(|_| vote.fault) {
            let fault = receipts.pop().and_then(|receipt| receipt.fault);
            let what = fault.map_or(format!("answered nonsense: {why}"), |it| it.to_string());
            let what = printable(&what, MAX_FAULT);
            bail!(Failed(format!("policy {} {what}", found.name)));
        }
        print(format_args!("{}\n", serde_json::to_string(&vote.answer)?))
    }
}

/// A policy that cannot be loaded is a failure of the policy, and not bad input.
fn as_policy_failure(error: anyhow::Error) -> anyhow::Error {
    if error.is::<policy::Error>() {
        Failed(format!("{error:#}")).into()
    } else {
        error
    }
}

/// Tries JSON first, because a large plan exceeds the YAML reader's limits.
fn read(bytes: &[u8]) -> Result<Question> {
    match serde_json::from_slice(bytes) {
        Ok(question) => Ok(question),
        Err(error) if bytes.len() > yaml::MAX_SIZE.bytes() => Err(error).context(FILE),
        Err(_) => Ok(yaml::one(FILE, bytes)?),
    }
}
