//! What `Pulumi.yaml` says, and which backend that leads to.

use std::path::Path;

use reqwest::Url;
use serde_json::Value;

use crate::files::yaml;
use crate::runner::engine::{Backend, Console, Error, Location, Setup};
use crate::runner::folder;

const FILES: [&str; 3] = ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"];
const CLOUD: &str = "https://api.pulumi.com";

pub struct Project {
    pub name: String,
    pub has_dependencies: bool,
    /// A YAML project can lack one, and Pulumi would then delete everything.
    pub has_program: bool,
    /// The backend's URL. One of `file:` is absolute, and its folder exists.
    pub backend: String,
}

impl Project {
    pub fn read(setup: &Setup, console: &Console) -> Result<Self, Error> {
        let file = FILES
            .into_iter()
            .find(|name| setup.directory.join(name).is_file());
        let file = file.ok_or_else(|| {
            Error::misconfigured("the source has no Pulumi.yaml: check source.path")
        })?;
        let project: Value = yaml::one(file, folder::read(&setup.directory.join(file))?)
            .map_err(|error| Error::misconfigured(console.redact(&error.to_string())))?;
        let name = project["name"].as_str();
        let runtime = project["runtime"]
            .get("name")
            .unwrap_or(&project["runtime"]);

        let url = match &setup.backend {
            Backend::Pulumi(url) => Some(url.as_str()),
            // The order is Pulumi's own, which would also go to its cloud with no token.
            Backend::Source => (console.var("PULUMI_BACKEND_URL"))
                .or(project["backend"]["url"].as_str())
                .or(console.var("PULUMI_ACCESS_TOKEN").and(Some(CLOUD))),
            _ => None,
        };
        let url = url
            .map(str::trim)
            .filter(|url| !url.is_empty())
            .ok_or_else(|| {
                Error::misconfigured("nothing says where Pulumi's state is: set backend.url")
            })?;
        console.hide(Url::parse(url).iter().filter_map(Url::password));
        Ok(Self {
            name: name
                .ok_or_else(|| Error::misconfigured(format!("{file} has no name")))?
                .into(),
            has_dependencies: runtime != "yaml" || !project["packages"].is_null(),
            has_program: runtime != "yaml"
                || ["main", "resources", "outputs", "variables"]
                    .iter()
                    .any(|key| !project[key].is_null())
                || !project["runtime"]["options"].is_null()
                || ["Main.yaml", "Main.json"]
                    .iter()
                    .any(|name| setup.directory.join(name).is_file()),
            backend: lasting(url, setup)?,
        })
    }

    /// Where a stack is. In Pulumi Cloud, only the token says whose a stack with a bare name is.
    pub fn locate(&self, stack: &str) -> Option<Location> {
        let (owner, name) = (stack.split('/').next()?, stack.rsplit('/').next()?);
        if let Some(folder) = self.backend.strip_prefix("file://") {
            let folder = Path::new(folder.split('?').next()?);
            return Some(Location::File(folder.join(&self.name).join(name)));
        }
        let owner = if self.is_cloud() {
            stack.contains('/').then_some(owner)?
        } else {
            ""
        };
        let parts = ["pulumi", &self.backend, owner, &self.name, name];
        Some(Location::Remote(parts.map(str::to_owned).into()))
    }

    pub fn is_cloud(&self) -> bool {
        self.backend.starts_with("https://") || self.backend.starts_with("http://")
    }
}

fn lasting(url: &str, setup: &Setup) -> Result<String, Error> {
    let lost = || {
        Error::misconfigured(
            "the state would be lost with the Pod: use a bucket or Pulumi Cloud, \
             or a file:/// URL whose path is on a persistent volume",
        )
    };
    match url.split_once("://") {
        Some(("file", rest)) => {
            let path = rest.split('?').next().unwrap_or_default();
            // An escape could spell `..`.
            if !path.starts_with('/') || path.contains('%') || !setup.outlives(Path::new(path)) {
                return Err(lost());
            }
            folder::create(Path::new(path))?;
            Ok(url.into())
        }
        Some(("s3" | "gs" | "azblob" | "postgres" | "https" | "http", _)) => Ok(url.into()),
        _ => Err(lost()),
    }
}
