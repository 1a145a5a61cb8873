//! Reads the files that users supply, and the YAML in them. Every read has a size limit.

#[cfg(test)]
mod fuzz;
mod text;
pub mod word;
pub mod yaml;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

pub use self::text::text;
use crate::size::Size;

/// The largest file of certificate authorities, or of a key that a flag names.
pub const MAX_PEM: Size = Size::mib(4);

/// Why a file could not be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused, or the path led out of the folder.
    #[error("cannot read {}", path.display())]
    Read {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
    /// The file exceeds the size limit.
    #[error("{} is larger than the limit of {limit}", path.display())]
    TooLarge {
        /// The file.
        path: PathBuf,
        /// The limit.
        limit: Size,
    },
}

/// A folder that the user named. Neither `..` nor a symbolic link can lead out of it.
#[derive(Debug)]
pub struct Folder {
    dir: Dir,
    path: PathBuf,
}

impl Folder {
    /// Opens the folder at `path`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let dir = Dir::open_ambient_dir(path, ambient_authority()).map_err(unreadable(path))?;
        let path = path.to_owned();
        Ok(Self { dir, path })
    }

    /// The path of `name`, as messages should show it.
    pub fn path_of(&self, name: impl AsRef<Path>) -> PathBuf {
        let path = self.path.join(name);
        path.strip_prefix(".").unwrap_or(&path).to_owned()
    }

    /// Whether there is a file or folder called `name`.
    pub fn contains(&self, name: impl AsRef<Path>) -> bool {
        self.dir.symlink_metadata(name).is_ok()
    }

    /// Reads the regular file `name`.
    pub fn read(&self, name: impl AsRef<Path>, limit: Size) -> Result<Vec<u8>, Error> {
        let path = self.path_of(&name);
        // Check the type first, because opening a named pipe would block.
        let metadata = self.dir.metadata(&name).map_err(unreadable(&path))?;
        if !metadata.is_file() {
            return Err(unreadable(&path)(io::Error::other("not a regular file")));
        }
        let file = self.dir.open(&name).map_err(unreadable(&path))?;
        whole(read_file(file.into_std(), limit), &path, limit)
    }

    /// Reads the regular file `name`, if there is one.
    pub fn read_optional(
        &self,
        name: impl AsRef<Path>,
        limit: Size,
    ) -> Result<Option<Vec<u8>>, Error> {
        let exists = self.contains(&name);
        exists.then(|| self.read(name, limit)).transpose()
    }

    /// The entries of the subfolder `name`, sorted, as paths that [`Folder::read`] takes.
    pub fn list(&self, name: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let name = name.as_ref();
        let entries = self.dir.read_dir(name).and_then(|entries| {
            let paths = entries.map(|entry| Ok(name.join(entry?.file_name())));
            paths.collect::<io::Result<Vec<_>>>()
        });
        let mut entries = entries.map_err(unreadable(&self.path_of(name)))?;
        entries.sort();
        Ok(entries)
    }
}

/// Reads a file that the user named on the command line, wherever it is.
pub fn read(path: impl AsRef<Path>, limit: Size) -> Result<Vec<u8>, Error> {
    let path = path.as_ref();
    let file = std::fs::File::open(path).map_err(unreadable(path))?;
    whole(read_file(file, limit), path, limit)
}

/// Reads standard input to its end.
pub fn read_stdin(limit: Size) -> Result<Vec<u8>, Error> {
    let read = read_bounded(io::stdin().lock(), limit);
    whole(read, Path::new("standard input"), limit)
}

/// Reads `reader` to its end. Returns `None` as soon as it has read more than `limit`.
pub fn read_bounded(reader: impl Read, limit: Size) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    let one_too_many = (limit.bytes() as u64).saturating_add(1);
    reader.take(one_too_many).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit.bytes()).then_some(bytes))
}

/// Like [`read_bounded`], but a file that is known to be too large is not read at all. A pipe or a
/// device has no size.
pub fn read_file(file: std::fs::File, limit: Size) -> io::Result<Option<Vec<u8>>> {
    match file.metadata()?.len() > limit.bytes() as u64 {
        true => Ok(None),
        false => read_bounded(file, limit),
    }
}

/// The bytes of a bounded read, or an error that names the file.
fn whole(read: io::Result<Option<Vec<u8>>>, path: &Path, limit: Size) -> Result<Vec<u8>, Error> {
    let bytes = read.map_err(unreadable(path))?;
    let path = path.to_owned();
    bytes.ok_or(Error::TooLarge { path, limit })
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |source| Error::Read { path, source }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_file_is_read_up_to_the_limit_and_refused_beyond_it() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("a"), [0; 1024]).unwrap();
        fs::write(dir.path().join("b"), [0; 1025]).unwrap();
        let folder = Folder::open(dir.path()).unwrap();

        assert_eq!(folder.read("a", Size::kib(1)).unwrap().len(), 1024);
        let error = folder.read("b", Size::kib(1)).unwrap_err().to_string();
        assert!(error.ends_with("b is larger than the limit of 1 KiB"));
        assert_eq!(folder.read_optional("c", Size::kib(1)).unwrap(), None);
    }

    #[cfg(unix)]
    #[test]
    fn no_path_leads_out_of_a_folder() {
        let dir = tempfile::tempdir().unwrap();
        let inner = dir.path().join("inner");
        fs::create_dir(&inner).unwrap();
        fs::write(dir.path().join("outside"), "x").unwrap();
        std::os::unix::fs::symlink("../outside", inner.join("link")).unwrap();
        let folder = Folder::open(&inner).unwrap();

        assert!(folder.read("../outside", Size::kib(1)).is_err());
        assert!(folder.read_optional("link", Size::kib(1)).is_err());
    }
}
