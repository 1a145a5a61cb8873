//! A listener for the servers that other people can reach. By itself, `axum::serve` keeps any number
//! of connections open for any time.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};

/// The operator has two servers, and a process may be limited to 1,024 open files.
const MAX_CONNECTIONS: usize = 256;
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(30);

/// Closes a connection that sends nothing, and the oldest one when there are too many. Refusing the
/// newest would let idle clients make the probes fail.
pub struct Listener {
    socket: TcpListener,
    limit: usize,
    /// Oldest first. Dropping one closes its connection.
    open: VecDeque<oneshot::Sender<()>>,
}

/// A connection that a [`Listener`] accepted.
pub struct Connection {
    socket: TcpStream,
    evicted: oneshot::Receiver<()>,
    /// `None` once the client has sent something.
    deadline: Option<Pin<Box<Sleep>>>,
}

impl From<TcpListener> for Listener {
    fn from(socket: TcpListener) -> Self {
        Self {
            socket,
            limit: MAX_CONNECTIONS,
            open: VecDeque::new(),
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = Connection;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Connection, SocketAddr) {
        let (socket, address) = axum::serve::Listener::accept(&mut self.socket).await;
        self.open.retain(|it| !it.is_canceled());
        if self.open.len() >= self.limit {
            self.open.pop_front();
        }
        let (place, evicted) = oneshot::channel();
        self.open.push_back(place);
        let connection = Connection {
            socket,
            evicted,
            deadline: Some(Box::pin(sleep(FIRST_BYTE_TIMEOUT))),
        };
        (connection, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

impl Connection {
    /// Waits for the client, unless the connection is due to be closed.
    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        let is_late = (self.deadline.as_mut()).is_some_and(|it| it.poll_unpin(context).is_ready());
        match is_late || self.evicted.poll_unpin(context).is_ready() {
            true => Poll::Ready(Err(io::ErrorKind::TimedOut.into())),
            false => Poll::Pending,
        }
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        match Pin::new(&mut self.socket).poll_read(context, buffer) {
            Poll::Pending => self.wait(context),
            read => {
                self.deadline = None;
                read
            }
        }
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.socket).poll_write(context, bytes) {
            Poll::Pending => self.wait(context),
            written => written,
        }
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use axum::serve::Listener as _;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::time::timeout;

    use super::*;

    async fn listener() -> Listener {
        TcpListener::bind("127.0.0.1:0").await.unwrap().into()
    }

    /// The client's end, and the server's.
    async fn connect(listener: &mut Listener) -> (TcpStream, Connection) {
        let client = TcpStream::connect(listener.local_addr().unwrap()).await;
        (client.unwrap(), listener.accept().await.0)
    }

    fn is_closed(connection: &mut Connection) -> bool {
        connection.read_u8().now_or_never().is_some()
    }

    #[tokio::test]
    async fn only_a_client_that_sends_nothing_times_out() {
        let mut listener = listener().await;
        let (_client, mut silent) = connect(&mut listener).await;
        let (mut client, mut used) = connect(&mut listener).await;
        client.write_all(b"G").await.unwrap();
        used.read_u8().await.unwrap();
        assert!(!is_closed(&mut silent));

        tokio::time::pause();
        let read = timeout(FIRST_BYTE_TIMEOUT * 2, silent.read_u8()).await;

        assert_eq!(read.unwrap().unwrap_err().kind(), io::ErrorKind::TimedOut);
        let read = timeout(FIRST_BYTE_TIMEOUT * 2, used.read_u8()).await;
        assert!(read.is_err());
    }

    #[tokio::test]
    async fn past_the_limit_the_oldest_open_connection_gives_way() {
        let mut listener = listener().await;
        listener.limit = 2;
        let (_client, mut first) = connect(&mut listener).await;
        drop(connect(&mut listener).await);
        let (_client, mut second) = connect(&mut listener).await;
        assert!(!is_closed(&mut first));

        let (_client, mut third) = connect(&mut listener).await;

        let closed = [&mut first, &mut second, &mut third].map(is_closed);
        assert_eq!(closed, [true, false, false]);
    }
}
