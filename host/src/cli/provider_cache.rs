//! `runwarden provider-cache`: the server that keeps providers' packages for Jobs.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;

use crate::operator::{http, logging, stop_signal};
use crate::provider_cache::{registry, server};
use crate::size::Size;

#[derive(clap::Args)]
pub struct Args {
    /// A registry whose packages are kept, such as registry.opentofu.org. Repeat it for more
    #[arg(long = "registry", value_name = "HOST", required = true, value_parser = registry::host)]
    registries: Vec<String>,

    /// Where to keep the packages
    #[arg(long)]
    folder: PathBuf,

    /// How much the packages may take together
    #[arg(long, value_name = "SIZE", default_value = "4Gi")]
    max_size: Size,

    /// Where to listen
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080", value_parser = crate::http::address)]
    http_addr: SocketAddr,

    #[command(flatten)]
    logging: logging::Options,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let _traces = logging::init(&self.logging)?;
        let stop = stop_signal()?;
        let routes = server::routes(self.registries, &self.folder, self.max_size)?;
        let listener = http::bind(self.http_addr).await?;
        // A Job whose download is cut short goes to the registry, so nothing needs to be finished.
        tokio::select! {
            served = axum::serve(listener, routes) => Ok(served?),
            () = stop => Ok(()),
        }
    }
}
