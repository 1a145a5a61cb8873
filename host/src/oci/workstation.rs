//! Registries as the commands reach them: with the credentials of the person who runs them.

use std::env;
use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};

use super::credentials::{Credentials, DockerConfig};
use super::reference::split_port;
use super::{Artifact, Digest, Error, Files, Pinned, Reference, Registry, client};
use crate::files;
use crate::size::Size;

/// The variable that lists the hosts, besides this machine, to which plain HTTP is allowed.
const PLAIN_HTTP: &str = "RUNWARDEN_PLAIN_HTTP";
const MAX_CONFIG: Size = Size::mib(4);

/// The reference with its own digest, or else with the one that its tag has now.
pub fn pin(reference: &Reference) -> Result<Pinned> {
    if let Some(digest) = reference.digest() {
        return Ok(reference.pin(digest.clone()));
    }
    let path = format!("manifests/{}", reference.tag());
    let manifest = session(reference, async |registry| registry.document(&path).await);
    let manifest = manifest.with_context(|| format!("cannot pull {reference}"))?;
    Ok(reference.pin(Digest::of(&manifest)))
}

/// Pulls an artifact, signed or not. Its layers may have `limit` in all.
pub fn pull(pinned: &Pinned, limit: Size) -> Result<Files> {
    let pulled = session(&pinned.reference, async |registry| {
        Artifact::pull(registry, &pinned.digest, &[], limit).await
    });
    (pulled.map(Artifact::into_files)).with_context(|| format!("cannot pull {pinned}"))
}

/// Pushes `files` as an artifact, under the tag of `reference`.
pub fn push(reference: &Reference, files: &Files) -> Result<Pinned> {
    let pushed = session(reference, async |registry| {
        Artifact::push(registry, files, reference.tag()).await
    });
    let digest = pushed.with_context(|| format!("cannot push {reference}"))?;
    Ok(reference.pin(digest))
}

/// Blocks until `work` is done. That has a thread of its own, since the caller may be in a runtime.
fn session<T: Send>(
    reference: &Reference,
    work: impl AsyncFnOnce(&mut Registry) -> Result<T, Error> + Send,
) -> Result<T> {
    let run = || {
        let listed = env::var(PLAIN_HTTP).unwrap_or_default();
        let mut plain_http = Vec::from_iter(listed.split(',').map(|it| it.trim().to_owned()));
        let mut http = client();
        if is_loopback(&reference.registry) {
            plain_http.push(reference.registry.clone());
            http = http.no_proxy();
        }
        let credentials = credentials(reference)?;
        let mut registry = Registry::new(http.build()?, reference, credentials, plain_http)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build()?;
        anyhow::Ok(runtime.block_on(work(&mut registry))?)
    };
    let done = std::thread::scope(|scope| scope.spawn(run).join());
    done.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// From the first file that has any for this registry: Docker's, and then Podman's.
fn credentials(reference: &Reference) -> Result<Option<Credentials>> {
    let path = |variable| {
        env::var_os(variable)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
    };
    let docker = path("DOCKER_CONFIG").or_else(|| Some(env::home_dir()?.join(".docker")));
    let podman = || Some(path("XDG_RUNTIME_DIR")?.join("containers/auth.json"));
    let candidates = [
        docker.map(|folder| folder.join("config.json")),
        path("REGISTRY_AUTH_FILE").or_else(podman),
    ];
    for file in candidates.into_iter().flatten().filter(|it| it.is_file()) {
        let config = DockerConfig::parse(&files::read(&file, MAX_CONFIG)?);
        let found = config.and_then(|config| config.with_helper(reference));
        if let Some(found) = found.map_err(|why| anyhow!("{}: {why}", file.display()))? {
            return Ok(Some(found));
        }
    }
    Ok(None)
}

fn is_loopback(registry: &str) -> bool {
    let host = split_port(registry).0.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|it: IpAddr| it.is_loopback())
}
