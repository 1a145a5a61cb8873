//! Real git repositories, served on loopback by `git http-backend`.

use std::io::{Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, Response, StatusCode, Uri};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::sync::watch;

use crate::loopback::Server;
use crate::process::Scope;
use crate::sync::lock;
use crate::tools::{read_folder, run, run_with_input, tool};

/// A server, which dereferences to its first repository.
pub struct GitServer {
    server: Server,
    first: Repository,
    shared: Arc<Shared>,
}

/// A repository on a [`GitServer`], whose default branch is `main`.
pub struct Repository {
    url: String,
    path: PathBuf,
}

/// A commit of one repository, as a folder of another.
pub struct Submodule<'a> {
    /// The folder.
    pub path: &'a str,
    /// The URL in `.gitmodules`, absolute or relative.
    pub url: &'a str,
    /// The commit's id.
    pub commit: &'a str,
}

struct Shared {
    scope: Scope,
    token: Mutex<Option<String>>,
    old_protocol: Mutex<bool>,
    /// The URL that the repository `moved` redirects to.
    moved_to: Mutex<String>,
    silent: watch::Sender<bool>,
    /// When the latest request arrived, for as long as it is open.
    latest: Mutex<Weak<Instant>>,
    requests: AtomicUsize,
}

impl GitServer {
    /// Serves an empty repository to anyone.
    pub fn start() -> Self {
        Self::start_on(0)
    }

    /// [`Self::start`], on this port of loopback.
    pub fn start_on(port: u16) -> Self {
        let shared = Arc::new(Shared {
            scope: Scope::new(),
            token: Mutex::default(),
            old_protocol: Mutex::default(),
            moved_to: Mutex::default(),
            silent: watch::Sender::new(false),
            latest: Mutex::default(),
            requests: AtomicUsize::default(),
        });
        let router = Router::new().fallback(answer).with_state(shared.clone());
        let server = Server::start_with(port, None, |_| router);

        Self {
            first: Repository::create(&shared.scope, &server, "infra"),
            shared,
            server,
        }
    }

    /// Makes another empty repository, with the same credentials. From the others, its relative URL
    /// is `../NAME`.
    pub fn repository(&self, name: &str) -> Repository {
        Repository::create(&self.shared.scope, &self.server, name)
    }

    /// Answers 401 from now on, unless the password is this token.
    pub fn require_token(&self, token: &str) {
        *lock(&self.shared.token) = Some(token.to_owned());
    }

    /// Speaks only git's first protocol from now on, which gives out no commit by its id alone.
    pub fn refuse_commit_ids(&self) {
        *lock(&self.shared.old_protocol) = true;
    }

    /// Returns a URL on this server that redirects to the repository at `url`.
    pub fn redirect_to(&self, url: &str) -> String {
        url.clone_into(&mut lock(&self.shared.moved_to));
        format!("{}/moved", self.server.address)
    }

    /// Stops or resumes answering. While the server is silent, requests hang.
    pub fn set_silent(&self, silent: bool) {
        self.shared.silent.send_replace(silent);
    }

    /// How many requests have arrived, for all its repositories.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Ordering::SeqCst)
    }

    /// When the latest request arrived, if its client still waits.
    pub fn open_request(&self) -> Option<Instant> {
        lock(&self.shared.latest).upgrade().as_deref().copied()
    }
}

impl Repository {
    /// The repository's URL.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    /// The repository's folder.
    pub fn path(&self) -> PathBuf {
        self.path.clone()
    }

    /// Makes a commit of exactly these files on a branch, new or not, and returns its id.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.commit_with(branch, files, &[])
    }

    /// Like [`Self::commit`], with submodules too.
    pub fn commit_with(
        &self,
        branch: &str,
        files: &[(&str, &str)],
        submodules: &[Submodule],
    ) -> String {
        self.git(&["rm", "-rf", "--ignore-unmatch", "."]);
        self.change(branch, files, submodules)
    }

    /// Like [`Self::commit`], but the other files of the last commit stay.
    pub fn edit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.change(branch, files, &[])
    }

    /// Stores the commits in one pack, which a server can send as it is.
    pub fn repack(&self) {
        self.git(&["repack", "-ad", "--window=0"]);
    }

    fn change(&self, branch: &str, files: &[(&str, &str)], submodules: &[Submodule]) -> String {
        for (name, text) in files {
            let path = self.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))
                .expect("make a folder");
            std::fs::write(path, text).expect("write a file");
        }
        for Submodule { path, url, .. } in submodules {
            for (key, value) in [("path", path), ("url", url)] {
                let key = format!("submodule.{path}.{key}");
                self.git(&["config", "--file=.gitmodules", &key, value]);
            }
        }
        self.git(&["add", "--all"]);
        for Submodule { path, commit, .. } in submodules {
            self.git(&[
                "update-index",
                "--add",
                "--cacheinfo",
                "160000",
                commit,
                path,
            ]);
        }
        let tree = self.git(&["write-tree"]);
        for Submodule { path, .. } in submodules {
            self.git(&["update-index", "--force-remove", path]);
        }
        let parent = self.git(&["branch", "--list", "--format=%(objectname)", branch]);
        let mut args = vec!["commit-tree", &tree, "-m", branch];
        if !parent.is_empty() {
            args.extend(["-p", &parent]);
        }
        let commit = self.git(&args);
        self.reset(branch, &commit);
        commit
    }

    /// Like [`Self::commit_with`], for the files under a folder.
    pub fn commit_folder(
        &self,
        branch: &str,
        folder: impl AsRef<Path>,
        submodules: &[Submodule],
    ) -> String {
        let files = read_folder(folder);
        let files: Vec<_> = files
            .iter()
            .map(|(name, text)| (&**name, &**text))
            .collect();
        self.commit_with(branch, &files, submodules)
    }

    /// Moves a branch to a commit, as a forced push does.
    pub fn reset(&self, branch: &str, commit: &str) {
        self.git(&["update-ref", &format!("refs/heads/{branch}"), commit]);
    }

    /// Makes an annotated tag, or moves it.
    pub fn tag(&self, name: &str, commit: &str) {
        self.git(&["tag", "--force", "--message", name, name, commit]);
    }

    /// Deletes a branch, and the commits that only it had.
    pub fn delete_branch(&self, branch: &str) {
        self.git(&["update-ref", "-d", &format!("refs/heads/{branch}")]);
        self.git(&["reflog", "expire", "--expire=now", "--all"]);
        self.git(&["prune", "--expire=now"]);
    }

    /// Every branch with its history, as text.
    pub fn export(&self) -> String {
        run(self.command().args(["fast-export", "--all"])).success()
    }

    /// Takes in an [`Self::export`]. Each commit gets the id that it had.
    pub fn import(&self, export: &str) {
        run_with_input(self.command().arg("fast-import"), export).success();
    }

    fn create(scope: &Scope, server: &Server, name: &str) -> Self {
        let this = Self {
            url: format!("{}/{name}", server.address),
            path: scope.dir().join(name),
        };
        std::fs::create_dir(&this.path).expect("make the repository's folder");
        this.git(&["init", "--initial-branch=main"]);
        this.git(&["config", "uploadpack.allowFilter", "true"]);
        this
    }

    fn git(&self, args: &[&str]) -> String {
        run(self.command().args(args)).success().trim().to_owned()
    }

    fn command(&self) -> Command {
        let mut git = tool("git");
        git.current_dir(&self.path);
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        git
    }
}

impl Deref for GitServer {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.first
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<axum::body::Body> {
    shared.requests.fetch_add(1, Ordering::SeqCst);
    let arrived = Arc::new(Instant::now());
    *lock(&shared.latest) = Arc::downgrade(&arrived);
    drop(shared.silent.subscribe().wait_for(|silent| !silent).await);
    let header = |name| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    if let Some(rest) = uri.to_string().strip_prefix("/moved") {
        let location = format!("{}{rest}", lock(&shared.moved_to));
        return (StatusCode::MOVED_PERMANENTLY, [("location", location)]).into_response();
    }
    // As nginx does.
    if headers.get_all("authorization").iter().count() > 1 {
        return StatusCode::BAD_REQUEST.into_response();
    }
    let token = lock(&shared.token).clone();
    if token.is_some() && token != password(header("authorization")) {
        let refusal = Response::builder().status(StatusCode::UNAUTHORIZED);
        return refusal
            .header("www-authenticate", "Basic")
            .body("".into())
            .expect("a response");
    }
    let mut backend = tool("git");
    backend
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", shared.scope.dir())
        .envs([
            ("GIT_HTTP_EXPORT_ALL", "1"),
            ("REQUEST_METHOD", method.as_str()),
            ("PATH_INFO", uri.path()),
            ("QUERY_STRING", uri.query().unwrap_or_default()),
            ("CONTENT_TYPE", header("content-type")),
            ("HTTP_CONTENT_ENCODING", header("content-encoding")),
        ]);
    if !*lock(&shared.old_protocol) {
        backend.env("GIT_PROTOCOL", header("git-protocol"));
    }
    tokio::task::spawn_blocking(move || gateway(backend, &body))
        .await
        .expect("git answers")
}

fn password(authorization: &str) -> Option<String> {
    let login = BASE64_STANDARD
        .decode(authorization.strip_prefix("Basic ")?)
        .ok()?;
    Some(str::from_utf8(&login).ok()?.split_once(':')?.1.to_owned())
}

/// Runs a CGI program.
fn gateway(mut program: Command, body: &[u8]) -> Response<axum::body::Body> {
    let piped = program
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = piped.spawn().expect("run git");
    // It may answer without reading.
    let _ = child.stdin.take().expect("stdin is piped").write_all(body);
    let output = child.wait_with_output().expect("read git's answer").stdout;
    let end = output
        .windows(4)
        .position(|four| four == b"\r\n\r\n")
        .expect("headers");
    let head = String::from_utf8_lossy(&output[..end]);
    let fields = head.lines().filter_map(|line| line.split_once(": "));
    let response = fields.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response
        .body(output[end + 4..].to_vec().into())
        .expect("a response")
}

/// Text of this length that compresses to no less than three quarters of it.
pub fn noise(bytes: usize) -> String {
    let mut random = vec![0; bytes / 4 * 3];
    let source = std::fs::File::open("/dev/urandom").and_then(|mut it| it.read_exact(&mut random));
    source.expect("read random bytes");
    BASE64_STANDARD.encode(random)
}
