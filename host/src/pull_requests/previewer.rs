//! The task that keeps one Stack's previews, comments and statuses in step with its pull requests.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{Instant, timeout};

use super::forge::{Forge, Forges, Listing};
use super::pull::{Pull, State};
use crate::api::names::stem;
use crate::api::run::{PULL_REQUEST, Run, STACK_LABEL};
use crate::api::stack::names::{LONGEST_LABEL, fit};
use crate::api::stack::{Git, KeyRef, PullRequests, Stack, validate_pull_requests};
use crate::cluster::{self, Cluster, Error, Key, Trouble, same_uid, secret_key};
use crate::files;
use crate::lifecycle::{backoff, digest};
use crate::runner::git;
use crate::view::preview::{Outcome, Preview};
use crate::view::{Kind, Object, markdown};

/// The annotation of a Run that says what its pull request has been told: `pending` or `result`.
const REPORTED: &str = "runwarden.io/reported";
/// Each keeps a Run with its plan for as long as it is open.
const MAX_PULLS: usize = 50;
const INTERVAL: Duration = Duration::from_secs(60);
/// How often a Run that is under way is read. That costs the forge nothing.
const WHILE_PLANNING: Duration = Duration::from_secs(2);
const FIRST_RETRY: Duration = Duration::from_secs(1);

pub struct Previewer {
    cluster: Arc<Cluster>,
    forges: Arc<Forges>,
    key: Key,
    repository: String,
    interval: Duration,
    /// Held between rounds, so that it stays shared.
    forge: Option<Arc<Forge>>,
    /// When a webhook last said that the repository has changed.
    cued: Option<Instant>,
    /// The names that would be those of Runs, for commits that change nothing that the Stack uses.
    unaffected: BTreeSet<String>,
    trouble: Trouble,
}

/// One look at one Stack and its pull requests.
struct Round<'a> {
    cluster: &'a Cluster,
    forge: &'a Forge,
    listing: &'a Listing,
    stack: &'a Stack,
    object: Object,
    context: String,
    runs: Api<Run>,
}

impl Previewer {
    pub fn new(cluster: Arc<Cluster>, forges: Arc<Forges>, stack: &Stack) -> Self {
        let source = stack.spec.pull_requests();
        let interval = source.and_then(|(_, it)| it.interval.as_ref()?.parse().ok());
        Self {
            key: Key::of("Stack", &stack.metadata),
            repository: git::identity(source.map_or("", |(git, _)| &git.url)).to_lowercase(),
            interval: interval
                .map_or(INTERVAL, runwarden_sdk::time::Duration::into)
                .max(FIRST_RETRY),
            trouble: Trouble::new(cluster.clone(), stack.object_ref(&())),
            forge: None,
            cued: None,
            unaffected: BTreeSet::new(),
            cluster,
            forges,
        }
    }

    pub async fn run(mut self) {
        let (mut pushes, mut failures) = (self.cluster.pushes.subscribe(), 0);
        loop {
            let pause = match self.look().await {
                Ok(is_planning) => {
                    failures = 0;
                    let message = "Pull requests are previewed again.";
                    self.trouble.end("PullRequestsRecovered", message).await;
                    self.interval.min(if is_planning {
                        WHILE_PLANNING
                    } else {
                        Duration::MAX
                    })
                }
                Err(error) => {
                    let message = format!("Pull requests are not up to date: {error:#}.");
                    self.trouble.report("PullRequestsFailing", &message).await;
                    failures += 1;
                    backoff(FIRST_RETRY, self.interval.max(INTERVAL), failures - 1)
                }
            };
            let cue = async {
                loop {
                    match pushes.recv().await {
                        Ok(repository) if repository == self.repository => return,
                        Err(RecvError::Closed) => std::future::pending().await,
                        _ => {}
                    }
                }
            };
            if timeout(pause, cue).await.is_ok() {
                self.cued = Some(Instant::now());
            }
        }
    }

    /// Returns whether any preview has yet to end. One pull request's failure holds up no other.
    async fn look(&mut self) -> Result<bool> {
        let (cluster, namespace) = (self.cluster.clone(), self.key.namespace.clone());
        let stack = cluster::get::<Stack>(&cluster.api(&namespace), &self.key.name).await?;
        let Some(stack) = stack.filter(|it| !it.spec.suspend) else {
            return Ok(false);
        };
        let Some((git, settings)) = stack.spec.pull_requests() else {
            return Ok(false);
        };
        validate_pull_requests(&stack.spec, git, settings).map_err(anyhow::Error::msg)?;
        let forge = (self.forges).open(&git.url, settings, &self.token(settings).await?)?;
        self.forge = Some(forge.clone());
        let due = Instant::now().checked_sub(self.interval).max(self.cued);
        let listing = forge.list(due.unwrap_or_else(Instant::now)).await?;
        // The same manifest may be in two clusters, and one's success must not hide the other's failure.
        let default_context = || {
            format!(
                "runwarden/{:.8}/{namespace}/{}",
                cluster.installation, self.key.name
            )
        };
        let round = Round {
            cluster: &cluster,
            forge: &forge,
            listing: &listing,
            object: Object::new(Kind::stack(), serde_json::from_value(json!(stack))?),
            stack: &stack,
            context: settings.context.clone().unwrap_or_else(default_context),
            runs: cluster.api(&namespace),
        };

        let (wanted, mut runs) = (round.wanted(git), round.existing().await?);
        self.unaffected
            .retain(|name| wanted.iter().any(|(it, ..)| it == name));
        let (mut is_planning, mut failure) = (false, None);
        let mut count = runs
            .keys()
            .filter(|name| wanted.iter().any(|it| it.0 == **name))
            .count();
        for (name, pull, reference) in &wanted {
            let advanced = match runs.remove(name) {
                Some(run) => round.report(pull, &run).await,
                None if self.unaffected.contains(name) => Ok(false),
                None if count >= MAX_PULLS => Err(anyhow::anyhow!(
                    "{MAX_PULLS} open pull requests have a preview, which is the limit; close some"
                )),
                None => {
                    let begun = round.begin(pull, name, reference).await;
                    self.unaffected
                        .extend(matches!(begun, Ok(false)).then(|| name.clone()));
                    count += usize::from(matches!(begun, Ok(true)));
                    begun
                }
            };
            match advanced.with_context(|| format!("pull request {}", pull.number)) {
                Ok(is_open) => is_planning |= is_open,
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        for run in runs.values() {
            round.delete(run).await?;
        }
        failure.map_or(Ok(is_planning), Err)
    }

    async fn token(&self, settings: &PullRequests) -> Result<String> {
        let KeyRef { name, key } = &settings.token.secret_key_ref;
        let secret = cluster::get::<Secret>(&self.cluster.api(&self.key.namespace), name).await?;
        let text = (secret.as_ref()).and_then(|it| files::text(secret_key(it, key)?).ok());
        let token = text
            .map(|it| it.trim().to_owned())
            .filter(|it| !it.is_empty());
        token.with_context(|| format!("the key {key} of the Secret {name} holds no token"))
    }
}

impl Round<'_> {
    /// The pull requests to preview, each with its Run's name and the reference to plan.
    fn wanted(&self, git: &Git) -> Vec<(String, &Pull, String)> {
        let stem = stem(&self.object.name, 40);
        Vec::from_iter(self.listing.pulls.iter().filter_map(|pull| {
            let reference = pull.reference(git, &self.listing.default_branch)?;
            let id = digest([&self.object.uid, &reference, &pull.commit]);
            Some((format!("{stem}-pr{}-{id:.8}", pull.number), pull, reference))
        }))
    }

    async fn existing(&self) -> Result<BTreeMap<String, Run>> {
        let labels = format!("{PULL_REQUEST},{STACK_LABEL}={}", self.label());
        let listed = self.runs.list(&ListParams::default().labels(&labels)).await;
        let runs = listed.map_err(Error::attempting("list Runs"))?.into_iter();
        let ours = runs.filter(|run| run.spec.stack == self.object.name);
        Ok(ours.map(|run| (run.name_any(), run)).collect())
    }

    /// Creates the Run. Returns false instead if the pull request changes nothing that the Stack uses.
    async fn begin(&self, pull: &Pull, name: &str, reference: &str) -> Result<bool> {
        let uses = self.stack.status.as_ref().and_then(|it| it.source.uses());
        if let Some(uses) = uses
            && let Some(files) = self.forge.files(self.listing, pull).await?
            && !files.iter().any(|path| uses.may_be_changed_by(path))
        {
            let (stack, text) = (&self.object, "It changes no file that the Stack uses");
            if self
                .forge
                .has_status(self.listing, pull, &self.context, text)
                .await
            {
                return Ok(false);
            }
            let comment = format!("Stack `{}/{}`: {text}.\n", stack.namespace, stack.name);
            self.forge
                .comment(pull, &self.marker(), &comment, false)
                .await?;
            self.forge
                .set_status(pull, &self.context, State::Success, text)
                .await?;
            return Ok(false);
        }
        let mut run = Run::preview(&self.object.name, reference);
        run.metadata.name = Some(name.to_owned());
        let labels = [
            (PULL_REQUEST, pull.number.to_string()),
            (STACK_LABEL, self.label()),
        ];
        (run.labels_mut()).extend(labels.map(|(key, value)| (key.to_owned(), value)));
        let created = self.runs.create(&PostParams::default(), &run).await;
        created.map_err(Error::attempting(format!("create Run {name}")))?;
        Ok(true)
    }

    /// Tells the pull request what it has not heard. Returns whether the Run has yet to end.
    async fn report(&self, pull: &Pull, run: &Run) -> Result<bool> {
        let reported = run.annotations().get(REPORTED).map(String::as_str);
        if reported == Some("result") {
            return Ok(false);
        }
        let Some(preview) = Preview::read(&self.cluster.client, &self.object, run).await? else {
            if reported.is_none() {
                let state = State::Pending;
                self.forge
                    .set_status(pull, &self.context, state, "Planning")
                    .await?;
                self.annotate(run, "pending").await?;
            }
            return Ok(true);
        };
        // The branch moved after it was listed. Its new commit gets a Run of its own.
        if preview.commit.iter().any(|commit| *commit != pull.commit) {
            let text = "Not planned: the branch was at another commit by then";
            self.forge
                .set_status(pull, &self.context, State::Failure, text)
                .await?;
            return self.annotate(run, "result").await.map(|()| false);
        }
        let (text, is_news) = (
            markdown::preview(&preview),
            !matches!(preview.outcome, Outcome::NoChanges),
        );
        let state = if preview.passes() {
            State::Success
        } else {
            State::Failure
        };
        self.forge
            .comment(pull, &self.marker(), &text, is_news)
            .await?;
        self.forge
            .set_status(pull, &self.context, state, &preview.headline())
            .await?;
        self.annotate(run, "result").await.map(|()| false)
    }

    async fn annotate(&self, run: &Run, value: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"metadata": {"annotations": {REPORTED: value}}}));
        let (name, params) = (run.name_any(), PatchParams::default());
        let patched = self.runs.patch(&name, &params, &patch).await;
        Ok(patched
            .map(drop)
            .map_err(Error::attempting(format!("annotate Run {name}")))?)
    }

    async fn delete(&self, run: &Run) -> Result<()> {
        let name = run.name_any();
        let deleted = self.runs.delete_opt(&name, &same_uid(run)).await;
        Ok(deleted
            .map(drop)
            .map_err(Error::attempting(format!("delete Run {name}")))?)
    }

    fn label(&self) -> String {
        fit(&self.object.name, LONGEST_LABEL)
    }

    fn marker(&self) -> String {
        format!("<!-- runwarden {:.16} -->", digest([&self.context]))
    }
}
