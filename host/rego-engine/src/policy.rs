//! A parsed policy, and its evaluation.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::forget;
use std::num::{NonZeroU32, NonZeroUsize};

use anyhow::{Result, bail, ensure};
use regorus::unstable::{Expr, Module, Ref, Rule, RuleHead};
use regorus::{Engine, PolicyLengthConfig, Value};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::input::Wanted;
use crate::syntax::{arity, head, package, path};
use crate::{builtins, check, rewrite};

const ANSWER: &str = "data.runwarden.answer";
/// The rule that gathers conftest's rules, so that they share one evaluation.
const GATHERED: &str = "data.runwarden_conftest.results";
const CONFTEST_RULES: [&str; 3] = ["deny", "violation", "warn"];

/// What `load` reads.
#[derive(Deserialize)]
struct Files<'a> {
    conftest: bool,
    modules: BTreeMap<String, String>,
    #[serde(borrow)]
    data: &'a RawValue,
}

pub struct Policy {
    engine: Engine,
    wanted: Wanted,
    entry: &'static str,
}

impl Policy {
    pub fn load(json: &str) -> Result<Self> {
        let files: Files = serde_json::from_str(json)?;
        let names = Vec::from_iter(files.modules.keys().cloned());
        let data = Wanted::All.read(files.data.get())?;
        let mut engine = parse_all(files.modules)?;
        check::calls(engine.get_modules())?;
        check::parameters(engine.get_modules())?;
        check::data(engine.get_modules(), &data)?;
        for pass in rewrite::PASSES {
            let texts = rewrite::apply(pass, engine.get_modules());
            // The snapshot stays small if the next tree takes this one's memory.
            drop(engine);
            engine = parse_all(names.iter().cloned().zip(texts))?;
        }
        check::walks(engine.get_modules())?;

        // As in OPA, a built-in that is given the wrong type is undefined.
        engine.set_strict_builtin_errors(false);
        engine.set_gather_prints(true);
        builtins::add(&mut engine)?;
        engine.add_data(data)?;
        let modules = engine.get_modules().clone();

        let entry = if files.conftest {
            parse(&mut engine, "conftest".into(), gatherer(&modules)?)?;
            GATHERED
        } else {
            ensure!(
                answers(&modules).next().is_some(),
                "`package runwarden` has no rule `answer`"
            );
            ANSWER
        };
        // This does the analysis now, so that the snapshot holds it.
        engine.compile_with_entrypoint(&entry.into())?;
        let wanted = Wanted::by(&modules);
        Ok(Self {
            engine,
            wanted,
            entry,
        })
    }

    /// The value of the entry point as JSON, or nothing if it is undefined.
    pub fn ask(&mut self, json: String) -> Result<String> {
        let input = self.wanted.read(&json)?;
        drop(json);
        let validates = self.entry == ANSWER && input["step"] == Value::from("validate");
        self.engine.set_input(input);
        let value = match validates {
            true => self.rejection(),
            false => self.engine.eval_rule(self.entry.into())?,
        };
        let json = match value {
            Value::Undefined => Ok(String::new()),
            _ => value.to_json_str_compact(),
        };
        // The instance ends here, so freeing would only burn fuel.
        forget(value);
        json
    }

    pub fn take_prints(&mut self) -> Vec<String> {
        self.engine.take_prints().unwrap_or_default()
    }

    /// The first definition of `answer` that rejects the settings. Each is evaluated alone, since
    /// those for other steps may well conflict or fail where there are no facts.
    fn rejection(&mut self) -> Value {
        let modules = self.engine.get_modules().clone();
        let mut values = answers(&modules).filter_map(|(module, rule)| {
            let data = self.engine.eval_rule_in_module(module, rule, false).ok()?;
            Some(data["runwarden"]["answer"].clone())
        });
        let found = values.find(|answer| answer["action"] == Value::from("reject"));
        found.unwrap_or(Value::Undefined)
    }
}

fn parse_all(modules: impl IntoIterator<Item = (String, String)>) -> Result<Engine> {
    let mut engine = Engine::new();
    engine.set_policy_length_config(PolicyLengthConfig {
        max_col: NonZeroU32::MAX,
        max_file_bytes: NonZeroUsize::MAX,
        max_lines: NonZeroUsize::MAX,
    });
    for (name, text) in modules {
        parse(&mut engine, name, text)?;
    }
    Ok(engine)
}

/// Adds a module in Rego v1, or else in v0.
fn parse(engine: &mut Engine, name: String, text: String) -> Result<()> {
    let mut attempt = |v0| {
        engine.set_rego_v0(v0);
        engine.add_policy(name.clone(), text.clone())
    };
    let Err(v1) = attempt(false) else {
        return Ok(());
    };
    // The version that reads further is the one that the author meant. Where both stop at the same
    // place, v1 may only miss an `if`.
    let further = |v0| if place(&v0) >= place(&v1) { v0 } else { v1 };
    attempt(true).map(drop).map_err(further)
}

/// The line and column of a syntax error.
fn place(error: &anyhow::Error) -> Option<(u32, u32)> {
    let text = error.to_string();
    let place = text.lines().rfind(|line| line.starts_with("--> "))?;
    let mut numbers = place.rsplit(':').map(|number| number.parse().ok());
    let column = numbers.next()??;
    Some((numbers.next()??, column))
}

fn rules_of<'a>(
    modules: &'a [Ref<Module>],
    name: &'a str,
) -> impl Iterator<Item = (&'a Ref<Module>, &'a Ref<Rule>)> {
    let modules = modules.iter().filter(move |module| package(module) == name);
    let rules = modules.flat_map(|module| module.policy.iter().map(move |rule| (module, rule)));
    rules.filter(|(_, rule)| arity(rule).is_none())
}

fn answers(modules: &[Ref<Module>]) -> impl Iterator<Item = (&Ref<Module>, &Ref<Rule>)> {
    rules_of(modules, "runwarden").filter(|(_, rule)| path(head(rule)).0.first() == Some(&"answer"))
}

/// A module that maps the name of each of conftest's rules, and `exception`, to a list that holds
/// the rule's value if it has one.
fn gatherer(modules: &[Ref<Module>]) -> Result<String> {
    let mut names = BTreeSet::new();
    for (_, rule) in rules_of(modules, "main") {
        let name = path(head(rule)).0.first().copied().unwrap_or_default();
        let mut words = name.split('_');
        let starts_right = words.next().is_some_and(|it| CONFTEST_RULES.contains(&it));
        if starts_right && words.all(|word| !word.is_empty()) {
            ensure_messages(name, rule)?;
            names.insert(name);
        }
    }
    ensure!(
        !names.is_empty(),
        "`package main` has no rule `deny`, `violation` or `warn`"
    );
    let entries = names.into_iter().chain(["exception"]);
    let entries = entries.map(|name| format!("\"{name}\": [x | x := data.main.{name}],\n"));
    let entries = String::from_iter(entries);
    Ok(format!(
        "package runwarden_conftest\nresults := {{\n{entries}}}\n"
    ))
}

/// Refuses `deny[msg] if` and `deny if`. Neither makes a set of messages, so neither would deny.
fn ensure_messages(name: &str, rule: &Rule) -> Result<()> {
    if let Rule::Spec { head, .. } = rule
        && let RuleHead::Compr { refr, assign, .. } = head
        && assign.is_none()
        && (matches!(**refr, Expr::RefBrack { .. }) || CONFTEST_RULES.contains(&name))
    {
        let why = format!("this rule gives no message; write `{name} contains msg if`");
        bail!(rule.span().error(&why));
    }
    Ok(())
}
