//! Builds the Rego engine in `rego-engine/` for wasm, for the binary to embed.
//!
//! Each version of the engine is built once and kept in the user's cache, so that a check, a test
//! and an install share it. A Rust with no wasm target gives a binary that runs everything but Rego.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, iter};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ENGINE: &str = "rego-engine";
const TARGET: &str = "wasm32-unknown-unknown";
const LINK: [&str; 3] = [
    "-Clink-arg=-zstack-size=262144",
    // Growing the memory would cost more than a small decision does.
    "-Clink-arg=--initial-heap=1048576",
    // Where the stack ends, and so where a snapshot starts.
    "-Clink-arg=--export=__global_base",
];
/// The folder of a `cargo` and a `rustc` that have the wasm target, if those in use do not.
const TOOLCHAIN: &str = "RUNWARDEN_WASM_TOOLCHAIN";
/// If set, the build fails rather than leave Rego out.
const REQUIRED: &str = "RUNWARDEN_REQUIRE_REGO";

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let embedded = out.join("rego.wasm");
    let Some(why) = obstacle()? else {
        return Ok(fs::write(embedded, engine(&out)?)?);
    };
    println!("cargo::rerun-if-env-changed={TOOLCHAIN}");
    println!("cargo::rerun-if-env-changed={REQUIRED}");
    match env::var_os(REQUIRED) {
        Some(_) => println!("cargo::error=cannot build the Rego engine: {why}"),
        None => println!("cargo::warning=this binary will not run Rego policies: {why}"),
    }
    Ok(fs::write(embedded, [])?)
}

/// Why the engine cannot be built, if it cannot.
fn obstacle() -> Result<Option<String>> {
    // `cargo package` leaves out a folder that has its own Cargo.toml.
    if !Path::new(ENGINE).is_dir() {
        return Ok(Some("install it from a checkout of its repository".into()));
    }
    let mut rustc = Command::new(tool("rustc"));
    rustc.args(["--print", "target-libdir", "--target", TARGET]);
    let library = PathBuf::from(String::from_utf8(rustc.output()?.stdout)?.trim());
    if library.is_dir() {
        return Ok(None);
    }
    // Adding the target changes this folder.
    if let Some(targets) = library.ancestors().nth(2) {
        println!("cargo::rerun-if-changed={}", targets.display());
    }
    Ok(Some(format!("run `rustup target add {TARGET}` first")))
}

fn engine(out: &Path) -> Result<Vec<u8>> {
    let locked = |folder: PathBuf| {
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("build.lock"))?;
        lock.lock().map(|()| (folder, lock))
    };
    let shared = cache().and_then(|cache| locked(cache.join("rego")).ok());
    let (folder, _lock) = shared.map_or_else(|| locked(out.into()), Ok)?;

    let module = folder.join(format!("{:016x}.wasm", version()?));
    if !module.exists() {
        fs::rename(compile(&folder.join("build"))?, &module)?;
    }
    Ok(fs::read(module)?)
}

/// A hash of all that the module is made from.
fn version() -> Result<u64> {
    let mut hasher = DefaultHasher::new();
    let rustc = Command::new(tool("rustc")).arg("--version").output()?;
    (LINK, rustc.stdout).hash(&mut hasher);
    let roots = ["Cargo.toml", "Cargo.lock", "src"].map(|name| Path::new(ENGINE).join(name));
    for root in &roots {
        println!("cargo::rerun-if-changed={}", root.display());
    }
    let mut paths = BTreeSet::from(roots);
    while let Some(path) = paths.pop_first() {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                paths.insert(entry?.path());
            }
        } else {
            (fs::read(&path)?, path).hash(&mut hasher);
        }
    }
    Ok(hasher.finish())
}

fn compile(target_dir: &Path) -> Result<PathBuf> {
    let cargo = |arguments: &[&str]| {
        let mut cargo = Command::new(tool("cargo"));
        // These are meant for the host's own code.
        let inherited = [
            "CARGO_BUILD_",
            "CARGO_PROFILE_",
            "CARGO_INCREMENTAL",
            "RUSTC_WORKSPACE_",
        ];
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if inherited.iter().any(|prefix| text.starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        cargo
            .env("CARGO_ENCODED_RUSTFLAGS", "")
            .env("RUSTC", tool("rustc"));
        cargo
            .env("CARGO_TARGET_DIR", target_dir)
            .current_dir(ENGINE);
        let (command, rest) = arguments.split_at(1);
        cargo
            .args(command)
            .args(["--locked", "--release", "--target", TARGET]);
        match cargo.args(rest).status()?.success() {
            true => Ok(()),
            false => Result::Err("the Rego engine did not build".into()),
        }
    };
    // Cargo goes by the files' times, and this folder may have served another checkout.
    cargo(&["clean", "--package", "runwarden-rego-engine"])?;
    cargo(&Vec::from_iter(iter::chain(["rustc", "--"], LINK)))?;
    Ok(target_dir
        .join(TARGET)
        .join("release/runwarden_rego_engine.wasm"))
}

fn tool(name: &str) -> PathBuf {
    match env::var_os(TOOLCHAIN) {
        Some(folder) => Path::new(&folder).join(name),
        None => env::var_os(name.to_uppercase()).map_or(name.into(), PathBuf::from),
    }
}

fn cache() -> Option<PathBuf> {
    let folder = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|it| it.is_absolute())
    };
    let base = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")))?;
    Some(base.join("runwarden"))
}
