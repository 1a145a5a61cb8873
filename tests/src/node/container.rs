//! One container as a bubblewrap sandbox whose command is process 1.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rustix::process::Pid;
use serde_json::Value;

use super::image::Image;
use super::pressure::{CGROUP, Cgroup};
use super::{CLOUD, Machine, Pod, env, volumes};
use crate::cluster::Json;
use crate::process::{Process, Signal};
use crate::text::tail;
use crate::tools::{run, tool};

const NAMESPACES: [&str; 4] = [
    "--unshare-user",
    "--unshare-pid",
    "--unshare-uts",
    "--unshare-ipc",
];
const MESSAGE_LIMIT: usize = 4096;

/// A container that has been started.
pub(super) struct Sandbox {
    process: Arc<Process>,
    /// Where bubblewrap reports the main process's id and exit code.
    status_file: PathBuf,
    message_file: PathBuf,
    falls_back_to_logs: bool,
    cgroup: Cgroup,
}

/// How a container ended.
pub(super) struct Exit {
    pub code: i32,
    pub reason: &'static str,
    pub message: String,
}

/// Why a container cannot start yet: the reason of its waiting state, and the cause.
pub(super) type Blocked = (&'static str, anyhow::Error);

impl Sandbox {
    /// Starts the container `spec` of the Pod `seen`.
    pub fn start(machine: &Machine, pod: &Pod, seen: &Json, spec: &Json) -> Result<Self, Blocked> {
        let image = Image::pull(spec.text("/image")).map_err(|error| ("ErrImagePull", error))?;
        let files = pod.dir().join(spec.text("/name"));
        let status_file = files.with_extension("status");
        let message_file = files.with_extension("message");
        let cgroup = Cgroup::create(files.with_extension("cgroup"))
            .map_err(|error| ("CreateContainerError", error.into()))?;
        let bwrap = command(machine, pod, seen, spec, &image, &message_file, &cgroup)
            .map_err(|error| ("CreateContainerConfigError", error))?;

        // A shell opens the extra file descriptor, which safe Rust cannot pass on.
        let mut shell = tool("sh");
        shell.args(["-c", r#"exec "$@" 3>"$0""#]).arg(&status_file);
        shell
            .arg(bwrap.get_program())
            .args(["--json-status-fd", "3"])
            .args(bwrap.get_args());
        let name = format!("{}-{}", seen.text("/metadata/uid"), spec.text("/name"));
        let process = machine.scope.spawn(&name, &mut shell);
        process.allow_exit();
        Ok(Self {
            process,
            status_file,
            message_file,
            cgroup,
            falls_back_to_logs: spec["terminationMessagePolicy"] == "FallbackToLogsOnError",
        })
    }

    pub fn is_alive(&self) -> bool {
        self.process.exit_status().is_none()
    }

    /// The host's id of the main process, while that runs.
    pub fn process_id(&self) -> Option<u32> {
        let id = self.is_alive().then(|| self.reported("child-pid"))??;
        id.try_into().ok()
    }

    /// Signals the main process. When that ends, the kernel kills the others.
    pub fn signal(&self, signal: Signal) {
        while self.is_alive() {
            if let Some(pid) = self.reported("child-pid").and_then(Pid::from_raw) {
                let _ = rustix::process::kill_process(pid, signal);
                return;
            }
            std::thread::yield_now();
        }
    }

    /// Has the out-of-memory killer end every process, or only the one with this name.
    #[track_caller]
    pub fn run_out_of_memory(&self, victim: Option<&str>) {
        let main = self.process_id().expect("the container runs");
        self.cgroup.kill(main, victim);
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// How it ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        self.process.exit_status()?;
        // bubblewrap reports no exit code for a command that it could not start.
        let Some(code) = self.reported("exit-code") else {
            return Some(Exit {
                code: 128,
                reason: "StartError",
                message: self.log(),
            });
        };
        let mut message = std::fs::read(&self.message_file).unwrap_or_default();
        if message.is_empty() && code != 0 && self.falls_back_to_logs {
            message = tail(&self.log(), 80).into_bytes();
        }
        let kept = &message[message.len().saturating_sub(MESSAGE_LIMIT)..];
        Some(Exit {
            code,
            reason: match code {
                0 => "Completed",
                _ if self.cgroup.has_killed() => "OOMKilled",
                _ => "Error",
            },
            message: String::from_utf8_lossy(kept).into_owned(),
        })
    }

    fn reported(&self, key: &str) -> Option<i32> {
        let text = std::fs::read_to_string(&self.status_file).ok()?;
        let mut documents = serde_json::Deserializer::from_str(&text).into_iter::<Value>();
        documents.find_map(|document| document.ok()?[key].as_i64()?.try_into().ok())
    }
}

/// Fails, with the way out, on a machine where no container could start.
#[track_caller]
pub(super) fn check_sandbox() {
    let mut bwrap = tool("bwrap");
    let output =
        run(bwrap
            .args(NAMESPACES)
            .args(["--ro-bind", "/", "/", "--proc", "/proc", "true"]));
    assert!(
        output.code == Some(0),
        "the node stand-in needs unprivileged user namespaces; see docs/contributing/development.md\n{}",
        output.stderr
    );
}

fn command(
    machine: &Machine,
    pod: &Pod,
    seen: &Json,
    spec: &Json,
    image: &Image,
    message_file: &Path,
    cgroup: &Cgroup,
) -> Result<Command> {
    let security = |key: &str| match &spec["securityContext"][key] {
        Value::Null => &seen["spec"]["securityContext"][key],
        own => own,
    };
    let user = security("runAsUser").as_u64().unwrap_or(image.user);
    let group = security("runAsGroup").as_u64().unwrap_or(0);
    ensure!(
        user != 0 || *security("runAsNonRoot") != true,
        "container has runAsNonRoot and image will run as root"
    );
    let mut variables = image.env(user);
    variables.extend(env::of_container(machine, seen, spec)?);

    let mut bwrap = tool("bwrap");
    bwrap
        .args(NAMESPACES)
        .args(["--as-pid-1", "--cap-drop", "ALL", "--clearenv"]);
    bwrap.args(["--uid", &user.to_string(), "--gid", &group.to_string()]);
    bwrap.args(["--hostname", env::hostname(seen)]);
    for (name, value) in &variables {
        bwrap.args(["--setenv", name, value]);
    }

    image.lay_out(&mut bwrap, pod.dir())?;
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
    bind(&mut bwrap, cgroup.folder(), CGROUP, true);
    bind(&mut bwrap, machine.cloud(), CLOUD, false);
    mount_volumes(&mut bwrap, machine, pod, spec)?;
    std::fs::write(message_file, "")?;
    bind(
        &mut bwrap,
        message_file,
        spec.text("/terminationMessagePath"),
        false,
    );
    let directory = spec["workingDir"].as_str().unwrap_or("/");
    bwrap.args(["--dir", directory, "--chdir", directory]);
    if *security("readOnlyRootFilesystem") == true {
        bwrap.args(["--remount-ro", "/"]);
    }

    let words = |pointer| {
        spec.items(pointer)
            .into_iter()
            .map(|word| env::expand(word.text(""), &variables))
    };
    let mut program: Vec<_> = words("/command").collect();
    if program.is_empty() {
        program.extend(image.entrypoint.map(String::from));
    }
    bwrap.arg("--").args(program).args(words("/args"));
    Ok(bwrap)
}

fn mount_volumes(bwrap: &mut Command, machine: &Machine, pod: &Pod, spec: &Json) -> Result<()> {
    let mut mounts = spec.items("/volumeMounts");
    // A mount inside another has to come after it.
    mounts.sort_by_key(|mount| mount.text("/mountPath").len());
    for mount in mounts {
        let (folder, is_read_only) = volumes::locate(machine, pod, mount.text("/name"))?;
        let source = match mount["subPath"].as_str() {
            Some(part) => folder.join(part),
            None => folder,
        };
        if !source.exists() {
            std::fs::create_dir_all(&source).context("cannot prepare a subPath")?;
        }
        bind(
            bwrap,
            source,
            mount.text("/mountPath"),
            is_read_only || mount["readOnly"] == true,
        );
    }
    Ok(())
}

pub(super) fn bind(bwrap: &mut Command, source: impl AsRef<OsStr>, target: &str, read_only: bool) {
    let option = if read_only { "--ro-bind" } else { "--bind" };
    bwrap.arg(option).arg(source).arg(target);
}
