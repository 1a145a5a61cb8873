//! A run's plan and apply, and the checks between them. The routes are those that Terraform itself
//! uses, which every compatible server has.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::hcp::client::{Client, Document, Download, Entry, Error, Failure, Request, Resource};

/// A plan or an apply.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Stage {
    pub status: String,
    pub log_read_url: Option<String>,
}

/// One run, with what the server has sideloaded of its stages.
pub struct Stages<'a> {
    client: &'a Client,
    run: Document<Resource<IgnoredAny>>,
}

impl<'a> Stages<'a> {
    pub async fn read(client: &'a Client, run: &str) -> Result<Self, Error> {
        let request = Request::get(&["runs", run]);
        let run = client.document_including(request, "plan,apply").await?;
        Ok(Self { client, run })
    }

    pub async fn plan(&self) -> Result<Option<Resource<Stage>>, Error> {
        self.stage("plan", "plans").await
    }

    pub async fn apply(&self) -> Result<Option<Resource<Stage>>, Error> {
        self.stage("apply", "applies").await
    }

    /// Starts to fetch the plan's JSON. `route` is `json-output` or `json-output-redacted`.
    pub async fn plan_json(&self, route: &str) -> Result<Download, Error> {
        let id = self.run.data.related_id("plan").ok_or_else(|| {
            let none = Failure::Malformed("it names no plan".into());
            Error::new(format!("reading {}", self.run.data.id), none)
        })?;
        (self
            .client
            .follow("the plan", Request::get(&["plans", &id, route])))
        .await
    }

    /// Which of the server's own checks has refused the run, if one has.
    pub async fn refusal(&self) -> Result<Option<&'static str>, Error> {
        for (checks, statuses, who) in [
            (
                "policy-checks",
                &["hard_failed", "soft_failed"][..],
                "A Sentinel policy",
            ),
            ("task-stages", &["failed"], "A mandatory run task or policy"),
        ] {
            let request = Request::get(&["runs", &self.run.data.id, checks]);
            let found: Vec<Entry> = match self.client.list(request).await {
                Err(error) if error.is_denied() => continue,
                found => found?,
            };
            if found.iter().any(|it| statuses.contains(&it.text("status"))) {
                return Ok(Some(who));
            }
        }
        Ok(None)
    }

    async fn stage(&self, name: &str, collection: &str) -> Result<Option<Resource<Stage>>, Error> {
        let Some(stage) = self.run.data.related(name) else {
            return Ok(None);
        };
        match self.run.included.get(&stage) {
            None => (self.client.optional(Request::get(&[collection, &stage.id]))).await,
            sideloaded => Ok(sideloaded),
        }
    }
}
