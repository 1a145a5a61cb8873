//! Puts a Stack's code in a folder, and picks the part of a repository that is stored with a plan.
//!
//! An engine always works in the whole checkout, unless the repository is gone and only a destroy
//! is left to do. What is stored is the part that the plan used.

mod artifact;

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;

use super::engine::{self, Console, Error};
use super::folder::{self, Reads};
use super::git;
use super::input::{Code, Inputs, JobInput};
use super::usage::{Usage, resolve};
use crate::api::stack::footprint::{Footprint, Listing};
use crate::files;

/// How many files a commit may have for a Stack to tell whether it matters.
pub const MAX_LISTED: usize = 200_000;
const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/";
/// The largest pointer file that Git LFS writes.
const MAX_POINTER: u64 = 1024;

/// Fetches code for one Job.
pub struct Fetcher<'a> {
    /// The Job's input.
    pub input: &'a JobInput,
    /// A folder for downloads.
    pub scratch: PathBuf,
    /// The log.
    pub console: &'a Console,
}

/// A commit or an artifact that has been fetched.
pub struct Checkout {
    /// What identifies it in `status.source.commit`.
    id: String,
    /// What identifies it to people.
    pub commit: String,
    /// The email address of a git commit's author.
    pub author: Option<String>,
    listing: Listing,
}

/// A checkout whose use is being watched.
pub struct Watched {
    checkout: Checkout,
    reads: Reads,
    /// Where the engine works.
    source: PathBuf,
    /// A copy that the engine does not change.
    original: PathBuf,
}

impl Fetcher<'_> {
    /// Puts the code in `destination`. With `may_be_partial`, the stored part of a repository will
    /// do if the whole cannot be fetched.
    pub async fn place(
        &self,
        inputs: &Inputs,
        destination: &Path,
        may_be_partial: bool,
    ) -> Result<Option<Checkout>, Error> {
        let mut whole = None;
        if inputs.is_excerpt {
            match self.fetch_rest(destination).await {
                Ok(checkout) => whole = checkout,
                Err(error) if !may_be_partial => return Err(error),
                Err(_) => (self.console).log(
                    "The repository is out of reach, so only the files that were stored are here.",
                ),
            }
        }
        Ok(self.fetch(&inputs.code, destination).await?.or(whole))
    }

    /// Lists the files of a commit or an artifact, unless there are too many.
    pub async fn list(&self, code: &Code) -> Result<Option<Listing>, Error> {
        let listing = match code {
            Code::Git(remote) => {
                let (repository, reference) = (remote.repository(), &remote.reference);
                Some(git::list(&repository, reference, &self.scratch, self.console).await?)
            }
            _ => (self.fetch(code, &self.scratch.join("listed")).await?).map(|it| it.listing),
        };
        Ok(listing.filter(|listing| listing.len() <= MAX_LISTED))
    }

    async fn fetch_rest(&self, destination: &Path) -> Result<Option<Checkout>, Error> {
        let mut failure = Error::internal("there is nowhere to fetch it from");
        for origin in &self.input.origins {
            match self.fetch(origin, destination).await {
                Ok(checkout) => return Ok(checkout),
                Err(error) => failure = error,
            }
            let _ = std::fs::remove_dir_all(destination);
        }
        Err(failure.context("cannot fetch the rest of the source"))
    }

    async fn fetch(&self, code: &Code, destination: &Path) -> Result<Option<Checkout>, Error> {
        let (scratch, console) = (&self.scratch, self.console);
        let placed = match code {
            Code::Files(files) => folder::write(
                destination,
                files.iter().map(|(path, file)| (path, &file.0)),
            ),
            Code::Archive(packed) => folder::unpack(&packed.0[..], destination),
            Code::Git(remote) => {
                let logins = &self.input.logins;
                let (repository, reference) = (remote.repository(), &remote.reference);
                let (commit, listing, author) = git::checkout(
                    &repository,
                    reference,
                    logins,
                    destination,
                    scratch,
                    console,
                )
                .await?;
                return Ok(Some(Checkout {
                    id: commit.clone(),
                    commit,
                    author,
                    listing,
                }));
            }
            Code::Artifact(artifact) => {
                return Ok(Some(Checkout {
                    listing: artifact::fetch(artifact, destination, scratch, console).await?,
                    id: artifact.id(),
                    author: None,
                    commit: artifact.commit().to_owned(),
                }));
            }
        };
        placed.map_err(|error| Error::misconfigured(error.to_string()))?;
        Ok(None)
    }
}

impl Checkout {
    /// Its id, and a footprint in it that also has these opened paths.
    pub fn used(self, mut footprint: Footprint, opened: &BTreeSet<String>) -> (String, Footprint) {
        footprint.complete(opened, &self.listing);
        (self.id, footprint)
    }
}

impl Watched {
    /// Starts to watch a checkout in `source` that nothing has used yet.
    pub fn start(checkout: Checkout, source: &Path, scratch: &Path) -> Result<Self, Error> {
        let original = scratch.join("original");
        folder::copy(source, &original)?;
        Ok(Self {
            checkout,
            reads: Reads::watch(source),
            source: source.to_owned(),
            original,
        })
    }

    /// The watch.
    pub fn reads(&self) -> Reads {
        self.reads.clone()
    }

    /// Replaces the code in `inputs` with an archive of what was used, so that the plan is stored
    /// without the repository's credentials. Returns the checkout's id and the footprint,
    /// unless reads may have been missed.
    pub fn finish(self, inputs: &mut Inputs) -> Result<Option<(String, Footprint)>, Error> {
        let (root, opened) = (&self.original, self.reads.finish());
        let directory = folder::directory(root, &inputs.path)?;
        let own = directory.strip_prefix(root).unwrap_or(&directory);
        let own = own.to_string_lossy();
        let var_files = inputs.var_files.iter().map(|path| resolve(&own, path));
        let named = var_files.chain([resolve("", &inputs.path)]).flatten();
        let variables = inputs.variables.iter().filter(|it| !it.sensitive);
        let values = variables.map(|it| it.value.as_str());
        let usage = Usage::find(root, &own, named, values, opened.as_ref())?;

        for (path, metadata) in usage.used() {
            if is_lfs_pointer(&root.join(path), metadata)? {
                return Err(Error::misconfigured(format!(
                    "{path} is in Git LFS, which is not fetched, so the source is incomplete: commit the file itself"
                )));
            }
        }
        let stored = usage.stored();
        inputs.is_excerpt = stored.len() < usage.total();
        let mut files = Vec::from_iter(stored.iter().map(|path| (root, PathBuf::from(path))));
        // A module may come from this same repository.
        let modules = engine::smallest_downloads(&self.source.join(&*own))?.into_iter();
        files.extend(modules.map(|path| (&self.source, Path::new(&*own).join(path))));
        inputs.code = Code::Archive(ByteString(folder::pack(files)?));

        let footprint = usage.footprint;
        Ok(opened.map(|opened| self.checkout.used(footprint, &opened)))
    }
}

/// Whether a file of a checkout is a Git LFS pointer.
fn is_lfs_pointer(file: &Path, metadata: &Metadata) -> Result<bool, folder::Error> {
    let may_be = metadata.is_file() && metadata.len() <= MAX_POINTER;
    Ok(may_be && folder::read(file)?.starts_with(LFS_POINTER))
}

/// Reads var files, by their paths from a folder of the source.
pub fn var_files(
    source: &Path,
    directory: &Path,
    paths: &[String],
) -> Result<Vec<(String, String)>, Error> {
    let read = |path: &String| {
        let content = folder::read_inside(source, directory, path).map_err(|error| {
            Error::misconfigured(format!(
                "spec.varFiles: {error}. Give a file of the source, by its path from the Stack's folder"
            ))
        })?;
        let text = files::text(&content).map_err(|_| {
            Error::misconfigured(format!(
                "spec.varFiles: {path} is not text. Save it as UTF-8"
            ))
        })?;
        Ok((path.clone(), text.into_owned()))
    };
    paths.iter().map(read).collect()
}
