//! Reads and fills the folders that engines work in: from files, or from an archive of a checkout.
//!
//! Every write goes through a handle on the folder, so neither `..` nor a link can lead out of it.

mod archive;
mod reads;

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions, OpenOptionsExt};

pub use archive::{pack, unpack};
pub use reads::Reads;

use crate::files::read_file;
use crate::size::Size;

/// How large a source may be, unless git checks it out.
pub const MAX_BYTES: Size = Size::mib(512);
const MAX_FILES: usize = 100_000;
/// A larger file is linked to, and not copied.
const MAX_COPIED: Size = Size::mib(1);

/// Why a source could not be written or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file's name is empty or absolute, or holds `..`.
    #[error("{0:?} is not a path inside the source: it must be relative, with no `..`")]
    Path(PathBuf),
    /// The sub-folder does not exist, or is a link that leads outside.
    #[error("the source has no folder {0:?}")]
    NoFolder(String),
    /// The source exceeds a limit.
    #[error("the source is over the limit of {0}")]
    TooLarge(String),
    /// The files that must be stored exceed their limit. The path is the largest file's.
    #[error(
        "the files that the plan used take more than {0} once compressed, and {1:?} is the largest: keep it out of the repository, or out of the plan"
    )]
    TooLargeToStore(Size, PathBuf),
    /// The operating system refused, or an archive is damaged.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io {
        /// What was attempted.
        action: &'static str,
        /// On which file or folder.
        path: PathBuf,
        /// What went wrong.
        cause: io::Error,
    },
}

/// A file, link or folder.
#[derive(Clone, PartialEq)]
pub(super) enum Entry {
    /// Its content and its mode.
    File(Arc<[u8]>, u32),
    Link(PathBuf),
    Folder,
}

impl Entry {
    /// `None` for a socket or the like.
    pub fn read(path: &Path) -> Result<Option<Self>, Error> {
        let metadata = path.symlink_metadata().map_err(cannot("read", path))?;
        Ok(if metadata.is_symlink() {
            Some(Self::Link(path.read_link().map_err(cannot("read", path))?))
        } else if metadata.is_file() {
            let mode = metadata.permissions().mode() & 0o777;
            Some(Self::File(read(path)?.into(), mode))
        } else {
            metadata.is_dir().then_some(Self::Folder)
        })
    }
}

/// Writes entries into a folder, replacing any files at their paths.
pub(super) fn restore<'a>(
    destination: &Path,
    entries: impl IntoIterator<Item = (&'a Path, &'a Entry)>,
) -> Result<(), Error> {
    let mut tree = Tree::create(destination)?;
    for (path, entry) in entries {
        match entry {
            Entry::File(content, mode) => {
                tree.file(path, content.len() as u64, *mode, &content[..])?
            }
            Entry::Link(target) => tree.link(path, target)?,
            Entry::Folder => {
                tree.make_room(path, 0)?;
                tree.folder(path)?;
            }
        }
    }
    Ok(())
}

/// Removes these files, links and empty folders from a folder, if they are there.
pub(super) fn remove(
    folder: &Path,
    paths: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<(), Error> {
    let Tree { root, .. } = Tree::create(folder)?;
    for path in paths {
        match root.remove_file(&path).or_else(|_| root.remove_dir(&path)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(cannot("remove", path.as_ref())(error));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Writes files into a folder, making it and any folders on their paths.
pub fn write(
    destination: &Path,
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<[u8]>)>,
) -> Result<(), Error> {
    let mut tree = Tree::create(destination)?;
    for (path, content) in files {
        let content = content.as_ref();
        tree.file(path.as_ref(), content.len() as u64, mode(false), content)?;
    }
    Ok(())
}

/// Writes one file into a folder, as [`write()`] does.
pub(super) fn write_file(
    folder: &Path,
    name: &str,
    content: impl AsRef<[u8]>,
) -> Result<(), Error> {
    write(folder, [(name, content)])
}

/// The path of a sub-folder of a source; the source itself for an empty name.
pub fn directory(source: &Path, folder: &str) -> Result<PathBuf, Error> {
    let inside = open(source)?.canonicalize(Path::new(".").join(folder.trim_start_matches('/')));
    let path = inside.map(|inside| source.join(inside).components().collect::<PathBuf>());
    path.ok()
        .filter(|path| path.is_dir())
        .ok_or_else(|| Error::NoFolder(folder.into()))
}

/// Reads a file of a source, by its path from a folder of that source.
pub(super) fn read_inside(source: &Path, folder: &Path, path: &str) -> Result<Vec<u8>, Error> {
    let folder = folder.strip_prefix(source).unwrap_or(folder);
    let file = open(source)?.open(folder.join(path));
    (file.and_then(|file| whole(file.into_std()))).map_err(cannot("read", Path::new(path)))
}

/// Copies a checkout. Its large files are shared with the copy, so that it takes little more disk.
pub(super) fn copy(source: &Path, destination: &Path) -> Result<(), Error> {
    create(destination)?;
    for (path, metadata) in walk(source)? {
        let (from, to) = (source.join(&path), destination.join(&path));
        let copied = if metadata.is_dir() {
            std::fs::create_dir(to)
        } else if metadata.is_symlink() || metadata.len() > MAX_COPIED.bytes() as u64 {
            std::fs::hard_link(from, to)
        } else {
            std::fs::copy(from, to).map(drop)
        };
        copied.map_err(cannot("copy", &path))?;
    }
    Ok(())
}

/// Makes a folder and those above it.
pub(super) fn create(folder: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(folder).map_err(cannot("create", folder))
}

pub(super) fn read(file: &Path) -> Result<Vec<u8>, Error> {
    (File::open(file).and_then(whole)).map_err(cannot("read", file))
}

/// A file of a source may be a link to a device, which has no size and no end.
fn whole(file: File) -> io::Result<Vec<u8>> {
    let content = read_file(file, MAX_BYTES)?;
    content.ok_or_else(|| io::Error::other(format!("it is larger than the limit of {MAX_BYTES}")))
}

/// Everything under `root`, sorted, with paths relative to it. Follows no link, and skips `.git`
/// and the contents of folders that this user cannot read.
pub(super) fn walk(root: &Path) -> Result<Vec<(PathBuf, Metadata)>, Error> {
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let full = root.join(&folder);
        let entries = match std::fs::read_dir(&full) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
            entries => entries.map_err(cannot("list", &full))?,
        };
        for entry in entries {
            let entry = entry.map_err(cannot("list", &full))?;
            let path = folder.join(entry.file_name());
            let metadata = entry.metadata().map_err(cannot("read", &path))?;
            if entry.file_name() != ".git" {
                folders.extend(metadata.is_dir().then(|| path.clone()));
                found.push((path, metadata));
            }
        }
    }
    found.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(found)
}

/// The files and bytes that a source has used of its limits.
#[derive(Default)]
struct Budget {
    files: usize,
    bytes: u64,
}

impl Budget {
    fn spend(&mut self, bytes: u64) -> Result<(), Error> {
        self.files += 1;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.files > MAX_FILES {
            return Err(Error::TooLarge(format!("{MAX_FILES} files")));
        }
        if self.bytes > MAX_BYTES.bytes() as u64 {
            return Err(Error::TooLarge(MAX_BYTES.to_string()));
        }
        Ok(())
    }
}

/// A folder that is being filled.
struct Tree {
    root: Dir,
    budget: Budget,
}

impl Tree {
    fn create(path: &Path) -> Result<Self, Error> {
        create(path)?;
        Ok(Self {
            root: open(path)?,
            budget: Budget::default(),
        })
    }

    fn file(
        &mut self,
        path: &Path,
        size: u64,
        mode: u32,
        mut content: impl Read,
    ) -> Result<(), Error> {
        self.make_room(path, size)?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        let file = self.root.open_with(path, &options);
        let copied = file.map(|file| file.into_std()).and_then(|mut file| {
            // Creating it has applied the umask.
            file.set_permissions(PermissionsExt::from_mode(mode))?;
            io::copy(&mut content, &mut file)
        });
        copied.map(drop).map_err(cannot("write", path))
    }

    fn link(&mut self, path: &Path, target: &Path) -> Result<(), Error> {
        self.make_room(path, 0)?;
        self.root
            .symlink_contents(target, path)
            .map_err(cannot("write", path))
    }

    fn folder(&self, path: &Path) -> Result<(), Error> {
        (self.root.create_dir_all(path)).map_err(cannot("create", path))
    }

    /// Checks the path and the limits, creates the parent folders and removes any file at the path.
    fn make_room(&mut self, path: &Path, size: u64) -> Result<(), Error> {
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if path.file_name().is_none() || !path.components().all(stays) {
            return Err(Error::Path(path.to_owned()));
        }
        self.budget.spend(size)?;
        if let Some(parent) = path.parent() {
            self.folder(parent)?;
        }
        // If this fails and the path stays taken, creating the file reports the error.
        let _ = self.root.remove_file(path);
        Ok(())
    }
}

fn open(folder: &Path) -> Result<Dir, Error> {
    Dir::open_ambient_dir(folder, ambient_authority()).map_err(cannot("open", folder))
}

fn mode(executable: bool) -> u32 {
    if executable { 0o755 } else { 0o644 }
}

pub(super) fn cannot(action: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Io {
        action,
        path: path.to_owned(),
        cause,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_written_outside_the_folder() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("source");
        write(&inner, [("modules/a/main.tf", "x")]).unwrap();
        std::os::unix::fs::symlink("..", inner.join("up")).unwrap();

        let absolute = outer.path().join("x");
        for path in [
            "../x",
            "a/../../x",
            "up/x",
            "",
            ".",
            absolute.to_str().unwrap(),
        ] {
            assert!(write(&inner, [(path, "x")]).is_err(), "{path}");
        }
        assert!(!absolute.exists());
    }

    #[test]
    fn a_sub_folder_must_be_a_folder_of_the_source() {
        let source = tempfile::tempdir().unwrap();
        let source = source.path();
        write(source, [("envs/prod/main.tf", "x")]).unwrap();
        std::os::unix::fs::symlink("..", source.join("up")).unwrap();

        assert_eq!(directory(source, "").unwrap(), source);
        assert_eq!(
            directory(source, "/envs/prod/").unwrap(),
            source.join("envs/prod")
        );
        for folder in ["..", "up", "envs/test", "envs/prod/main.tf"] {
            assert!(
                matches!(directory(source, folder), Err(Error::NoFolder(_))),
                "{folder}"
            );
        }
    }
}
