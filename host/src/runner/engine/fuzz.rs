//! Damaged archives, and the addresses of backends.

use std::collections::BTreeMap;
use std::fs;

use tar::{Builder, EntryType, Header};

use super::Location;
use super::plan_files::PlanFiles;
use crate::fuzz::fuzz_text;
use crate::runner::folder;
use crate::state::gzip;

/// An entry on each line: tar's letter for its type, its path, and its target or content.
const ARCHIVES: &[&str] = &[
    "5 a \n0 a/b text\n2 c a/b\n2 d a\n0 d/e text\n0 c again",
    "2 a ../kept\n0 a text\n2 b ..\n0 b/kept text",
    "0 a text\n1 b a\n0 ../kept text",
    "2 a /\n0 a/kept text\n0 /kept text",
];

/// The archive, with no check of its paths. An absolute one starts at `root`.
fn archive(text: &str, root: &str) -> Option<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    for line in text.lines() {
        let (kind, rest) = line.split_once(' ')?;
        let (path, target) = rest.split_once(' ')?;
        let mut header = Header::new_gnu();
        let fields = header.as_old_mut();
        for (field, path) in [(&mut fields.name, path), (&mut fields.linkname, target)] {
            let path = format!("{}{path}", if path.starts_with('/') { root } else { "" });
            field
                .get_mut(..path.len())?
                .copy_from_slice(path.as_bytes());
        }
        // A letter would let the content give the next entry any path.
        let kind = EntryType::new(kind.bytes().next().filter(u8::is_ascii_digit)?);
        let content = if kind.is_file() { target } else { "" };
        header.set_entry_type(kind);
        header.set_mode(0o644);
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    Some(gzip(&archive.into_inner().unwrap()))
}

#[test]
fn an_archive_writes_nothing_outside_its_folder() {
    fuzz_text(ARCHIVES, |text| {
        // Even if the guard fails, the paths stay in the temporary folder.
        (text.matches("..").count() <= 2).then_some(())?;
        let top = tempfile::tempdir().unwrap();
        let outside = top.path().join("a/b");
        folder::write(&outside, [("kept", "as it was")]).unwrap();
        let packed = archive(text, outside.to_str()?)?;

        let unpacked = folder::unpack(&packed[..], &outside.join("inside"));

        let found = folder::walk(top.path()).unwrap().into_iter();
        let others = found.filter(|(path, _)| !path.starts_with("a/b/inside"));
        let others = Vec::from_iter(others.map(|(path, _)| path.display().to_string()));
        assert_eq!(others, ["a", "a/b", "a/b/kept"]);
        assert_eq!(fs::read(outside.join("kept")).unwrap(), b"as it was");
        unpacked.ok()
    });
}

#[test]
fn a_saved_plan_is_refused_or_reads_back_the_same() {
    fuzz_text(ARCHIVES, |text| {
        // Sealing drops a leading `./`, which a saved plan never has.
        (!text.contains(" .")).then_some(())?;
        let files = PlanFiles::open(&archive(text, "")?).ok()?;
        let again = PlanFiles::open(&files.seal().ok()?).ok().unwrap();
        for (path, _) in files.under("") {
            let name = path.to_str()?;
            assert_eq!(again.get(name), files.get(name), "{name}");
        }
        Some(())
    });
}

#[test]
fn where_a_state_is_does_not_depend_on_the_password() {
    let seeds = [
        "postgres://db:5432/state?table=a",
        "https://a.test/state/?b=c",
    ];
    let digest = |url: String| Location::Remote(vec![url]).digest("team", &BTreeMap::new());
    fuzz_text(&seeds, move |text| {
        let before = digest(text.to_owned());
        let mut url = reqwest::Url::parse(text).ok()?;
        url.set_password(Some("another")).ok()?;
        assert_eq!(digest(url.into()), before);
        Some(())
    });
}
