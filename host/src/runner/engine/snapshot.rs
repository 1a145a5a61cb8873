//! Copies the files that a plan wrote to the apply, which starts from a fresh copy of the source.
//!
//! Data sources such as `archive_file` write files while planning that the apply then reads.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::plan_files::PlanFiles;
use super::{Error, Setup};
use crate::runner::folder::{self, Entry};

/// Names in a saved plan: a folder for each of [`Setup::carried`], and the list of removed paths.
const CARRIED: &str = "carried";
const REMOVED: &str = "removed.json";
/// Where a stored plan of format 1 has the files of the root module's folder.
const WRITTEN: &str = "written";

/// The contents of [`Setup::carried`] at one moment, keyed by the folder's index and the path
/// within it.
pub struct Snapshot(BTreeMap<(usize, PathBuf), Stamp>);

/// Metadata that changes with any write to a file, and with any change of its mode.
type Stamp = (u64, u32, Option<(i64, i64, u64)>);

impl Snapshot {
    pub fn take(setup: &Setup) -> Result<Self, Error> {
        let mut stamps = BTreeMap::new();
        for (index, root) in setup.carried.iter().enumerate() {
            for (path, metadata) in setup.reads.ignoring(|| folder::walk(root))? {
                // The engine's home may hold cached credentials, which the apply must fetch anew.
                let own = root.join(&path);
                let own = own.strip_prefix(&setup.scratch);
                if own.is_err() || own.is_ok_and(|own| own.starts_with("tmp")) {
                    stamps.insert((index, path), stamp(&metadata));
                }
            }
        }
        Ok(Self(stamps))
    }

    /// Saves what has changed since the snapshot, and everything under `whole`.
    pub fn save_changes(
        &self,
        setup: &Setup,
        whole: &Path,
        saved: &mut PlanFiles,
    ) -> Result<(), Error> {
        let now = Self::take(setup)?;
        for (place @ (index, path), stamp) in &now.0 {
            let file = setup.carried[*index].join(path);
            if (self.0.get(place) != Some(stamp) || file.starts_with(whole))
                && let Some(entry) = Entry::read(&file)?
            {
                saved.insert_entry(Path::new(&format!("{CARRIED}/{index}")).join(path), entry);
            }
        }
        let removed = Vec::from_iter(self.0.keys().filter(|place| !now.0.contains_key(place)));
        let removed =
            serde_json::to_vec(&removed).map_err(|error| Error::internal(error.to_string()))?;
        saved.insert(REMOVED, removed);
        Ok(())
    }
}

/// Restores [`Setup::carried`] to what those folders held when the plan ended.
pub fn restore(setup: &Setup, saved: &PlanFiles) -> Result<(), Error> {
    let removed: Vec<(usize, PathBuf)> = saved.json(REMOVED)?.unwrap_or_default();
    for (index, root) in setup.carried.iter().enumerate() {
        let gone = removed.iter().rev().filter(|(of, _)| *of == index);
        // The plan's own Pod still has its files in `/tmp`, perhaps in a folder that is read-only.
        let is_there = |path: &Path, entry: &Entry| {
            Entry::read(&root.join(path)).is_ok_and(|found| found.as_ref() == Some(entry))
        };
        let name = format!("{CARRIED}/{index}");
        let missing = (saved.under(&name)).filter(|(path, entry)| !is_there(path, entry));
        setup.reads.ignoring(|| {
            folder::remove(root, gone.map(|(_, path)| path))?;
            folder::restore(root, missing)
        })?;
    }
    Ok(folder::restore(&setup.directory, saved.under(WRITTEN))?)
}

fn stamp(metadata: &Metadata) -> Stamp {
    let written = (metadata.ctime(), metadata.ctime_nsec(), metadata.len());
    let written = (!metadata.is_dir()).then_some(written);
    (metadata.ino(), metadata.mode(), written)
}
