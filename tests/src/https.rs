//! A stand-in's HTTPS server on loopback, for the engines and the API server, which insist on TLS.

use std::path::PathBuf;

use axum::Router;

use crate::loopback::Server;
use crate::process::Scope;
use crate::tools::{run, tool};

/// A running server. It stops listening when dropped.
pub struct Https {
    /// Its address and port, as a source address or a `cloud` block names a host.
    pub host: String,
    /// Its port alone.
    pub port: u16,
    /// The file of its certificate, for `SSL_CERT_FILE`.
    pub certificate: PathBuf,
    _server: Server,
    _scope: Scope,
}

impl Https {
    /// Serves the routes that `routes` makes for the server's URL.
    pub fn start(routes: impl FnOnce(&str) -> Router) -> Self {
        let scope = Scope::new();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes \
            -subj /CN=stand-in -addext subjectAltName=IP:127.0.0.1,DNS:localhost \
            -addext basicConstraints=CA:FALSE -keyout key.pem -out certificate.pem";
        let mut openssl = tool("openssl");
        run(openssl.args(request.split(' ')).current_dir(scope.dir())).success();
        let read = |name| std::fs::read(scope.dir().join(name)).expect("read what openssl wrote");

        let (chain, key) = (read("certificate.pem"), read("key.pem"));
        let server = Server::start_with(0, Some((chain.as_slice(), key.as_slice())), routes);
        Self {
            host: server.address.trim_start_matches("https://").to_owned(),
            port: server.port,
            certificate: scope.dir().join("certificate.pem"),
            _server: server,
            _scope: scope,
        }
    }
}
