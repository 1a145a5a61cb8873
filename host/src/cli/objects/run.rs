//! `runwarden run`: requests runs.

use anyhow::{Result, ensure};

use super::request::{self, RunType};
use super::selection::Selection;
use super::session::{Kinds, Scope, Session};
use super::wait::{Goal, Wait};
use crate::cli::exit::Failed;
use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{RED, confirm, paint, print, tell, warn};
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
        if !self.yes && (!by_name || objects.iter().any(|object| self.run_type.destroys(object))) {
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

    fn ask(&self, session: &Session, objects: &[Object]) -> Result<()> {
        for object in objects {
            let warning = "  is being deleted: this destroys it";
            let note = paint(
                RED,
                if self.run_type.destroys(object) {
                    warning
                } else {
                    ""
                },
            );
            tell(format_args!("  {}{note}\n", session.label(object)));
        }
        let question = format!("Ask for {}?", count(objects.len(), "run"));
        confirm(&question, "add --yes")
    }

    async fn request(&self, session: &Session, object: &Object) -> Result<(Object, Goal)> {
        let (object, done) = request::run(session, object, self.run_type).await?;
        match self.format.is_json() {
            true if self.wait.wait => {}
            true => print_json(&object.summary())?,
            false => print(format_args!("{done}\n"))?,
        }
        Ok(match self.run_type {
            RunType::Plan => (object, Goal::Planned),
            _ => (object, Goal::Requested),
        })
    }
}
