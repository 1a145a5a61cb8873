//! What the operator asks of GitHub and GitLab about one repository.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result, ensure};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;

use super::pull::{Pull, State};
use super::transport::{Error, Transport};
use crate::api::stack::{Provider, PullRequests};
use crate::hosts::{self, AllowedHost};
use crate::http::join;
use crate::lifecycle::digest;
use crate::lifecycle::errors::printable;
use crate::runner::git;

/// A list of this many files may have been cut short, as GitLab does by default.
const MAX_FILES: usize = 1000;
/// GitHub's limit on a status's description is 140 characters.
const LONGEST_DESCRIPTION: usize = 139;

/// The repositories that are in use. Stacks with one token share its limits and each listing.
pub struct Forges {
    allowed: Vec<AllowedHost>,
    transports: parking_lot::Mutex<BTreeMap<String, Weak<Transport>>>,
    open: parking_lot::Mutex<BTreeMap<String, Weak<Forge>>>,
}

/// One repository, as one token sees it.
pub struct Forge {
    transport: Arc<Transport>,
    provider: Provider,
    api: Url,
    /// The repository's path, such as `acme/network`.
    path: String,
    listing: Mutex<Option<Arc<Listing>>>,
    /// The token's user. A GitHub App's token has none.
    user: OnceCell<Option<u64>>,
}

pub struct Listing {
    asked: Instant,
    pub default_branch: String,
    /// Newest first.
    pub pulls: Vec<Pull>,
    /// The paths that each pull request changes, once asked for. `None` if too many.
    files: Mutex<BTreeMap<u64, Option<Arc<[String]>>>>,
    /// The statuses of each one's commit, once asked for. The latest is first.
    statuses: Mutex<BTreeMap<u64, Vec<Status>>>,
}

#[derive(Deserialize)]
struct Repository {
    id: u64,
    #[serde(default)]
    default_branch: Option<String>,
}

#[derive(Deserialize)]
struct PullRequest {
    number: u64,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    r#ref: String,
    sha: String,
    /// A fork may have been deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    sha: Option<String>,
    source_branch: String,
    target_branch: String,
    source_project_id: Option<u64>,
}

#[derive(Deserialize)]
struct File {
    #[serde(alias = "new_path")]
    filename: String,
    #[serde(alias = "old_path")]
    previous_filename: Option<String>,
}

#[derive(Deserialize)]
struct Status {
    #[serde(alias = "name")]
    context: String,
    description: Option<String>,
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: Option<String>,
    #[serde(alias = "author")]
    user: Option<User>,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    r#type: Option<String>,
}

impl Forges {
    pub fn new(allowed: Vec<AllowedHost>) -> Self {
        Self {
            allowed,
            transports: Default::default(),
            open: Default::default(),
        }
    }

    pub fn open(&self, git_url: &str, settings: &PullRequests, token: &str) -> Result<Arc<Forge>> {
        let (identity, provider) = (git::identity(git_url), settings.provider);
        let (host, path) = identity.split_once('/').unwrap_or_default();
        let api = (settings.api_url.clone()).unwrap_or_else(|| default_api(provider, host));
        let api = Url::parse(&api).ok().context("apiURL is not a URL")?;
        ensure!(
            self.allowed.iter().any(|host| host.allows(&api)),
            "the platform does not allow the host {}; ask an administrator to add it to the chart's pullRequests.allowedHosts",
            hosts::name(&api)
        );
        let login = digest([api.as_str(), token, &format!("{provider:?}")]);
        let transport = share(&self.transports, &login, || {
            Ok(Transport::new(provider, token)?)
        })?;
        share(&self.open, &digest([&*login, path]), || {
            Ok(Forge {
                transport,
                provider,
                api,
                path: path.to_owned(),
                listing: Mutex::default(),
                user: OnceCell::new(),
            })
        })
    }
}

impl Forge {
    /// The open pull requests, as listed at `not_before` or later.
    pub async fn list(&self, not_before: Instant) -> Result<Arc<Listing>, Error> {
        let mut last = self.listing.lock().await;
        if let Some(listing) = last.as_ref().filter(|it| it.asked >= not_before) {
            return Ok(listing.clone());
        }
        let asked = Instant::now();
        let repository: Repository = self.transport.get(self.url(&[])).await?;
        let pulls = match self.provider {
            Provider::GitHub => self.pull_requests(repository.id).await?,
            Provider::GitLab => self.merge_requests(repository.id).await?,
        };
        let listing = Arc::new(Listing {
            default_branch: repository.default_branch.unwrap_or_default(),
            files: Mutex::default(),
            statuses: Mutex::default(),
            asked,
            pulls,
        });
        Ok(last.insert(listing).clone())
    }

    /// The paths that a pull request changes, under their old names too. `None` if they are not all known.
    pub async fn files(
        &self,
        listing: &Listing,
        pull: &Pull,
    ) -> Result<Option<Arc<[String]>>, Error> {
        let (mut known, number) = (listing.files.lock().await, pull.number.to_string());
        if let Some(files) = known.get(&pull.number) {
            return Ok(files.clone());
        }
        let url = match self.provider {
            Provider::GitHub => self.url(&["pulls", &number, "files"]),
            Provider::GitLab => self.url(&["merge_requests", &number, "diffs"]),
        };
        let files = match self.transport.list::<File>(url).await {
            // GitLab lists none until it has worked the diff out.
            Ok(files) => Some(files).filter(|it| (1..MAX_FILES).contains(&it.len())),
            Err(error) if error.is(StatusCode::NOT_FOUND) => None,
            Err(Error::Unusable(_)) => None,
            Err(error) => return Err(error),
        };
        let names = |file: File| [file.filename].into_iter().chain(file.previous_filename);
        let paths = files.map(|files| files.into_iter().flat_map(names).collect());
        Ok(known.entry(pull.number).or_insert(paths).clone())
    }

    /// Makes our comment that begins with `marker` say `text`. Without one, adds it if `may_add`.
    pub async fn comment(
        &self,
        pull: &Pull,
        marker: &str,
        text: &str,
        may_add: bool,
    ) -> Result<(), Error> {
        let (number, user) = (pull.number.to_string(), self.user().await?);
        let thread = match self.provider {
            Provider::GitHub => ["issues", &number, "comments"],
            Provider::GitLab => ["merge_requests", &number, "notes"],
        };
        // Anyone can copy the marker, and could then edit what we had written in their comment.
        let is_ours = |comment: &Comment| {
            let is_by_us = |author: &User| match user {
                Some(id) => author.id == id,
                None => author.r#type.as_deref() == Some("Bot"),
            };
            comment.user.as_ref().is_some_and(is_by_us)
                && comment.body.iter().any(|body| body.starts_with(marker))
        };
        let comments = self.transport.list(self.url(&thread)).await?;
        let body = json!({"body": format!("{marker}\n{text}")});
        let id = comments
            .into_iter()
            .find(is_ours)
            .map(|it| it.id.to_string());
        let (method, url) = match (id, self.provider) {
            (Some(id), Provider::GitHub) => (Method::PATCH, self.url(&["issues", "comments", &id])),
            (Some(id), Provider::GitLab) => {
                (Method::PUT, self.url(&[&thread[..], &[&id]].concat()))
            }
            (None, _) if may_add => (Method::POST, self.url(&thread)),
            (None, _) => return Ok(()),
        };
        self.transport.write(method, url, &body).await
    }

    /// Whether the status says this already. After a restart, that saves a write for each Stack.
    pub async fn has_status(
        &self,
        listing: &Listing,
        pull: &Pull,
        context: &str,
        text: &str,
    ) -> bool {
        let mut known = listing.statuses.lock().await;
        let statuses = match known.entry(pull.number) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let url = match self.provider {
                    Provider::GitHub => self.url(&["commits", &pull.commit, "statuses"]),
                    Provider::GitLab => {
                        self.url(&["repository", "commits", &pull.commit, "statuses"])
                    }
                };
                entry.insert(self.transport.list(url).await.unwrap_or_default())
            }
        };
        let latest = statuses.iter().find(|it| it.context == context);
        latest.is_some_and(|it| it.description.as_deref() == Some(text))
    }

    pub async fn set_status(
        &self,
        pull: &Pull,
        context: &str,
        state: State,
        text: &str,
    ) -> Result<(), Error> {
        let word = match (state, self.provider) {
            (State::Pending, _) => "pending",
            (State::Success, _) => "success",
            (State::Failure, Provider::GitHub) => "failure",
            (State::Failure, Provider::GitLab) => "failed",
        };
        let description = printable(text, LONGEST_DESCRIPTION);
        let body = json!({"state": word, "context": context, "description": description});
        let url = self.url(&["statuses", &pull.commit]);
        match self.transport.write(Method::POST, url, &body).await {
            // GitLab refuses the state that a status already has.
            Err(Error::Status { message, .. }) if message.starts_with("Cannot transition") => {
                Ok(())
            }
            // It keeps a fork's statuses in the fork, where we may not write.
            Err(error) if error.is(StatusCode::NOT_FOUND) && pull.branch.is_none() => Ok(()),
            written => written,
        }
    }

    async fn pull_requests(&self, repository: u64) -> Result<Vec<Pull>, Error> {
        let mut url = self.url(&["pulls"]);
        url.set_query(Some("state=open"));
        let listed = self.transport.list::<PullRequest>(url).await?.into_iter();
        Ok(Vec::from_iter(listed.map(
            |PullRequest { number, head, base }| Pull {
                number,
                commit: head.sha,
                branch: (head.repo.is_some_and(|it| it.id == repository)).then_some(head.r#ref),
                base: base.r#ref,
            },
        )))
    }

    async fn merge_requests(&self, project: u64) -> Result<Vec<Pull>, Error> {
        let mut url = self.url(&["merge_requests"]);
        url.set_query(Some("state=opened"));
        let listed = self.transport.list::<MergeRequest>(url).await?.into_iter();
        Ok(Vec::from_iter(listed.filter_map(|it| {
            Some(Pull {
                number: it.iid,
                commit: it.sha?,
                branch: (it.source_project_id == Some(project)).then_some(it.source_branch),
                base: it.target_branch,
            })
        })))
    }

    async fn user(&self) -> Result<Option<u64>, Error> {
        let ask = || async {
            match self.transport.get::<User>(join(&self.api, ["user"])).await {
                Err(error)
                    if error.is(StatusCode::FORBIDDEN) && self.provider == Provider::GitHub =>
                {
                    Ok(None)
                }
                user => user.map(|user| Some(user.id)),
            }
        };
        self.user.get_or_try_init(ask).await.copied()
    }

    fn url(&self, rest: &[&str]) -> Url {
        let repository = match self.provider {
            Provider::GitHub => Vec::from_iter(["repos"].into_iter().chain(self.path.split('/'))),
            Provider::GitLab => vec!["projects", &self.path],
        };
        join(
            &self.api,
            repository.into_iter().chain(rest.iter().copied()),
        )
    }
}

fn default_api(provider: Provider, host: &str) -> String {
    match (provider, host) {
        (Provider::GitHub, "github.com" | "ssh.github.com") => "https://api.github.com".into(),
        (Provider::GitHub, _) if host.ends_with(".ghe.com") => format!("https://api.{host}"),
        (Provider::GitHub, _) => format!("https://{host}/api/v3"),
        (Provider::GitLab, _) => format!("https://{host}/api/v4"),
    }
}

/// The value under this key while anyone holds it, or else a new one.
fn share<T>(
    all: &parking_lot::Mutex<BTreeMap<String, Weak<T>>>,
    key: &str,
    new: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    let mut all = all.lock();
    all.retain(|_, it| it.strong_count() > 0);
    let value = match all.get(key).and_then(Weak::upgrade) {
        Some(value) => value,
        None => Arc::new(new()?),
    };
    all.insert(key.to_owned(), Arc::downgrade(&value));
    Ok(value)
}
