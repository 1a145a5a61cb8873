//! A Pod's volumes as folders on the host.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use axum::http::Method;
use serde_json::{Value, json};

use super::{Machine, Pod, env};
use crate::cluster::{Cluster, Json};

/// Contents by path, with a mode where it is not the volume's default.
type Files = BTreeMap<String, (Vec<u8>, Option<u64>)>;

/// Fills every volume of a Pod, once: later edits to a Secret or ConfigMap do not show.
pub(super) fn set_up(machine: &Machine, pod: &Pod, seen: &Json) -> Result<()> {
    tear_down(pod);
    for volume in seen.items("/spec/volumes") {
        let name = volume.text("/name");
        fill(&machine.cluster, seen, &volume, &root(pod).join(name))
            .with_context(|| format!("MountVolume.SetUp failed for volume {name:?}"))?;
    }
    Ok(())
}

pub(super) fn tear_down(pod: &Pod) {
    // Anything that cannot be removed now is removed with the node's folder.
    let _ = fs::remove_dir_all(root(pod));
}

/// The folder behind a volume, and whether it is always mounted read-only.
pub(super) fn locate(machine: &Machine, pod: &Pod, name: &str) -> Result<(PathBuf, bool)> {
    let mut volumes = pod.manifest().items("/spec/volumes").into_iter();
    let volume = volumes
        .find(|volume| volume["name"] == name)
        .context("no such volume")?;
    let namespace = pod.manifest().text("/metadata/namespace");
    Ok(match source(&volume)? {
        ("hostPath", _) => (machine.host_path(volume.text("/hostPath/path")), false),
        ("persistentVolumeClaim", claim) => (
            machine.claim(namespace, volume.text("/persistentVolumeClaim/claimName")),
            claim["readOnly"] == true,
        ),
        (kind, _) => (root(pod).join(name), kind != "emptyDir"),
    })
}

fn root(pod: &Pod) -> PathBuf {
    pod.dir().join("volumes")
}

/// The kind and settings of a volume, or of one source of a projected volume.
fn source(volume: &Value) -> Result<(&str, &Value)> {
    let mut fields = volume.as_object().into_iter().flatten();
    let (kind, settings) = fields
        .find(|(key, _)| *key != "name")
        .context("it has no source")?;
    Ok((kind, settings))
}

fn fill(cluster: &Cluster, pod: &Json, volume: &Json, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let (kind, settings) = source(volume)?;
    let sources = match kind {
        "emptyDir" | "hostPath" | "persistentVolumeClaim" => return Ok(()),
        "projected" => volume.items("/projected/sources"),
        _ => vec![volume.clone()],
    };
    let mut files = Files::new();
    for source in &sources {
        files.extend(project(cluster, pod, source)?);
    }
    write(
        folder,
        &files,
        settings["defaultMode"].as_u64().unwrap_or(0o644),
    )
}

fn project(cluster: &Cluster, pod: &Json, volume: &Value) -> Result<Files> {
    let (kind, settings) = source(volume)?;
    let settings = Json(settings.clone());
    let file = |item: &Json, bytes| {
        (
            item.text("/path").to_owned(),
            (bytes, item["mode"].as_u64()),
        )
    };
    let items = settings.items("/items");
    let data = match kind {
        "secret" => env::read(cluster, pod, "Secret", &settings)?,
        "configMap" => env::read(cluster, pod, "ConfigMap", &settings)?,
        "serviceAccountToken" => {
            return Ok([file(&settings, token(cluster, pod, &settings)?)].into());
        }
        "downwardAPI" => {
            let field = |item| Ok(file(item, env::field(pod, &item["fieldRef"])?.into_bytes()));
            return items.iter().map(field).collect();
        }
        _ => bail!("the node stand-in has no {kind} volumes"),
    };
    if items.is_empty() {
        return Ok(data
            .into_iter()
            .map(|(key, bytes)| (key, (bytes, None)))
            .collect());
    }
    let mut files = Files::new();
    for item in &items {
        match data.get(item.text("/key")) {
            Some(bytes) => files.extend([file(item, bytes.clone())]),
            None if settings["optional"] == true => {}
            None => bail!("references non-existent key {}", item["key"]),
        }
    }
    Ok(files)
}

/// A token of the Pod's service account that, like a kubelet's, dies with the Pod.
fn token(cluster: &Cluster, pod: &Json, settings: &Json) -> Result<Vec<u8>> {
    let request = json!({"spec": {
        "audiences": settings.get("audience").map(|audience| [audience]),
        "expirationSeconds": settings["expirationSeconds"],
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod["metadata"]["uid"]},
    }});
    let namespace = cluster.namespace(pod.text("/metadata/namespace"));
    let account = namespace.object("ServiceAccount", pod.text("/spec/serviceAccountName"));
    let reply = account.request(Method::POST, "/token", Some(&request))?;
    Ok(reply.text("/status/token").into())
}

/// Writes files behind symbolic links, as a kubelet does, so that code that walks a volume meets
/// the same layout.
fn write(folder: &Path, files: &Files, default_mode: u64) -> Result<()> {
    let version = "..2000_01_01_00_00_00.0000000000";
    fs::create_dir(folder.join(version))?;
    for (path, (bytes, mode)) in files {
        let file = folder.join(version).join(path);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        fs::write(&file, bytes)?;
        fs::set_permissions(
            file,
            Permissions::from_mode(mode.unwrap_or(default_mode).try_into()?),
        )?;
    }
    symlink(version, folder.join("..data"))?;
    for entry in fs::read_dir(folder.join(version))? {
        let name = entry?.file_name();
        symlink(Path::new("..data").join(&name), folder.join(&name))?;
    }
    Ok(())
}
