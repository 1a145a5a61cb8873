//! HTTP clients, the TLS provider that they use, and what servers listen on.

mod listener;

use std::net::SocketAddr;
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, Url, redirect, retry};

pub use self::listener::Listener;
use crate::size::Size;

/// No server is left alone for longer, whatever it asks.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// A builder for a client that follows no redirects and never retries a request.
pub fn builder() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder()
        .user_agent(concat!("runwarden/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .no_gzip()
        // Shorter than load balancers' idle timeouts, so that a create is never sent on a dead
        // connection.
        .pool_idle_timeout(Duration::from_secs(30))
}

/// Why a request got no answer. Its URL is left out, because that may be a secret.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url())
        .root_cause()
        .to_string()
}

/// The seconds in a `Retry-After` header.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    Some(Duration::from_secs(seconds.trim().parse().ok()?).min(LONGEST_PAUSE))
}

/// The whole body, or `None` as soon as it is known to be longer than `limit`.
pub async fn body(mut response: Response, limit: Size) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length() > Some(limit.bytes() as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit.bytes() {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// The URL with these segments added to its path. None can add another, or lead out of that path.
pub fn join<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    // The library skips `..`, but only then drops tabs and line breaks.
    let segments = segments.into_iter();
    let segments = segments.map(|it| it.replace(['\t', '\n', '\r'], ""));
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Reads an address to listen on. Go programs spell every interface as `:8081`, and people copy that.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let full = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    full.parse()
        .map_err(|_| "expected an address such as 127.0.0.1:8081 or :8081".to_owned())
}

/// Installs ring, which the Kubernetes client also uses, as the TLS provider. Call this before
/// building an HTTP client.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, and the alternative is a second TLS library"
)]
pub fn install_tls_provider() {
    // An error only says that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

#[cfg(test)]
mod fuzz {
    use crate::fuzz::fuzz_text;

    #[test]
    fn an_address_is_on_every_interface_only_if_it_says_so() {
        fuzz_text(
            &[":8081", "localhost:80", "[::1]:0", "10.0.0.1:1"],
            |text| {
                let address = super::address(text).ok()?;
                assert_eq!(super::address(&address.to_string()), Ok(address));
                assert!(!address.ip().is_unspecified() || text.starts_with([':', '0', '[']));
                Some(())
            },
        );
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Reads at most 1 KiB of a reply that is `head`, followed by `repeated` for as long as it is read.
    async fn read(head: &'static str, repeated: &'static str) -> Option<Vec<u8>> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            let (mut socket, _) = listener.accept().await.unwrap();
            assert_ne!(socket.read(&mut [0; 4096]).await.unwrap(), 0);
            let head = format!("HTTP/1.1 200 OK\r\n{head}");
            socket.write_all(head.as_bytes()).await.unwrap();
            while !repeated.is_empty() && socket.write_all(repeated.as_bytes()).await.is_ok() {}
        });
        let reply = builder().no_proxy().build().unwrap().get(url).send().await;
        body(reply.unwrap(), Size::kib(1)).await.unwrap()
    }

    #[tokio::test]
    async fn a_body_is_read_up_to_the_limit() {
        let body = read("content-length: 1024\r\n\r\n", "abcd").await;
        assert_eq!(body.unwrap(), b"abcd".repeat(256));
    }

    #[tokio::test]
    async fn a_body_that_is_announced_as_too_long_is_not_read() {
        assert_eq!(read("content-length: 1025\r\n\r\n", "").await, None);
    }

    #[tokio::test]
    async fn an_endless_body_is_refused() {
        let body = read("transfer-encoding: chunked\r\n\r\n", "4\r\nabcd\r\n").await;
        assert_eq!(body, None);
    }
}
