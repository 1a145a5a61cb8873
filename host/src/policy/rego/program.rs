//! A policy in Rego that is ready to be asked: the engine, and a snapshot of it with the policy parsed.

use std::fmt;
use std::sync::Arc;

use runwarden_sdk::{Answer, Input, Step};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::conftest;
use super::files::{Dialect, Files};
use crate::policy::Error;
use crate::policy::sandbox::{Call, Fault, Module, Outcome, Sandbox, Snapshot, quote};
use crate::size::Size;

/// A parsed and checked policy in Rego.
pub struct Rego {
    engine: Arc<Module>,
    snapshot: Snapshot,
    dialect: Dialect,
    digest: String,
    files: Vec<String>,
    size: Size,
    max_answer: Size,
}

impl Rego {
    /// Parses and checks the policy inside the sandbox. The first call blocks while the engine
    /// compiles.
    pub fn load(sandbox: &Sandbox, files: &Files) -> Result<Self, Error> {
        let (dialect, engine) = (files.dialect()?, sandbox.rego_engine()?);
        let Files { modules, data } = files;
        let conftest = dialect == Dialect::Conftest;
        let document = json!({"conftest": conftest, "modules": modules, "data": data});
        let snapshot = framed(&document).and_then(|input| {
            let call = Call {
                input,
                ..Call::default()
            };
            engine.snapshot(call).answer
        });
        Ok(Self {
            snapshot: snapshot.map_err(|fault| match fault {
                Fault::Exit { cause, .. } => Error::Rego(cause),
                fault => Error::RegoLoad(fault),
            })?,
            engine,
            dialect,
            digest: files.digest(),
            files: modules.keys().cloned().collect(),
            size: Size(modules.values().map(String::len).sum()),
            max_answer: sandbox.limits().answer,
        })
    }

    /// Asks the policy. One of conftest's reads `terraform_plan` at `review`, and passes elsewhere.
    pub fn ask(&self, input: &Input, terraform_plan: Option<&RawValue>) -> Outcome<Answer> {
        let (document, read): (_, fn(&[u8]) -> _) = match (self.dialect, terraform_plan) {
            (Dialect::Runwarden, _) => (framed(input), answer),
            _ if input.step != Step::Review => return Outcome::unmetered(Ok(Answer::default())),
            (Dialect::Conftest, Some(plan)) => (framed(plan), conftest::answer),
            (Dialect::Conftest, None) => return Outcome::unmetered(Err(Fault::NoPlan)),
        };
        let (now, seed) = (input.now, input.seed);
        let Outcome { answer, usage, log } = match document {
            Ok(input) => self
                .engine
                .resume(&self.snapshot, Call { input, now, seed }),
            Err(fault) => return Outcome::unmetered(Err(fault)),
        };
        let answer = match answer {
            Ok(output) => read(&output).and_then(|answer| self.bounded(answer)),
            Err(Fault::Exit { cause, .. }) => Err(Fault::Rego(cause)),
            Err(fault) => Err(fault),
        };
        Outcome { answer, usage, log }
    }

    /// How the policy is asked.
    pub fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// See [`Files::digest`].
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The keys of the Rego files.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// The size of the Rego files.
    pub fn size(&self) -> Size {
        self.size
    }

    /// The memory that the policy takes, without the engine, which all share.
    pub fn footprint(&self) -> Size {
        self.snapshot.size()
    }

    /// A rule cannot trim its own findings as the SDK does, so the limit applies after that.
    fn bounded(&self, mut answer: Answer) -> Result<Answer, Fault> {
        answer.trim_findings();
        let length = serde_json::to_vec(&answer).map_or(0, |json| json.len());
        match length <= self.max_answer.bytes() {
            true => Ok(answer),
            false => Err(Fault::Flood(self.max_answer)),
        }
    }
}

impl fmt::Debug for Rego {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rego").field(&self.digest).finish()
    }
}

/// JSON with its length in front, as the engine reads it.
fn framed(document: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::with_capacity(4096);
    bytes.extend([0; 4]);
    serde_json::to_writer(&mut bytes, document).map_err(|error| Fault::Host(error.to_string()))?;
    let length = u32::try_from(bytes.len() - 4).unwrap_or(u32::MAX);
    bytes[..4].copy_from_slice(&length.to_le_bytes());
    Ok(bytes)
}

/// Reads the value of the rule `answer`. The engine writes nothing if it is undefined.
fn answer(output: &[u8]) -> Result<Answer, Fault> {
    let why = match output.first() {
        None => return Ok(Answer::default()),
        Some(b'{') => match serde_json::from_slice(output) {
            Ok(answer) => return Ok(answer),
            // Its position is in JSON that the author never sees.
            Err(error) => (error
                .to_string()
                .rsplit_once(" at line ")
                .map(|it| it.0.to_owned()))
            .unwrap_or_else(|| error.to_string()),
        },
        Some(_) => format!(
            r#"`answer` must be an object such as {{"action": "hold"}}, not `{}`"#,
            String::from_utf8_lossy(output)
        ),
    };
    Err(Fault::Nonsense(quote(&why)))
}
