//! The operator's flags for Stacks.

use std::num::{NonZeroU16, NonZeroUsize};

use runwarden_sdk::time::Duration;

use super::defaults::Defaults;
use crate::api::stack::{Engine, StackSpec};
use crate::size::Size;
use crate::state::{MAX_PACKED, Retention};

/// How Jobs are created, and how many run at once.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Stacks")]
#[group(id = "jobs")]
pub struct Options {
    /// The operator's own image. Each Job copies /runwarden from it and runs that
    #[arg(long, value_name = "IMAGE", default_value = concat!("runwarden:", env!("CARGO_PKG_VERSION")))]
    pub runner_image: String,

    /// The image of Stacks that run OpenTofu. A Stack's `version` replaces its tag
    #[arg(
        long,
        value_name = "IMAGE",
        default_value = "ghcr.io/opentofu/opentofu:1.11.5"
    )]
    pub opentofu_image: String,

    /// The image of Stacks that run Terraform
    #[arg(
        long,
        value_name = "IMAGE",
        default_value = "hashicorp/terraform:1.15.5"
    )]
    pub terraform_image: String,

    /// The image of Stacks that run Pulumi
    #[arg(long, value_name = "IMAGE", default_value = "pulumi/pulumi:3.260.0")]
    pub pulumi_image: String,

    /// The user and group that Jobs run as; 0 leaves the choice to a platform that assigns them [default: on OpenShift the namespace's own, elsewhere 65534]
    #[arg(long, value_name = "ID")]
    pub runner_user: Option<u32>,

    /// How many Jobs may run at once, across all Stacks
    #[arg(long, value_name = "COUNT", default_value = "20")]
    pub max_jobs: NonZeroUsize,

    /// How long a Job's Pod may take to start before its Run fails
    #[arg(long, value_name = "DURATION", default_value = "10m")]
    pub job_start_timeout: Duration,

    /// How long a plan's Pod waits for the operator, so that it can apply a plan that is approved at once. With 0s, every apply gets a Job of its own
    #[arg(long, value_name = "DURATION", default_value = "20s")]
    pub plan_pod_wait: Duration,

    /// How long a preview may take. The Stack's own runs wait for it meanwhile
    #[arg(long, value_name = "DURATION", default_value = "30m")]
    pub preview_timeout: Duration,

    /// How many finished Runs to keep for a Stack that sets no historyLimit
    #[arg(long, value_name = "COUNT", default_value = "10")]
    pub run_history: NonZeroU16,

    /// How many versions of each state the state store keeps. It always keeps the newest two
    #[arg(long, value_name = "COUNT", default_value = "10")]
    pub state_history: usize,

    /// How much those versions may take together, gzipped
    #[arg(long, value_name = "SIZE", default_value = "64Mi")]
    pub state_history_size: Size,

    /// The largest state that an apply may save in the state store, gzipped
    #[arg(long, value_name = "SIZE", default_value = "48Mi", value_parser = state_size)]
    pub max_state_size: Size,

    /// Where Jobs reach `runwarden provider-cache`, such as http://provider-cache.runwarden-system.svc:8080
    #[arg(long, value_name = "URL", value_parser = http_url)]
    pub provider_cache: Option<reqwest::Url>,

    /// Poll git only from Jobs, so that the operator never calls a server that a Stack names
    #[arg(long)]
    pub poll_git_in_jobs: bool,

    /// The namespaces whose Flux sources a Stack of any namespace may use, and so read
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    pub flux_namespaces: Vec<String>,

    /// The service account for destroys in a namespace that is being deleted. They run in its state namespace, where an administrator must create this account
    #[arg(long, value_name = "NAME", default_value = "runwarden-teardown")]
    pub teardown_service_account: String,

    /// Create the teardown service account wherever it is needed
    #[arg(long)]
    pub teardown_everywhere: bool,

    #[command(flatten)]
    pub defaults: Defaults,
}

impl Options {
    /// How much of each state's history is kept.
    pub(super) fn retention(&self) -> Retention {
        Retention {
            versions: self.state_history,
            size: self.state_history_size,
        }
    }

    /// The image that a Stack's engine runs in.
    pub(super) fn image(&self, spec: &StackSpec) -> String {
        let default = match spec.engine {
            Engine::OpenTofu => &self.opentofu_image,
            Engine::Terraform => &self.terraform_image,
            Engine::Pulumi => &self.pulumi_image,
        };
        match (&spec.image, &spec.version) {
            (Some(image), _) => image.clone(),
            (None, Some(version)) => format!("{}:{version}", repository(default)),
            (None, None) => default.clone(),
        }
    }
}

fn http_url(text: &str) -> Result<reqwest::Url, &'static str> {
    let url = reqwest::Url::parse(text).ok();
    (url.filter(|url| matches!(url.scheme(), "http" | "https")))
        .ok_or("expected a URL that begins with http:// or https://")
}

fn state_size(text: &str) -> Result<Size, String> {
    let size = Some(text.parse::<Size>()?).filter(|size| *size <= MAX_PACKED);
    size.ok_or(format!("the state store holds at most {MAX_PACKED}"))
}

/// An image's name without its tag or digest.
fn repository(image: &str) -> &str {
    let image = image.split('@').next().unwrap_or(image);
    match image.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => repository,
        _ => image,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_replaces_the_tag_and_digest_but_not_a_port() {
        for image in [
            "r:5000/tofu",
            "r:5000/tofu:1.9",
            "r:5000/tofu:1.9@sha256:ab",
        ] {
            assert_eq!(repository(image), "r:5000/tofu");
        }
    }
}
