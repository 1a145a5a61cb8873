//! Git sources, through the real `git`, `ssh` and `sshd`.

use std::collections::BTreeMap;

use runwarden::runner::engine::Error;
use runwarden::runner::folder;
use runwarden::runner::git::{self, Auth, Logins, Reference, Repository, ResolveError};
use runwarden_sdk::{Engine, ErrorClass};
use runwarden_tests::block_on;
use runwarden_tests::git::{GitServer, Submodule};
use runwarden_tests::process::Scope;
use runwarden_tests::ssh;

use crate::bench::{Bench, console, fails, read};

/// The commit, and the text of its `main.tf`.
fn checkout(repository: &Repository, reference: &Reference) -> Result<(String, String), Error> {
    let scope = Scope::new();
    let (folder, scratch) = (scope.dir().join("source"), scope.dir().join("scratch"));
    let console = console(&BTreeMap::new());
    let commit = block_on(git::checkout(
        repository,
        reference,
        &[],
        &folder,
        &scratch,
        &console,
    ));
    assert!(!scratch.join("git").exists() && !folder.join(".git").exists());
    Ok((
        commit?.0,
        read(folder::directory(&folder, "env")?.join("main.tf")),
    ))
}

fn ls_remote(repository: &Repository, reference: &Reference) -> Result<String, Error> {
    let console = console(&BTreeMap::new());
    block_on(git::ls_remote(
        repository,
        reference,
        Scope::new().dir(),
        &console,
    ))
}

fn resolve(repository: &Repository, reference: &Reference) -> Result<String, ResolveError> {
    block_on(async {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        git::resolve(&client, repository, reference).await
    })
}

fn public(url: impl Into<String>) -> Repository {
    Repository {
        url: url.into(),
        auth: Auth::None,
    }
}

fn private(url: String, token: &str) -> Repository {
    let (username, token) = (None, token.into());
    let auth = Auth::Token { username, token };
    Repository { url, auth }
}

#[test]
fn each_kind_of_reference_gives_one_commit_to_the_runner_and_the_operator() {
    let server = GitServer::start();
    let commit = |branch, text| {
        (
            server.commit(branch, &[("env/main.tf", text)]),
            text.to_owned(),
        )
    };
    let (first, tagged) = (commit("main", "first"), commit("main", "tagged"));
    let (latest, branch) = (commit("main", "latest"), commit("v1", "branch"));
    commit("old/v1", "another");
    server.tag("v1", &tagged.0);
    let repository = public(server.url());

    for (reference, expected) in [
        (Reference::Default, &latest),
        (Reference::Branch("refs/heads/main".into()), &latest),
        (Reference::Branch("v1".into()), &branch),
        (Reference::Tag("v1".into()), &tagged),
        (Reference::Commit(first.0.clone()), &first),
    ] {
        assert_eq!(
            &checkout(&repository, &reference).unwrap(),
            expected,
            "{reference}"
        );
        assert_eq!(resolve(&repository, &reference).unwrap(), expected.0);
        assert_eq!(ls_remote(&repository, &reference).unwrap(), expected.0);
    }

    server.refuse_commit_ids();
    assert_eq!(
        checkout(&repository, &Reference::Commit(first.0.clone())).unwrap(),
        first
    );
    server.delete_branch("v1");
    let gone = Reference::Branch("v1".into());
    fails(checkout(&repository, &gone), "has no branch \"v1\"");
    fails(
        checkout(&repository, &Reference::Commit(branch.0)),
        "has no commit",
    );
    assert_eq!(
        resolve(&repository, &gone),
        Err(ResolveError::Missing(gone))
    );
}

#[test]
fn a_private_repository_needs_the_right_token() {
    let server = GitServer::start();
    let commit = server.commit("main", &[("env/main.tf", "")]);
    server.require_token("can'ary $1");
    let with = |token| private(server.url(), token);
    let (right, wrong, main) = (with("can'ary $1\n"), with("expired"), Reference::Default);

    assert_eq!(checkout(&right, &main).unwrap().0, commit);
    assert_eq!(resolve(&right, &main).unwrap(), commit);
    let error = fails(checkout(&wrong, &main), "Authentication failed");
    assert_eq!(error.fact.class, ErrorClass::Auth);
    assert!(matches!(
        resolve(&wrong, &main),
        Err(ResolveError::Refused(_))
    ));
}

#[test]
fn what_could_never_work_is_refused_before_git_runs() {
    let main = Reference::Default;
    for url in [
        "/srv/infra",
        "file:///srv/infra",
        "example.invalid/infra",
        "--help",
    ] {
        fails(checkout(&public(url), &main), "must be https");
    }
    let error = fails(
        checkout(&public("http://me:canary@127.0.0.1:1/a"), &main),
        "password",
    );
    assert!(!error.to_string().contains("canary"));
    fails(
        checkout(&public("git@127.0.0.1:a"), &main),
        "needs a private key",
    );
    let repository = public("http://127.0.0.1:1/a");
    fails(
        checkout(&repository, &Reference::Branch("a:b".into())),
        "not a name",
    );
    fails(
        checkout(&repository, &Reference::Commit("abc1234".into())),
        "full commit id",
    );
}

#[test]
fn ssh_trusts_only_the_known_host_and_serves_modules_too() {
    let server = GitServer::start();
    let commit = server.commit("main", &[("env/main.tf", "locals {}")]);
    let scope = Scope::new();
    let [host, user] = ssh::make_keys(scope.dir());
    let port = ssh::serve(scope.dir());
    let with = |key: &str, host_key: &str| Repository {
        url: format!("ssh://git@127.0.0.1:{port}{}", server.path().display()),
        auth: Auth::Ssh {
            key: key.trim().into(),
            known_hosts: format!("[127.0.0.1]:{port} {host_key}"),
        },
    };
    let main = Reference::Default;

    assert_eq!(checkout(&with(&user.0, &host.1), &main).unwrap().0, commit);
    assert_eq!(ls_remote(&with(&user.0, &host.1), &main).unwrap(), commit);
    let login = with(&user.0.replace('\n', "\r\n"), &host.1);
    let module = format!("git::{}//env", login.url);
    for engine in [Engine::OpenTofu, Engine::Terraform] {
        download(engine, &module, std::slice::from_ref(&login)).unwrap();
    }
    fails(
        checkout(&with(&user.0, &user.1), &main),
        "Host key verification failed",
    );
    fails(
        checkout(&with(&host.0, &host.1), &main),
        "Permission denied",
    );
}

#[test]
fn submodules_are_fetched_at_any_depth_with_the_credentials_of_their_server() {
    let (server, other) = (GitServer::start(), GitServer::start());
    server.require_token("secret");
    other.require_token("other secret");
    let link = |path, url, commit| [Submodule { path, url, commit }];
    let (deep, other_url) = (other.commit("main", &[("main.tf", "deep")]), other.url());
    let outer = server.repository("outer.git");
    let middle = outer.commit_with("main", &[], &link("env", &other_url, &deep));
    server.commit_with("main", &[], &link("lib", "../outer.git", &middle));
    let with = |logins: &[Repository]| {
        let scope = Scope::new();
        let (folder, console) = (scope.dir().join("source"), console(&BTreeMap::new()));
        let (source, main) = (private(server.url(), "secret"), Reference::Default);
        block_on(git::checkout(
            &source,
            &main,
            logins,
            &folder,
            scope.dir(),
            &console,
        ))
        .map(|_| read(folder.join("lib/env/main.tf")))
    };

    fails(with(&[]), "the submodule lib/env");
    assert_eq!(
        with(&[private(other.url(), "other secret")]).unwrap(),
        "deep"
    );
}

#[test]
fn a_listing_is_the_same_with_and_without_the_content() {
    let server = GitServer::start();
    let commit = Reference::Commit(server.commit("main", &[("env/ü b.tf", "a"), ("x", "b")]));
    let (scope, console) = (Scope::new(), console(&BTreeMap::new()));
    let (repository, folder) = (public(server.url()), scope.dir().join("source"));

    let whole = git::checkout(&repository, &commit, &[], &folder, scope.dir(), &console);
    let (_, whole, _) = block_on(whole).unwrap();

    assert_eq!(Vec::from_iter(whole.keys()), ["env/ü b.tf", "x"]);
    let list = || block_on(git::list(&repository, &commit, scope.dir(), &console)).unwrap();
    assert_eq!(list(), whole);
    server.refuse_commit_ids();
    assert_eq!(list(), whole);
}

/// Whether `init` can download the module at `source` with these logins.
fn download(engine: Engine, source: &str, logins: &[Repository]) -> Result<(), Error> {
    let (mut bench, scope) = (Bench::new(engine), Scope::new());
    let backend = "terraform {\n  backend \"local\" { path = \"VOLUME/state\" }\n}";
    bench.file(
        "main.tf",
        &format!("{backend}\nmodule \"m\" {{ source = {source:?} }}"),
    );
    let logins = Logins::for_modules(logins, &scope.dir().join("logins"), &console(&bench.env))?;
    bench.setup.download_env.clone_from(&logins.env);
    bench.step(None).map(drop)
}

#[test]
fn a_module_that_is_named_by_ssh_is_downloaded_with_its_hosts_token() {
    let server = GitServer::start();
    server.commit("main", &[("main.tf", "locals {}")]);
    server.require_token("secret");
    let logins = [private(server.url(), "secret")];

    for engine in [Engine::OpenTofu, Engine::Terraform] {
        download(engine, "git::ssh://git@127.0.0.1/infra", &logins).unwrap();
    }
}
