//! `runwarden import`: prints Stacks for other operators' manifests.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::files::{self, yaml};
use crate::import::{Imported, import, other_kinds};
use crate::lifecycle::errors::printable;

const MAX_LINE: usize = 500;

#[derive(clap::Args)]
pub struct Args {
    /// Manifests of pulumi.com Stacks (and their Programs) or GalleyBytes Terraforms; - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut documents = Vec::new();
        for file in &self.files {
            documents.extend(read(file)?);
        }
        let others = Vec::from_iter(other_kinds(&documents)).join(", ");
        if !others.is_empty() {
            eprintln!(
                "Passed over objects of other kinds: {}",
                printable(&others, MAX_LINE)
            );
        }
        let objects = import(&documents);
        let names = Vec::from_iter(self.files.iter().map(|file| file.display().to_string()));
        ensure!(
            !objects.is_empty(),
            "found no pulumi.com Stack and no GalleyBytes Terraform in {}",
            names.join(", ")
        );

        let mut stacks = Vec::new();
        for object in &objects {
            let lines = report(object);
            eprintln!("{}", lines.join("\n"));
            if let Some(stack) = &object.stack {
                let comments = String::from_iter(lines.iter().map(|line| format!("# {line}\n")));
                stacks.push(comments + &serde_saphyr::to_string(stack)?);
            }
        }
        // A part of the Stacks could pass for all of them.
        let failed = objects.len() - stacks.len();
        ensure!(
            failed == 0,
            "nothing was printed: {failed} of {} could not be imported",
            objects.len()
        );
        super::terminal::print(stacks.join("---\n"))
    }
}

fn read(file: &Path) -> Result<Vec<Value>> {
    if file == Path::new("-") {
        return Ok(yaml::manifests(
            "standard input",
            files::read_stdin(yaml::MAX_SIZE)?,
        )?);
    }
    let bytes = files::read(file, yaml::MAX_SIZE)?;
    Ok(yaml::manifests(file.display(), bytes)?)
}

fn report(object: &Imported) -> Vec<String> {
    let verdict = if object.stack.is_some() {
        "Imported from"
    } else {
        "Cannot import"
    };
    let heading = printable(&format!("{verdict} {}", object.origin), MAX_LINE);
    let notes = object
        .notes
        .iter()
        .map(|note| format!("  {}", printable(&note.to_string(), MAX_LINE)));
    std::iter::once(heading).chain(notes).collect()
}
