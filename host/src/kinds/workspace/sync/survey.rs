//! The requests around the comparison, for any feature: list, look names up, write.

use serde_json::Value;

use super::diff::{self, Found, Plan, Pruning, Receipts, Step, Wanted};
use super::features::{Entry, Feature, Source, TEAM_ACCESS, Write, text};
use super::names::{Catalog, Lookup};
use crate::api::workspace::Reference;
use crate::kinds::workspace::client::{Client, Error, Failure};
use crate::lifecycle::Redactor;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};

/// One feature of one workspace.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub feature: &'static Feature,
    pub client: &'a Client,
    pub workspace: &'a str,
}

/// What a comparison came to.
pub struct Survey {
    pub plan: Plan,
    /// Why a name could not be looked up.
    pub unresolved: Option<Condition>,
}

/// What carrying out a plan came to.
pub struct Applied {
    pub receipts: Receipts,
    /// The steps that succeeded, in words.
    pub done: Vec<String>,
    /// Why the first that failed did.
    pub failure: Option<Condition>,
}

impl Site<'_> {
    /// All that the workspace has of a listed feature, or an error. Unless the spec `mentions`
    /// the feature, one that this token or plan is not offered counts as empty.
    pub async fn list(&self, mentions: bool) -> Result<Vec<Found>, Error> {
        let Source::Listed { request, read } = self.feature.source else {
            return Ok(Vec::new());
        };
        let entries: Vec<Entry> = match self.client.list(request(self.workspace)).await {
            Err(error) if !mentions && is_denial(&error) => Vec::new(),
            listed => listed?,
        };
        let found = entries.into_iter().map(|one| read(self.workspace, one));
        Ok(found.flatten().collect())
    }

    /// Looks up the names in `wanted`, and compares.
    pub async fn survey(
        &self,
        lookup: Lookup<'_>,
        wanted: &[Wanted],
        found: &[Found],
        receipts: &Receipts,
        pruning: Pruning,
    ) -> Result<Survey, Condition> {
        let (mut resolved, mut unresolved) = (Vec::new(), None);
        for one in wanted {
            let mut one = one.clone();
            match resolve(lookup, &mut one).await {
                Ok(Attach::Yes) => {}
                Ok(Attach::Needless) => continue,
                Err(why) => {
                    one.unresolved = true;
                    unresolved.get_or_insert(why);
                }
            }
            resolved.push(one);
        }
        let mut plan = diff::plan(&resolved, found, receipts, pruning, self.feature.rules.room);
        if self.feature.name == TEAM_ACCESS.name {
            spare_own_team(lookup, &mut plan).await?;
        }
        Ok(Survey { plan, unresolved })
    }

    /// Takes the steps. One that is refused stops the removals after it, and no other write.
    pub async fn apply(&self, plan: Plan) -> Applied {
        let mut applied = Applied {
            receipts: plan.receipts,
            done: Vec::new(),
            failure: None,
        };
        for step in &plan.steps {
            if applied.failure.is_some() && matches!(step, Step::Remove(_)) {
                continue;
            }
            let ((order, report), label) = (step.verbs(), printable(step.label(), 100));
            let Err(error) = self.take(step, &mut applied.receipts).await else {
                applied.done.push(format!("{report} {label}"));
                continue;
            };
            let mut why = refusal(&error, self.feature.needs);
            why.message = format!("Cannot {order} {label}: {}", why.message);
            if error.is_not_found() && matches!(step, Step::Create(one) if one.target.is_some()) {
                why.message += &format!(" Check too that {label} exists.");
            }
            applied.failure.get_or_insert(why);
            if error.is_transient() || error.status() == Some(401) {
                break;
            }
        }
        applied
    }

    async fn take(&self, step: &Step, receipts: &mut Receipts) -> Result<(), Error> {
        match step {
            Step::Create(wanted) => self.write(Write::Create(wanted), receipts).await,
            Step::Update(found, wanted) => self.write(Write::Update(found, wanted), receipts).await,
            Step::Replace(found, wanted) => {
                self.write(Write::Remove(found), receipts).await?;
                self.write(Write::Create(wanted), receipts).await
            }
            Step::Remove(found) => self.write(Write::Remove(found), receipts).await,
        }
    }

    async fn write(&self, write: Write<'_>, receipts: &mut Receipts) -> Result<(), Error> {
        let request = (self.feature.request)(self.workspace, write);
        let wanted = match write {
            Write::Create(wanted) | Write::Update(_, wanted) => wanted,
            Write::Remove(found) => {
                self.client.send(request).await?;
                receipts.retain(|_, receipt| receipt.id != found.id);
                return Ok(());
            }
        };
        // If the reply is lost, the old receipt must not vouch for what may have been overwritten.
        if let Some(receipt) = receipts.get_mut(&wanted.key) {
            receipt.digest.clear();
        }
        let receipt = if self.feature.rules.reads_replies {
            let reply: Result<Entry, _> = self.client.one(request).await;
            reply.map(|entry| wanted.receipt(&entry.id, text(&entry, "version-id")))
        } else {
            let sent = self.client.send(request).await;
            sent.map(|()| wanted.receipt(&wanted.key, ""))
        };
        let receipt = receipt.map_err(|error| without_secrets(error, wanted))?;
        receipts.insert(wanted.key.clone(), receipt);
        Ok(())
    }
}

/// How an object stands that needed this request. The server never says what it `needs`.
pub fn refusal(error: &Error, needs: &str) -> Condition {
    if is_denial(error) {
        let message = format!("{error}. This needs {needs}.");
        return Condition::stalled(Reason::FeatureUnavailable, message);
    }
    error.condition()
}

enum Attach {
    Yes,
    /// It applies to every workspace as it is.
    Needless,
}

async fn resolve(lookup: Lookup<'_>, wanted: &mut Wanted) -> Result<Attach, Condition> {
    if let Some((catalog, target)) = &wanted.target {
        let named = lookup.find(*catalog, target).await?;
        if named.global {
            return Ok(Attach::Needless);
        }
        (wanted.key, wanted.label) = (named.id, named.name);
    }
    let mut users = Vec::new();
    for email in &wanted.members {
        let member = Reference {
            id: None,
            name: Some(email.clone()),
        };
        users.push(lookup.find(Catalog::Members, &member).await?.id);
    }
    if !users.is_empty() {
        wanted.attributes.insert("users".into(), users.into());
    }
    Ok(Attach::Yes)
}

/// Removing the access of the token's own team would lock the operator out for good.
async fn spare_own_team(lookup: Lookup<'_>, plan: &mut Plan) -> Result<(), Condition> {
    let is_removal = |step: &Step| matches!(step, Step::Remove(_));
    if !plan.steps.iter().any(is_removal) && plan.spared.is_empty() {
        return Ok(());
    }
    let own = lookup.own_team().await.map_err(|error| error.condition())?;
    let is_own = |found: &Found| own.as_ref() == Some(&found.key);
    plan.spared.retain(|found| !is_own(found));
    plan.steps
        .retain(|step| !matches!(step, Step::Remove(found) if is_own(found)));
    Ok(())
}

fn is_denial(error: &Error) -> bool {
    matches!(error.status(), Some(403 | 404))
}

/// A refusal may quote what was sent, and a webhook's URL is as secret as its token.
fn without_secrets(mut error: Error, wanted: &Wanted) -> Error {
    if let Failure::Status { text, .. } = &mut error.failure {
        let sent = ["value", "token", "url"].map(|name| wanted.attributes.get(name));
        let sent = sent.into_iter().flatten().filter_map(Value::as_str);
        *text = Redactor::new(sent).redact(text);
    }
    error
}
