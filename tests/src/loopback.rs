//! HTTP on loopback: what the rig's servers and clients share.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::response::Response;
use axum::serve::ListenerExt;
use tokio::task::JoinHandle;

use crate::runtime::runtime;
use crate::tls::{TlsListener, crypto};

/// A listener on this port of loopback, or on a free one for 0, and its URL. Needs a runtime.
pub fn listen(port: u16) -> io::Result<(tokio::net::TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    let address = format!("http://{}", listener.local_addr()?);
    Ok((tokio::net::TcpListener::from_std(listener)?, address))
}

/// A server that stops listening when it is dropped.
pub struct Server {
    /// Its URL, without a path.
    pub address: String,
    pub port: u16,
    task: JoinHandle<()>,
}

/// A chain of certificates and its key, both as PEM.
pub type Identity<'a> = (&'a [u8], &'a [u8]);

impl Server {
    /// Serves HTTP on a free port.
    pub fn start(router: Router) -> Self {
        Self::start_with(0, None, |_| router)
    }

    /// Serves the routes that `routes` makes for the server's URL, over TLS if it has an identity.
    /// Port 0 is any free one.
    pub fn start_with(
        port: u16,
        identity: Option<Identity<'_>>,
        routes: impl FnOnce(&str) -> Router,
    ) -> Self {
        let _inside = runtime().enter();
        let (listener, mut address) = listen(port).expect("listen on loopback");
        let port = listener.local_addr().expect("a bound port").port();
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let task = match identity {
            Some((chain, key)) => {
                address = address.replace("http:", "https:");
                let listener = TlsListener::new(listener, chain, key).expect("use a certificate");
                let router = routes(&address);
                tokio::spawn(async { drop(axum::serve(listener, router).await) })
            }
            None => {
                let router = routes(&address);
                tokio::spawn(async { drop(axum::serve(listener, router).await) })
            }
        };
        Self {
            address,
            port,
            task,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A client for plain HTTP on loopback.
pub fn http_client() -> reqwest::Client {
    let _ = crypto().install_default();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    builder.build().expect("make an HTTP client")
}

/// A body that fails before the head has been flushed makes hyper close the connection unanswered.
pub fn hang_up() -> Response {
    let broken = futures::stream::iter([Err::<Bytes, _>(io::Error::from(
        io::ErrorKind::ConnectionReset,
    ))]);
    Response::new(Body::from_stream(broken))
}
