//! `runwarden check`: tests the cluster, the tokens and the server, and forecasts a takeover.

use anyhow::Result;

use super::session::{Kinds, Scope};
use crate::cli::exit::Failed;
use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{BOLD, DIM, GREEN, RED, YELLOW, paint, show, wrap};
use crate::hcp::Endpoint;
use crate::view::check::{self, Finding, Verdict};
use crate::view::text::count;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    endpoint: Endpoint,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.scope.connect(Kinds::All).await?;
        let (objects, forbidden) = session.list_installed().await?;
        let findings =
            check::findings(&session.client, &objects, &forbidden, &self.endpoint).await?;
        if self.format.is_json() {
            (findings.iter()).try_for_each(|it| print_json(&serde_json::to_value(it)?))?;
        } else {
            print(&findings)?;
            let (objects, place) = (count(objects.len(), "object"), session.place());
            show(format_args!("{objects} {place}: {}.\n", tally(&findings)))?;
        }
        match findings
            .iter()
            .filter(|it| it.verdict == Verdict::Fail)
            .count()
        {
            0 => Ok(()),
            failed => Err(Failed(format!("{} failed", count(failed, "check"))).into()),
        }
    }
}

fn print(findings: &[Finding]) -> Result<()> {
    for section in findings.chunk_by(|a, b| a.section == b.section) {
        show(format_args!(
            "{}\n",
            paint(BOLD, format!("{:?}", section[0].section))
        ))?;
        for Finding {
            subject,
            verdict,
            message,
            ..
        } in section
        {
            let style = match verdict {
                Verdict::Fail => RED,
                Verdict::Warn => YELLOW,
                Verdict::Skip => DIM,
                Verdict::Pass => GREEN,
            };
            let word = paint(style, format!("{verdict:?}").to_lowercase());
            let text = wrap("        ", &format!("{subject}: {message}"));
            show(format_args!("  {word}  {}\n", text.trim_start()))?;
        }
        show("\n")?;
    }
    Ok(())
}

fn tally(findings: &[Finding]) -> String {
    let number = |verdict| findings.iter().filter(|it| it.verdict == verdict).count();
    format!(
        "{} passed, {} warned, {} skipped, {} failed",
        count(number(Verdict::Pass), "check"),
        number(Verdict::Warn),
        number(Verdict::Skip),
        number(Verdict::Fail)
    )
}
