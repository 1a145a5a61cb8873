//! Finds the relative paths that a text mentions, whatever its language.
//!
//! Watching a plan shows what it opened. It does not show a file that the plan only looked for, or
//! a script that only the apply or the destroy will run.

/// A relative path in a text.
#[derive(Debug, PartialEq)]
pub struct Mention<'a> {
    pub path: &'a str,
    /// Whether it is only the fixed start of a path, as in `../config/${env}.json`.
    pub is_start: bool,
    /// Whether it is the rest of a path, as in `${local.root}/config`.
    pub is_rest: bool,
}

impl Mention<'_> {
    /// Whether it can lead out of the folder that it starts in.
    pub fn climbs(&self) -> bool {
        self.path.split('/').any(|part| part == "..")
    }
}

/// Each word that could be a path. Most are not, and name nothing in the repository.
pub fn mentions(text: &str) -> impl Iterator<Item = Mention<'_>> {
    let ends_word = |c: char| !(c.is_alphanumeric() || "._-/+@~".contains(c));
    let mut previous = "";
    text.split_inclusive(ends_word).filter_map(move |piece| {
        let is_rest =
            std::mem::replace(&mut previous, piece).ends_with('}') && piece.starts_with('/');
        let word = piece.trim_end_matches(ends_word);
        let is_start = piece.ends_with(['$', '{', '%', '*', '?', '[']);
        let path = if is_start {
            word.rsplit_once('/')?.0
        } else {
            word
        };
        path.contains(['.', '/']).then_some(Mention {
            path,
            is_start,
            is_rest,
        })
    })
}

/// Where a path leads from a folder, going by its text alone. `None` if it leaves the repository.
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => _ = parts.pop()?,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

#[cfg(test)]
mod fuzz {
    use super::*;
    use crate::fuzz::fuzz_text;

    #[test]
    fn no_text_hides_a_later_path_and_none_resolves_outside_the_repository() {
        fuzz_text(
            &["file(\"${path.module}/../a.json\") ./b/${c}.sh ../../../é/*"],
            |text| {
                let text = format!("{text}\"../x/y.json\"");
                assert_eq!(mentions(&text).last().unwrap().path, "../x/y.json");
                for path in mentions(&text).filter_map(|it| resolve("a/b", it.path)) {
                    assert!(!path.starts_with('/') && !path.split('/').any(|part| part == ".."));
                }
                Some(())
            },
        );
    }
}
