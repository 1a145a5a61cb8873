//! Finds out which of the API's optional features a server offers to an organization.

use super::finding::Section::Server;
use super::finding::{Finding, Verdict};
use crate::hcp::client::{Client, Document, Error, Request, Resource};
use crate::hcp::resources::Attributes;

/// A collection of the organization's, the feature's name, and what follows without it.
const COLLECTIONS: [(&str, &str, &str); 3] = [
    ("projects", "projects", "No Project can be served."),
    (
        "agent-pools",
        "agent pools",
        "No AgentPool, AgentToken or RunsCollector can be served.",
    ),
    (
        "runs",
        "run listing",
        "Agents are scaled by each workspace's current run, which leaves out plan-only runs.",
    ),
];

/// Each takes one request.
pub async fn findings(client: &Client, organization: &str) -> Vec<Finding> {
    let first_of = |collection| {
        Request::get(&["organizations", organization, collection]).query("page[size]", "1")
    };
    let finds = |feature: &str, is_offered: Result<bool, Error>, without: &str| {
        let (verdict, message) = match is_offered {
            Ok(true) => (Verdict::Pass, "It is offered.".to_owned()),
            Ok(false) => (
                Verdict::Warn,
                format!("It is not offered to this token. {without}"),
            ),
            Err(error) => (Verdict::Skip, format!("{error}.")),
        };
        Server.finds(format!("{organization}: {feature}"), verdict, message)
    };

    let workspaces: Result<Document<Vec<Resource<Attributes>>>, _> =
        client.document(first_of("workspaces")).await;
    let permissions = workspaces.map(|it| it.data.first().map(|it| it.attributes.permissions));
    let mut findings = vec![match permissions.transpose() {
        Some(permissions) => finds(
            "safe-delete",
            permissions.map(|it| it.can_force_delete.is_some()),
            "Runwarden locks a workspace and checks its state before it deletes it.",
        ),
        None => Server.finds(
            format!("{organization}: safe-delete"),
            Verdict::Skip,
            "There is no workspace to tell by.",
        ),
    }];
    for (collection, feature, without) in COLLECTIONS {
        let is_offered = match client.send(first_of(collection)).await {
            Err(error) if error.is_denied() => Ok(false),
            sent => sent.map(|()| true),
        };
        findings.push(finds(feature, is_offered, without));
    }
    findings
}
