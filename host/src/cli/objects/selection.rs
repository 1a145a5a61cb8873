//! How a person says which objects are meant.

use std::str::FromStr;

use runwarden_sdk::Kind;

use super::item::{Item, State};

/// Some objects.
#[derive(clap::Args)]
pub struct Selection {
    /// NAME, workspace/NAME or stack/NAME
    #[arg(value_name = "OBJECT", conflicts_with = "selector")]
    pub names: Vec<Name>,

    /// Only those with these labels, such as team=db,env!=prod
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,

    /// Only those whose last run failed
    #[arg(long)]
    failed: bool,

    /// Only those that are Stalled
    #[arg(long)]
    stalled: bool,
}

/// An object's name as it was typed.
#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub kind: Option<Kind>,
    pub name: String,
}

impl Selection {
    /// Whether anything but a list of names narrows it.
    pub fn is_filtered(&self) -> bool {
        self.selector
            .as_ref()
            .is_some_and(|it| !it.trim().is_empty())
            || self.failed
            || self.stalled
    }

    pub fn admits(&self, item: &Item) -> bool {
        (!self.failed || item.has_failed()) && (!self.stalled || item.state() == State::Stalled)
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let (kind, name) = match typed.split_once('/') {
            Some((kind, name)) => (Some(kind), name),
            None => (None, typed),
        };
        // `kubectl get -o name` prints the group too.
        let kind = kind.map(|kind| match kind.to_lowercase().split('.').next() {
            Some("workspace" | "workspaces" | "ws") => Ok(Kind::Workspace),
            Some("stack" | "stacks") => Ok(Kind::Stack),
            _ => Err(format!(
                "`{kind}` is not `workspace` or `stack`; for a namespace, write -n {kind}"
            )),
        });
        let (kind, name) = (kind.transpose()?, name.to_owned());
        if !is_name(&name) {
            return Err("a name has only lower-case letters, digits, `-` and `.`".to_owned());
        }
        Ok(Self { kind, name })
    }
}

/// Whether it could name a Kubernetes object. Anything else would change the request's path.
pub fn is_name(text: &str) -> bool {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(legal) && text.chars().all(|c| legal(c) || "-.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_kubectl_takes_and_prints_them() {
        let kind = |typed: &str| typed.parse::<Name>().map(|name| name.kind);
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
