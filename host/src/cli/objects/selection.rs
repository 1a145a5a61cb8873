//! The arguments that choose objects.

use std::str::FromStr;

use crate::api::names::is_name;
use crate::view::text::alternatives;
use crate::view::{Kind, Object, State};

/// Any number of objects, by name, label or status.
#[derive(clap::Args)]
pub struct Selection {
    /// NAME or KIND/NAME, such as workspace/demo
    #[arg(value_name = "OBJECT", conflicts_with = "selector")]
    pub names: Vec<Name>,

    /// Only objects with these labels, such as team=db,env!=prod
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,

    /// Only objects whose last run failed
    #[arg(long)]
    failed: bool,

    /// Only objects that are Stalled
    #[arg(long)]
    stalled: bool,
}

/// An object's name as it was typed.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub kind: Option<&'static Kind>,
    pub name: String,
}

impl Selection {
    /// Whether it chooses by label or status.
    pub fn is_filtered(&self) -> bool {
        let labels = self.selector.as_deref().unwrap_or_default();
        self.failed || self.stalled || !labels.trim().is_empty()
    }

    /// Whether the object passes the filters. Another operator's object passes only if it is named.
    pub fn admits(&self, object: &Object) -> bool {
        (!object.is_foreign() || !self.names.is_empty())
            && (!self.failed || object.has_failed())
            && (!self.stalled || object.state() == State::Stalled)
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (kind, name) = match typed.split_once('/') {
            Some((kind, name)) => (Some(parse_kind(kind)?), name.to_owned()),
            None => (None, typed.to_owned()),
        };
        if !is_name(&name) {
            return Err("a name has only lower-case letters, digits, `-` and `.`".to_owned());
        }
        Ok(Self { kind, name })
    }
}

fn parse_kind(typed: &str) -> Result<&'static Kind, String> {
    // `kubectl get -o name` prints the group too.
    let word = typed.split('.').next().unwrap_or_default().to_lowercase();
    let word = if word == "ws" { "workspace" } else { &word };
    let is_named = |kind: &&Kind| word == kind.singular() || word == kind.resource.plural;
    Kind::all().iter().find(is_named).ok_or_else(|| {
        let kinds = alternatives(Kind::all().iter().map(|it| format!("`{}`", it.singular())));
        format!("`{typed}` is not {kinds}; for a namespace, write -n {typed}")
    })
}

#[cfg(test)]
mod fuzz {
    use super::Name;
    use crate::fuzz::fuzz_text;

    #[test]
    fn a_name_is_one_segment_of_a_requests_path() {
        fuzz_text(&["stacks.runwarden.io/a.b-1", "WS/a", "a"], |text| {
            let Name { kind, name } = text.parse().ok()?;
            assert_eq!(kind.is_some(), text.contains('/'));
            assert!(!matches!(&*name, "" | "." | "..") && !name.contains(['/', '?', '#', '%']));
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::Kind;

    use super::Name;

    #[test]
    fn names_are_read_as_kubectl_takes_and_prints_them() {
        let kind = |typed: &str| typed.parse::<Name>().map(|name| name.kind?.policy_kind);
        assert_eq!(kind("demo.v2"), Ok(None));
        assert_eq!(kind("Stacks/net"), Ok(Some(Kind::Stack)));
        assert_eq!(
            kind("workspace.app.terraform.io/demo"),
            Ok(Some(Kind::Workspace))
        );
        assert!(kind("team-a/demo").unwrap_err().contains("-n team-a"));
        for wrong in ["", "stack/", "stack/a/status", "..", "Demo", "a?b"] {
            assert!(kind(wrong).is_err(), "{wrong}");
        }
    }
}
