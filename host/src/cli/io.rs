//! Reading and writing that several commands share.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::{Api, Client};
use serde::de::DeserializeOwned;

use crate::cluster::Namespaced;
use crate::files;
use crate::size::Size;

/// Reads a file, or standard input for `-`. Returns its name for messages, and its bytes.
pub fn read(path: &Path, limit: Size) -> Result<(String, Vec<u8>)> {
    Ok(match path == Path::new("-") {
        true => ("standard input".to_owned(), files::read_stdin(limit)?),
        false => (path.display().to_string(), files::read(path, limit)?),
    })
}

/// Writes a file, and creates its folder if necessary.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    let written = folder.and_then(|()| fs::write(path, text));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The API of one namespace, or of all.
pub fn api<K: Namespaced>(client: &Client, namespace: Option<&str>) -> Api<K> {
    match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    }
}

/// Lists all the objects that `params` selects, a page at a time, and keeps this part of each.
pub async fn list<K, T>(
    api: &Api<K>,
    mut params: ListParams,
    part: fn(K) -> T,
) -> kube::Result<Vec<T>>
where
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    let mut objects = Vec::new();
    loop {
        let page = api.list(&params).await?;
        objects.extend(page.items.into_iter().map(part));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}
