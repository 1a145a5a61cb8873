//! Finds and runs the programs that the rig needs, and builds the ones in this repository.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex};

use serde_json::Value;

use crate::sync::lock;

const WASM_TARGET: &str = "wasm32-unknown-unknown";

/// Pulumi, its YAML language and the provider in `tests/pulumi`.
pub const PULUMI: [&str; 3] = ["pulumi", "pulumi-language-yaml", "pulumi-resource-files"];

/// What a finished command printed.
#[derive(Clone, Debug)]
pub struct Output {
    /// The exit code; `None` if a signal ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    command: String,
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(
            self.code == Some(0),
            "`{}` exited with {:?}\n{}{}",
            self.command,
            self.code,
            self.stdout,
            self.stderr
        );
        self.stdout
    }
}

/// Runs a command to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    run_with_input(command, "")
}

/// Runs a command to its end, with `input` on its standard input.
#[track_caller]
pub fn run_with_input(command: &mut Command, input: &str) -> Output {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    let words: Vec<_> = words.map(OsStr::to_string_lossy).collect();
    let shown = words.join(" ");
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = match piped.stderr(Stdio::piped()).spawn() {
        Ok(child) => child,
        Err(error) => panic!("cannot run `{shown}`: {error}"),
    };
    let mut stdin = child.stdin.take().expect("stdin is piped");
    let output = std::thread::scope(|scope| {
        // A program may exit without reading its input.
        scope.spawn(move || drop(stdin.write_all(input.as_bytes())));
        child.wait_with_output().expect("read a command's output")
    });
    Output {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        command: shown,
    }
}

/// The bytes in lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A path inside this repository.
pub fn repo_path(relative: impl AsRef<Path>) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.parent().unwrap_or(tests).join(relative)
}

/// The text of every file under a folder, by its path from there.
pub fn read_folder(folder: impl AsRef<Path>) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in std::fs::read_dir(folder).expect("list a folder").flatten() {
        let (name, path) = (entry.file_name().display().to_string(), entry.path());
        if path.is_dir() {
            let inner = read_folder(path).into_iter();
            files.extend(inner.map(|(inner, text)| (format!("{name}/{inner}"), text)));
        } else {
            files.insert(
                name,
                std::fs::read_to_string(path).expect("read a text file"),
            );
        }
    }
    files
}

/// Finds a program in `./dev`'s cache or on `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    env::split_paths(&search_path())
        .map(|dir| dir.join(program))
        .find(|path| path.is_file())
}

/// Fails at once, with the way out, unless these programs are installed.
#[track_caller]
pub fn require(programs: &[&str]) {
    for program in programs {
        locate(program);
    }
}

/// A command for a program that `./dev` installs, with the environment of [`isolated`].
#[track_caller]
pub fn tool(program: &str) -> Command {
    isolated(locate(program))
}

/// A CLI configuration, for `TF_CLI_CONFIG_FILE`, under which OpenTofu and Terraform install `random`,
/// `local`, `tls` and `archive` from the mirror that it lies in, and never ask a registry.
#[track_caller]
pub fn provider_mirror() -> PathBuf {
    let config = cache_dir().join("providers/mirror.tfrc");
    assert!(
        config.is_file(),
        "the providers are not installed: run `./dev tools` once"
    );
    config
}

/// A filesystem mirror that holds the AWS provider.
pub fn aws_mirror() -> Result<PathBuf, String> {
    installed("providers-aws", "aws")
}

/// The folder of what Pulumi's examples need: `node`, `python`, and packages in `npm` and `wheels`.
#[track_caller]
pub fn pulumi_packages() -> PathBuf {
    installed("packages", "pulumi").unwrap_or_else(|error| panic!("{error}"))
}

/// Pulumi's host for a language: the one in the folder `RUNWARDEN_PULUMI_HOSTS`, or else the
/// stand-in in `tests/pulumi`.
#[track_caller]
pub fn pulumi_host(language: &str) -> PathBuf {
    match env::var_os("RUNWARDEN_PULUMI_HOSTS") {
        Some(folder) => Path::new(&folder).join(format!("pulumi-language-{language}")),
        None => locate("pulumi-language-stand-in"),
    }
}

/// A command that inherits no kubeconfig, credentials or proxy from whoever runs the tests.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", search_path());
    command.env("KUBECONFIG", "/dev/null");
    command.env("CHECKPOINT_DISABLE", "1");
    command.env("RUNWARDEN_CACHE_DIR", cache_dir());
    for name in ["LLVM_PROFILE_FILE", "RUST_BACKTRACE", "RUST_LOG", "TMPDIR"] {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    command
}

/// The binary under test: `RUNWARDEN_BIN`, or else the one beside this executable, brought up to
/// date first.
pub fn runwarden_bin() -> &'static Path {
    static BINARY: LazyLock<Result<PathBuf, String>> =
        LazyLock::new(|| match env::var_os("RUNWARDEN_BIN") {
            Some(path) => std::fs::canonicalize(&path)
                .map_err(|error| format!("RUNWARDEN_BIN={}: {error}", path.display())),
            None => build_runwarden(),
        });
    BINARY.as_ref().unwrap_or_else(|error| panic!("{error}"))
}

/// Builds the Rust policy project in a folder of this repository, once, and returns its module.
pub fn build_guest(project: &str) -> Vec<u8> {
    static BUILT: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let mut built = lock(&BUILT);
    let module = built.entry(project.to_owned()).or_insert_with(|| {
        let mut cargo = guest_builder("cargo");
        cargo.args(["build", "--release", "--target", WASM_TARGET]);
        cargo.arg("--message-format=json-render-diagnostics");
        let messages = run(cargo.current_dir(repo_path(project))).success();
        let path = messages.lines().rev().find_map(wasm_artifact);
        let path = path.unwrap_or_else(|| panic!("{project} builds no .wasm file"));
        std::fs::read(path).expect("read a module that was just built")
    });
    module.clone()
}

/// The path of a stock policy as a module. All of them are built, once, as the manual says.
pub fn stock_module(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let build = "build -p runwarden-policies --examples --features modules --profile wasm";
        let mut cargo = guest_builder("cargo");
        cargo.args(build.split(' ')).args(["--target", WASM_TARGET]);
        run(cargo.current_dir(repo_path(""))).success();
        target_dir().join(format!("guests/{WASM_TARGET}/wasm/examples"))
    });
    FOLDER.join(name.replace('-', "_") + ".wasm")
}

/// A command in whose environment `cargo` can build for wasm, into the target folder that all
/// guests share.
pub fn guest_builder(program: impl AsRef<OsStr>) -> Command {
    let mut command = outside_cargo(program);
    command.env("CARGO_TARGET_DIR", target_dir().join("guests"));
    command.env("PATH", search_path());
    // `./dev` makes this link only where the default toolchain cannot get the wasm target.
    let toolchain = cache_dir().join("wasm-rust/bin");
    if toolchain.is_dir() {
        command.env("PATH", prepend(toolchain, &search_path()));
        command.env_remove("CARGO").env_remove("RUSTC");
    }
    command
}

/// Cargo's target folder for this build.
pub fn target_dir() -> PathBuf {
    let profile = profile_dir();
    profile.parent().unwrap_or(&profile).to_owned()
}

#[track_caller]
fn locate(program: &str) -> PathBuf {
    let name = match program {
        "moto_server" => " aws",
        _ if program.starts_with("pulumi") => " pulumi",
        _ => "",
    };
    match find(program) {
        Some(path) => path,
        None => panic!("{program} is not installed: run `./dev tools{name}` once"),
    }
}

fn installed(folder: &str, tool: &str) -> Result<PathBuf, String> {
    let found = cache_dir().join(folder).canonicalize();
    found.map_err(|_| format!("{tool} is not installed: run `./dev tools {tool}` once"))
}

fn build_runwarden() -> Result<PathBuf, String> {
    let dir = profile_dir();
    let profile = dir.file_name().filter(|name| *name != "debug");
    let mut cargo = outside_cargo(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // Naming a test makes Cargo resolve features as `cargo test` did, so no dependency rebuilds.
    cargo.args(["build", "--workspace", "--bins", "--test=e2e", "--profile"]);
    cargo.arg(profile.unwrap_or(OsStr::new("dev")));
    cargo.arg("--target-dir").arg(target_dir());
    let output = run(cargo.current_dir(repo_path("")));
    match output.code {
        Some(0) => Ok(dir.join("runwarden")),
        _ => Err(format!("cannot build runwarden:\n{}", output.stderr)),
    }
}

/// A command without the variables that Cargo sets for a test: build scripts would run again on them.
pub fn outside_cargo(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let prefixes = [
            "CARGO_BIN_",
            "CARGO_CRATE_",
            "CARGO_MANIFEST_",
            "CARGO_PKG_",
            "OUT_DIR",
        ];
        let text = name.to_string_lossy();
        if prefixes.iter().any(|prefix| text.starts_with(prefix)) {
            command.env_remove(&name);
        }
    }
    command
}

fn wasm_artifact(message: &str) -> Option<String> {
    let message: Value = serde_json::from_str(message).ok()?;
    let mut files = message["filenames"].as_array()?.iter();
    files.find_map(|file| {
        file.as_str()
            .filter(|file| file.ends_with(".wasm"))
            .map(String::from)
    })
}

fn profile_dir() -> PathBuf {
    let mut dir = env::current_exe().expect("find this executable");
    dir.pop();
    if dir.ends_with("deps") {
        dir.pop();
    }
    dir
}

fn cache_dir() -> PathBuf {
    let base = env::var_os("XDG_CACHE_HOME").filter(|dir| !dir.is_empty());
    let home = || env::home_dir().unwrap_or_default().join(".cache");
    base.map_or_else(home, PathBuf::from).join("runwarden")
}

/// The cache comes first: `./dev` puts a program there only if the one on `PATH` will not do.
fn search_path() -> OsString {
    prepend(
        cache_dir().join("bin"),
        &env::var_os("PATH").unwrap_or_default(),
    )
}

fn prepend(dir: PathBuf, path: &OsStr) -> OsString {
    env::join_paths(std::iter::once(dir).chain(env::split_paths(path))).expect("a valid PATH")
}
