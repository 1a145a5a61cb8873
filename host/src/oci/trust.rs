//! What the administrator allows: which registries, and whose signatures.

use super::cosign::Key;
use super::reference::is_registry;
use super::{Error, Reference, SCHEME};
use crate::files;
use crate::size::Size;

const MAX_KEY_FILE: Size = Size::kib(64);

/// The operator's rules for where a policy's code may come from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Policies from registries", about = None, long_about = None)]
pub struct Trust {
    /// Pull policies only from this registry, or from under this path in it; repeat it for more [default: any]
    #[arg(id = "policy-registry", long, value_name = "HOST[/PATH]")]
    #[arg(value_delimiter = ',', value_parser = scope)]
    registries: Vec<String>,

    /// Allow plain HTTP to this host; repeat it for more
    #[arg(id = "policy-plain-http", long, value_name = "HOST[:PORT]")]
    #[arg(value_delimiter = ',', value_parser = host)]
    pub plain_http: Vec<String>,

    /// Run only stock policies, and artifacts that cosign signed with this public key: a PEM file, or its text. Repeat it to trust several
    #[arg(id = "policy-key", long, value_name = "KEY", value_parser = keys)]
    keys: Vec<Keys>,

    /// With --policy-key, demand no signature of the policies in this namespace; repeat it for more
    #[arg(id = "policy-unsigned-namespace", long, value_name = "NAME")]
    #[arg(value_delimiter = ',', requires = "policy-key")]
    unsigned_namespaces: Vec<String>,
}

/// The keys in one file.
#[derive(Clone, Debug)]
struct Keys(Vec<Key>);

impl Trust {
    /// The keys of which one must have signed a policy in `namespace`. With none, nothing is demanded.
    pub fn keys_for(&self, namespace: &str) -> Vec<Key> {
        let is_exempt = self.unsigned_namespaces.iter().any(|it| it == namespace);
        let files = self.keys.iter().filter(|_| !is_exempt);
        files.flat_map(|it| it.0.clone()).collect()
    }

    /// Checks that the operator may pull from this repository.
    pub fn admit(&self, reference: &Reference) -> Result<(), Error> {
        match self.registries.is_empty() || self.registries.iter().any(|it| reference.is_in(it)) {
            true => Ok(()),
            false => Err(Error::NotAllowed(self.registries.join(", "))),
        }
    }
}

fn scope(text: &str) -> Result<String, &'static str> {
    let text = text.trim().trim_start_matches(SCHEME).trim_end_matches('/');
    let (registry, path) = text.split_once('/').unwrap_or((text, "a"));
    let example = format!("{}/{path}", registry.replace('*', "a"));
    let has_whole_labels = registry.split('.').all(|it| it == "*" || !it.contains('*'));
    (example.parse::<Reference>().is_ok() && has_whole_labels && !path.contains([':', '@']))
        .then(|| text.to_owned())
        .ok_or("expected a registry and an optional path, such as registry.example.com/policies")
}

fn host(text: &str) -> Result<String, &'static str> {
    (is_registry(text.trim()).then(|| text.trim().to_owned()))
        .ok_or("expected a host and an optional port, such as registry.example.com:5000")
}

fn keys(value: &str) -> Result<Keys, String> {
    let bytes = match value.contains("-----BEGIN") {
        true => value.as_bytes().to_vec(),
        false => (files::read(value, MAX_KEY_FILE))
            .map_err(|error| format!("{:#}", anyhow::Error::from(error)))?,
    };
    let text = files::text(&bytes).unwrap_or_else(|lossy| lossy);
    Ok(Keys(Key::parse_all(&text)?))
}
