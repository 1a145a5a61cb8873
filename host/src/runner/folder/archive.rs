//! Files of a checkout as one gzipped tar archive, so that a destroy needs neither branch nor server.

use std::cell::Cell;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{Archive, Builder, EntryType, Header};

use super::{Budget, Error, Tree, cannot, mode};
use crate::size::Size;

/// The size of the largest archive.
const MAX_PACKED: Size = Size::mib(16);
/// The most that an archive may hold between two files' contents, or after the last. A long name is
/// read whole, however long its header says that it is.
const MAX_HEADERS: Size = Size::kib(64);

/// A reader that fails once it has given more bytes than are `left`.
struct Rationed<'a, R> {
    reader: R,
    left: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.reader.read(buffer)?;
        let left = self.left.get().checked_sub(read as u64).ok_or_else(|| {
            io::Error::other(format!(
                "a header or the padding is larger than the limit of {MAX_HEADERS}"
            ))
        })?;
        self.left.set(left);
        Ok(read)
    }
}

/// Packs files and links, each given as a folder and a path within it. Equal content gives equal bytes.
pub fn pack(
    files: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<Path>)>,
) -> Result<Vec<u8>, Error> {
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    let (mut budget, mut largest) = (Budget::default(), (0, PathBuf::new()));
    for (source, path) in files {
        let (source, path) = (source.as_ref(), path.as_ref());
        let metadata = (source.join(path).symlink_metadata()).map_err(cannot("pack", path))?;
        budget.spend(metadata.len())?;
        largest = largest.max((metadata.len(), path.to_owned()));
        append(&mut archive, source, path, &metadata).map_err(cannot("pack", path))?;
        if archive.get_ref().get_ref().len() > MAX_PACKED.bytes() {
            return Err(Error::TooLargeToStore(MAX_PACKED, largest.1));
        }
    }
    let packed = archive.into_inner().and_then(GzEncoder::finish);
    packed.map_err(cannot("pack", Path::new("the source")))
}

/// Unpacks a gzipped tar archive into a folder.
pub fn unpack(packed: impl Read, destination: &Path) -> Result<(), Error> {
    let damaged = cannot("unpack the source into", destination);
    let mut tree = Tree::create(destination)?;
    let headers = MAX_HEADERS.bytes() as u64;
    let (reader, left) = (GzDecoder::new(packed), &Cell::new(headers));
    let mut archive = Archive::new(Rationed { reader, left });
    for entry in archive.entries().map_err(&damaged)? {
        let entry = entry.map_err(&damaged)?;
        left.set(headers);
        let path = entry.path().map_err(&damaged)?.into_owned();
        let executable = is_executable(entry.header().mode().map_err(&damaged)?);
        let target = entry.link_name().map_err(&damaged)?;
        match (entry.header().entry_type(), target) {
            (EntryType::Symlink, Some(target)) => tree.link(&path, &target)?,
            (EntryType::Regular, _) => {
                left.set(headers.saturating_add(entry.size()));
                tree.file(&path, entry.size(), mode(executable), entry)?;
            }
            (EntryType::Directory, _) => tree.budget.spend(0)?,
            _ => return Err(damaged(io::Error::other("an entry is not a file or link"))),
        }
    }
    // The checksum comes after the last entry.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(damaged)?;
    Ok(())
}

fn append(
    archive: &mut Builder<impl Write>,
    source: &Path,
    path: &Path,
    metadata: &Metadata,
) -> io::Result<()> {
    let mut header = Header::new_gnu();
    header.set_mode(mode(is_executable(metadata.permissions().mode())));
    if metadata.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        header.set_size(0);
        archive.append_link(&mut header, path, source.join(path).read_link()?)
    } else if metadata.is_file() {
        header.set_size(metadata.len());
        archive.append_data(&mut header, path, File::open(source.join(path))?)
    } else {
        Ok(())
    }
}

fn is_executable(mode: u32) -> bool {
    mode & 0o100 != 0
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::runner::folder::{read, write};
    use crate::state::gzip;

    #[test]
    fn a_checkout_comes_back_with_its_links_and_scripts() {
        let [from, to] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (from, to) = (from.path(), to.path());
        let long = format!("{}/main.tf", "ü".repeat(90));
        write(from, [(long.as_str(), "a"), ("run.sh", "b"), ("c", "c")]).unwrap();
        fs::set_permissions(from.join("run.sh"), fs::Permissions::from_mode(0o700)).unwrap();
        std::os::unix::fs::symlink(&long, from.join("link.tf")).unwrap();

        let paths = ["link.tf", "run.sh", &long];
        let packed = pack(paths.map(|path| (from, path))).unwrap();
        unpack(&packed[..], to).unwrap();

        assert!(to.join("link.tf").is_symlink());
        assert_eq!(fs::read(to.join("link.tf")).unwrap(), b"a");
        assert!(is_executable(
            to.join("run.sh").metadata().unwrap().permissions().mode()
        ));
        assert!(!to.join("c").exists());
        assert_eq!(pack(paths.map(|path| (to, path))).unwrap(), packed);
        assert!(unpack(&packed[..packed.len() - 4], to).is_err());
    }

    #[test]
    fn a_source_over_the_limit_is_refused() {
        let source = tempfile::tempdir().unwrap();
        File::create(source.path().join("big"))
            .unwrap()
            .set_len(1 << 30)
            .unwrap();
        let error = pack([(source.path(), "big")]).unwrap_err();
        assert_eq!(error.to_string(), "the source is over the limit of 512 MiB");
        let error = read(&source.path().join("big")).unwrap_err().to_string();
        assert!(error.ends_with("big: it is larger than the limit of 512 MiB"));
    }

    #[test]
    fn an_archive_that_unpacks_to_too_much_is_refused() {
        let header = |kind: EntryType, size: u64| {
            let mut header = Header::new_gnu();
            header.set_path("a").unwrap();
            header.set_entry_type(kind);
            header.set_mode(0o644);
            header.set_size(size);
            header.set_cksum();
            header.as_bytes().to_vec()
        };
        let unpacked = |headers: Vec<u8>, zeros: usize| {
            let packed = gzip(&[headers, vec![0; zeros]].concat());
            unpack(&packed[..], tempfile::tempdir().unwrap().path())
        };
        unpacked(header(EntryType::Regular, 1 << 20), (1 << 20) + 10_240).unwrap();

        for (headers, limit) in [
            (header(EntryType::Regular, 1 << 30), "512 MiB"),
            (header(EntryType::GNULongName, 1 << 30), "64 KiB"),
            (header(EntryType::XHeader, 1 << 30), "64 KiB"),
            (header(EntryType::Directory, 1 << 30), "64 KiB"),
            (header(EntryType::Regular, 0), "64 KiB"),
            (
                header(EntryType::Directory, 0).repeat(100_001),
                "100000 files",
            ),
        ] {
            let error = unpacked(headers, 1 << 20).unwrap_err().to_string();
            assert!(error.ends_with(&format!("the limit of {limit}")), "{error}");
        }
    }
}
