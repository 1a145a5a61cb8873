//! Reads a folder of Rego and data as the keys and values of a ConfigMap, which has no folders.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::de::IgnoredAny;
use serde_json::json;

use super::CONFIG_KEY;
use super::rego::{
    DATA_FOLDER, POLICY_FOLDER, is_data, is_document, is_rego, parse_data, parse_value,
};
use super::source::reads_as_config;
use crate::files::{self, Folder, yaml};
use crate::lifecycle::details::MAX_PLAN_JSON;
use crate::size::Size;

/// The root of Rego's data.
const DATA: &str = "data";
/// A project's folders that hold no part of the policy.
const OTHERS: [&str; 4] = ["node_modules", "schemas", "target", "tests"];
/// How many levels of folders are read. This also ends a loop of symbolic links.
const MAX_DEPTH: usize = 8;
/// How many files and folders are listed. A whole repository may lie beside conftest's folder.
const MAX_LISTED: usize = 100_000;
/// The most Rego and data together, which is more than a ConfigMap or an artifact holds.
const MAX_SIZE: Size = Size::mib(32);

/// The files of a policy by their keys, and their size together.
#[derive(Default)]
struct Entries {
    texts: BTreeMap<String, String>,
    bytes: usize,
}

/// Whether there is Rego in the folder itself, or in its `policy`.
pub fn has_rego(folder: &Folder) -> bool {
    has_rego_in(folder, ".") || has_rego_in(folder, POLICY_FOLDER)
}

fn has_rego_in(folder: &Folder, within: &str) -> bool {
    let files = folder.list(within).into_iter().flatten();
    files
        .filter_map(|path| name(&path))
        .any(|name| is_rego(&name))
}

/// The folder's Rego, and each data file that it may refer to. `lib/tags.rego` gets the key
/// `lib.tags.rego`.
pub fn read(folder: &Folder) -> Result<BTreeMap<String, String>> {
    let mut paths = Vec::new();
    list(folder, Path::new("."), &mut 0, &mut paths)?;
    let (mut entries, mut code) = (Entries::default(), String::new());
    let named = |is: fn(&str) -> bool| (paths.iter()).filter(move |path| is(&key(path)));
    // Beside conftest's folder lies a whole repository, whose other Rego conftest does not read.
    let is_repository = !has_rego_in(folder, ".") && has_rego_in(folder, POLICY_FOLDER);
    for path in named(is_rego).filter(|it| !is_repository || it.starts_with(POLICY_FOLDER)) {
        let bytes = folder.read(path, yaml::MAX_SIZE)?;
        let text = yaml::text(folder.path_of(path).display(), &bytes)?;
        code.extend(
            text.lines()
                .filter(|it| !it.trim_start().starts_with('#'))
                .flat_map(|it| [it, "\n"]),
        );
        entries.insert(path, text)?;
    }
    if !entries.texts.is_empty() {
        paths
            .iter()
            .try_for_each(|path| ensure_not_config(folder, path))?;
    }
    // A plan or a file of variables may lie beside the policy, and must not end up in a ConfigMap.
    let uses = BTreeSet::from_iter(data_references(&code));
    let is_used = |root: &str| uses.iter().any(|used| used.is_none_or(|used| used == root));
    for path in named(is_data).filter(|_| !uses.is_empty()) {
        let above = path.parent().into_iter().flatten();
        let mut above = Vec::from_iter(above.map(|name| name.to_string_lossy()));
        if above
            .first()
            .is_some_and(|it| it == POLICY_FOLDER || it == DATA_FOLDER)
            && !uses.contains(&Some(&above[0]))
        {
            above.remove(0);
        }
        if above.first().is_some_and(|root| !is_used(root)) {
            continue;
        }
        // It may be a plan, which can be far larger than a file of data.
        let bytes = folder.read(path, Size(MAX_PLAN_JSON))?;
        if is_terraforms(path, &files::text(&bytes).unwrap_or_default()) {
            continue;
        }
        let file = folder.path_of(path).display().to_string();
        let text = yaml::text(&file, &bytes)?;
        if !above.is_empty() {
            let inner = parse_value(&file, text.as_bytes())?;
            let data = (above.iter().rev()).fold(inner, |inner, name| json!({&**name: inner}));
            entries.insert(path, format!("{data}\n"))?;
        } else if (uses.iter()).any(|used| used.is_none_or(|used| text.contains(used)))
            && parse_data(&file, text.as_bytes())?
                .keys()
                .any(|root| is_used(root))
        {
            entries.insert(path, text)?;
        }
    }
    Ok(entries.texts)
}

/// Whether the file holds variables, a plan or a state, all of which have secrets in clear.
fn is_terraforms(path: &Path, text: &str) -> bool {
    let keys: BTreeMap<String, IgnoredAny> = serde_json::from_str(text).unwrap_or_default();
    let has = |key| keys.contains_key(key);
    key(path).ends_with(".tfvars.json")
        || (has("terraform_version") && (has("format_version") || has("lineage")))
}

/// Ignoring a misnamed or misplaced `policy.yaml` could enforce what was meant to be a shadow.
fn ensure_not_config(folder: &Folder, path: &Path) -> Result<()> {
    let key = key(path);
    let may_replace_it = path.components().count() == 1 && !folder.contains(CONFIG_KEY);
    let reads_as_it = || (folder.read(path, yaml::MAX_SIZE)).is_ok_and(|it| reads_as_config(&it));
    let is_misspelt = (is_document(&key) && !is_data(&key) && key != CONFIG_KEY)
        || (may_replace_it && (is_document(&key) || key.starts_with(CONFIG_KEY)) && reads_as_it());
    ensure!(
        !is_misspelt && path != Path::new(POLICY_FOLDER).join(CONFIG_KEY),
        "{} would be ignored; move it to {}",
        folder.path_of(path).display(),
        folder.path_of(CONFIG_KEY).display()
    );
    Ok(())
}

/// The first name after each `data` in the code, or `None` where that is not written out.
fn data_references(code: &str) -> impl Iterator<Item = Option<&str>> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    code.match_indices(DATA).filter_map(move |(start, _)| {
        let (before, after) = (&code[..start], &code[start + DATA.len()..]);
        if before.ends_with(|c| in_name(c) || c == '.' || c == '"') || after.starts_with(in_name) {
            return None;
        }
        let argument = after.strip_prefix(',').filter(|_| before.ends_with('('));
        let key = after.strip_prefix('[').or(argument).map(str::trim_start);
        match (after.strip_prefix('.'), key) {
            (Some(rest), _) => rest
                .split(|c| !in_name(c))
                .next()
                .filter(|it| !it.is_empty())
                .map(Some),
            (_, Some(key)) => Some(key.strip_prefix('"').and_then(|it| it.split('"').next())),
            _ => (before.ends_with(":= ") || before.ends_with("import ")).then_some(None),
        }
    })
}

fn list(
    folder: &Folder,
    within: &Path,
    listed: &mut usize,
    files: &mut Vec<PathBuf>,
) -> Result<()> {
    let entries = folder.list(within)?;
    *listed += entries.len();
    ensure!(
        *listed <= MAX_LISTED,
        "the project has more than the limit of {MAX_LISTED} files and folders; \
         name a folder that holds only the policy"
    );
    for entry in entries {
        let path = entry.strip_prefix(".").unwrap_or(&entry).to_owned();
        if name(&path).is_none() || OTHERS.iter().any(|other| path == Path::new(other)) {
            continue;
        } else if folder.path_of(&path).is_dir() {
            let shown = folder.path_of(&path);
            let depth = path.components().count();
            ensure!(
                depth <= MAX_DEPTH,
                "{} is more than {MAX_DEPTH} folders deep",
                shown.display()
            );
            list(folder, &path, listed, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}

/// The last part of the path, unless it is hidden.
fn name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    (!name.starts_with('.')).then(|| name.into())
}

/// The key for a file, in the characters that a ConfigMap allows.
pub fn key(path: &Path) -> String {
    let allowed = |c: char| match c {
        '/' => '.',
        'a'..='z' | 'A'..='Z' | '0'..='9' | '.' | '-' => c,
        _ => '_',
    };
    path.to_string_lossy().chars().map(allowed).collect()
}

impl Entries {
    fn insert(&mut self, path: &Path, text: String) -> Result<()> {
        let (file, key) = (path.display(), key(path));
        self.bytes += text.len();
        ensure!(
            self.bytes <= MAX_SIZE.bytes(),
            "with {file}, the Rego and its data are larger than the limit of {MAX_SIZE}; \
             split the policy"
        );
        if self.texts.insert(key.clone(), text).is_some() {
            bail!("{file} and another file would both be {key} in a ConfigMap; rename one");
        }
        Ok(())
    }
}
