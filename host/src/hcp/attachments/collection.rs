//! The requests around the diff: looking up names, and writing the changes.

use serde_json::Value;

use super::diff::{self, Found, Plan, Pruning, Receipts, Step, Wanted};
use crate::api::hcp::Reference;
use crate::hcp::client::{Client, Entry, Error, Failure, Request};
use crate::hcp::names::{Catalog, Lookup};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Redactor};

/// One type of attachment of one workspace or project.
pub struct Collection<'a> {
    /// Sends the writes.
    pub client: &'a Client,
    /// The id of the workspace or project.
    pub parent: &'a str,
    /// Builds the request for one write. It is given `parent`.
    pub request: fn(&str, Write) -> Request,
    /// What the server requires for these requests. It completes the sentence "This needs ...".
    pub needs: &'static str,
    /// How many attachments the parent can have.
    pub capacity: usize,
    /// Whether a receipt needs the id and version from the reply to a write.
    pub reads_replies: bool,
    /// Whether the keys are ids of teams. The access of the token's own team is then never removed.
    pub is_team_access: bool,
}

/// The change that one request makes.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "as in `Step`")]
pub enum Write<'a> {
    Create(&'a Wanted),
    Update(&'a Found, &'a Wanted),
    Remove(&'a Found),
}

/// The result of applying a plan.
pub struct Applied {
    /// The receipts that are valid now.
    pub receipts: Receipts,
    /// The steps that succeeded, such as `added ops`.
    pub done: Vec<String>,
    /// Why the first failed step failed, or else why a name could not be looked up.
    pub failure: Option<Condition>,
}

impl Collection<'_> {
    /// Looks up the names in `wanted`, and compares it with `found`. Nothing is written.
    pub async fn plan(
        &self,
        lookup: Lookup<'_>,
        wanted: &[Wanted],
        found: &[Found],
        receipts: &Receipts,
        pruning: Pruning,
    ) -> Result<Plan, Condition> {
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
        let mut plan = diff::plan(&resolved, found, receipts, pruning, self.capacity);
        plan.unresolved = unresolved;
        if self.is_team_access {
            spare_own_team(lookup, &mut plan).await?;
        }
        Ok(plan)
    }

    /// Carries out the steps. After a refused step, later removals are skipped and other writes go on.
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
            let ((verb, past), label) = (step.verbs(), printable(step.label(), 100));
            let Err(error) = self.apply_step(step, &mut applied.receipts).await else {
                applied.done.push(format!("{past} {label}"));
                continue;
            };
            let mut why = error.condition_needing(self.needs);
            why.message = format!("Cannot {verb} {label}: {}", why.message);
            if error.is_not_found() && matches!(step, Step::Create(one) if one.target.is_some()) {
                why.message += &format!(" Check too that {label} exists.");
            }
            applied.failure.get_or_insert(why);
            if error.is_transient() || error.status() == Some(401) {
                break;
            }
        }
        applied.failure = applied.failure.or(plan.unresolved);
        applied
    }

    async fn apply_step(&self, step: &Step, receipts: &mut Receipts) -> Result<(), Error> {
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
        let request = (self.request)(self.parent, write);
        let wanted = match write {
            Write::Create(wanted) | Write::Update(_, wanted) => wanted,
            Write::Remove(found) => {
                self.client.send(request).await?;
                receipts.retain(|_, receipt| receipt.id != found.id);
                return Ok(());
            }
        };
        // If the reply is lost, the old receipt must not stay valid: the value may have been overwritten.
        if let Some(receipt) = receipts.get_mut(&wanted.key) {
            receipt.digest.clear();
        }
        let receipt = if self.reads_replies {
            let reply: Result<Entry, _> = self.client.one(request).await;
            reply.map(|entry| wanted.receipt(&entry.id, entry.text("version-id")))
        } else {
            let sent = self.client.send(request).await;
            sent.map(|()| wanted.receipt(&wanted.key, ""))
        };
        let receipt = receipt.map_err(|error| without_secrets(error, wanted))?;
        receipts.insert(wanted.key.clone(), receipt);
        Ok(())
    }
}

enum Attach {
    Yes,
    /// It is a global variable set, which applies to every workspace already.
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

/// Removing the access of the token's own team would lock the operator out permanently.
async fn spare_own_team(lookup: Lookup<'_>, plan: &mut Plan) -> Result<(), Condition> {
    if plan.removed().next().is_none() {
        return Ok(());
    }
    let own = lookup.own_team().await.map_err(|error| error.condition())?;
    let is_own = |found: &Found| own.as_ref() == Some(&found.key);
    plan.spared.retain(|found| !is_own(found));
    plan.steps
        .retain(|step| !matches!(step, Step::Remove(found) if is_own(found)));
    Ok(())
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
