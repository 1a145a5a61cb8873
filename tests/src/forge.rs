//! A stand-in for the parts of GitHub's and GitLab's REST APIs that concern pull requests.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::loopback;
use crate::sync::lock;

/// The only token that it takes.
pub const TOKEN: &str = "made-up-forge-token";
/// The id of that token's user.
pub const USER: u64 = 7;
const REPOSITORY: u64 = 1;

/// Whose API it has.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Flavour {
    /// GitHub's.
    #[default]
    GitHub,
    /// GitLab's.
    GitLab,
}

/// A server with one repository, whatever its name.
pub struct Forge {
    server: loopback::Server,
    model: Arc<Mutex<Model>>,
}

/// All that it knows.
#[derive(Default)]
pub struct Model {
    flavour: Flavour,
    /// The open pull requests, by number.
    pub pulls: BTreeMap<u64, Pull>,
    /// The comments, oldest first. Each one's id is its index.
    pub comments: Vec<Comment>,
    /// Each commit's statuses, oldest first, as they were posted.
    pub statuses: BTreeMap<String, Vec<Value>>,
    /// What goes wrong with the next requests.
    pub faults: VecDeque<Fault>,
    /// How many requests came before the time that a throttled one was told.
    pub too_early: usize,
    throttled_until: i64,
}

/// A pull request.
#[derive(Clone, Default)]
pub struct Pull {
    /// The branch that it comes from.
    pub branch: String,
    /// The commit at its head.
    pub commit: String,
    /// The branch that it is for.
    pub base: String,
    /// Whether it comes from a fork.
    pub is_fork: bool,
    /// The paths that it changes.
    pub files: Vec<String>,
}

/// A comment on a pull request.
#[derive(Clone, Debug)]
pub struct Comment {
    /// The pull request's number.
    pub pull: u64,
    /// Its author's id.
    pub user: u64,
    /// Its text.
    pub body: String,
}

/// What can go wrong with a request.
pub enum Fault {
    /// It is over the rate limit, for two seconds.
    Throttled,
    /// It gets a 502.
    Failed,
    /// The next comment is added, and its request gets a 502 all the same.
    ReplyLost,
}

type Shared = Arc<Mutex<Model>>;
type Reply = Result<Value, (StatusCode, String)>;

impl Forge {
    /// Listens on loopback.
    pub fn start(flavour: Flavour) -> Self {
        let model = Arc::new(Mutex::new(Model {
            flavour,
            ..Model::default()
        }));
        let router = axum::Router::new()
            .fallback(answer)
            .with_state(model.clone());
        Self {
            server: loopback::Server::start(router),
            model,
        }
    }

    /// Its API's URL.
    pub fn address(&self) -> &str {
        &self.server.address
    }

    /// To read or change what it knows.
    pub fn model(&self) -> MutexGuard<'_, Model> {
        lock(&self.model)
    }
}

impl Model {
    fn handle(&mut self, method: &Method, path: &[&str], body: Value) -> Reply {
        let number = |text: &str| text.parse::<u64>().map_err(|_| not_found());
        let github = self.flavour == Flavour::GitHub;
        let rest = match (path, github) {
            (["user"], _) => return Ok(json!({"id": USER})),
            // A repository's path has one part here, as on the rig's git server.
            (["repos", _, rest @ ..], true) | (["projects", _, rest @ ..], false) => rest,
            _ => return Err(not_found()),
        };
        match (method.as_str(), rest, github) {
            ("GET", [], _) => Ok(json!({"id": REPOSITORY, "default_branch": "main"})),
            ("GET", ["pulls"], true) | ("GET", ["merge_requests"], false) => Ok(self
                .pulls
                .iter()
                .rev()
                .map(|(number, it)| self.show(*number, it))
                .collect()),
            ("GET", ["pulls", pull, "files"], true)
            | ("GET", ["merge_requests", pull, "diffs"], false) => {
                let files = &self.pulls.get(&number(pull)?).ok_or_else(not_found)?.files;
                let file = |it| {
                    if github {
                        json!({"filename": it})
                    } else {
                        json!({"old_path": it, "new_path": it})
                    }
                };
                Ok(files.iter().map(file).collect())
            }
            ("GET", ["issues", pull, "comments"], true)
            | ("GET", ["merge_requests", pull, "notes"], false) => {
                let (pull, author) = (number(pull)?, if github { "user" } else { "author" });
                let theirs = self
                    .comments
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| it.pull == pull);
                Ok(theirs
                    .map(|(id, it)| json!({"id": id, "body": it.body, author: {"id": it.user}}))
                    .collect())
            }
            ("POST", ["issues", pull, "comments"], true)
            | ("POST", ["merge_requests", pull, "notes"], false) => {
                let (pull, body) = (number(pull)?, text(&body["body"], 65_536)?);
                self.comments.push(Comment {
                    pull,
                    user: USER,
                    body,
                });
                match self
                    .faults
                    .pop_front_if(|it| matches!(it, Fault::ReplyLost))
                {
                    Some(_) => Err((StatusCode::BAD_GATEWAY, String::new())),
                    None => Ok(json!({"id": self.comments.len() - 1})),
                }
            }
            ("PATCH", ["issues", "comments", id], true)
            | ("PUT", ["merge_requests", _, "notes", id], false) => {
                let comment = self
                    .comments
                    .get_mut(number(id)? as usize)
                    .ok_or_else(not_found)?;
                comment.body = text(&body["body"], 65_536)?;
                Ok(json!({}))
            }
            ("GET", ["commits", commit, "statuses"], true)
            | ("GET", ["repository", "commits", commit, "statuses"], false) => {
                let (all, name) = (
                    self.statuses.get(*commit).into_iter().flatten(),
                    if github { "context" } else { "name" },
                );
                Ok(all
                    .rev()
                    .map(|it| json!({name: it["context"], "description": it["description"]}))
                    .collect())
            }
            ("POST", ["statuses", commit], _) => self.add_status(commit, body),
            _ => Err(not_found()),
        }
    }

    fn add_status(&mut self, commit: &str, status: Value) -> Reply {
        let (states, longest): (&[&str], _) = match self.flavour {
            Flavour::GitHub => (&["error", "failure", "pending", "success"], 140),
            Flavour::GitLab => (
                &[
                    "pending", "running", "success", "failed", "canceled", "skipped",
                ],
                255,
            ),
        };
        text(&status["description"], longest)?;
        if !states.iter().any(|it| status["state"] == *it) {
            return Err((StatusCode::UNPROCESSABLE_ENTITY, "no such state".into()));
        }
        let all = self.statuses.entry(commit.to_owned()).or_default();
        let is_pending = |it: &Value| it["state"] == "pending";
        if self.flavour == Flavour::GitLab
            && is_pending(&status)
            && all.last().is_some_and(is_pending)
        {
            return Err((
                StatusCode::BAD_REQUEST,
                "Cannot transition status via :enqueue from :pending".into(),
            ));
        }
        all.push(status);
        Ok(json!({}))
    }

    fn show(&self, number: u64, pull: &Pull) -> Value {
        let source = REPOSITORY + u64::from(pull.is_fork);
        match self.flavour {
            Flavour::GitHub => json!({
                "number": number,
                "head": {"ref": pull.branch, "sha": pull.commit, "repo": {"id": source}},
                "base": {"ref": pull.base, "sha": "0", "repo": {"id": REPOSITORY}},
            }),
            Flavour::GitLab => json!({
                "iid": number, "sha": pull.commit, "source_branch": pull.branch,
                "target_branch": pull.base, "source_project_id": source,
            }),
        }
    }

    fn fault(&mut self) -> Option<Response> {
        let now = Timestamp::now().as_second();
        self.too_early += usize::from(now < self.throttled_until);
        match self
            .faults
            .pop_front_if(|it| !matches!(it, Fault::ReplyLost))?
        {
            Fault::Throttled => self.throttled_until = now + 2,
            _ => return Some(StatusCode::BAD_GATEWAY.into_response()),
        }
        let reset = [
            ("x-ratelimit-remaining", 0),
            ("x-ratelimit-reset", self.throttled_until),
        ];
        Some(match self.flavour {
            Flavour::GitHub => (StatusCode::FORBIDDEN, reset).into_response(),
            Flavour::GitLab => {
                (StatusCode::TOO_MANY_REQUESTS, [("retry-after", 2)]).into_response()
            }
        })
    }
}

async fn answer(
    State(model): State<Shared>,
    Query(query): Query<BTreeMap<String, String>>,
    (method, uri, headers): (Method, Uri, HeaderMap),
    body: String,
) -> Response {
    let mut model = lock(&model);
    let header = |name| {
        headers
            .get(name)
            .and_then(|it| it.to_str().ok())
            .unwrap_or_default()
    };
    if let Some(fault) = model.fault() {
        return fault;
    }
    let path = Vec::from_iter(uri.path().split('/').skip(1));
    let reply = match header("authorization").strip_prefix("Bearer ") {
        _ if header("user-agent").is_empty() => {
            Err((StatusCode::FORBIDDEN, "no User-Agent".into()))
        }
        Some(TOKEN) => model.handle(
            &method,
            &path,
            serde_json::from_str(&body).unwrap_or_default(),
        ),
        _ => Err((StatusCode::UNAUTHORIZED, "Bad credentials".into())),
    };
    let all = match reply {
        Err((status, message)) => {
            return (status, axum::Json(json!({"message": message}))).into_response();
        }
        Ok(Value::Array(all)) => all,
        Ok(one) => return axum::Json(one).into_response(),
    };
    let number = |key, default| {
        query
            .get(key)
            .and_then(|it| it.parse().ok())
            .unwrap_or(default)
    };
    let (page, size): (usize, usize) = (number("page", 1), number("per_page", 20).min(100));

    let next = format!(
        "<http://{}{}?per_page={size}&page={}>; rel=\"next\"",
        header("host"),
        uri.path(),
        page + 1
    );
    let link = (page * size < all.len()).then_some([("link", next)]);
    (
        link,
        axum::Json(all.chunks(size).nth(page - 1).unwrap_or_default()),
    )
        .into_response()
}

fn text(value: &Value, longest: usize) -> Result<String, (StatusCode, String)> {
    let text = value.as_str().filter(|it| it.chars().count() <= longest);
    (text.map(str::to_owned)).ok_or((StatusCode::UNPROCESSABLE_ENTITY, "Validation Failed".into()))
}

fn not_found() -> (StatusCode, String) {
    (StatusCode::NOT_FOUND, "Not Found".into())
}
