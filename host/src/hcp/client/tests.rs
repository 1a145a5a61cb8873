//! The client against single scripted exchanges on loopback.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::header::AUTHORIZATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::*;

type Seen = Arc<Mutex<Vec<(String, HeaderMap)>>>;

/// Answers the nth request with `reply(n)`.
async fn serve(reply: fn(usize) -> axum::response::Response) -> (Client, Seen) {
    let seen = Seen::default();
    let log = Arc::clone(&seen);
    let app = axum::Router::new().fallback(move |request: axum::extract::Request| {
        let mut log = log.lock().unwrap();
        log.push((request.uri().to_string(), request.headers().clone()));
        std::future::ready(reply(log.len()))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap())
        .parse()
        .unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    let http = crate::http::builder().no_proxy().gzip(true);
    let http = http.build().unwrap();
    let server = Server {
        address,
        http,
        timeout: Duration::from_secs(60),
        rate_cap: usize::MAX,
    };
    (Client::new(Arc::new(server), "token").unwrap(), seen)
}

fn page(id: &str, next: Option<u32>, total: usize) -> axum::response::Response {
    let pagination = json!({"next-page": next, "total-count": total});
    axum::Json(json!({"data": [{"id": id}], "meta": {"pagination": pagination}})).into_response()
}

async fn ids(client: &Client) -> Result<Vec<String>, Error> {
    let all = client
        .list::<Option<IgnoredAny>>(Request::get(&["things"]))
        .await?;
    Ok(all.into_iter().map(|thing| thing.id).collect())
}

#[tokio::test]
async fn a_reply_is_refused_past_the_limit_whether_or_not_it_is_gzipped() {
    let (client, seen) = serve(|n| {
        let spaces = vec![b' '; 65 << 20];
        match n {
            1 => spaces.into_response(),
            _ => ([("content-encoding", "gzip")], crate::state::gzip(&spaces)).into_response(),
        }
    })
    .await;
    for requests in 1..=2 {
        let error = ids(&client).await.unwrap_err().to_string();
        assert!(
            error.ends_with("larger than the limit of 64 MiB"),
            "{error}"
        );
        assert_eq!(seen.lock().unwrap().len(), requests);
    }
}

#[tokio::test]
async fn a_list_follows_every_page() {
    let (client, _) = serve(|n| {
        if n == 1 {
            page("a", Some(2), 2)
        } else {
            page("b", None, 2)
        }
    })
    .await;
    assert_eq!(ids(&client).await.unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn a_list_with_a_failed_shifted_or_endless_page_is_an_error() {
    let scripts: [fn(usize) -> _; 3] = [
        |n| {
            if n == 1 {
                page("a", Some(2), 2)
            } else {
                StatusCode::NOT_FOUND.into_response()
            }
        },
        |n| {
            if n == 1 {
                page("a", Some(2), 3)
            } else {
                page("c", None, 2)
            }
        },
        |n| page(&n.to_string(), Some(1), 2),
    ];
    for script in scripts {
        assert!(ids(&serve(script).await.0).await.is_err());
    }
}

#[tokio::test]
async fn a_read_is_repeated_after_a_server_error_and_a_create_is_not() {
    let (client, seen) = serve(|_| StatusCode::BAD_GATEWAY.into_response()).await;
    let error = client.send(Request::post(&["runs"])).await.unwrap_err();
    assert!(error.may_have_happened());
    assert_eq!(seen.lock().unwrap().len(), 1);
    client
        .send(Request::get(&["runs", "run-1"]))
        .await
        .unwrap_err();
    assert_eq!(seen.lock().unwrap().len(), 4);
}

#[tokio::test]
async fn a_throttled_request_waits_for_the_reset() {
    let (client, seen) = serve(|n| match n {
        1 => (
            StatusCode::TOO_MANY_REQUESTS,
            [("x-ratelimit-reset", "0.3")],
        )
            .into_response(),
        _ => StatusCode::NO_CONTENT.into_response(),
    })
    .await;
    let start = std::time::Instant::now();
    client.send(Request::post(&["runs"])).await.unwrap();
    assert!(start.elapsed() >= Duration::from_millis(300));
    assert_eq!(seen.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn a_create_that_queued_past_its_deadline_never_leaves() {
    let (client, seen) = serve(|_| StatusCode::CREATED.into_response()).await;
    client.general.pause(Duration::from_millis(400));
    let create = Request::post(&["runs"]).before(Timestamp::now() + Duration::from_millis(50));
    assert!(!client.send(create).await.unwrap_err().may_have_happened());
    client.send(Request::get(&["ping"])).await.unwrap();
    assert_eq!(seen.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn a_redirect_gets_no_token_and_its_address_stays_out_of_errors() {
    let (client, seen) = serve(|n| match n {
        1 => (
            StatusCode::TEMPORARY_REDIRECT,
            [("location", "/blob/canary")],
        )
            .into_response(),
        _ => (StatusCode::FORBIDDEN, "canary").into_response(),
    })
    .await;
    let error = client
        .follow("the plan", Request::get(&["plan"]))
        .await
        .err()
        .unwrap();
    assert_eq!(error.to_string(), "downloading the plan: HTTP 403");
    let seen = seen.lock().unwrap();
    assert!(seen[0].1.contains_key(AUTHORIZATION));
    assert_eq!(seen[1].0, "/blob/canary");
    assert!(!seen[1].1.contains_key(AUTHORIZATION));
}
