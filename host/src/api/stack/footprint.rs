//! The part of a repository that a Stack uses, and whether a commit changes it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lifecycle::digest;

/// Every file, link and submodule of a commit. Each value is git's mode, a space, and a hash of the
/// content.
pub type Listing = BTreeMap<String, String>;

/// The part of the repository that the last plan used. Paths start at the repository's top folder, which is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Footprint {
    /// The files and folders in which any change matters.
    pub paths: BTreeSet<String>,
    /// The folders in which it matters that a file is added or removed, at any depth.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub searched: BTreeSet<String>,
    /// The folders in which it matters that an entry of their own is added or removed.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub listed: BTreeSet<String>,
    /// A digest of all that.
    pub digest: String,
}

impl Footprint {
    /// How many bytes of paths status takes.
    const MAX_BYTES: usize = 8 << 10;

    /// The digest that this part has in a commit.
    pub fn digest_in(&self, listing: &Listing) -> String {
        let mut parts = Vec::new();
        for (path, content) in self.paths.iter().flat_map(|path| at(listing, path)) {
            parts.extend([path.as_str(), content]);
        }
        // Where a link leads, and what a submodule holds, decides which names there are.
        let is_file = |content: &str| content.starts_with("100");
        for (path, content) in self.searched.iter().flat_map(|path| at(listing, path)) {
            parts.extend([path.as_str(), if is_file(content) { "" } else { content }]);
        }
        for folder in &self.listed {
            let entries = at(listing, folder).map(|(path, content)| match within(path, folder) {
                Some(rest) if !rest.is_empty() => rest.split('/').next().unwrap_or(rest),
                _ => content,
            });
            parts.push(folder);
            parts.extend(BTreeSet::from_iter(entries));
        }
        digest(parts)[..24].to_owned()
    }

    /// Adds the files and folders of a commit that were opened, and takes the digest there.
    pub fn complete(&mut self, opened: &BTreeSet<String>, listing: &Listing) {
        for path in opened {
            match at(listing, path).next() {
                Some((entry, _)) if entry.len() > path.len() => self.listed.insert(path.clone()),
                Some(_) => self.paths.insert(path.clone()),
                None => false,
            };
        }
        self.shorten();
        self.digest = self.digest_in(listing);
    }

    /// Whether a change to this file, link or submodule could change the digest.
    pub fn may_be_changed_by(&self, changed: &str) -> bool {
        let mut all = self.paths.iter().chain(&self.searched).chain(&self.listed);
        all.any(|path| within(changed, path).or(within(path, changed)).is_some())
    }

    /// Whether it can tell commits apart, and is small enough for status.
    pub fn is_useful(&self) -> bool {
        !self.paths.contains("") && self.bytes() <= Self::MAX_BYTES
    }

    /// Drops each path that another implies. While the rest is too long for status, the deepest
    /// paths are replaced by their folders.
    pub fn shorten(&mut self) {
        loop {
            let (paths, searched) = (self.paths.clone(), self.searched.clone());
            let is_in = |set: &BTreeSet<String>, path: &str| above(path).any(|it| set.contains(it));
            let is_or_in = |set: &BTreeSet<_>, path: &str| set.contains(path) || is_in(set, path);
            self.paths.retain(|it| !is_in(&paths, it));
            (self.searched).retain(|it| !is_or_in(&paths, it) && !is_in(&searched, it));
            (self.listed).retain(|it| !is_or_in(&paths, it) && !is_or_in(&searched, it));
            if self.bytes() <= Self::MAX_BYTES {
                return;
            }
            self.searched.append(&mut self.listed);
            let depth = |path: &String| above(path).count();
            let deepest = self.paths.iter().chain(&self.searched).map(depth).max();
            for set in [&mut self.paths, &mut self.searched] {
                let lift = |path: &String| match Some(depth(path)) == deepest {
                    true => parent(path).to_owned(),
                    false => path.clone(),
                };
                *set = set.iter().map(lift).collect();
            }
        }
    }

    fn bytes(&self) -> usize {
        let all = self.paths.iter().chain(&self.searched).chain(&self.listed);
        all.map(|path| path.len() + 4).sum::<usize>() + self.digest.len()
    }
}

/// The entry at a path, those below it, and any link or submodule that the path leads through.
pub fn at<'a, T>(
    entries: &'a BTreeMap<String, T>,
    path: &'a str,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    let below = match path {
        "" => (Bound::Unbounded, Bound::Unbounded),
        // `0` is the character after `/`.
        _ => (
            Bound::Included(format!("{path}/")),
            Bound::Excluded(format!("{path}0")),
        ),
    };
    let own = above(path).chain([path]);
    (own.filter_map(|path| entries.get_key_value(path))).chain(entries.range(below))
}

/// The rest of a path that is in this folder, or is this folder.
pub fn within<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    match path.strip_prefix(folder)? {
        rest if rest.is_empty() || folder.is_empty() => Some(rest),
        rest => rest.strip_prefix('/'),
    }
}

/// The folder that holds a path.
pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// The folders above a path, down from the top folder.
fn above(path: &str) -> impl Iterator<Item = &str> {
    let top = (!path.is_empty()).then_some("");
    (top.into_iter()).chain(path.match_indices('/').map(|(end, _)| &path[..end]))
}

#[cfg(test)]
mod fuzz {
    use super::*;
    use crate::fuzz::fuzz_text;

    #[test]
    fn a_change_to_an_opened_file_is_seen_and_no_change_is_a_surprise() {
        // The files of a commit, and then the paths that a plan opened.
        fuzz_text(&["a/b a/c/d a-b a0 e/f/g e/h\na/b a/c e a-b/x"], |text| {
            let paths = |list: &str| {
                let normal = list
                    .split(' ')
                    .filter(|path| !path.split('/').any(str::is_empty));
                BTreeSet::from_iter(normal.map(str::to_owned))
            };
            let (files, opened) = text.split_once('\n').map(|(a, b)| (paths(a), paths(b)))?;
            let listing =
                Listing::from_iter(files.iter().map(|it| (it.clone(), "100644 a".into())));
            let mut footprint = Footprint::default();
            footprint.complete(&opened, &listing);
            for file in &files {
                let (mut edited, mut removed) = (listing.clone(), listing.clone());
                edited.insert(file.clone(), "100644 b".into());
                removed.remove(file);
                let seen = [edited, removed].map(|it| footprint.digest_in(&it) != footprint.digest);
                assert!(seen == [true; 2] || !opened.contains(file), "{file}");
                assert!(
                    seen == [false; 2] || footprint.may_be_changed_by(file),
                    "{file}"
                );
            }
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(paths: &[&str]) -> BTreeSet<String> {
        paths.iter().map(|path| path.to_string()).collect()
    }

    #[test]
    fn a_commit_matters_only_if_it_changes_what_is_used() {
        let footprint = Footprint {
            paths: set(&["envs/prod", "lib/modules/net", "absent.json"]),
            searched: set(&["config"]),
            listed: set(&["teams"]),
            ..Footprint::default()
        };
        let before = Listing::from(
            [
                ("envs/prod/main.tf", "100644 a"),
                ("envs/prod-eu/main.tf", "100644 a"),
                ("lib", "160000 a"),
                ("config/a/dev.json", "100644 a"),
                ("config/current", "120000 a"),
                ("teams/red/members", "100644 a"),
            ]
            .map(|(path, content)| (path.into(), content.into())),
        );
        for (path, content, matters) in [
            ("envs/prod/main.tf", "100644 b", true),
            ("envs/prod/main.tf", "100755 a", true),
            ("envs/prod/more/new.tf", "100644 a", true),
            ("envs/prod-eu/main.tf", "100644 b", false),
            ("envs/prod.md", "100644 a", false),
            ("lib", "160000 b", true),
            ("absent.json", "100644 a", true),
            ("config/a/dev.json", "100644 b", false),
            ("config/a/prod.json", "100644 a", true),
            ("config/current", "120000 b", true),
            ("teams/red/owners", "100644 a", false),
            ("teams/blue/members", "100644 a", true),
        ] {
            let mut after = before.clone();
            after.insert(path.into(), content.into());
            let differs = footprint.digest_in(&before) != footprint.digest_in(&after);
            assert_eq!(differs, matters, "{path} {content}");
        }
    }

    #[test]
    fn too_many_paths_become_their_folders() {
        let mut footprint = Footprint {
            paths: set(&["envs/prod", "envs/prod/main.tf"]),
            listed: set(&["envs/prod/files"]),
            ..Footprint::default()
        };
        (footprint.paths).extend((0..2000).map(|n| format!("data/users/{n}.json")));

        footprint.shorten();

        assert_eq!(footprint.paths, set(&["data/users", "envs/prod"]));
        assert!(footprint.listed.is_empty() && footprint.is_useful());
    }
}
