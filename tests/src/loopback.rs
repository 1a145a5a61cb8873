//! What the rig's HTTP servers share.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use axum::body::{Body, Bytes};
use axum::response::Response;
use tokio::task::JoinHandle;

use crate::wait::runtime;

/// A listener on this port of loopback, or on a free one for 0, and its URL. Needs a runtime.
pub fn listen(port: u16) -> io::Result<(tokio::net::TcpListener, String)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    listener.set_nonblocking(true)?;
    let address = format!("http://{}", listener.local_addr()?);
    Ok((tokio::net::TcpListener::from_std(listener)?, address))
}

/// A server that ends when it is dropped.
pub struct Server {
    pub address: String,
    task: JoinHandle<()>,
}

impl Server {
    /// Serves on a free port.
    pub fn start(router: axum::Router) -> Self {
        Self::start_on(0, router)
    }

    pub fn start_on(port: u16, router: axum::Router) -> Self {
        let _inside = runtime().enter();
        let (listener, address) = listen(port).expect("listen on loopback");
        let task = tokio::spawn(async { drop(axum::serve(listener, router).await) });
        Self { address, task }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// A body that fails before the head has been flushed makes hyper close the connection unanswered.
pub fn hang_up() -> Response {
    let broken = futures::stream::iter([Err::<Bytes, _>(io::Error::from(
        io::ErrorKind::ConnectionReset,
    ))]);
    Response::new(Body::from_stream(broken))
}
