//! Configuration versions that a client uploads.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Caller, Configuration, Event, NewRun, World};

/// A configuration version that was created through the API.
#[derive(Clone, Debug)]
pub struct Upload {
    /// The `cv-` id.
    pub id: String,
    /// The workspace's id.
    pub workspace: String,
    /// The text of each file, by its path. `None` until the archive has arrived.
    pub files: Option<BTreeMap<String, String>>,
    pub(in crate::hcp) queues_run: bool,
    /// `None` while its status is `pending`.
    pub(in crate::hcp) configuration: Option<Arc<Configuration>>,
}

impl World {
    /// Takes the files now, and makes them the workspace's configuration a little later.
    pub fn receive(&mut self, id: &str, files: BTreeMap<String, String>) -> Option<()> {
        let upload = self
            .uploads
            .iter_mut()
            .find(|it| it.id == id && it.files.is_none())?;
        upload.files = Some(files);
        self.schedule(self.options.timing.queue, Event::Unpack(id.into()));
        Some(())
    }

    pub fn find_upload(&self, id: &str) -> Option<&Upload> {
        self.uploads.iter().find(|it| it.id == id)
    }

    pub(super) fn unpack(&mut self, id: &str) -> Option<()> {
        let upload = self.uploads.iter_mut().find(|it| it.id == id)?;
        let workspace = self.workspaces.get_mut(&upload.workspace)?;
        let folder = workspace.settings["working-directory"]
            .as_str()
            .unwrap_or_default();
        let is_root =
            |path: &str| path.rsplit_once('/').map_or("", |it| it.0) == folder.trim_matches('/');
        let files = upload
            .files
            .iter()
            .flatten()
            .filter(|(path, _)| is_root(path));
        let configuration = Arc::new(interpret(&String::from_iter(files.map(|it| it.1.as_str()))));
        upload.configuration = Some(configuration.clone());
        workspace.configuration = Some((id.into(), configuration));
        if upload.queues_run {
            let workspace = upload.workspace.clone();
            self.create_run(&workspace, NewRun::apply(), &Caller::person());
        }
        Some(())
    }
}

/// Stands in for Terraform: each module has three resources, and each output is its own name
/// followed by the module's version.
fn interpret(code: &str) -> Configuration {
    let (mut configuration, mut output, mut version) = (Configuration::default(), "", "latest");
    for line in code.lines() {
        let words = Vec::from_iter(line.split_whitespace().map(|it| it.trim_matches('"')));
        match words[..] {
            ["module", label, "{"] => {
                let addresses = (0..3).map(|n| format!("module.{label}.terraform_data.r{n}"));
                configuration.addresses.extend(addresses);
            }
            ["version", "=", given] => version = given,
            ["output", name, "{"] => {
                output = name;
                configuration = configuration.output(name, format!("{name}-{version}"));
            }
            ["sensitive", "=", "true"] => {
                configuration =
                    configuration.sensitive_output(output, format!("{output}-{version}"));
            }
            _ => {}
        }
    }
    configuration
}
