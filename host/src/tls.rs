//! The one TLS provider of the process.

/// Makes ring, which the Kubernetes client uses, the provider. Call it before building an HTTP client.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, and the alternative is a second TLS library"
)]
pub fn install_provider() {
    // An error only says that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
