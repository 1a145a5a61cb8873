//! Child processes and their files, none of which outlive the rig.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use rustix::process::Pid;
pub use rustix::process::Signal;

use crate::sync::lock;
use crate::text::tail;
use crate::wait::{depend_on, eventually};

/// A temporary folder and a process group, both removed when this is dropped or this process ends.
///
/// Destructors do not run for statics or after `kill -9`, so the work is left to a shell that
/// waits for its standard input to close.
pub struct Scope {
    dir: PathBuf,
    leader: Child,
    janitor: Child,
}

/// A running program whose output goes to a log file. Dropping it kills it.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
    may_end: AtomicBool,
}

impl Scope {
    /// Makes the folder and the group.
    pub fn new() -> Self {
        let dir = tempfile::Builder::new()
            .prefix("runwarden-")
            .tempdir()
            .expect("make a temporary folder")
            .keep();
        // The leader's only job is to keep the process group alive while other members come and go.
        let leader = detached(Command::new("cat").current_dir("/"));
        let sweep = r#"read -r _; kill -s KILL -- "-$1"; rm -rf "$2" || { sleep 1; chmod -R u+w "$2"; rm -rf "$2"; }"#;
        let janitor = detached(
            Command::new("sh")
                .args(["-c", sweep, "janitor", &leader.id().to_string()])
                .arg(&dir),
        );
        Self {
            dir,
            leader,
            janitor,
        }
    }

    /// The folder.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes the process that `command` starts a member of the group.
    pub fn enrol<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        command.process_group(Pid::from_child(&self.leader).as_raw_pid())
    }

    /// Starts a server, appending its output to `<name>.log`. If it ends without being told to,
    /// the waits of this thread fail.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Arc<Process> {
        let log = self.dir.join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log);
        let output = output.expect("open a log file");
        let child = self
            .enrol(command)
            .stdin(Stdio::null())
            .stdout(output.try_clone().expect("share a log file"))
            .stderr(output)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        let process = Arc::new(Process {
            name: name.to_owned(),
            child: Mutex::new(child),
            log,
            may_end: AtomicBool::new(false),
        });
        let weak = Arc::downgrade(&process);
        depend_on(move || weak.upgrade()?.death());
        process
    }
}

impl Default for Scope {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        // `wait` closes the child's standard input first.
        let _ = self.janitor.wait();
        let _ = self.leader.wait();
    }
}

impl Process {
    /// Its process id.
    pub fn id(&self) -> u32 {
        lock(&self.child).id()
    }

    /// Sends a signal, unless it has ended.
    pub fn signal(&self, signal: Signal) {
        let mut child = lock(&self.child);
        if matches!(child.try_wait(), Ok(None)) {
            let _ = rustix::process::kill_process(Pid::from_child(&child), signal);
        }
    }

    /// Ends it with `SIGKILL`.
    pub fn kill(&self) {
        self.allow_exit();
        let mut child = lock(&self.child);
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Stops counting its exit as a failure of the test.
    pub fn allow_exit(&self) {
        self.may_end.store(true, Ordering::SeqCst);
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn wait(&self) -> ExitStatus {
        self.allow_exit();
        eventually(&format!("{} exits", self.name), || self.exit_status())
    }

    /// How it ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        lock(&self.child).try_wait().ok().flatten()
    }

    /// Everything that it, and earlier processes of the same name, wrote.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The file behind [`Self::log`].
    pub fn log_path(&self) -> &Path {
        &self.log
    }

    /// Says how it ended, if it has and was not meant to.
    fn death(&self) -> Option<String> {
        let status = self.exit_status()?;
        (!self.may_end.load(Ordering::SeqCst))
            .then(|| format!("{} ended ({status})\n{}", self.name, tail(&self.log(), 20)))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts a command in a group of its own, where Ctrl-C does not reach it.
fn detached(command: &mut Command) -> Child {
    command
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .expect("start a shell")
}
