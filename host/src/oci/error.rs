//! Why an artifact cannot be pulled, pushed or trusted.

use crate::size::Size;

/// Why an artifact cannot be used. The messages reach status and Events, so they hold no text from
/// a registry's reply or a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There was no reply, for this reason.
    #[error("the registry cannot be reached: {0}")]
    Unreachable(&'static str),
    /// The registry wants credentials, and there are none.
    #[error(
        "the registry demands credentials; name a `pullSecret` in policy.yaml or, for a command, \
         run `docker login`"
    )]
    Anonymous,
    /// The registry refused the credentials.
    #[error("the registry refuses the credentials, or they give no access to this repository")]
    Denied,
    /// The credentials cannot be read, for this reason.
    #[error("{0}")]
    Credentials(String),
    /// The registry answered 404.
    #[error("the registry does not have it; check the reference, or push it again")]
    NotFound,
    /// The registry answered with another unexpected status.
    #[error("the registry answered with HTTP status {0}")]
    Status(u16),
    /// The registry broke the protocol, in this way.
    #[error("the registry {0}")]
    Protocol(&'static str),
    /// The registry pointed to a plain HTTP address on this host.
    #[error("the registry refers to {0} over plain HTTP, which is not allowed for that host")]
    PlainHttp(String),
    /// This part does not match its digest.
    #[error("it has been altered: {0} does not match its digest")]
    Altered(&'static str),
    /// This part exceeds this limit.
    #[error("{0} is larger than the limit of {1}")]
    TooLarge(&'static str, Size),
    /// The manifest describes something else, for this reason.
    #[error("it is not a policy: {0}; push one with `runwarden policy push`")]
    NotAPolicy(&'static str),
    /// The administrator allows only these registries.
    #[error("the operator pulls only from {0} (--policy-registry); push it there")]
    NotAllowed(String),
    /// A signature is demanded, and there is none.
    #[error(
        "it is not signed; sign it with `cosign sign --key` and a key that the platform trusts"
    )]
    Unsigned,
    /// A signature is demanded, and none of those that exist is acceptable.
    #[error(
        "it has no signature of this digest by a key that the platform trusts (--policy-key); \
         sign it with one"
    )]
    Untrusted,
}

impl Error {
    /// Whether the error follows from the digest and the operator's flags, so that no retry can help.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::NotAPolicy(_) | Self::NotAllowed(_))
    }

    /// Whether the registry failed to answer, so that nothing is known about what was asked for.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self, Self::Unreachable(_) | Self::Status(408 | 429 | 500..))
    }
}

impl From<reqwest::Error> for Error {
    /// The error's own text can hold a signed URL, or the names in an internal host's certificate.
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
        let text = String::from_iter(causes.map(|cause| cause.to_string().to_lowercase()));
        Self::Unreachable(match text {
            _ if error.is_timeout() => "it did not answer in time",
            _ if text.contains("certificate") => "its TLS certificate is not trusted",
            _ if text.contains("corrupt message") => {
                "it does not speak TLS, and plain HTTP is not allowed for it"
            }
            _ if text.contains("dns error") => "its name does not resolve",
            _ => "the connection failed",
        })
    }
}
