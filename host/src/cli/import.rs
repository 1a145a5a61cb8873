//! `runwarden import`: prints Stacks for other operators' manifests.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::io;
use crate::files::yaml;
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
            let (name, bytes) = io::read(file, yaml::MAX_SIZE)?;
            documents.extend(yaml::manifests::<Value>(name, bytes)?);
        }
        let others = Vec::from_iter(other_kinds(&documents)).join(", ");
        if !others.is_empty() {
            let others = printable(&others, MAX_LINE);
            eprintln!("Skipped objects of other kinds: {others}");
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
        // Partial output could be mistaken for a complete import.
        let failed = objects.len() - stacks.len();
        ensure!(
            failed == 0,
            "nothing was printed: {failed} of {} could not be imported",
            objects.len()
        );
        super::terminal::print(stacks.join("---\n"))
    }
}

fn report(object: &Imported) -> Vec<String> {
    let verdict = match object.stack {
        Some(_) => "Imported from",
        None => "Cannot import",
    };
    let heading = printable(&format!("{verdict} {}", object.origin), MAX_LINE);
    let notes = object.notes.iter().map(ToString::to_string);
    let notes = notes.map(|note| format!("  {}", printable(&note, MAX_LINE)));
    std::iter::once(heading).chain(notes).collect()
}
