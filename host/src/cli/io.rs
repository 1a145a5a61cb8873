//! Reading and writing that several commands share.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use kube::Api;
use kube::api::ListParams;
use serde::de::DeserializeOwned;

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

/// Lists all the objects that `params` selects, a page at a time.
pub async fn list<K>(api: &Api<K>, mut params: ListParams) -> kube::Result<Vec<K>>
where
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    let mut objects = Vec::new();
    loop {
        let page = api.list(&params).await?;
        objects.extend(page.items);
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(objects);
        }
    }
}
