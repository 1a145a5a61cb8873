//! Runs the image's `git` on one repository. No credential appears in its arguments or in the log.

use std::path::Path;

use super::logins::Logins;
use super::remote::ResolveError;
use super::repository::{Reference, Repository, find_commit, peeled};
use super::submodules::{self, Submodule};
use crate::api::stack::footprint::Listing;
use crate::runner::engine::process::Program;
use crate::runner::engine::{Console, Error};
use crate::runner::folder;

/// One repository's checkout.
pub struct Fetched {
    pub commit: String,
    /// The email address of its author.
    pub author: Option<String>,
    pub files: Listing,
    pub submodules: Vec<Submodule>,
}

/// Checks out one repository, without its submodules.
pub async fn fetch(
    repository: &Repository,
    reference: &Reference,
    destination: &Path,
    scratch: &Path,
    console: &Console,
) -> Result<Fetched, Error> {
    let mut git = Git::open(repository, scratch, console)?;
    folder::create(destination)?;
    git.program.set("GIT_WORK_TREE", destination);
    let (commit, files) = git.download(repository, reference, &[]).await?;
    let call = |args: &[&str]| git.program.call(args);
    let checkout = call(&["checkout", "--quiet", "--force", "--detach", &commit]);
    checkout.succeed().await?;
    console.log(&format!("Checked out {commit}"));

    let settings = call(&["config", "--list", "-z", "--blob", "HEAD:.gitmodules"]);
    let settings = text(&settings.quiet().finish().await?.captured);
    let author = call(&["log", "-1", "--format=%ae", &commit, "--"]);
    let author = text(&author.quiet().finish().await?.captured);
    Ok(Fetched {
        author: Some(author.trim().to_owned()).filter(|author| !author.is_empty()),
        submodules: submodules::list(&files, &settings),
        commit,
        files,
    })
}

/// Lists a commit's files. A server that can leave their content out does so.
pub async fn list(
    repository: &Repository,
    reference: &Reference,
    scratch: &Path,
    console: &Console,
) -> Result<Listing, Error> {
    let git = Git::open(repository, scratch, console)?;
    let downloaded = git.download(repository, reference, &["--filter=blob:none"]);
    Ok(downloaded.await?.1)
}

/// The commit that a reference points to now. Unlike [`super::resolve`], it also works over SSH.
pub async fn ls_remote(
    repository: &Repository,
    reference: &Reference,
    scratch: &Path,
    console: &Console,
) -> Result<String, Error> {
    let name = reference.name().map_err(Error::misconfigured)?;
    if let Reference::Commit(_) = reference {
        return Ok(name);
    }
    let git = Git::open(repository, scratch, console)?;
    let command = ["ls-remote", "--", &repository.url, &name, &peeled(&name)];
    let listing = text(&git.program.call(&command).captured().succeed().await?);
    find_commit(listing.lines(), &name).ok_or_else(|| missing(reference))
}

/// `git`, with the credentials for one repository.
struct Git {
    program: Program,
    /// Its folder also holds what is downloaded.
    _logins: Logins,
}

impl Git {
    fn open(repository: &Repository, scratch: &Path, console: &Console) -> Result<Self, Error> {
        repository.check().map_err(Error::misconfigured)?;
        let folder = scratch.join("git");
        let mut logins = Logins::only(repository, &folder, console)?;
        logins.configure("init.defaultBranch", "main");
        let mut program = Program::new("git", &folder, scratch, console)?;
        for (name, value) in &logins.env {
            program.set(name, value);
        }
        program.set("GIT_DIR", folder.join("repository"));
        program.set("GIT_ALLOW_PROTOCOL", "http:https:ssh");
        program.set("LC_ALL", "C");
        program.set_default("GIT_HTTP_LOW_SPEED_LIMIT", "1");
        program.set_default("GIT_HTTP_LOW_SPEED_TIME", "120");
        Ok(Self {
            program,
            _logins: logins,
        })
    }

    /// Downloads one commit, and returns its id and its listing.
    async fn download(
        &self,
        repository: &Repository,
        reference: &Reference,
        flags: &[&str],
    ) -> Result<(String, Listing), Error> {
        let name = reference.name().map_err(Error::misconfigured)?;
        let call = |args: &[&str]| self.program.call(args);
        call(&["init", "--quiet"]).succeed().await?;
        let origin = call(&["config", "--", "remote.origin.url", &repository.url]);
        origin.succeed().await?;

        let fetch = || call(&["fetch", "--quiet", "--no-tags"]).args(flags);
        let shallow = fetch().args(["--depth=1", "--", "origin", &name]);
        let fetched = match (shallow.succeed().await, reference) {
            (Ok(_), _) => "FETCH_HEAD",
            // Some servers refuse to fetch by commit id, so fetch every branch and tag instead.
            (Err(_), Reference::Commit(id)) => {
                let all = ["refs/heads/*:refs/all/*", "refs/tags/*:refs/tags/*"];
                fetch().args(["--", "origin"]).args(all).succeed().await?;
                id
            }
            (Err(error), _) if error.to_string().contains("couldn't find remote ref") => {
                return Err(missing(reference));
            }
            (Err(error), _) => return Err(error),
        };
        let revision = format!("{fetched}^{{commit}}");
        let parse = call(&["rev-parse", "--quiet", "--verify", &revision]).captured();
        let commit = text(&parse.finish().await?.captured).trim().to_owned();
        if commit.is_empty() {
            return Err(missing(reference));
        }
        let tree = call(&["ls-tree", "-r", "-z", "--full-tree", &commit]).captured();
        let tree = text(&tree.succeed().await?);
        Ok((commit, tree.split('\0').filter_map(entry).collect()))
    }
}

/// Converts a line of `ls-tree`, which is the mode, the type, the id, a tab and the path.
fn entry(line: &str) -> Option<(String, String)> {
    let (about, path) = line.split_once('\t')?;
    let (mode, id) = (about.split(' ').next()?, about.rsplit(' ').next()?);
    Some((path.to_owned(), format!("{mode} {id}")))
}

fn missing(reference: &Reference) -> Error {
    Error::misconfigured(ResolveError::Missing(reference.clone()).to_string())
}

fn text(output: &[u8]) -> String {
    String::from_utf8_lossy(output).into_owned()
}
