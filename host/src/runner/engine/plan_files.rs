//! A saved plan: named pieces in one gzipped tar archive.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::Error;
use crate::size::Size;

const MAX_OPENED: Size = Size::mib(512);

#[derive(Default)]
pub struct PlanFiles(BTreeMap<PathBuf, Vec<u8>>);

impl PlanFiles {
    pub fn open(sealed: &[u8]) -> Result<Self, Error> {
        Self::read(sealed).map_err(|_| Error::internal("the saved plan is damaged; plan again"))
    }

    pub fn seal(&self) -> Result<Vec<u8>, Error> {
        self.write()
            .map_err(|error| Error::internal(format!("cannot save the plan: {error}")))
    }

    pub fn insert(&mut self, name: impl Into<PathBuf>, content: Vec<u8>) {
        self.0.insert(name.into(), content);
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(Path::new(name)).map(Vec::as_slice)
    }

    /// The pieces in a folder, by their paths from it.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = (&Path, &Vec<u8>)> {
        let pieces = self.0.iter();
        pieces.filter_map(move |(name, content)| Some((name.strip_prefix(folder).ok()?, content)))
    }

    fn read(sealed: &[u8]) -> io::Result<Self> {
        let mut files = Self::default();
        let mut archive = tar::Archive::new(GzDecoder::new(sealed).take(MAX_OPENED.bytes() as u64));
        for entry in archive.entries()? {
            let mut entry = entry?;
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.insert(entry.path()?, content);
        }
        // The checksum comes after the last entry.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(files)
    }

    fn write(&self) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        for (name, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, name, content.as_slice())?;
        }
        archive.into_inner()?.finish()
    }
}
