//! `runwarden run`: requests runs.

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::selection::Selection;
use super::session::{Kinds, Scope, Session};
use super::wait::{Goal, Wait};
use crate::cli::exit::Failed;
use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{RED, confirm, paint, print, tell, warn};
use crate::lifecycle::annotations::RUN_REQUEST;
use crate::view::Object;
use crate::view::text::count;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,

    /// The kind of run. An object that is being deleted runs only destroys
    #[arg(long = "type", value_name = "TYPE", default_value = "apply")]
    run_type: RunType,

    /// Do not ask for confirmation, even for many objects or a destroy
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
        let session = self.scope.connect(Kinds::WithRuns).await?;
        let mut objects = session.select(&self.selection).await?.objects;
        objects.retain(|object| self.selection.admits(object));
        if objects.is_empty() {
            eprintln!("{}", session.nothing_matches());
            return Ok(());
        }
        if !self.yes && (!by_name || objects.iter().any(|object| self.destroys(object))) {
            self.ask(&session, &objects)?;
        }

        let mut goals = Vec::new();
        for object in &objects {
            match self.request(&session, object).await {
                Ok(goal) => goals.push(goal),
                Err(error) if objects.len() == 1 => return Err(error),
                Err(error) => warn(error),
            }
        }
        let refused = objects.len() - goals.len();
        if self.wait.wait {
            self.wait.follow(&session, goals, self.format).await?;
        }
        let total = objects.len();
        ensure!(
            refused == 0,
            Failed(format!("{refused} of {total} were not asked to run"))
        );
        Ok(())
    }

    fn destroys(&self, object: &Object) -> bool {
        object.deleting_since.is_some() && self.run_type == RunType::Apply
    }

    fn ask(&self, session: &Session, objects: &[Object]) -> Result<()> {
        for object in objects {
            let warning = "  is being deleted: this destroys it";
            let note = paint(RED, if self.destroys(object) { warning } else { "" });
            tell(format_args!("  {}{note}\n", session.label(object)));
        }
        let question = format!("Ask for {}?", count(objects.len(), "run"));
        confirm(&question, "add --yes")
    }

    async fn request(&self, session: &Session, object: &Object) -> Result<(Object, Goal)> {
        let (label, (word, phrase)) = (session.label(object), self.run_type.words());
        // During a deletion, the operator treats any request as a request for a destroy.
        ensure!(
            object.deleting_since.is_none() || self.destroys(object),
            "{label} is being deleted, so it runs only destroys; leave --type out to ask for one"
        );
        let open = object.annotation(RUN_REQUEST);
        let open = open.filter(|token| !object.status.memory.has_served(RUN_REQUEST, token));
        let open = open.and_then(|token| RunType::from_str(token.split(':').next()?, false).ok());
        let object = match open {
            Some(open) if open == self.run_type || self.destroys(object) => object.clone(),
            Some(open) => bail!(
                "{label} has yet to start {}; ask again once it has",
                open.words().1
            ),
            None => {
                let token = format!("{word}:{}", jiff::Timestamp::now());
                session.annotate(object, RUN_REQUEST, Some(&token)).await?
            }
        };

        let phrase = if self.destroys(&object) {
            "a destroy run"
        } else {
            phrase
        };
        match (self.format.is_json(), open) {
            (true, _) if self.wait.wait => {}
            (true, _) => print_json(&object.summary())?,
            (false, Some(_)) => print(format_args!("{label} is already due {phrase}.\n"))?,
            (false, None) => print(format_args!("Asked for {phrase} of {label}.\n"))?,
        }
        Ok(match self.run_type {
            RunType::Plan => (object, Goal::Planned),
            _ => (object, Goal::Requested),
        })
    }
}

impl RunType {
    /// Its word in the annotation, and its name in a sentence.
    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Apply => ("apply", "an apply run"),
            Self::Plan => ("plan", "a plan-only run"),
            Self::Refresh => ("refresh", "a refresh run"),
        }
    }
}
