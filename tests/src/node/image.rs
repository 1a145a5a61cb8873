//! What each known image holds, made of the host's programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::container::bind;
use super::env::Variables;
use crate::earlier;
use crate::tools::{
    PULUMI, aws_mirror, find, provider_mirror, pulumi_host, pulumi_packages, runwarden_bin,
};

/// Enough to load a dynamically linked program, and no shell.
const LIBRARIES: &[&str] = &[
    "/usr/lib",
    "/usr/lib64",
    "/lib",
    "/lib64",
    "/etc/ld.so.cache",
];

/// A small distribution: the host's `sh`, `git`, `ssh` and the usual commands.
const USERLAND: &[&str] = &[
    "/usr/bin",
    "/usr/libexec",
    "/usr/share",
    "/bin",
    "/etc/alternatives",
    "/etc/ssl",
];

/// Like the real images, these know no other users: `ssh` refuses to run as anyone else.
const ETC: &[(&str, &str)] = &[
    (
        "passwd",
        "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n",
    ),
    ("group", "root:x:0:\nnobody:x:65534:\n"),
    ("hosts", "127.0.0.1 localhost\n"),
];

/// Where an engine's image has its providers, and the configuration that names them.
const MIRROR: &str = "/usr/local/share/providers";
const CLI_CONFIG: &str = "/etc/mirror.tfrc";

/// What Pulumi's own image sets, for root, and the folder of a language's programs.
const PULUMI_ENV: &[(&str, &str)] = &[
    ("XDG_CONFIG_HOME", "/root/.config"),
    ("XDG_CACHE_HOME", "/root/.cache"),
    ("GOPATH", "/go"),
    ("PATH", "/opt/language/bin:/usr/local/bin:/usr/bin:/bin"),
];
/// Where `pulumi plugin install` puts the tests' provider while an image is built.
const PLUGIN: &str = "/root/.pulumi/plugins/resource-files-v1.0.0/pulumi-resource-files";

pub(super) struct Image {
    pub entrypoint: Option<&'static str>,
    pub user: u64,
    has_userland: bool,
    /// Host files, and where they appear.
    programs: Vec<(PathBuf, String)>,
    /// The host's folder of providers, if its engine installs any.
    mirror: Option<PathBuf>,
    /// The variables that it sets, beyond those of every image.
    variables: &'static [(&'static str, &'static str)],
}

impl Image {
    /// Looks an image up by the last part of its repository's name, whatever its registry and tag.
    pub fn pull(reference: &str) -> Result<Self> {
        let last = reference.rsplit('/').next().unwrap_or(reference);
        match last.split([':', '@']).next().unwrap_or(last) {
            "runwarden" => Ok(Self::of_operator(runwarden_bin().to_owned())),
            earlier::IMAGE => earlier::binary().map(Self::of_operator),
            "opentofu" => Self::with_providers("tofu"),
            "terraform" => Self::with_providers("terraform"),
            "opentofu-aws" => Ok(Self {
                mirror: Some(aws_mirror().map_err(anyhow::Error::msg)?),
                ..Self::with_programs(&["tofu"])?
            }),
            "pulumi-nodejs" => Self::with_language("nodejs", "node"),
            "pulumi-python" => Self::with_language("python", "python"),
            name if name.starts_with("pulumi") => Self::with_programs(&PULUMI),
            "alpine" | "busybox" => Self::with_programs(&[]),
            _ => bail!("failed to pull image {reference:?}: the node stand-in does not know it"),
        }
    }

    /// The variables that the image and the container runtime set.
    pub fn env(&self, user: u64) -> Variables {
        let variables = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin"),
            ("HOME", if user == 0 { "/root" } else { "/" }),
            // No test may call out to look for updates.
            ("CHECKPOINT_DISABLE", "1"),
            ("PULUMI_SKIP_UPDATE_CHECK", "true"),
            ("PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "true"),
        ];
        let mirror = self.mirror.as_ref();
        variables
            .into_iter()
            .chain(self.variables.iter().copied())
            .chain(mirror.map(|_| ("TF_CLI_CONFIG_FILE", CLI_CONFIG)))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    /// Adds the mounts that make up its root. Files that it has to write go in `scratch`.
    pub fn lay_out(&self, bwrap: &mut Command, scratch: &Path) -> Result<()> {
        let userland = if self.has_userland { USERLAND } else { &[] };
        for path in LIBRARIES.iter().chain(userland) {
            bwrap.args(["--ro-bind-try", path, path]);
        }
        if self.has_userland {
            bwrap.args(["--dir", "/tmp", "--dir", "/root"]);
            for (name, text) in ETC {
                std::fs::write(scratch.join(name), text)?;
                bind(bwrap, scratch.join(name), &format!("/etc/{name}"), true);
            }
        }
        for (source, target) in &self.programs {
            bind(bwrap, source, target, true);
        }
        if let Some(folder) = &self.mirror {
            bind(bwrap, folder, MIRROR, true);
            let config = format!(
                "provider_installation {{\n  filesystem_mirror {{\n    path = {MIRROR:?}\n  }}\n}}\n"
            );
            std::fs::write(scratch.join("mirror.tfrc"), config)?;
            bind(bwrap, scratch.join("mirror.tfrc"), CLI_CONFIG, true);
        }
        Ok(())
    }

    fn of_operator(binary: PathBuf) -> Self {
        Self {
            entrypoint: Some("/runwarden"),
            user: 65532,
            has_userland: false,
            programs: vec![(binary, "/runwarden".into())],
            mirror: None,
            variables: &[],
        }
    }

    fn with_providers(engine: &'static str) -> Result<Self> {
        Ok(Self {
            mirror: provider_mirror().parent().map(Path::to_owned),
            ..Self::with_programs(&[engine])?
        })
    }

    /// Pulumi with one language, and with the tests' provider as an installed plugin.
    fn with_language(language: &str, runtime: &str) -> Result<Self> {
        let mut image = Self::with_programs(&["pulumi", "pulumi-language-python-exec"])?;
        let provider = find("pulumi-resource-files").context("the provider is not installed")?;
        let host = format!("/usr/local/bin/pulumi-language-{language}");
        image.programs.extend([
            (pulumi_host(language), host),
            (pulumi_packages().join(runtime), "/opt/language".into()),
            (provider, PLUGIN.into()),
        ]);
        image.variables = PULUMI_ENV;
        Ok(image)
    }

    /// The first program is the entry point.
    fn with_programs(names: &[&'static str]) -> Result<Self> {
        let locate = |name: &&str| {
            let path = find(name)
                .with_context(|| format!("{name} is not installed: run `./dev tools`"))?;
            Ok((path, format!("/usr/local/bin/{name}")))
        };
        Ok(Self {
            entrypoint: names.first().copied(),
            user: 0,
            has_userland: true,
            programs: names.iter().map(locate).collect::<Result<_>>()?,
            mirror: None,
            variables: &[],
        })
    }
}
