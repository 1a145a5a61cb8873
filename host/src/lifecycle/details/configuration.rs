//! A plan's `configuration` and `variables`, in which the engine marks nothing.

use runwarden_sdk::{Configuration, ModuleCall, Provider, Provisioner};
use serde_json::Value;

use super::collect::Marked;
use super::mask::other_fields;
use super::secrets::Secrets;
use super::source::split_credentials;
use crate::lifecycle::redact::REDACTED;

/// How the names of arguments that take a credential end. `_wo` ends a write-only argument, whose
/// value is nowhere else in the plan.
const CREDENTIALS: &[&str] = &[
    "_wo",
    "access_key",
    "api_key",
    "client_key",
    "credentials",
    "passphrase",
    "password",
    "private_key",
    "secret",
    "secret_key",
    "token",
];
/// The arguments of a provider whose text is shown.
const PLAIN_OF_PROVIDER: &[&str] = &[
    "allowed_account_ids",
    "default_labels",
    "default_tags",
    "features",
    "forbidden_account_ids",
    "location",
    "project",
    "region",
    "zone",
];

/// The plan's `configuration` and `variables`.
#[derive(Default)]
pub struct Code {
    pub configuration: Value,
    pub variables: Value,
}

impl Code {
    /// Blanks and collects the values that the code itself shows to be secret. `is_secret` names
    /// further variables.
    pub fn take_secrets(&mut self, is_secret: &dyn Fn(&str) -> bool, found: &mut Marked) {
        let declared = &self.configuration["root_module"]["variables"];
        for (name, variable) in members_mut(Some(&mut self.variables)) {
            if is_secret(name) || declared[name]["sensitive"] == true {
                take(variable.get_mut("value"), found);
            }
        }
        for (_, provider) in members_mut(self.configuration.get_mut("provider_config")) {
            for (name, argument) in members_mut(provider.get_mut("expressions")) {
                collect_credentials(name, argument, &self.variables, found);
                if !PLAIN_OF_PROVIDER.contains(&name.as_str()) {
                    blank_literals(argument);
                }
            }
        }
        if let Some(root) = self.configuration.get_mut("root_module") {
            take_from_module(root, found);
        }
    }

    /// Blanks each secret wherever else the code or a variable has it.
    pub fn mask(&mut self, secrets: &Secrets) {
        for (_, variable) in members_mut(Some(&mut self.variables)) {
            other_fields(variable, &[], secrets);
        }
        for (_, provider) in members_mut(self.configuration.get_mut("provider_config")) {
            mask_block(provider, secrets);
        }
        if let Some(root) = self.configuration.get_mut("root_module") {
            mask_module(root, secrets);
        }
        let done = ["provider_config", "root_module"];
        other_fields(&mut self.configuration, &done, secrets);
    }

    /// What `include: [configuration]` gives. Call it once the code is masked.
    pub fn describe(&self) -> Configuration {
        let mut described = Configuration::default();
        for (_, declared) in members(&self.configuration["provider_config"]) {
            let mut provider = Provider::default();
            provider.name = text(&declared["name"]).unwrap_or_default();
            provider.source = text(&declared["full_name"]);
            provider.version = text(&declared["version_constraint"]);
            provider.alias = text(&declared["alias"]);
            provider.module = text(&declared["module_address"]);
            described.providers.push(provider);
        }
        describe_module(&self.configuration["root_module"], "", &mut described);
        described
    }
}

fn describe_module(module: &Value, prefix: &str, described: &mut Configuration) {
    for resource in module["resources"].as_array().into_iter().flatten() {
        for declared in resource["provisioners"].as_array().into_iter().flatten() {
            let mut provisioner = Provisioner::default();
            let address = resource["address"].as_str().unwrap_or_default();
            provisioner.address = format!("{prefix}{address}");
            provisioner.r#type = text(&declared["type"]).unwrap_or_default();
            described.provisioners.push(provisioner);
        }
    }
    for (name, declared) in members(&module["module_calls"]) {
        let mut call = ModuleCall::default();
        call.address = format!("{prefix}module.{name}");
        call.source = text(&declared["source"]).unwrap_or_default();
        call.version = text(&declared["version_constraint"]);
        let prefix = format!("{}.", call.address);
        described.modules.push(call);
        describe_module(&declared["module"], &prefix, described);
    }
}

fn take_from_module(module: &mut Value, found: &mut Marked) {
    for (_, variable) in members_mut(module.get_mut("variables")) {
        if variable["sensitive"] == true || variable["ephemeral"] == true {
            take(variable.get_mut("default"), found);
        }
    }
    for (_, output) in members_mut(module.get_mut("outputs")) {
        if output["sensitive"] == true {
            take(output.pointer_mut("/expression/constant_value"), found);
        }
    }
    for resource in items_mut(module.get_mut("resources")) {
        items_mut(resource.get_mut("provisioners")).for_each(blank_literals);
    }
    for (_, call) in members_mut(module.get_mut("module_calls")) {
        if let Some(Value::String(source)) = call.get_mut("source") {
            let (plain, credentials) = split_credentials(source);
            found.texts.extend(credentials.into_iter().map(Into::into));
            *source = plain;
        }
        let declared = members(&call["module"]["variables"]);
        let sensitive = declared.filter(|(_, variable)| variable["sensitive"] == true);
        for name in Vec::from_iter(sensitive.map(|(name, _)| name.clone())) {
            let literal = format!("/expressions/{name}/constant_value");
            take(call.pointer_mut(&literal), found);
        }
        if let Some(called) = call.get_mut("module") {
            take_from_module(called, found);
        }
    }
}

/// Collects what a provider is given as a credential: a literal, or a variable's value.
fn collect_credentials(name: &str, argument: &Value, variables: &Value, found: &mut Marked) {
    if is_credential(name) {
        found.add(&argument["constant_value"]);
        // The first reference is the most exact, as in `var.db.password` before `var.db`.
        let reference = argument["references"][0].as_str().unwrap_or_default();
        if let ["var", variable, path @ ..] = &Vec::from_iter(reference.split('.'))[..] {
            let value = &variables[*variable]["value"];
            found.add(path.iter().fold(value, |value, key| &value[*key]));
        }
    }
    let blocks = argument.as_array().into_iter().flatten().chain([argument]);
    for (name, argument) in blocks.flat_map(members) {
        collect_credentials(name, argument, variables, found);
    }
}

fn mask_module(module: &mut Value, secrets: &Secrets) {
    for resource in items_mut(module.get_mut("resources")) {
        mask_block(resource, secrets);
    }
    for kind in ["module_calls", "outputs", "variables"] {
        members_mut(module.get_mut(kind)).for_each(|(_, block)| mask_block(block, secrets));
    }
    let done = ["module_calls", "outputs", "resources", "variables"];
    other_fields(module, &done, secrets);
}

fn mask_block(block: &mut Value, secrets: &Secrets) {
    let expressions = [
        "count_expression",
        "expression",
        "expressions",
        "for_each_expression",
    ];
    for (name, value) in members_mut(Some(&mut *block)) {
        match name.as_str() {
            "module" => mask_module(value, secrets),
            "provisioners" => items_mut(Some(value)).for_each(|it| mask_block(it, secrets)),
            name if expressions.contains(&name) => mask_expressions(value, secrets),
            _ => {}
        }
    }
    let done = [&expressions[..], &["module", "provisioners"]].concat();
    other_fields(block, &done, secrets);
}

/// Masks an expression, or the arguments and nested blocks of a block.
fn mask_expressions(json: &mut Value, secrets: &Secrets) {
    match json {
        Value::Array(items) => (items.iter_mut()).for_each(|it| mask_expressions(it, secrets)),
        Value::Object(members) => {
            for (name, member) in members {
                if is_credential(name) {
                    blank_literals(member);
                }
                match name.as_str() {
                    "constant_value" => secrets.blank(member),
                    _ => mask_expressions(member, secrets),
                }
            }
        }
        reference => secrets.mask_address(reference),
    }
}

/// Blanks every literal below an expression or block, except for switches and numbers.
fn blank_literals(json: &mut Value) {
    items_mut(Some(&mut *json)).for_each(blank_literals);
    for (name, member) in members_mut(Some(json)) {
        match member {
            _ if name != "constant_value" => blank_literals(member),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
            _ => *member = REDACTED.into(),
        }
    }
}

fn is_credential(name: &str) -> bool {
    CREDENTIALS.iter().any(|ending| name.ends_with(ending))
}

fn take(value: Option<&mut Value>, found: &mut Marked) {
    if let Some(value) = value.filter(|value| !value.is_null()) {
        found.add(value);
        *value = REDACTED.into();
    }
}

fn text(json: &Value) -> Option<String> {
    json.as_str().map(str::to_owned)
}

fn members(json: &Value) -> impl Iterator<Item = (&String, &Value)> {
    json.as_object().into_iter().flatten()
}

fn members_mut(json: Option<&mut Value>) -> impl Iterator<Item = (&String, &mut Value)> {
    json.and_then(Value::as_object_mut).into_iter().flatten()
}

fn items_mut(json: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    json.and_then(Value::as_array_mut).into_iter().flatten()
}
