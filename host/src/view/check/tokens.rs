//! Checks that each API token exists, is accepted, and is of a type that its objects can use.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;

use super::finding::Section::Tokens;
use super::finding::{Finding, Verdict};
use crate::cluster::{explain, secret_key};
use crate::files;
use crate::hcp::Endpoint;
use crate::hcp::client::{self, Client, Entry, Request, Server};
use crate::view::Object;
use crate::view::text::count;

/// The server that tokens may be sent to.
pub struct Destination {
    server: Arc<Server>,
    /// Whether the person named it. If not, it is only the default.
    is_named: bool,
    /// The servers that status records for the users of each key, in whatever organization.
    recorded: BTreeMap<SecretKey, BTreeSet<String>>,
}

/// One key of one Secret, as the token for one organization.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct TokenRef {
    source: SecretKey,
    pub organization: String,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SecretKey {
    namespace: String,
    secret: String,
    key: String,
}

type Problem = (Verdict, String);

impl TokenRef {
    /// The token of an object of one of HashiCorp's kinds.
    pub fn of(object: &Object) -> Option<Self> {
        let field = |pointer| object.field(pointer).map(str::to_owned);
        Some(Self {
            source: SecretKey {
                namespace: object.namespace.clone(),
                secret: field("/spec/token/secretKeyRef/name").unwrap_or_default(),
                key: field("/spec/token/secretKeyRef/key")?,
            },
            organization: field("/spec/organization")?,
        })
    }

    /// Also returns a client, if the token can read its organization.
    pub async fn check(
        &self,
        cluster: &kube::Client,
        destination: &Destination,
        users: &[&Object],
    ) -> (Finding, Option<Client>) {
        let ((verdict, message), client) = match self.connect(cluster, destination).await {
            Ok((client, holder)) => (self.suits(holder.as_deref(), users), Some(client)),
            Err(problem) => (problem, None),
        };
        let subject = format!(
            "Secret {}/{}, key {}",
            self.source.namespace, self.source.secret, self.source.key
        );
        (Tokens.finds(subject, verdict, message), client)
    }

    /// Also returns the JSON:API type of the token's holder, if the server says.
    async fn connect(
        &self,
        cluster: &kube::Client,
        destination: &Destination,
    ) -> Result<(Client, Option<String>), Problem> {
        let client = self.client(cluster, &destination.server).await?;
        destination.admit(&self.source)?;
        let refusal = |error: client::Error| (Verdict::Fail, error.condition().message);
        let account: Option<Entry> =
            (client.optional(Request::get(&["account", "details"])).await).map_err(refusal)?;
        let request = Request::get(&["organizations", &self.organization]);
        let found: Option<Entry> = client.optional(request).await.map_err(refusal)?;
        if found.is_none() {
            let message = format!(
                "It sees no organization {}. Check `spec.organization` and --tfe-address.",
                self.organization
            );
            return Err((Verdict::Fail, message));
        }
        let holder = account.and_then(|it| it.related("authenticated-resource"));
        Ok((client, holder.map(|it| it.kind)))
    }

    async fn client(
        &self,
        cluster: &kube::Client,
        server: &Arc<Server>,
    ) -> Result<Client, Problem> {
        let fail = |why: &str| (Verdict::Fail, format!("It {why}. Put an API token there."));
        let secrets = Api::<Secret>::namespaced(cluster.clone(), &self.source.namespace);
        let secret = match crate::api::names::is_name(&self.source.secret) {
            true => secrets.get_opt(&self.source.secret).await,
            false => Ok(None),
        };
        let secret =
            secret.map_err(|it| (Verdict::Skip, format!("Cannot read it: {}.", explain(&it))))?;
        let bytes = secret
            .as_ref()
            .and_then(|it| secret_key(it, &self.source.key));
        (files::text(bytes.ok_or_else(|| fail("does not exist"))?).ok())
            .and_then(|token| Client::new(Arc::clone(server), token.trim()))
            .ok_or_else(|| fail("is empty or holds something other than a token"))
    }

    fn suits(&self, holder: Option<&str>, users: &[&Object]) -> Problem {
        let has = |kind| users.iter().any(|it| it.kind.name() == kind);
        let no_runs = "It is an organization token, which cannot start or confirm runs. Use a user or team token.";
        match holder {
            Some("organizations") if has("Module") => (Verdict::Fail, no_runs.to_owned()),
            Some("organizations") if has("Workspace") => (Verdict::Warn, no_runs.to_owned()),
            _ => {
                let users = count(users.len(), "object");
                (
                    Verdict::Pass,
                    format!(
                        "It can read organization {}, for {users}.",
                        self.organization
                    ),
                )
            }
        }
    }
}

impl Destination {
    pub fn new(endpoint: &Endpoint, objects: &[Object]) -> anyhow::Result<Self> {
        let mut recorded = BTreeMap::<_, BTreeSet<_>>::new();
        for object in objects {
            if let Some((token, host)) =
                TokenRef::of(object).zip(object.field("/status/location/host"))
            {
                recorded
                    .entry(token.source)
                    .or_default()
                    .insert(host.to_owned());
            }
        }
        Ok(Self {
            server: Arc::new(endpoint.server()?),
            is_named: endpoint.is_named(),
            recorded,
        })
    }

    /// A token for Terraform Enterprise must never go to HCP Terraform because a flag was left out.
    fn admit(&self, key: &SecretKey) -> Result<(), Problem> {
        let host = self.server.address.authority();
        let recorded = self.recorded.get(key);
        let is_known = self.is_named || recorded.is_some();
        let why = match recorded.into_iter().flatten().find(|it| *it != host) {
            Some(other) => format!(
                "Its objects are on {other}. Give that server's address with --tfe-address."
            ),
            None if is_known => return Ok(()),
            None => format!("Say which server it is for, such as --tfe-address https://{host}."),
        };
        Err((Verdict::Skip, format!("It was sent nowhere. {why}")))
    }
}
