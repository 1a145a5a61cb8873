//! A small website as real infrastructure code, for the demo and for its test.

use crate::git::{GitServer, Submodule};
use crate::tools::repo_path;

const FOLDER: &str = "tests/fixtures/website";

/// A repository with a local module and a submodule, and the Stacks `site` and `monitor` that run it.
pub struct Website {
    /// The Stacks, as YAML.
    pub manifests: String,
    _git: GitServer,
}

impl Website {
    /// Commits the code and serves it.
    pub fn serve() -> Self {
        let (git, folder) = (GitServer::start(), repo_path(FOLDER));
        let pages = Submodule {
            path: "site/pages",
            url: "../pages",
            commit: &git
                .repository("pages")
                .commit_folder("main", folder.join("pages"), &[]),
        };
        git.commit_folder("main", folder.join("infra"), &[pages]);
        let manifests =
            std::fs::read_to_string(folder.join("stacks.yaml")).expect("read a fixture");
        Self {
            manifests: manifests.replace("REPOSITORY", &git.url()),
            _git: git,
        }
    }
}
