//! What `runwarden check` finds. It only reads, from Kubernetes and from the server.
//!
//! | Module | Looks at |
//! |---|---|
//! | `cluster` | the version of Kubernetes, the CRDs, and signs of HashiCorp's operator |
//! | `tokens`, `server` | each API token, and the features of the server |
//! | `remote` | what the server has for one object |
//! | `takeover` | what Runwarden would do to that object; it sends no request |

mod cluster;
mod finding;
mod remote;
mod server;
mod takeover;
mod tokens;

use std::collections::BTreeMap;

use kube::Client;

pub use self::finding::{Finding, Section, Verdict};
use self::remote::Remote;
use self::tokens::{Destination, TokenRef};
use super::{Kind, Object};
use crate::hcp::Endpoint;
use crate::hcp::poller::Source;

/// Every finding about the cluster and these objects, in the order of [`Section`]. `forbidden` are
/// the kinds that the caller may not list.
pub async fn findings(
    client: &Client,
    objects: &[Object],
    forbidden: &[&Kind],
    endpoint: &Endpoint,
) -> anyhow::Result<Vec<Finding>> {
    let destination = Destination::new(endpoint, objects)?;
    let mut findings = cluster::findings(client, objects).await?;

    for kind in forbidden {
        let subject = format!("{}s", kind.name());
        findings.push(Section::Objects.finds(subject, Verdict::Skip, "You may not list them."));
    }
    let claims = takeover::Claims::new(objects);
    let mut users = BTreeMap::<TokenRef, Vec<&Object>>::new();
    for object in objects {
        match TokenRef::of(object) {
            Some(token) => users.entry(token).or_default().push(object),
            None => findings.push(takeover::forecast(object, &Remote::Unread, &claims)),
        }
    }
    let (source, mut surveyed) = (Source::default(), Vec::new());
    for (token, users) in users {
        let (finding, api) = token.check(client, &destination, &users).await;
        findings.push(finding);
        if let Some(api) = &api
            && !surveyed.contains(&token.organization)
        {
            findings.extend(server::findings(api, &token.organization).await);
            surveyed.push(token.organization.clone());
        }
        for object in users {
            let remote = match &api {
                Some(api) => Remote::read(client, api, &source, object).await,
                None => Remote::Unread,
            };
            findings.push(takeover::forecast(object, &remote, &claims));
        }
    }
    findings.sort_by_key(|it| (it.section, it.verdict));
    Ok(findings)
}
