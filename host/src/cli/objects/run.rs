//! `runwarden run`: asks for runs.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::follow::{Goal, Wait};
use super::item::Item;
use super::selection::Selection;
use super::session::{Scope, Session};
use super::words::count;
use super::{Format, print_json};
use crate::cli::terminal::{RED, confirm, paint, tell, warn};
use crate::cli::{Failed, print};
use crate::lifecycle::annotations::RUN_REQUEST;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// The kind of run. An object that is being deleted runs only destroys
    #[arg(long = "type", value_name = "TYPE", default_value = "apply")]
    run_type: RunType,

    /// Do not ask first about many objects, or about a destroy
    #[arg(short, long)]
    yes: bool,

    #[command(flatten)]
    wait: Wait,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum RunType {
    Apply,
    Plan,
    Refresh,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let by_name = !self.selection.names.is_empty();
        ensure!(
            by_name || self.selection.is_filtered(),
            "name an object, or choose some with --selector, --failed or --stalled"
        );
        let session = self.scope.clone().connect().await?;
        let mut items = session.select(&self.selection).await?.items;
        items.retain(|item| self.selection.admits(item));
        if items.is_empty() {
            eprintln!("No Workspace or Stack {} matches.", session.place());
            return Ok(());
        }
        if !self.yes && (!by_name || items.iter().any(|item| self.destroys(item))) {
            self.ask(&session, &items)?;
        }

        let mut goals = Vec::new();
        for item in &items {
            match self.request(&session, item).await {
                Ok(goal) => goals.push(goal),
                Err(error) if items.len() == 1 => return Err(error),
                Err(error) => warn(error),
            }
        }
        let refused = items.len() - goals.len();
        if self.wait.wait {
            self.wait.follow(&session, goals, self.format).await?;
        }
        let total = items.len();
        ensure!(
            refused == 0,
            Failed(format!("{refused} of {total} were not asked to run"))
        );
        Ok(())
    }

    fn destroys(&self, item: &Item) -> bool {
        item.deleting_since.is_some() && self.run_type == RunType::Apply
    }

    fn ask(&self, session: &Session, items: &[Item]) -> Result<()> {
        for item in items {
            let note = self
                .destroys(item)
                .then_some("  is being deleted: this destroys it");
            let note = paint(RED, note.unwrap_or_default());
            tell(format_args!("  {}{note}\n", session.label(item)));
        }
        let question = format!("Ask for {}?", count(items.len(), "run"));
        confirm(&question, "add --yes")
    }

    async fn request(&self, session: &Session, item: &Item) -> Result<(Item, Goal)> {
        let (label, (word, phrase)) = (session.label(item), self.run_type.words());
        // The operator would take any request for a destroy.
        ensure!(
            item.deleting_since.is_none() || self.destroys(item),
            "{label} is being deleted, so it runs only destroys; leave --type out to ask for one"
        );
        let open = item.annotation(RUN_REQUEST);
        let open = open.filter(|token| !item.has_served(RUN_REQUEST, token));
        let open = open.and_then(|token| RunType::from_str(token.split(':').next()?, false).ok());
        let item = match open {
            Some(open) if open == self.run_type || self.destroys(item) => item.clone(),
            Some(open) => bail!(
                "{label} has yet to start {}; ask again once it has",
                open.words().1
            ),
            None => {
                let token = format!("{word}:{}", jiff::Timestamp::now());
                session.annotate(item, RUN_REQUEST, Some(&token)).await?
            }
        };

        let phrase = if self.destroys(&item) {
            "a destroy run"
        } else {
            phrase
        };
        match (self.format.is_json(), open) {
            (true, _) if self.wait.wait => {}
            (true, _) => print_json(&item.to_json())?,
            (false, Some(_)) => print(format_args!("{label} is already due {phrase}.\n"))?,
            (false, None) => print(format_args!("Asked for {phrase} of {label}.\n"))?,
        }
        Ok(match self.run_type {
            RunType::Plan => (item, Goal::Planned),
            _ => (item, Goal::Requested),
        })
    }
}

impl RunType {
    /// As the annotation spells it, and as a sentence does.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Apply => ("apply", "an apply run"),
            Self::Plan => ("plan", "a plan-only run"),
            Self::Refresh => ("refresh", "a refresh run"),
        }
    }
}
