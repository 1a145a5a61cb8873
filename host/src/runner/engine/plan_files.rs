//! A saved plan: named files in one gzipped tar archive.

use std::collections::BTreeMap;
use std::io::ErrorKind::InvalidData;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::de::DeserializeOwned;
use tar::EntryType;

use super::Error;
use crate::runner::folder::Entry;
use crate::size::Size;

/// The size of its files together. One that is larger is refused before anyone approves it.
const MAX_FILES: Size = Size::mib(512);
/// Leaves room for the archive's headers.
const MAX_OPENED: Size = Size(2 * MAX_FILES.0);
/// The mode of a file that was not read from disk.
const DEFAULT_MODE: u32 = 0o644;

#[derive(Default)]
pub struct PlanFiles(BTreeMap<PathBuf, Entry>);

impl PlanFiles {
    pub fn open(sealed: &[u8]) -> Result<Self, Error> {
        Self::read(sealed).map_err(|_| Error::internal("the saved plan is damaged; plan again"))
    }

    pub fn seal(&self) -> Result<Vec<u8>, Error> {
        self.write()
            .map_err(|error| Error::internal(format!("cannot save the plan: {error}")))
    }

    pub fn insert(&mut self, name: impl Into<PathBuf>, content: Vec<u8>) {
        self.insert_entry(name.into(), Entry::File(content.into(), DEFAULT_MODE));
    }

    pub fn insert_entry(&mut self, name: PathBuf, entry: Entry) {
        self.0.insert(name, entry);
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        match self.0.get(Path::new(name))? {
            Entry::File(content, _) => Some(content),
            _ => None,
        }
    }

    /// Parses the file `name`, if the plan has it.
    pub fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let parsed = self.get(name).map(serde_json::from_slice).transpose();
        parsed.map_err(Error::unreadable("the saved plan"))
    }

    /// The entries under a folder, with paths relative to it.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&Path, &Entry)> {
        let entries = self.0.iter();
        entries.filter_map(move |(name, entry)| Some((name.strip_prefix(folder).ok()?, entry)))
    }

    fn read(sealed: &[u8]) -> io::Result<Self> {
        let mut files = Self::default();
        let mut archive = tar::Archive::new(GzDecoder::new(sealed).take(MAX_OPENED.bytes() as u64));
        for member in archive.entries()? {
            let mut member = member?;
            let target = member.link_name()?.unwrap_or_default().into_owned();
            let entry = match member.header().entry_type() {
                EntryType::Directory => Entry::Folder,
                EntryType::Symlink => Entry::Link(target),
                EntryType::Link => files.0.get(&target).ok_or(InvalidData)?.clone(),
                _ => {
                    let mut content = Vec::new();
                    member.read_to_end(&mut content)?;
                    Entry::File(
                        content.into(),
                        member.header().mode().unwrap_or(DEFAULT_MODE),
                    )
                }
            };
            files.insert_entry(member.path()?.into_owned(), entry);
        }
        // The checksum comes after the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(files)
    }

    fn write(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        // The engine downloads a module once for each call of it, so equal files are stored as hard
        // links.
        let (mut firsts, mut size) = (BTreeMap::new(), 0);
        for (name, entry) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(0);
            let (kind, target) = match entry {
                Entry::Folder => (EntryType::Directory, name),
                Entry::Link(target) => (EntryType::Symlink, target),
                Entry::File(content, mode) => {
                    let first = *firsts.entry((content, mode)).or_insert(name);
                    if first == name {
                        size += content.len();
                        if size > MAX_FILES.bytes() {
                            return Err(too_large(name));
                        }
                        header.set_size(content.len() as u64);
                        header.set_mode(*mode);
                        archive.append_data(&mut header, name, &content[..])?;
                        continue;
                    }
                    (EntryType::Link, first)
                }
            };
            header.set_entry_type(kind);
            archive.append_link(&mut header, name, target)?;
        }
        archive.into_inner()?.finish()
    }
}

fn too_large(name: &Path) -> io::Error {
    io::Error::other(format!(
        "with {}, its files are larger than the limit of {MAX_FILES}; have the plan write less",
        name.display()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_that_could_not_be_opened_is_not_saved() {
        let mut files = PlanFiles::default();
        files.insert("bundle.zip", vec![0; MAX_FILES.bytes() + 1]);
        let error = files.seal().unwrap_err().to_string();
        assert!(
            error.contains("larger than the limit of 512 MiB"),
            "{error}"
        );
    }
}
