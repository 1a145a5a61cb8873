//! Finds test files, and works out which policies each test binds.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cli::policy::finder::{Finder, is_bare, put_under_test, read_plan};
use crate::files::{self, Folder, yaml};
use crate::policy::project::Project;
use crate::policy::resolve::Found;
use crate::policy::{CONFIG_KEY, Config, rego_folder};
use crate::sim::PlanFile;
use crate::sim::format::{Case, Either, Link, Name, SELF, Scenario, TestFile};

/// Where a project keeps its test files.
const TESTS: &str = "tests";
/// How many levels of folders are searched for tests.
const MAX_DEPTH: usize = 8;

const NO_POLICY: &str =
    "this file is in no policy project; name a policy with --policy, or with `policy:` in the file";

type Links = [Either<String, Link>];

/// One document of a test file.
pub struct Suite {
    pub file: PathBuf,
    document: TestFile,
}

#[derive(Clone, Copy)]
pub enum Test<'a> {
    Case(&'a Case),
    Scenario(&'a Scenario),
}

/// Reads every test file that `paths` lead to. Each path must lead to at least one test.
pub fn read(paths: &[String]) -> Result<Vec<Suite>> {
    let here = [".".to_owned()];
    if paths.is_empty() {
        Project::open(Path::new("."))?;
    }
    let mut suites = Vec::new();
    for path in if paths.is_empty() { &here } else { paths } {
        let before = suites.len();
        if Path::new(path).is_dir() {
            let (root, mut seen) = (Folder::open(path)?, BTreeSet::new());
            search(&root, Path::new("."), &mut seen, &mut suites)?;
        } else {
            suites.extend(parse(path.into(), &files::read(path, yaml::MAX_SIZE)?)?);
        }
        ensure!(
            suites.len() > before,
            "found no tests in {path}; a project keeps them in {TESTS}/*.yaml"
        );
    }
    Ok(suites)
}

impl Suite {
    pub fn tests(&self) -> impl Iterator<Item = Test<'_>> {
        let cases = self.document.cases.iter().map(Test::Case);
        cases.chain(self.document.scenarios.iter().map(Test::Scenario))
    }

    /// The plan file that a test names, if it names one.
    pub fn plan(&self, test: Test) -> Result<Option<PlanFile>> {
        let Test::Case(case) = test else {
            return Ok(None);
        };
        let read = |path: &PathBuf| read_plan(&self.folder().join(path), case.step.0);
        case.plan_file.as_ref().map(read).transpose()
    }

    /// The policies that a test binds, in order, and the name of the one under test. `named` are
    /// those on the command line.
    pub fn policies(
        &self,
        test: Test,
        named: &[String],
        finder: &mut Finder,
    ) -> Result<(Vec<Found>, String)> {
        let alone = [Either::Short(SELF.to_owned())];
        let (settings, chain) = test.overrides();
        let settings = settings.or(self.document.settings.as_ref());
        let chain = chain.or(self.document.chain.as_deref()).unwrap_or(&alone);
        let links: Vec<Link> = chain.iter().map(Either::long).collect();
        ensure!(
            links.iter().filter(|link| link.policy == SELF).count() == 1,
            "`chain` must name `{SELF}`, the policy under test, once"
        );

        let (mut all, mut tested) = (Vec::new(), String::new());
        for link in links {
            let mut found = match link.policy.as_str() {
                SELF => self.under_test(named, settings, finder)?,
                other => finder.find(self.folder(), other)?,
            };
            if let Some(first) = found.first().filter(|_| link.policy == SELF) {
                tested.clone_from(&first.name);
            }
            if let Some(config) = found.first_mut().map(|first| &mut first.config) {
                config.in_platform = link.platform;
                config.mode = link.mode.unwrap_or(config.mode);
                config.enforcement = link.enforcement.unwrap_or(config.enforcement);
                config.settings = link.settings.unwrap_or_else(|| config.settings.take());
            }
            all.extend(found);
        }
        Ok((all, tested))
    }

    fn under_test(
        &self,
        named: &[String],
        settings: Option<&Value>,
        finder: &mut Finder,
    ) -> Result<Vec<Found>> {
        let own = self.own_policy();
        let mut found = match named {
            [] => finder.find(self.folder(), own.as_deref().context(NO_POLICY)?)?,
            _ => finder.named(named)?,
        };
        // A replacement takes the name of the file's own policy, and its policy.yaml if it has none.
        if let (Some(reference), Some(other), Some(own)) = (named.first(), found.first_mut(), own) {
            let config;
            (other.name, config) = self.identity(&own, finder)?;
            if is_bare(reference) {
                other.config = config;
            }
        }
        put_under_test(&mut found, settings)?;
        Ok(found)
    }

    /// The policy that the file names, or else the project that it is in, as a path from the file.
    fn own_policy(&self) -> Option<String> {
        self.document.policy.clone().or_else(|| {
            let folder = self.folder().canonicalize().ok()?;
            let has_config = |above: &Path| above.join(CONFIG_KEY).exists();
            let project = (folder.ancestors().position(has_config))
                .or_else(|| folder.ancestors().position(is_rego_project))?;
            Some(format!("./{}", "../".repeat(project)))
        })
    }

    /// A policy's name and configuration. A project is not built for this.
    fn identity(&self, reference: &str, finder: &mut Finder) -> Result<(String, Config)> {
        let path = self.folder().join(reference);
        if path.is_dir() {
            return Project::open(&path).map(|project| (project.name, project.config));
        }
        let first = finder.find(self.folder(), reference)?.into_iter().next();
        let first = first.with_context(|| format!("{reference} holds no policy"))?;
        Ok((first.name, first.config))
    }

    fn folder(&self) -> &Path {
        let parent = self.file.parent().filter(|parent| *parent != "");
        parent.unwrap_or(Path::new("."))
    }
}

impl<'a> Test<'a> {
    pub fn name(self) -> &'a Name {
        match self {
            Self::Case(case) => &case.name,
            Self::Scenario(scenario) => &scenario.name,
        }
    }

    fn overrides(self) -> (Option<&'a Value>, Option<&'a Links>) {
        match self {
            Self::Case(case) => (case.settings.as_ref(), case.chain.as_deref()),
            Self::Scenario(test) => (test.settings.as_ref(), test.chain.as_deref()),
        }
    }
}

/// In a project, only the folder `tests` is searched. Elsewhere, every YAML file is a test file.
/// A folder is searched once, however many symbolic links lead to it.
fn search(
    root: &Folder,
    folder: &Path,
    seen: &mut BTreeSet<PathBuf>,
    suites: &mut Vec<Suite>,
) -> Result<()> {
    let real = Path::new(".").join(root.path_of(folder)).canonicalize();
    if real.is_ok_and(|real| !seen.insert(real)) {
        return Ok(());
    }
    let is_project =
        root.contains(folder.join(CONFIG_KEY)) || is_rego_project(&root.path_of(".").join(folder));
    for entry in root.list(folder)? {
        let name = entry.file_name().unwrap_or_default().to_string_lossy();
        let path: PathBuf = root.path_of(&entry).components().collect();
        if name.starts_with('.') || is_project && name != TESTS {
            continue;
        } else if path.is_dir() && entry.components().count() <= MAX_DEPTH {
            search(root, &entry, seen, suites)?;
        } else if name.ends_with(".yaml") || name.ends_with(".yml") {
            suites.extend(parse(path, &root.read(&entry, yaml::MAX_SIZE)?)?);
        }
    }
    Ok(())
}

/// Rego needs no `policy.yaml`. Such a project is known by its Rego, and its `tests` beside that.
fn is_rego_project(path: &Path) -> bool {
    path.join(TESTS).is_dir() && Folder::open(path).is_ok_and(|it| rego_folder::has_rego(&it))
}

fn parse(file: PathBuf, bytes: &[u8]) -> Result<Vec<Suite>> {
    let documents = TestFile::parse(file.display(), bytes)?.into_iter();
    let suite = |document| Suite {
        file: file.clone(),
        document,
    };
    let suites: Vec<_> = documents.map(suite).collect();
    ensure!(
        suites.iter().any(|suite| suite.tests().next().is_some()),
        "{} has no tests; list them under `cases:` or `scenarios:`",
        file.display()
    );
    Ok(suites)
}
