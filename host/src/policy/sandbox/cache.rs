//! Keeps the Rego engine's machine code in the user's cache, because compiling it takes seconds.
//!
//! The cache only saves time. Without one, or with a damaged entry, the engine is compiled.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use sha2::{Digest, Sha256};
use wasmtime::{Engine, Module};

/// The cache's folder, if the environment names one.
pub fn folder() -> Option<PathBuf> {
    let named = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|it| it.is_absolute())
    };
    let usual = || named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    let base = named("RUNWARDEN_CACHE_DIR").or_else(|| Some(usual()?.join("runwarden")))?;
    Some(base.join("compiled"))
}

/// Compiles `wasm`, or reads from `folder` what an earlier process compiled.
pub fn compile(engine: &Engine, wasm: &[u8], folder: Option<&Path>) -> wasmtime::Result<Module> {
    let Some(folder) = folder.filter(|folder| is_private(folder)) else {
        return Module::from_binary(engine, wasm);
    };
    let mut key = DefaultHasher::new();
    (
        Sha256::digest(wasm).as_slice(),
        engine.precompile_compatibility_hash(),
    )
        .hash(&mut key);
    let entry = folder.join(format!("{:016x}", key.finish()));

    // Of several processes that start at once, one compiles and the others wait for it.
    let _lock = File::create(entry.with_extension("lock")).and_then(|it| it.lock().map(|()| it));
    if let Some(module) = read(engine, &entry) {
        return Ok(module);
    }
    let module = Module::from_binary(engine, wasm)?;
    if let Err(error) = write(&module, &entry) {
        tracing::debug!("cannot write {}: {error}", entry.display());
    }
    Ok(module)
}

/// Creates the folder if need be. Whoever can write to it can run code as this user.
fn is_private(folder: &Path) -> bool {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    let metadata = created.and_then(|()| fs::metadata(folder));
    metadata
        .is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o077 == 0)
}

#[allow(unsafe_code)]
fn read(engine: &Engine, entry: &Path) -> Option<Module> {
    let bytes = fs::read(entry).ok()?;
    let (code, checksum) = bytes.split_last_chunk::<32>()?;
    if Sha256::digest(code).as_slice() != checksum {
        return None;
    }
    // SAFETY: only this user can write to the folder, and the checksum shows that these are the
    // bytes that `write` had from wasmtime.
    unsafe { Module::deserialize(engine, code) }.ok()
}

fn write(module: &Module, entry: &Path) -> io::Result<()> {
    let mut bytes = module.serialize().map_err(io::Error::other)?;
    bytes.extend(Sha256::digest(&bytes));
    fs::write(entry, bytes)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_damaged_entry_is_replaced_and_a_shared_folder_is_not_used() {
        let (engine, wasm) = (Engine::default(), wat::parse_str("(module)").unwrap());
        let dir = tempfile::tempdir().unwrap();
        let folder = dir.path().join("compiled");
        compile(&engine, &wasm, Some(&folder)).unwrap();
        let mut files = fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path());
        let entry = files.find(|path| path.extension().is_none()).unwrap();
        let whole = fs::read(&entry).unwrap();

        fs::write(&entry, &whole[..whole.len() / 2]).unwrap();
        assert!(read(&engine, &entry).is_none());
        compile(&engine, &wasm, Some(&folder)).unwrap();
        assert!(read(&engine, &entry).is_some());

        fs::remove_file(&entry).unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o777)).unwrap();
        compile(&engine, &wasm, Some(&folder)).unwrap();
        assert!(!entry.exists());
    }
}
