//! A policy that is ready to be asked: its code, and its `policy.yaml`.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use runwarden_policies::{BUILTINS, Builtin, ChangeWindow, Include};
use runwarden_sdk::{ABI, Action, Answer, Input, Step};
use serde_json::value::RawValue;

use super::rego::{Dialect, Files, Rego};
use super::sandbox::LazyFacts;
use super::sandbox::{Call, Fault, Module, Outcome, Sandbox, quote};
use super::zones::Zones;
use super::{Config, Error, Source};
use crate::files::yaml;
use crate::lifecycle::Needs;

/// A policy that has validated and accepted its settings.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The name that is shown with the policy's decisions.
    pub name: String,
    /// The policy's `policy.yaml`.
    pub config: Config,
    /// The policy's code.
    pub code: Code,
}

/// The code of a policy.
#[derive(Clone, Debug)]
pub enum Code {
    /// A built-in policy, which runs natively.
    Builtin(&'static Builtin),
    /// A module, which runs in the sandbox.
    Wasm(Arc<Module>),
    /// Rego, which the one engine evaluates in the sandbox.
    Rego(Arc<Rego>),
}

impl Policy {
    /// Compiles and validates the policy in a ConfigMap. Blocks while it compiles.
    pub fn load(sandbox: &Sandbox, source: &Source) -> Result<Self, Error> {
        let config = source.config()?;
        let code = Code::of(sandbox, &config, source)?;
        Self::new(&source.name, config, code)
    }

    /// Builds a policy, if `code` accepts the settings in `config`.
    pub fn new(name: impl Into<String>, config: Config, code: Code) -> Result<Self, Error> {
        let name = name.into();
        let policy = Self { name, config, code };
        let mut input = Input::default();
        (input.abi, input.step) = (ABI, Step::Validate);
        input.zones = Zones::default().supply(&policy.config.time_zones, input.now);
        match policy.ask(&input).answer.map_err(Error::Validate)? {
            answer if answer.action == Action::Reject => {
                let reason = answer.reason.as_deref().unwrap_or("no reason given");
                Err(Error::Rejected(quote(reason)))
            }
            // Only platform policies select or fall back. Apply the platform's defaults, so that an
            // offline command gets the same answer as the cluster.
            _ if policy.config.is_platform() => Ok(policy.for_platform()),
            _ => Ok(policy),
        }
    }

    /// The same policy, with the defaults that it has in the platform's namespace.
    #[must_use]
    pub fn for_platform(mut self) -> Self {
        self.config.in_platform = true;
        if matches!(self.code, Code::Builtin(stock) if stock.name == ChangeWindow::NAME) {
            ChangeWindow::set_platform_defaults(&mut self.config.settings);
        }
        self
    }

    /// What the policy is told of a plan: what its `policy.yaml` asks for, and what a stock policy
    /// needs.
    pub fn include(&self) -> Include {
        match &self.code {
            Code::Builtin(stock) => {
                (stock.include)(&self.config.settings).and(self.config.include())
            }
            _ => self.config.include(),
        }
    }

    /// How much the policy needs of a plan.
    pub fn needs(&self) -> Needs {
        let include = self.include();
        if !self.config.asks(Step::Review) {
            Needs::Summary
        } else if self.code.reads_terraform_plan()
            || include.configuration
            || !include.values.is_empty()
        {
            Needs::MaskedPlan
        } else if include.reports {
            Needs::Reports
        } else {
            Needs::Summary
        }
    }

    /// Asks the policy, with its own settings in place of those in `input`.
    ///
    /// The lifecycle checks whether the answer is valid for the step.
    pub fn ask(&self, input: &Input) -> Outcome<Answer> {
        if input.settings == self.config.settings {
            return self.code.ask(input);
        }
        let mut input = input.clone();
        input.settings = self.config.settings.clone();
        self.code.ask(&input)
    }
}

impl Code {
    /// Whether it may do more than pass at this step. Only of a built-in policy is that known.
    pub fn answers(&self, step: Step) -> bool {
        match self {
            Self::Builtin(builtin) => builtin.steps.contains(&step),
            Self::Wasm(_) | Self::Rego(_) => true,
        }
    }

    /// The built-in policy with this name.
    pub fn builtin(name: &str) -> Result<Self, Error> {
        let hint = || yaml::suggest(name, BUILTINS.iter().map(|builtin| builtin.name));
        let found = runwarden_policies::find(name).map(Self::Builtin);
        found.ok_or_else(|| Error::UnknownBuiltin(name.to_owned(), hint()))
    }

    /// The code of the policy in a ConfigMap, whose `policy.yaml` is `config`.
    pub fn of(sandbox: &Sandbox, config: &Config, source: &Source) -> Result<Self, Error> {
        match (Files::read(source.entries())?, source.module()?) {
            (None, module) => Self::choose(sandbox, config, module),
            (Some(files), None) if config.builtin.is_none() => {
                Ok(Self::Rego(Arc::new(Rego::load(sandbox, &files)?)))
            }
            (Some(_), _) => Err(Error::RegoAndOtherCode),
        }
    }

    /// The built-in policy that `config` names, or else the compiled `module`.
    pub fn choose(
        sandbox: &Sandbox,
        config: &Config,
        module: Option<&[u8]>,
    ) -> Result<Self, Error> {
        match (&config.builtin, module) {
            (Some(name), None) => Self::builtin(name),
            (None, Some(module)) => Ok(Self::Wasm(sandbox.compile(module)?)),
            (Some(_), Some(_)) => Err(Error::ModuleAndBuiltin),
            (None, None) => Err(Error::NoCode),
        }
    }

    /// Identifies the exact code: `sha256:…` or `builtin:NAME@VERSION`.
    pub fn digest(&self) -> String {
        match self {
            Self::Builtin(builtin) => {
                format!("builtin:{}@{}", builtin.name, env!("CARGO_PKG_VERSION"))
            }
            Self::Wasm(module) => module.digest().to_owned(),
            Self::Rego(rego) => rego.digest().to_owned(),
        }
    }

    /// Calls the code with `input` unchanged, including its settings. Blocks until the call ends.
    pub fn ask(&self, input: &Input) -> Outcome<Answer> {
        self.ask_with(input, None)
    }

    /// Whether the code reads, at `review`, the masked plan in Terraform's own JSON shape.
    pub fn reads_terraform_plan(&self) -> bool {
        matches!(self, Self::Rego(rego) if rego.dialect() == Dialect::Conftest)
    }

    /// Like [`Self::ask`]. A chain gives `terraform_plan` at `review` to code that reads it, and
    /// does not call that code without it.
    pub fn ask_with(&self, input: &Input, terraform_plan: Option<&RawValue>) -> Outcome<Answer> {
        match self {
            Self::Builtin(builtin) => ask_builtin(builtin, input),
            Self::Wasm(module) => ask_module(module, input),
            Self::Rego(rego) => rego.ask(input, terraform_plan),
        }
    }
}

/// Parses a module's standard output as an answer.
pub fn parse_answer(output: &[u8]) -> Result<Answer, Fault> {
    let output = output.trim_ascii();
    let nonsense = |why: &str| Fault::Nonsense(quote(why));
    match output.first() {
        None => Err(nonsense("it wrote nothing to standard output")),
        Some(b'{') => serde_json::from_slice(output).map_err(|error| nonsense(&error.to_string())),
        // serde would otherwise accept a JSON array as the fields in order.
        Some(_) => Err(nonsense(&format!(
            "expected a JSON object, found `{}`",
            String::from_utf8_lossy(output)
        ))),
    }
}

fn ask_module(module: &Module, input: &Input) -> Outcome<Answer> {
    let (write, lazy) = (|| serde_json::to_vec(input), module.is_lazy());
    let json = match lazy {
        true => runwarden_sdk::lazy::leaving_out(write),
        false => write(),
    };
    let json = match json {
        Ok(json) => json,
        Err(error) => return Outcome::unmetered(Err(Fault::Host(error.to_string()))),
    };
    let call = Call {
        input: json,
        now: input.now,
        seed: input.seed,
    };
    let Outcome { answer, usage, log } = module.call_with(call, lazy.then(|| LazyFacts::of(input)));
    let answer = answer.and_then(|output| parse_answer(&output));
    Outcome { answer, usage, log }
}

fn ask_builtin(builtin: &Builtin, input: &Input) -> Outcome<Answer> {
    let answer = catch_unwind(AssertUnwindSafe(|| (builtin.evaluate)(input)));
    Outcome::unmetered(answer.map_err(|panic| Fault::Trap(quote(panic_message(&*panic)))))
}

fn panic_message(panic: &(dyn Any + Send)) -> &str {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let literal = panic.downcast_ref::<&str>().copied();
    formatted.or(literal).unwrap_or("panicked")
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::policy::sandbox::Limits;
    use crate::policy::sandbox::tests::command;
    use crate::policy::{CONFIG_KEY, MODULE_KEY};

    /// A ConfigMap whose module writes `output` whatever it is asked.
    pub fn answering(output: &str, config: &str) -> Source {
        let module = command(output, "(call $say (i32.const 1))");
        Source {
            binary_data: [(MODULE_KEY.into(), module)].into(),
            ..configured(config)
        }
    }

    pub fn configured(config: &str) -> Source {
        Source {
            data: [(CONFIG_KEY.into(), config.into())].into(),
            ..Source::default()
        }
    }

    fn load(source: &Source) -> Result<Policy, String> {
        let sandbox = Sandbox::new(Limits::default()).unwrap();
        Policy::load(&sandbox, source).map_err(|error| error.to_string())
    }

    #[test]
    fn any_known_action_but_reject_accepts_the_settings() {
        let policy = load(&answering(r#"{"action": "retry", "after": "90s"}"#, "")).unwrap();
        let answer = policy.ask(&Input::default()).answer.unwrap();
        assert_eq!(answer.to_string(), "retry after 1m30s");
    }

    #[test]
    fn a_policy_that_cannot_work_is_refused_on_load_with_the_cause() {
        let reject = r#"{"action": "reject", "reason": "no\u0007\nlimit"}"#;
        let cases = [
            (answering(reject, ""), "rejects its settings: no limit"),
            (answering("", ""), "wrote nothing"),
            (answering("yes", ""), "expected a JSON object, found `yes`"),
            (answering(r#"["pass"]"#, ""), "expected a JSON object"),
            (answering(r#"{"action": "explode"}"#, ""), "`explode`"),
            (answering(r#"{"action": "pass", "x": 1}"#, ""), "field `x`"),
            (answering(r#"{"action": "pass"} {}"#, ""), "trailing"),
            (answering("{}", "builtin: standard"), "both a module and"),
            (configured(""), "no module"),
            (configured("builtin: standrad"), "did you mean `standard`?"),
            (
                configured("{builtin: standard, settings: {a: 1}}"),
                "rejects its settings",
            ),
        ];
        for (source, expected) in cases {
            let error = load(&source).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn a_builtin_that_panics_is_a_fault_and_no_more() {
        let builtin = Builtin {
            evaluate: |input| panic!("cannot {}", input.step),
            ..BUILTINS[0]
        };
        let answer = ask_builtin(&builtin, &Input::default()).answer;
        assert_eq!(answer, Err(Fault::Trap("cannot unknown".into())));
    }
}
