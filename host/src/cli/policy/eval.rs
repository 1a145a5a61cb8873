//! `runwarden policy eval`: one input in, one answer out.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use runwarden_sdk::{ABI, Input, Step};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::cli::{Failed, print};
use crate::files::{self, yaml};
use crate::lifecycle;
use crate::policy::{Code, Limits, Outcome, Sandbox, resolve};
use crate::size::Size;

const FILE: &str = "standard input";
const MAX_INPUT: Size = Size::mib(32);

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm or .wasm.gz file, a project's folder, a ConfigMap manifest or builtin:NAME
    #[arg(default_value = ".")]
    module: String,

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

    fn answer(&self, policy: &resolve::Found, input: &[u8]) -> Result<()> {
        let mut input = parse(input)?;
        if input.settings.is_null() {
            input.settings = policy.config.settings.clone();
        }

        let Outcome { answer, usage, log } = policy.code.ask(&input);
        log.lines().for_each(|line| eprintln!("{line}"));
        match policy.code {
            Code::Wasm(_) if self.usage => eprintln!("{usage}"),
            Code::Builtin(_) if self.usage => eprintln!("built in: runs natively, unmetered"),
            _ => {}
        }
        let failed = |why: String| Failed(format!("policy {} {why}", policy.name));
        let answer = answer.map_err(|fault| failed(fault.to_string()))?;
        lifecycle::check(input.step, &answer)
            .map_err(|why| failed(format!("answered nonsense: {why}")))?;
        print(format_args!("{}\n", serde_json::to_string(&answer)?))
    }
}

/// Facts that are left out take their defaults, so that a one-line input will do.
fn parse(bytes: &[u8]) -> Result<Input> {
    let mut input: Input = read(bytes)?;
    if input.step == Step::Unknown {
        let steps: Vec<_> = Step::ALL.iter().map(|step| step.as_str()).collect();
        bail!("{FILE}: `step` must be one of {}", steps.join(", "));
    }
    ensure!(input.abi <= ABI, "{FILE}: this release speaks `abi` {ABI}");
    input.abi = ABI;
    if let Some(mistake) = unread(&read(bytes)?, &serde_json::to_value(&input)?) {
        eprintln!("warning: {FILE}: {mistake}");
    }
    Ok(input)
}

/// JSON is YAML too, but a large plan is beyond the limits of the YAML reader.
fn read<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    match serde_json::from_slice(bytes) {
        Ok(value) => Ok(value),
        Err(error) if bytes.len() > yaml::MAX_SIZE.bytes() => Err(error).context(FILE),
        Err(_) => Ok(yaml::one(FILE, bytes)?),
    }
}

/// The first thing in `typed` that the SDK, which tolerates what it does not know, has dropped.
fn unread(typed: &Value, read: &Value) -> Option<String> {
    match (typed, read) {
        (Value::Object(typed), Value::Object(read)) => typed.iter().find_map(|(key, typed)| {
            let Some(read) = read.get(key) else {
                let hint = yaml::suggest(key, read.keys().map(String::as_str));
                return Some(format!("unknown key `{key}` is ignored; {hint}"));
            };
            unread(typed, read)
        }),
        (Value::Array(typed), Value::Array(read)) => {
            (typed.iter().zip(read)).find_map(|(typed, read)| unread(typed, read))
        }
        _ => (read == "unknown" && typed != read).then(|| format!("{typed} is read as {read}")),
    }
}
