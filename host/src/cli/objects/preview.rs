//! `runwarden plan --ref`: plans another git reference, and waits for the policies' answers.

use anyhow::{Context, Result, anyhow, ensure};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use runwarden_sdk::time::Duration;
use serde::Deserialize;

use super::render;
use super::request::until;
use super::session::Session;
use crate::api::names::stem;
use crate::api::run::Run;
use crate::api::stack::Git;
use crate::cli::exit::Failed;
use crate::cli::format::print_json;
use crate::cli::terminal::{BOLD, DIM, GREEN, RED, paint, print, show, tell, wrap};
use crate::cluster::Error;
use crate::lifecycle::errors::printable;
use crate::view::explanation::{answer, voter};
use crate::view::preview::{Outcome, Preview};
use crate::view::runs::Runs;
use crate::view::{Object, markdown};

const POLL: std::time::Duration = std::time::Duration::from_millis(500);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Json,
    Markdown,
}

pub async fn run(
    session: &Session,
    stack: &Object,
    reference: &str,
    timeout: Duration,
    output: Option<Output>,
) -> Result<()> {
    check(stack, reference)?;
    // An operator that had yet to see a new pattern would refuse the Run for good.
    if stack.outdated {
        until(session, stack, |now| !now.outdated).await?;
    }
    let id = create(session, stack, reference).await?;
    let preview = tokio::time::timeout(timeout.into(), wait(session, stack, &id)).await;
    let preview = preview.map_err(|_| {
        let explain = session.command(stack, &format!("explain {stack}"));
        Failed(format!(
            "still waiting for Run {id} after {timeout}; see `{explain}`"
        ))
    })??;
    match output {
        Some(Output::Json) => print_json(&preview.to_json())?,
        Some(Output::Markdown) => print(markdown::preview(&preview))?,
        None => show(text(&preview))?,
    }
    ensure!(
        preview.passes(),
        Failed(format!("the preview {id} did not pass"))
    );
    Ok(())
}

/// The operator refuses the same, but only once it comes to the Run.
fn check(stack: &Object, reference: &str) -> Result<()> {
    let git = Git::deserialize(&stack.spec()["source"]["git"]).ok();
    let git =
        git.with_context(|| format!("{stack} has no git source, so it has no other references"))?;
    ensure!(
        !reference.is_empty(),
        "--ref is empty; name a branch, or a reference such as refs/pull/7/head"
    );
    ensure!(
        !matches!(reference.len(), 40 | 64) || reference.contains(|c: char| !c.is_ascii_hexdigit()),
        "previewRefs allows references by name, so --ref takes no commit; name its branch"
    );
    git.may_preview(reference)
        .map_err(|why| anyhow!("{stack}: {why}"))?;
    ensure!(
        stack.spec()["suspend"] != true,
        "{stack} is suspended, so it runs nothing; set spec.suspend to false"
    );
    Ok(())
}

async fn create(session: &Session, stack: &Object, reference: &str) -> Result<String> {
    let mut run = Run::preview(&stack.name, reference);
    run.metadata.generate_name = Some(stem(&stack.name, 40) + "-preview-");
    let api = Api::<Run>::namespaced(session.client.clone(), &stack.namespace);
    // previewRefs is in the Stack's CRD, so the Run's is recent enough to keep `ref`.
    let created = api.create(&PostParams::default(), &run).await;
    Ok(created
        .map_err(Error::attempting("create a Run"))?
        .name_any())
}

async fn wait(session: &Session, stack: &Object, id: &str) -> Result<Preview> {
    let mut shown = String::new();
    loop {
        let run = Runs::of(&session.client, stack).get(id).await?;
        let run = run.ok_or_else(|| Failed(format!("Run {id} has been deleted")))?;
        let now = session.refresh(stack).await?;
        let now = now.ok_or_else(|| Failed(format!("{stack} has been deleted")))?;
        if let Some(preview) = Preview::read(&session.client, &now, &run).await? {
            return Ok(preview);
        }
        let mut progress = format!("Run {id}: {}", run.phase());
        progress.extend(
            run.status
                .and_then(|it| it.message)
                .map(|it| format!(": {it}")),
        );
        if progress != shown {
            tell(format_args!("{}\n", paint(DIM, printable(&progress, 500))));
            shown = progress;
        }
        tokio::time::sleep(POLL).await;
    }
}

fn text(preview: &Preview) -> String {
    let mut text = String::new();
    match &preview.outcome {
        Outcome::Failed(why) => text += &format!("{}\n\n", why.trim_end()),
        Outcome::NoChanges => {}
        Outcome::Reviewed(it) => {
            text += &render::changes(&it.plan, usize::MAX);
            text += &format!("\n{}\n", paint(BOLD, "Policies would answer"));
            for vote in &it.votes {
                text += &(wrap(&format!("  {}  ", voter(vote)), &answer(vote)) + "\n");
            }
            text += &render::findings(&format!("on {}", preview.run), &it.findings, usize::MAX);
            text.push('\n');
        }
    }
    let result = paint(
        if preview.passes() { GREEN } else { RED },
        preview.headline(),
    );
    text + &format!(
        "{} of {}: {result}.\n",
        paint(BOLD, "Preview"),
        preview.reference
    )
}
