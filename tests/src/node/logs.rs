//! The kubelet's `/containerLogs` endpoint, which is what makes `kubectl logs` work.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::Machine;
use super::container::Sandbox;
use crate::process::{lock, tail};
use crate::tools::{run, tool};
use crate::wait::crypto;

pub(super) struct Server {
    port: u16,
    acceptor: Option<std::thread::JoinHandle<()>>,
}

impl Server {
    /// Serves until the node has stopped and this is dropped.
    pub fn start(machine: Arc<Machine>) -> Self {
        let tls = Arc::new(tls_config().expect("make a certificate for the node"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("listen on loopback");
        let port = listener.local_addr().expect("a bound port").port();
        let acceptor = std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                if machine.is_stopped() {
                    return;
                }
                let (machine, tls) = (machine.clone(), tls.clone());
                // An error means that the API server hung up.
                std::thread::spawn(move || drop(serve(&machine, tls, socket)));
            }
        });
        Self {
            port,
            acceptor: Some(acceptor),
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).is_ok() {
            let _ = self.acceptor.take().map(std::thread::JoinHandle::join);
        }
    }
}

fn serve(machine: &Machine, tls: Arc<ServerConfig>, socket: TcpStream) -> Result<()> {
    let mut stream = StreamOwned::new(ServerConnection::new(tls)?, socket);
    let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let target = head
        .first()
        .and_then(|line| line.split(' ').nth(1))
        .context("no request")?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query: BTreeMap<_, _> = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .collect();

    match find(machine, path).filter(|_| machine.is_reachable()) {
        Some(sandbox) => {
            stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n")?;
            send_log(&mut stream, &sandbox, &query)?;
        }
        None => stream.write_all(
            b"HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\nthe container is not available",
        )?,
    }
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}

fn find(machine: &Machine, path: &str) -> Option<Arc<Sandbox>> {
    let ["", "containerLogs", namespace, name, container] = path.split('/').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let pods = lock(&machine.pods);
    let pod = pods.iter().rfind(|pod| {
        pod.manifest().name() == name && pod.manifest().text("/metadata/namespace") == namespace
    })?;
    pod.container(container)
}

fn send_log(
    stream: &mut impl Write,
    sandbox: &Sandbox,
    query: &BTreeMap<&str, &str>,
) -> Result<()> {
    let mut sent = query
        .get("tailLines")
        .and_then(|count| count.parse().ok())
        .map_or(0, |count| {
            let log = sandbox.log();
            log.strip_suffix('\n')
                .unwrap_or(&log)
                .len()
                .saturating_sub(tail(&log, count).len())
        });
    loop {
        let goes_on = query.get("follow") == Some(&"true") && sandbox.is_alive();
        let log = sandbox.log();
        stream.write_all(log.as_bytes().get(sent..).unwrap_or_default())?;
        stream.flush()?;
        sent = log.len();
        if !goes_on {
            return Ok(());
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// The API server does not verify a kubelet's certificate unless it is told to.
fn tls_config() -> Result<ServerConfig> {
    let request = "req -x509 -nodes -subj /CN=node -keyout /dev/stdout \
        -newkey ec -pkeyopt ec_paramgen_curve:prime256v1";
    let pem = run(tool("openssl").args(request.split_whitespace())).success();
    let certificate = CertificateDer::from_pem_slice(pem.as_bytes())?;
    let key = PrivateKeyDer::from_pem_slice(pem.as_bytes())?;
    Ok(ServerConfig::builder_with_provider(crypto().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?)
}
