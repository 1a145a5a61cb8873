//! The flags and environment variables that choose the server and the objects to serve.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::builder::{BoolishValueParser, TypedValueParser};
use kube::api::ObjectMeta;
use reqwest::{Certificate, Url};

use super::client::Server;
use crate::api::hcp::{PAUSED, TAKE_OVER};
use crate::files;

/// How to reach HCP Terraform or Terraform Enterprise. `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`
/// apply too.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "hcp-endpoint")]
pub struct Endpoint {
    /// URL of HCP Terraform or Terraform Enterprise [default: https://app.terraform.io]
    #[arg(long, env = "TFE_ADDRESS", value_name = "URL")]
    pub tfe_address: Option<String>,

    /// Host name to reach over HTTPS when no address is given
    #[arg(long, env = "TFE_HOSTNAME", value_name = "HOST")]
    pub tfe_hostname: Option<String>,

    /// PEM file of certificate authorities to trust in addition to the system's
    #[arg(long, env = "TFE_CA_FILE", value_name = "FILE")]
    pub tfe_ca_file: Option<PathBuf>,

    /// Accept any certificate. Anyone on the network path can then read the tokens
    #[arg(long, env = "TFC_TLS_SKIP_VERIFY", value_parser = switch)]
    pub tfe_skip_tls_verify: bool,

    /// How long one request may take
    #[arg(long, default_value = "30s", value_name = "DURATION", value_parser = period)]
    pub tfe_request_timeout: Duration,

    /// Requests per second for each token. Lower it to leave room for the token's other users [default: the server's limit]
    #[arg(long, value_name = "COUNT")]
    pub tfe_rate_limit: Option<NonZeroUsize>,
}

/// The server, and which of its objects to serve.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "hcp")]
pub struct Options {
    /// How to reach the server.
    #[command(flatten)]
    pub endpoint: Endpoint,
    /// How often to look for changed workspaces and runs. An organization that would take over a third of the rate limit is polled less often
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = period)]
    pub poll_interval: Duration,

    /// Serve only the objects that are paused for HashiCorp's operator and annotated runwarden.io/take-over
    #[arg(long)]
    pub beside_hcp_operator: bool,
}

impl Options {
    /// Whether this operator serves an object of one of HashiCorp's kinds.
    ///
    /// A paused object is served only if it is also annotated `take-over`. Any other object is
    /// served unless HashiCorp's operator runs beside this one.
    pub fn serves(&self, object: &ObjectMeta) -> bool {
        let annotation = |key| object.annotations.as_ref()?.get(key);
        let is_set = |key| annotation(key).is_some_and(|value| value == "true");
        if is_set(PAUSED) {
            is_set(TAKE_OVER)
        } else {
            !self.beside_hcp_operator
        }
    }
}

impl Endpoint {
    /// Whether a flag or a variable names the server.
    pub fn is_named(&self) -> bool {
        let mut names = self.tfe_address.iter().chain(&self.tfe_hostname);
        names.any(|name| !name.trim().is_empty())
    }

    /// Checks the options and prepares the connection pool.
    pub fn server(&self) -> anyhow::Result<Server> {
        let address = address(self.tfe_address.as_deref(), self.tfe_hostname.as_deref())?;
        let mut http = crate::http::builder()
            .gzip(true)
            .connect_timeout(self.tfe_request_timeout / 3)
            .tls_certs_merge(self.authorities()?);
        if self.tfe_skip_tls_verify {
            tracing::warn!(%address, "not verifying the server's certificate");
            http = http.tls_danger_accept_invalid_certs(true);
        }
        Ok(Server {
            address,
            http: http
                .build()
                .context("cannot set up TLS for HCP Terraform")?,
            timeout: self.tfe_request_timeout,
            rate_cap: self.tfe_rate_limit.map_or(usize::MAX, NonZeroUsize::get),
        })
    }

    fn authorities(&self) -> anyhow::Result<Vec<Certificate>> {
        let Some(path) = &self.tfe_ca_file else {
            return Ok(Vec::new());
        };
        let context = || format!("cannot use {} as --tfe-ca-file", path.display());
        let pem = files::read(path, files::MAX_PEM).with_context(context)?;
        let pem = files::text(&pem).unwrap_or_else(|lossy| lossy);
        let found = Certificate::from_pem_bundle(pem.as_bytes()).with_context(context)?;
        ensure!(
            !found.is_empty(),
            "{}: it holds no PEM certificate",
            context()
        );
        Ok(found)
    }
}

fn address(url: Option<&str>, hostname: Option<&str>) -> anyhow::Result<Url> {
    let [url, hostname] =
        [url, hostname].map(|text| text.map(str::trim).filter(|text| !text.is_empty()));
    let (source, text) = match (url, hostname) {
        (Some(url), _) => ("TFE_ADDRESS", url.to_owned()),
        (None, host) => (
            "TFE_HOSTNAME",
            format!("https://{}", host.unwrap_or(Server::DEFAULT_HOST)),
        ),
    };
    let parsed = Url::parse(&text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    let Some(mut url) = parsed.filter(|_| text.matches("://").count() == 1) else {
        bail!(
            "{source} is not valid: set TFE_ADDRESS=https://tfe.example.com or TFE_HOSTNAME=tfe.example.com"
        );
    };
    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "{source} must not hold credentials: each object names the Secret with its token"
    );
    // Other clients replace any path with /api/v2, so people do give addresses that have one.
    url.set_path("");
    url.set_query(None);
    url.set_fragment(None);
    Ok(url)
}

/// Parses the value of a flag such as `--poll-interval` or `--workspace-sync-period`.
pub fn period(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|d| Duration::try_from(d).ok());
    duration
        .filter(|duration| {
            (Duration::from_millis(1)..=Duration::from_secs(365 * 86_400)).contains(duration)
        })
        .ok_or_else(|| {
            "expected a duration from 1ms to 8760h, such as 500ms, 10s or 1h30m".to_owned()
        })
}

/// Parses a boolean. Empty means false, because charts render an unset value as an empty variable.
fn switch(text: &str) -> Result<bool, String> {
    let parsed =
        BoolishValueParser::new().parse_ref(&clap::Command::default(), None, text.as_ref());
    parsed.or_else(|_| {
        if text.is_empty() {
            Ok(false)
        } else {
            Err("expected true or false".to_owned())
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_wins_over_the_host_name_and_empty_means_unset() {
        for (url, hostname, expected) in [
            (None, None, "https://app.terraform.io/"),
            (Some(""), Some("tfe.example"), "https://tfe.example/"),
            (
                Some("http://127.0.0.1:8080/api/v2/"),
                Some("tfe.example"),
                "http://127.0.0.1:8080/",
            ),
        ] {
            assert_eq!(address(url, hostname).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn a_bad_address_is_refused_without_being_repeated() {
        for url in [
            "tfe.example",
            "ftp://tfe.example",
            "https://me:canary@tfe.example",
        ] {
            let error = address(Some(url), None).unwrap_err().to_string();
            assert!(
                error.starts_with("TFE_ADDRESS") && !error.contains("canary"),
                "{error}"
            );
        }
        assert!(address(None, Some("https://tfe.example")).is_err());
    }

    #[test]
    fn periods_may_be_under_a_second_but_not_zero() {
        assert_eq!(period("150ms"), Ok(Duration::from_millis(150)));
        assert_eq!(period("5m0s"), Ok(Duration::from_secs(300)));
        assert!(period("0s").is_err() && period("-1s").is_err() && period("10").is_err());
    }
}
