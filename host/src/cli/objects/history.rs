//! An object's recorded decisions, and the plans in them.

use std::fmt;
use std::time::Duration;

use anstyle::Style;
use anyhow::Result;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, ResourceExt};
use runwarden_sdk::{ChangeAction, ChangeDetail, Plan};
use serde_json::Value;

use super::item::Item;
use super::session::Session;
use super::words::{clean, count};
use crate::cli::terminal::{DIM, GREEN, PLAIN, RED, YELLOW, paint};
use crate::cluster::{Error, OWNER_UID, decisions};
use crate::lifecycle::Decision;

/// Oldest first.
#[derive(Default)]
pub struct History(pub Vec<Decision>);

/// A plan as a list of changes, of which at most so many are shown.
pub struct Changes<'a>(pub &'a Plan, pub usize);

impl History {
    /// Reads the record, leaving out anything that another release wrote in another way.
    pub async fn read(session: &Session, item: &Item) -> Result<Self> {
        let name = decisions::name(item.kind.as_str(), &item.name);
        let api: Api<ConfigMap> = Api::namespaced(session.client.clone(), &item.namespace);
        let record = api.get_opt(&name).await;
        let record = record.map_err(Error::attempting(format!("read the decisions on {item}")))?;
        let record = record.filter(|record| record.labels().get(OWNER_UID) == Some(&item.uid));
        let cleaned = record
            .iter()
            .flat_map(decisions::read)
            .filter_map(|(_, read)| {
                let mut decision: Value = serde_json::to_value(read.ok()?).ok()?;
                clean(&mut decision);
                serde_json::from_value(decision).ok()
            });
        Ok(Self(cleaned.collect()))
    }

    /// The same, once it has the plan that awaits confirmation: status is written a moment earlier.
    pub async fn read_current(session: &Session, item: &Item) -> Result<Self> {
        for _ in 0..10 {
            let history = Self::read(session, item).await?;
            if (item.awaiting()).is_none_or(|run| history.plan(run.id).is_some()) {
                return Ok(history);
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Self::read(session, item).await
    }

    /// The plan of this run, as policies last reviewed it.
    pub fn plan(&self, run: &str) -> Option<&Plan> {
        self.0.iter().rev().find_map(|decision| {
            let head = decision.input.runs.head.as_ref()?;
            decision.input.plan.as_ref().filter(|_| head.id == run)
        })
    }
}

impl Changes<'_> {
    /// `2 to create, 1 to delete`.
    pub fn summary(&self) -> String {
        let Some(counts) = &self.0.counts else {
            return paint(RED, "the operator could not read this plan").to_string();
        };
        let counted = [
            (
                counts.unknown.saturating_sub(counts.invoke),
                ChangeAction::Unknown,
            ),
            (counts.delete, ChangeAction::Delete),
            (counts.replace, ChangeAction::Replace),
            (counts.forget, ChangeAction::Forget),
            (counts.update, ChangeAction::Update),
            (counts.create, ChangeAction::Create),
            (counts.import + counts.import_first, ChangeAction::Import),
        ];
        let phrase = |(number, action)| match action {
            ChangeAction::Unknown => paint(RED, count(number, "unknown action")).to_string(),
            _ => paint(mark(action).1, format!("{number} to {action}")).to_string(),
        };
        let invoked = (counts.invoke > 0)
            .then(|| paint(RED, count(counts.invoke, "action") + " to invoke").to_string());
        let moved = (counts.r#move > 0).then(|| format!("{} to move", counts.r#move));
        let changed = counted.into_iter().filter(|it| it.0 > 0).map(phrase);
        let phrases: Vec<_> = invoked.into_iter().chain(changed).chain(moved).collect();
        match phrases.is_empty() {
            true => "no resource changes".to_owned(),
            false => phrases.join(", "),
        }
    }
}

impl fmt::Display for Changes<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(plan, most) = *self;
        for change in plan.changes.iter().take(most) {
            let (sign, style) = mark(change.action);
            let (verb, note) = match change.detail {
                Some(ChangeDetail::ImportFirst) => (change.action.as_str(), " (imported first)"),
                Some(detail) => (detail.as_str(), ""),
                None => (change.action.as_str(), ""),
            };
            let action = paint(style, format!("{sign:>3} {verb:<8}"));
            write!(f, "{action} {}{note}", change.address)?;
            let attributes = change.attributes.as_deref().unwrap_or_default();
            if !attributes.is_empty() {
                write!(f, "  {}", paint(DIM, attributes.join(", ")))?;
            }
            writeln!(f)?;
        }
        let listed = plan.changes.len().min(most);
        let moves = &plan.moves[..plan.moves.len().min(most - listed)];
        for moved in moves {
            writeln!(f, " -> move     {} to {}", moved.from, moved.to)?;
        }
        let total = (plan.counts.as_ref()).map_or(0, |counts| counts.total() + counts.r#move);
        if let more @ 1.. = total.saturating_sub((listed + moves.len()) as u64) {
            writeln!(f, "    and {more} more")?;
        }
        (plan.warnings.iter()).try_for_each(|it| writeln!(f, "{} {it}", paint(YELLOW, "Warning:")))
    }
}

fn mark(action: ChangeAction) -> (&'static str, Style) {
    match action {
        ChangeAction::Create => ("+", GREEN),
        ChangeAction::Update => ("~", YELLOW),
        ChangeAction::Replace => ("-/+", RED),
        ChangeAction::Delete => ("-", RED),
        ChangeAction::Forget => (".", YELLOW),
        ChangeAction::Import => ("<=", PLAIN),
        _ => ("?", RED),
    }
}
