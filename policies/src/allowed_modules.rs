//! `allowed-modules`: holds a plan whose code calls a module from a source that is not listed.

use runwarden_sdk::ModuleCall;
use runwarden_sdk::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::Include;
use crate::plans::{applied_plan, hold_for};
use crate::settings::Patterns;

/// A registry source means the same with and without its engine's default host.
const DEFAULT_HOSTS: [&str; 2] = ["registry.terraform.io/", "registry.opentofu.org/"];

/// Holds a plan unless each of its modules, at any depth, is local or comes from a listed source.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AllowedModules {
    /// The sources that are allowed.
    sources: Patterns,
    /// Whether each module must name one version or git reference.
    #[serde(default)]
    pinned: bool,
}

impl Policy for AllowedModules {
    fn review(&self, input: &Input) -> Review {
        let Some(plan) = applied_plan(input) else {
            return Review::pass();
        };
        let Some(configuration) = &plan.configuration else {
            return Review::hold("it needs `include: [configuration]`");
        };
        let finding = |call: &ModuleCall| {
            let problem = format!("the source {} {}", call.source, self.problem(call)?);
            Some(Finding::error(problem).at(&call.address))
        };
        hold_for(configuration.modules.iter().filter_map(finding))
    }
}

impl AllowedModules {
    pub(crate) fn include(_settings: &Value) -> Include {
        Include {
            configuration: true,
            ..Include::default()
        }
    }

    fn problem(&self, call: &ModuleCall) -> Option<&'static str> {
        let source = call.source.as_str();
        if source.starts_with("./") || source.starts_with("../") {
            None
        } else if !self.allows(source) {
            Some("is not allowed")
        } else {
            (self.pinned && !is_pinned(call)).then_some("is not pinned to one version")
        }
    }

    fn allows(&self, source: &str) -> bool {
        // A query must not make a source match, and `..` must not lead out of one that does.
        let place = source.split(['?', '#']).next().unwrap_or_default();
        let decoded = place.to_ascii_lowercase().replace("%2e", ".");
        if decoded.contains("..") {
            return false;
        }
        let short = DEFAULT_HOSTS.iter().find_map(|it| place.strip_prefix(it));
        let is_short = place
            .split('/')
            .next()
            .is_some_and(|first| !first.contains(['.', ':']));
        let long = (DEFAULT_HOSTS.iter().filter(|_| is_short)).map(|host| format!("{host}{place}"));
        let mut spellings = [place]
            .into_iter()
            .chain(short)
            .map(str::to_owned)
            .chain(long);
        spellings.any(|spelling| self.sources.matches(&spelling))
    }
}

fn is_pinned(call: &ModuleCall) -> bool {
    let is_exact = |version: &str| {
        let version = version.trim_start_matches(['=', ' ', 'v']);
        version.starts_with(|first: char| first.is_ascii_digit()) && !version.contains(',')
    };
    let mut parameters = call.source.split(['?', '&']).skip(1);
    call.version.as_deref().is_some_and(is_exact) || parameters.any(|it| it.starts_with("ref="))
}
