//! Reads the usable keys of an invalid `policy.yaml`.
//!
//! An invalid policy holds every step and object that it may have been meant for. Each key that can
//! be read alone narrows that: to fewer steps, to fewer objects or, for a shadow or an advisory
//! policy, to nothing.

use runwarden_sdk::Step;
use serde_json::{Map, Value, json};

use super::{CONFIG_KEY, Config, Source};
use crate::files::yaml;
use crate::lifecycle::annotations::is_near;

/// The narrowest configuration that covers what the author of an invalid policy can have meant.
pub fn partial_config(source: &Source) -> Config {
    let text = text(source).unwrap_or_default();
    let typed = yaml::one::<Map<String, Value>>(CONFIG_KEY, &text);
    let typed = typed.unwrap_or_else(|_| unindented_keys(&text));
    let parse = |keys: Value| Config::parse(CONFIG_KEY, keys.to_string().as_bytes());

    let mut kept = Map::new();
    for key in ["builtin", "steps", "selector", "namespaceSelector"] {
        let readable = |value: &&Value| !value.is_null() && parse(json!({key: value})).is_ok();
        kept.extend((typed.get(key).filter(readable)).map(|it| (key.to_owned(), it.clone())));
    }
    // A policy that keeps objects from expiring must go on doing so.
    let mut words = text.split(|it: char| !it.is_alphabetic());
    let may_be_idle = |word: &str| strsim::damerau_levenshtein(&word.to_lowercase(), "idle") <= 1;
    if !kept.contains_key("steps") && words.any(may_be_idle) {
        let steps = Step::ALL.iter().filter(|step| **step != Step::Validate);
        kept.insert("steps".into(), json!(Vec::from_iter(steps)));
    }
    let modes = ["enforce", "fallback", "shadow", "shadow-fallback"];
    let levels = ["mandatory", "overridable", "advisory"];
    let enforcement = meant(&typed, "enforcement", &levels);
    let mode = meant(&typed, "mode", &modes);
    let mode = mode.filter(|mode| enforcement != Some("advisory") || *mode == "shadow");
    kept.extend(mode.map(|it| ("mode".into(), it.into())));
    kept.extend(enforcement.map(|it| ("enforcement".into(), it.into())));
    let mut config = parse(kept.into()).unwrap_or_default();
    if source.is_conftest() {
        config.only_review();
    }
    config
}

/// The word that a key has, allowing for typos in both. Of several, the first in `words` counts.
fn meant<'a>(typed: &Map<String, Value>, key: &str, words: &[&'a str]) -> Option<&'a str> {
    let values = typed.iter().filter(|(typed, _)| is_near(typed, key));
    let values = Vec::from_iter(values.filter_map(|(_, value)| value.as_str()));
    let is_said = |word: &&str| values.iter().any(|value| is_near(value, word));
    words.iter().copied().find(is_said)
}

/// The text of the configuration file, even if its key is misspelt.
fn text(source: &Source) -> Option<String> {
    let files = source.entries().filter(|(key, _)| {
        let key = key.to_lowercase();
        key.ends_with(".yaml") || key.ends_with(".yml") || key.ends_with(".json")
    });
    let (_, bytes) = files.min_by_key(|(key, _)| *key != CONFIG_KEY)?;
    yaml::text(CONFIG_KEY, bytes).ok()
}

/// For a file that is not valid YAML: each unindented key, with the first word of its value.
fn unindented_keys(text: &str) -> Map<String, Value> {
    let lines = text
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic));
    let pairs = lines.filter_map(|line| {
        let (key, rest) = line.split_once(':')?;
        let word = rest.split_whitespace().next()?.trim_matches(['"', '\'']);
        Some((key.trim_end().to_owned(), word.into()))
    });
    pairs.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::loaded::tests::configured;

    #[test]
    fn a_broken_policy_holds_the_idle_step_only_if_it_may_have_listed_it() {
        for (text, holds) in [
            ("steps: [idel]", true),
            ("steps: [idle]\nsettings: {", true),
            ("steps: [retry]\nsettings: {", false),
            ("steps: [retry]\nidle: 1", false),
        ] {
            assert_eq!(
                partial_config(&configured(text)).asks(Step::Idle),
                holds,
                "{text}"
            );
        }
    }
}
