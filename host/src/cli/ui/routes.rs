//! Which request gets which page. Each page's content is at its own path under `/api`.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use maud::{Markup, html};

use super::app::App;
use super::guard::{self, Guard};
use super::html::{self, Params};
use super::{actions, fleet, graph, object, plan, policies, runs, state, workbench};
use crate::cli::terminal::with_warnings;

use crate::size::Size;

/// A ConfigMap holds a mebibyte, and a form's encoding can treble that.
const MAX_FORM: Size = Size::mib(4);

const STYLES: &str = concat!(
    include_str!("assets/theme.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/layout.css"),
);
const ASSETS: [(&str, &str, &str); 3] = [
    ("/app.js", "text/javascript", include_str!("assets/app.js")),
    ("/app.css", "text/css", STYLES),
    (
        "/icon.svg",
        "image/svg+xml",
        include_str!("assets/icon.svg"),
    ),
];

pub fn router(app: Arc<App>, guard: Guard) -> Router {
    let content = get(answer)
        .post(answer)
        .layer(from_fn_with_state(guard, check_token));
    let mut router = Router::new()
        .route("/api/", content.clone())
        .route("/api/{*page}", content);
    for (path, kind, text) in ASSETS {
        router = router.route(path, get(([(CONTENT_TYPE, kind)], text)));
    }
    (router.fallback(get(Html(include_str!("assets/index.html")))))
        .layer(DefaultBodyLimit::max(MAX_FORM.bytes()))
        .layer(from_fn(check_site))
        .with_state(app)
}

async fn check_site(request: Request, next: Next) -> Response {
    match Guard::check_site(request.method(), request.headers()) {
        Ok(()) => (guard::HEADERS, next.run(request).await).into_response(),
        Err(refusal) => (guard::HEADERS, refusal).into_response(),
    }
}

async fn check_token(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    match guard.check_token(request.headers()) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    }
}

/// Works on a thread of its own, because a large plan or a policy takes a while, and so that a write
/// is finished even if the browser goes away.
async fn answer(State(app): State<Arc<App>>, method: Method, uri: Uri, body: Bytes) -> Response {
    let runtime = tokio::runtime::Handle::current();
    let work = move || {
        let query = uri.query().unwrap_or_default().as_bytes();
        let params = Params::parse(if method == Method::POST { &body } else { query });
        let path = Vec::from_iter(uri.path().split('/').filter(|it| !it.is_empty()).skip(1));
        let (page, warnings) = runtime.block_on(with_warnings(page(&app, &method, &path, &params)));
        let (status, page) = match page {
            Ok(page) => (StatusCode::OK, page),
            Err(error) => (StatusCode::UNPROCESSABLE_ENTITY, html::failure(&error)),
        };
        let page = html! {
            div.warnings { @for warning in warnings { p.note.warn role="status" { (warning) } } }
            (page)
        };
        (status, Html(page.into_string())).into_response()
    };
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response()
    })
}

async fn page(app: &App, method: &Method, path: &[&str], params: &Params) -> Result<Markup> {
    let is_post = method == Method::POST;
    let (namespace, kind, name, rest) = match (path, is_post) {
        ([], false) => return Ok(fleet::page(app, params)),
        (["whoami"], false) => return Ok(html! { (app.user.as_deref().unwrap_or_default()) }),
        (["dependencies"], false) => return Ok(graph::page(app, params)),
        (["policies"], false) => return policies::list(app).await,
        (["policies", namespace, name], false) => return policies::one(app, namespace, name).await,
        (["workbench"], false) => return workbench::page(app, params).await,
        (["workbench"], true) => return workbench::replay(app, params).await,
        (["objects", namespace, kind, name, rest @ ..], _) => (namespace, kind, name, rest),
        _ => bail!("there is no such page"),
    };
    let (session, it) = app.find(namespace, kind, name).await?;
    let content = match (rest, is_post) {
        ([], false) => object::story(&session, &it).await,
        (["plan"], false) => plan::page(&session, &it, params).await,
        (["runs"], false) => runs::list(&session, &it).await,
        (["logs"], false) => runs::log(&session, &it, params).await,
        (["state"], false) => state::history(&session, &it).await,
        (["values"], false) => return plan::values(&session, &it, params).await,
        (["restore"], false) => return state::ask(&session, &it, params).await,
        (["restore"], true) => return state::restore(&session, &it, params).await,
        (["run"], false) => return Ok(actions::ask_to_run(&it)),
        (["run"], true) => return actions::run(&session, &it, params).await,
        (["act"], false) => return actions::ask(&session, &it, params).await,
        (["act"], true) => return actions::act(&session, &it, params).await,
        _ => bail!("there is no such page"),
    };
    let content = content.unwrap_or_else(|error| html::failure(&error));
    Ok(object::frame(
        &it,
        rest.first().unwrap_or(&""),
        params,
        &content,
    ))
}
