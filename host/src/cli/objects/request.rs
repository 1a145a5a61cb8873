//! Writes what a person has asked for into the cluster, for the commands and for the page.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::ValueEnum;
use serde::Deserialize;

use super::session::Session;
use crate::api::approval::{ApprovalSpec, ObjectName, Verdict};
use crate::cli::terminal::warn;
use crate::cluster::{self, approvals, status_code};
use crate::lifecycle::annotations::{
    ACKNOWLEDGE, APPROVE, CANCEL, DISCARD, OVERRIDE, RUN_REQUEST, UNLOCK,
};
use crate::view::Object;
use crate::view::action::{Subject, Verb};

/// How long to wait for the operator to bring a status up to date.
const STATUS_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Default, PartialEq, ValueEnum, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunType {
    #[default]
    Apply,
    Plan,
    Refresh,
}

/// Returns the object as it then is, and a sentence that says what was done.
pub async fn act(
    session: &Session,
    object: &Object,
    verb: Verb,
    subject: &Subject,
    comment: Option<String>,
) -> Result<(Object, String)> {
    let what = format!("{} of {}", subject.name, session.label(object));
    let (annotation, done) = match verb {
        Verb::Approve => return approve(session, object, subject, comment, &what).await,
        Verb::Reject => {
            let user = sign(session, object, subject, Verdict::Reject, comment).await;
            let user = user.map_err(|why| {
                anyhow!("nothing was done, because {why}; to drop the plan instead, discard it")
            })?;
            // The rejection holds the plan all the same, so the caller need not have this right.
            if object.annotation(APPROVE) == Some(&subject.id) {
                drop(session.annotate(object, APPROVE, None).await);
            }
            return Ok((object.clone(), format!("Rejected {what} as {user}.")));
        }
        Verb::Override => (OVERRIDE, "Overrode"),
        Verb::Discard => (DISCARD, "Asked to discard"),
        Verb::Cancel => (CANCEL, "Asked to cancel"),
        Verb::Unlock => {
            forget_unlock(session, object, &subject.id).await?;
            (UNLOCK, "Asked to release")
        }
        Verb::Acknowledge => (ACKNOWLEDGE, "Acknowledged"),
    };
    let object = session
        .annotate(object, annotation, Some(&subject.id))
        .await?;
    Ok((object, format!("{done} {what}.")))
}

/// Asks for a run, unless one of that type is due already. Returns what [`act`] does.
pub async fn run(session: &Session, object: &Object, wanted: RunType) -> Result<(Object, String)> {
    let (label, (word, phrase)) = (session.label(object), wanted.words());
    let destroys = wanted.destroys(object);
    // During a deletion, the operator treats any request as a request for a destroy.
    ensure!(
        object.deleting_since.is_none() || destroys,
        "{label} is being deleted, so it runs only destroys; leave --type out to ask for one"
    );
    let phrase = if destroys { "a destroy run" } else { phrase };
    let open = object.annotation(RUN_REQUEST);
    let open = open.filter(|token| !object.status.memory.has_served(RUN_REQUEST, token));
    match open.and_then(|token| RunType::from_str(token.split(':').next()?, false).ok()) {
        Some(open) if open == wanted || destroys => {
            Ok((object.clone(), format!("{label} is already due {phrase}.")))
        }
        Some(open) => bail!(
            "{label} has yet to start {}; ask again once it has",
            open.words().1
        ),
        None => {
            let token = format!("{word}:{}", jiff::Timestamp::now());
            let object = session.annotate(object, RUN_REQUEST, Some(&token)).await?;
            Ok((object, format!("Asked for {phrase} of {label}.")))
        }
    }
}

impl RunType {
    /// Whether asking for it would destroy what the object manages.
    pub fn destroys(self, object: &Object) -> bool {
        object.deleting_since.is_some() && self == Self::Apply
    }

    /// Its word in the annotation, and its name in a sentence.
    pub fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Apply => ("apply", "an apply run"),
            Self::Plan => ("plan", "a plan-only run"),
            Self::Refresh => ("refresh", "a refresh run"),
        }
    }
}

/// Creates an Approval and sets the annotation, as far as the caller may. Either is enough.
async fn approve(
    session: &Session,
    object: &Object,
    subject: &Subject,
    comment: Option<String>,
    what: &str,
) -> Result<(Object, String)> {
    let signed = sign(session, object, subject, Verdict::Approve, comment).await;
    // An Approval that was merely mistyped or lost must not turn into a nameless one.
    if let Err(Unsigned::Failed(error)) = signed {
        let id = &subject.id;
        bail!("{error}; to approve without a name, set the annotation {APPROVE} to {id}");
    }
    match (
        signed,
        session.annotate(object, APPROVE, Some(&subject.id)).await,
    ) {
        (Ok(user), now) => Ok((
            now.unwrap_or(object.clone()),
            format!("Approved {what} as {user}."),
        )),
        (Err(why), Ok(now)) => {
            warn(format!(
                "this approval has no name and no comment, so require-approvals does not count it: {why}"
            ));
            Ok((now, format!("Approved {what}.")))
        }
        (Err(why), Err(error)) => bail!("nothing was approved: {why}, and {error}"),
    }
}

/// Why there is no Approval.
#[derive(Debug, thiserror::Error)]
enum Unsigned {
    #[error("no admission policy checks the names in Approvals here")]
    Unchecked,
    #[error("the operator has not reviewed this plan yet")]
    Unreviewed,
    #[error("you {0}")]
    Refused(cluster::Error),
    #[error("you {0}")]
    Failed(cluster::Error),
}

/// Creates an Approval, and returns its author's name.
async fn sign(
    session: &Session,
    object: &Object,
    subject: &Subject,
    verdict: Verdict,
    comment: Option<String>,
) -> Result<String, Unsigned> {
    let unsigned = |error: cluster::Error| match &error {
        cluster::Error::Request { cause, .. } => match status_code(cause) {
            Some(403) => Unsigned::Refused(error),
            Some(404) => Unsigned::Unchecked,
            _ => Unsigned::Failed(error),
        },
        _ => Unsigned::Failed(error),
    };
    let (client, namespace) = (&session.client, &object.namespace);
    if !approvals::are_checked(client, namespace)
        .await
        .map_err(unsigned)?
    {
        return Err(Unsigned::Unchecked);
    }
    let spec = ApprovalSpec {
        object: ObjectName {
            kind: object.kind.name().to_owned(),
            name: object.name.clone(),
        },
        run: subject.id.clone(),
        plan_digest: subject.digest.clone().ok_or(Unsigned::Unreviewed)?,
        verdict,
        comment: comment.filter(|it| !it.trim().is_empty()),
        ..ApprovalSpec::default()
    };
    approvals::create(client, namespace, spec)
        .await
        .map_err(unsigned)
}

/// Makes the operator forget that it served an earlier request for this id. A later lock can have
/// the same id, and each request releases only one lock.
async fn forget_unlock(session: &Session, object: &Object, id: &str) -> Result<()> {
    if !object.status.memory.has_served(UNLOCK, id) {
        return Ok(());
    }
    session.annotate(object, UNLOCK, None).await?;
    let is_forgotten = |now: &Object| !now.status.memory.has_served(UNLOCK, id);
    until(session, object, is_forgotten).await.map(drop)
}

/// Reads the object until it passes the check. Returns `None` if it is gone.
pub(super) async fn until(
    session: &Session,
    object: &Object,
    check: impl Fn(&Object) -> bool,
) -> Result<Option<Object>> {
    let polling = async {
        loop {
            match session.refresh(object).await? {
                Some(now) if !check(&now) => tokio::time::sleep(Duration::from_millis(200)).await,
                now => return Ok(now),
            }
        }
    };
    let in_time = tokio::time::timeout(STATUS_TIMEOUT, polling).await;
    in_time.context("the operator does not answer; check that it runs, and try again")?
}
