//! `runwarden policy shadow`, `canary`, `promote` and `rollback`.
//!
//! Each takes effect in one write to the policy's ConfigMap. Anything that it writes before that
//! answers nothing, so a command can be interrupted, and run again.

mod edit;
mod live;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use self::live::{Conflict, Live, Target, Version};
use crate::cli::exit::Failed;
use crate::cli::io;
use crate::cli::terminal::{CYAN, paint, show};
use crate::files::yaml;
use crate::policy::{ROLLOUT, Rollout, Selector, Source, Stage, manifest, short};

/// How often a command starts again because the policy's ConfigMap changed under it.
const ATTEMPTS: usize = 5;
/// How many digits of a version the commands pin.
const PINNED: usize = 32;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stand a new version beside a policy: both answer, and the old one counts
    Shadow(Shadow),
    /// Let a policy's candidate count for chosen objects
    Canary(Canary),
    /// Make a policy's candidate the policy, and keep the old version to roll back to
    Promote(Target),
    /// Go back to a policy's old version, from any stage
    Rollback(Target),
}

#[derive(clap::Args)]
pub struct Shadow {
    /// A manifest of the new version, as `policy pack` prints it, or - for standard input
    #[arg(short, long)]
    file: Option<PathBuf>,

    /// A ConfigMap labelled runwarden.io/policy=candidate [default: the policy's present candidate]
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    candidate: Option<String>,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("choice").required(true).multiple(true))]
pub struct Canary {
    /// These objects, as NAME or KIND/NAME
    #[arg(long, group = "choice", value_name = "OBJECT", value_delimiter = ',')]
    objects: Vec<String>,

    /// The objects with these labels, such as env=dev
    #[arg(short = 'l', long, group = "choice", value_name = "LABELS")]
    selector: Option<Selector>,

    /// For a platform policy: only objects in these namespaces
    #[arg(long, group = "choice", value_name = "NAME", value_delimiter = ',')]
    in_namespaces: Vec<String>,

    /// Every object, without promoting the candidate
    #[arg(long, group = "choice", conflicts_with_all = ["objects", "selector", "in_namespaces"])]
    everywhere: bool,

    #[command(flatten)]
    target: Target,
}

impl Command {
    pub async fn run(self) -> Result<()> {
        let (target, file) = match &self {
            Self::Shadow(it) => (&it.target, it.file.as_deref()),
            Self::Canary(Canary { target, .. })
            | Self::Promote(target)
            | Self::Rollback(target) => (target, None),
        };
        let contents = file.map(read).transpose()?;
        let live = target.connect().await?;
        for _ in 0..ATTEMPTS {
            let policy = live.policy().await?;
            let done = match &self {
                Self::Shadow(it) => it.run(&live, &policy, contents.as_ref()).await,
                Self::Canary(it) => it.run(&live, &policy).await,
                Self::Promote(_) => promote(&live, &policy).await,
                Self::Rollback(_) => roll_back(&live, &policy).await,
            };
            match done {
                Err(error) if error.is::<Conflict>() => {}
                done => return show(done?),
            }
        }
        bail!(Conflict)
    }
}

impl Shadow {
    async fn run(&self, live: &Live, policy: &Version, new: Option<&Source>) -> Result<String> {
        let (name, stable) = (&live.name, &policy.stored.version);
        let is_same = format!(
            "{name} already is version {}; nothing was changed",
            short(stable)
        );
        ensure!(new.is_none_or(|new| new.version() != *stable), is_same);
        let present = policy.rollout().and_then(|it| it.candidate.as_ref());
        let candidate = match (new, self.candidate.as_ref().or(present)) {
            (Some(contents), _) => live.save(policy, contents).await?,
            (None, Some(candidate)) => live.second(candidate).await?,
            (None, None) => bail!("{name} has no candidate; give one with --file or --candidate"),
        };
        ensure!(candidate.stored.version != *stable, is_same);
        live.loaded(&candidate).await?;
        let rollout = Rollout {
            candidate: Some(candidate.stored.name.clone()),
            ..Rollout::default()
        };
        let before = policy.rollout().map_or("", Rollout::other);
        live.switch(policy, Some(&rollout), None, before).await?;
        live.ready(&live.policy().await?, &candidate).await?;
        let (old, new) = (short(stable), short(&candidate.stored.version));
        let done = format!("Version {new} of {name} answers as a shadow. Version {old} counts.\n");
        Ok(done + &next("To see where they disagree", live, "status"))
    }
}

impl Canary {
    async fn run(&self, live: &Live, policy: &Version) -> Result<String> {
        let candidate = candidate(live, policy).await?;
        let rollout = Rollout {
            stage: if self.everywhere {
                Stage::Everywhere
            } else {
                Stage::Canary
            },
            candidate: Some(candidate.stored.name.clone()),
            previous: None,
            version: Some(pin(&candidate)),
            objects: self.objects.clone(),
            selector: self.selector.clone(),
            namespaces: self.in_namespaces.clone(),
        };
        Rollout::read(&[(ROLLOUT.into(), rollout.to_annotation())].into())?;
        live.switch(policy, Some(&rollout), None, "").await?;
        let (name, new) = (&live.name, short(&candidate.stored.version));
        let whom = if self.everywhere {
            "every object"
        } else {
            "the chosen objects"
        };
        let done = format!("Version {new} of {name} counts for {whom}.\n");
        Ok(done + &next("To list them", live, "status") + &next("To go back", live, "rollback"))
    }
}

async fn promote(live: &Live, policy: &Version) -> Result<String> {
    let (name, old) = (&live.name, short(&policy.stored.version));
    if (policy.rollout()).is_some_and(|it| it.stage == Stage::Promoted) {
        live.confirmed().await?;
        return Ok(format!("Version {old} of {name} is promoted already.\n"));
    }
    ensure!(
        policy.config_map.immutable != Some(true),
        "ConfigMap {name} is immutable; to let its candidate count for every object, run `{}`",
        live.command("canary --everywhere")
    );
    let candidate = candidate(live, policy).await?;
    let previous = live.save(policy, &policy.contents()).await?;
    let rollout = Rollout {
        stage: Stage::Promoted,
        previous: Some(previous.stored.name.clone()),
        version: Some(pin(&previous)),
        ..Rollout::default()
    };
    (live.switch(policy, Some(&rollout), Some(&candidate.contents()), "")).await?;
    let new = short(&candidate.stored.version);
    let done = format!("Version {new} of {name} is promoted, and counts for every object.\n");
    Ok(done + &next(&format!("To go back to version {old}"), live, "rollback"))
}

/// Waits for no load first, so that it is never slower than the policy's own edit would be.
async fn roll_back(live: &Live, policy: &Version) -> Result<String> {
    let (name, version) = (&live.name, short(&policy.stored.version));
    let (restored, dropped) = match policy.rollout() {
        None if !policy
            .config_map
            .metadata
            .annotations
            .iter()
            .any(|it| it.contains_key(ROLLOUT)) =>
        {
            return Ok(format!(
                "{name} has no rollout. Version {version} answers alone.\n"
            ));
        }
        None => (None, String::new()),
        Some(rollout) if rollout.stage != Stage::Promoted => (None, rollout.other().to_owned()),
        Some(rollout) => {
            let advice = "cannot roll back; apply the old version's manifest instead";
            let previous = live.second(rollout.other()).await.context(advice)?;
            if let Some(why) = policy.stored.objection(&previous.stored) {
                bail!("{advice}: ConfigMap {} was changed: {why}", rollout.other());
            }
            let dropped = live.save(policy, &policy.contents()).await?;
            (Some(previous), dropped.stored.name)
        }
    };
    let contents = restored.as_ref().map(Version::contents);
    live.switch(policy, None, contents.as_ref(), &dropped)
        .await?;
    let version = restored
        .as_ref()
        .map_or(version, |it| short(&it.stored.version));
    let mut done = format!("{name} is rolled back. Version {version} answers alone.\n");
    if !dropped.is_empty() {
        let again = format!("shadow --candidate {dropped}");
        done += &next("To try the other version again", live, &again);
    }
    Ok(done)
}

/// The policy's candidate, once it is fit to count.
async fn candidate(live: &Live, policy: &Version) -> Result<Version> {
    let name = &live.name;
    if let Some(mistake) = &policy.stored.mistake {
        bail!("{name} has a mistake in its {mistake}");
    }
    let candidate = policy.rollout().and_then(|it| it.candidate.as_ref());
    let start = live.command("shadow --file FILE");
    let candidate =
        candidate.with_context(|| format!("{name} has no candidate; start with `{start}`"))?;
    let candidate = live.second(candidate).await?;
    if let Some(why) = policy.stored.objection(&candidate.stored) {
        let (candidate, again) = (&candidate.stored.name, live.command("shadow"));
        bail!(Failed(format!(
            "{candidate} may not count, because {why}; put that right, and start again with `{again}`"
        )));
    }
    live.ready(policy, &candidate).await?;
    Ok(candidate)
}

fn pin(version: &Version) -> String {
    version.stored.version[..PINNED].to_owned()
}

/// The one policy or candidate in a manifest. Only its contents are used.
fn read(path: &Path) -> Result<Source> {
    let (file, bytes) = io::read(path, yaml::MAX_SIZE)?;
    match <[_; 1]>::try_from(manifest::parse(&file, &bytes)?) {
        Ok([(source, _)]) => Ok(source),
        Err(all) => bail!(
            "{file} holds {} policies; give one, as `runwarden policy pack` prints it",
            all.len()
        ),
    }
}

fn next(purpose: &str, live: &Live, words: &str) -> String {
    format!("{purpose}: {}\n", paint(CYAN, live.command(words)))
}
