//! Runs one child process in its own process group, logs its output line by line, and signals it at
//! most once.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use runwarden_sdk::ErrorClass;
use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::pipes::{MAX_CAPTURED, alongside, capture, lines, transcribe};
use super::unstartable::unstartable;
use super::{Console, Error};
use crate::runner::folder;
use crate::size::Size;

/// A program, with the folder and environment that all its calls share.
#[derive(Clone)]
pub struct Program {
    name: String,
    directory: PathBuf,
    env: BTreeMap<OsString, OsString>,
    console: Console,
}

/// One call of a program.
pub struct Call<'a> {
    program: &'a Program,
    args: Vec<OsString>,
    input: Vec<u8>,
    stdout: Stdout<'a>,
    logs_errors: bool,
    /// [`Console::log`] or [`Console::hold`].
    log: fn(&Console, &str),
    env: Vec<(&'static str, &'static str)>,
    survives_interrupt: bool,
    time_limit: Duration,
    capture_limit: Size,
}

/// What becomes of a call's standard output.
enum Stdout<'a> {
    Logged,
    Captured,
    Read(&'a mut (dyn FnMut(&str) + Send)),
}

/// How a call ended.
pub struct Finished {
    pub status: ExitStatus,
    /// Its standard output, if that was captured.
    pub captured: Vec<u8>,
    /// The end of its standard error, redacted.
    pub stderr: String,
    interrupted: bool,
    name: String,
    console: Console,
}

impl Program {
    /// If `HOME` or `TMPDIR` is not writable, the program gets a folder in `scratch` instead.
    pub fn new(
        name: &str,
        directory: &Path,
        scratch: &Path,
        console: &Console,
    ) -> Result<Self, Error> {
        let mut program = Self {
            name: name.to_owned(),
            directory: directory.to_owned(),
            env: console.env().clone(),
            console: console.clone(),
        };
        for (variable, folder) in [("HOME", "home"), ("TMPDIR", "tmp")] {
            let usable = |path: &str| path != "/" && access(path, Access::WRITE_OK).is_ok();
            if !console.var(variable).is_some_and(usable) {
                let folder = scratch.join(folder);
                folder::create(&folder)?;
                program.set(variable, folder);
            }
        }
        Ok(program)
    }

    /// The program's `HOME`, which is writable.
    pub fn home(&self) -> PathBuf {
        let home = self.env.get(OsStr::new("HOME"));
        home.map(PathBuf::from).unwrap_or_default()
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.into(), value.into());
    }

    /// Sets a variable, unless the user has set it.
    pub fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.entry(name.into()).or_insert_with(|| value.into());
    }

    pub fn unset(&mut self, name: &str) {
        self.env.remove(OsStr::new(name));
    }

    /// A call whose output is logged.
    pub fn call(&self, args: &[&str]) -> Call<'_> {
        Call {
            program: self,
            args: args.iter().map(OsString::from).collect(),
            input: Vec::new(),
            stdout: Stdout::Logged,
            log: Console::log,
            logs_errors: true,
            env: Vec::new(),
            survives_interrupt: false,
            time_limit: Duration::MAX,
            capture_limit: MAX_CAPTURED,
        }
    }
}

impl<'a> Call<'a> {
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Passes each line of standard output to `reader` unredacted, and logs none.
    pub fn reading(mut self, reader: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        self.stdout = Stdout::Read(reader);
        self
    }

    /// Sends the call's output to [`Console::hold`] instead of the log.
    pub fn holding(mut self) -> Self {
        self.log = Console::hold;
        self
    }

    /// Sets a variable for this call alone.
    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.env.push((name, value));
        self
    }

    /// Logs nothing, for a call whose failure may be the expected answer.
    pub fn quiet(mut self) -> Self {
        self.logs_errors = false;
        self.captured()
    }

    /// Keeps standard output, and logs none of it.
    pub fn captured(mut self) -> Self {
        self.stdout = Stdout::Captured;
        self
    }

    /// Like [`Self::captured`], with a lower limit.
    pub fn captured_up_to(mut self, limit: Size) -> Self {
        self.capture_limit = limit;
        self.captured()
    }

    /// Runs the call even after an interrupt. Use it only for a short read.
    pub fn despite_interrupt(mut self) -> Self {
        self.survives_interrupt = true;
        self
    }

    /// Kills the call, with every process that it started, once it has taken this long.
    pub fn within(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// Runs it, and returns what was captured if it succeeds.
    pub async fn succeed(self) -> Result<Vec<u8>, Error> {
        let finished = self.finish().await?;
        if finished.status.success() {
            Ok(finished.captured)
        } else {
            Err(finished.error(&finished.stderr))
        }
    }

    /// Runs it to its end, whatever its exit code.
    pub async fn finish(self) -> Result<Finished, Error> {
        let Program { name, console, .. } = self.program;
        if console.is_interrupted() && !self.survives_interrupt {
            let text = format!("interrupted before {name} started");
            return Err(Error::new(ErrorClass::Interrupted, text));
        }
        let unstartable = |error| unstartable(name, &self.program.env, &error);
        let mut child = self.spawn().map_err(unstartable)?;
        let (stdin, out, err) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (mut captured, mut stderr) = (Vec::new(), String::new());

        let (input, log, stdout, most) = (&self.input, self.log, self.stdout, self.capture_limit);
        let write = async {
            // A program may exit without reading its input.
            stdin?.write_all(input).await.ok()
        };
        let read_out = async {
            match stdout {
                Stdout::Logged => lines(out?, |line| log(console, line)).await,
                Stdout::Read(reader) => lines(out?, reader).await,
                Stdout::Captured => capture(out?, most, &mut captured).await,
            }
        };
        let read_err = async { lines(err?, |line| transcribe(line, &mut stderr)).await };
        let pipes = async { tokio::join!(write, read_out, read_err) };
        let waiting = wait(&mut child, console, self.survives_interrupt);
        let ended = alongside(timeout(self.time_limit, waiting), pipes).await;
        // The engine wraps an error's lines, which can split a secret, so redact the text as a
        // whole.
        if self.logs_errors {
            log(console, &stderr);
        }

        let Ok(ended) = ended else {
            let _ = pid(&child).map(|group| kill_process_group(group, Signal::KILL));
            let limit = runwarden_sdk::time::seconds(self.time_limit.as_secs());
            let text = format!("{name} did not end within {limit}");
            return Err(Error::new(ErrorClass::Timeout, text));
        };
        let (status, interrupted) =
            ended.map_err(|error| Error::internal(format!("cannot wait for {name}: {error}")))?;
        if captured.len() > most.bytes() {
            return Err(Error::internal(format!(
                "{name} printed more than {most}, which is the limit"
            )));
        }
        Ok(Finished {
            status,
            captured,
            stderr: console.redact(&stderr),
            interrupted,
            name: name.clone(),
            console: console.clone(),
        })
    }

    fn spawn(&self) -> io::Result<Child> {
        Command::new(&self.program.name)
            .args(&self.args)
            .current_dir(&self.program.directory)
            .env_clear()
            .envs(&self.program.env)
            .envs(self.env.iter().copied())
            // A signal to the runner's group would reach the engine as a second one, and the engine
            // would quit without saving.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
    }
}

/// The child's exit status, and whether it was interrupted.
async fn wait(
    child: &mut Child,
    console: &Console,
    survives_interrupt: bool,
) -> io::Result<(ExitStatus, bool)> {
    tokio::select! {
        status = child.wait() => return Ok((status?, false)),
        () = console.interrupted(), if !survives_interrupt => {}
    }
    if let Some(pid) = pid(child) {
        // It fails only if the child has just ended.
        let _ = kill_process(pid, Signal::INT);
    }
    Ok((child.wait().await?, true))
}

fn pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()?.try_into().ok()?)
}

impl Finished {
    /// The error of a failed call, given the text that the call printed about the failure.
    pub fn error(&self, text: &str) -> Error {
        let ending = format!("{} ended with {}", self.name, self.status);
        let text = match text.trim() {
            "" => ending,
            text if self.was_killed() => format!("{ending}\n{text}"),
            text => text.to_owned(),
        };
        let mut fact = *self.console.error(&text).fact;
        if self.interrupted || self.was_killed() {
            fact.class = ErrorClass::Interrupted;
        }
        fact.into()
    }

    pub fn was_killed(&self) -> bool {
        self.status.code().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(scratch: &Path) -> (Program, Console) {
        let console = Console::new([("PATH", "/usr/bin:/bin")], io::sink());
        (
            Program::new("sh", scratch, scratch, &console).unwrap(),
            console,
        )
    }

    #[tokio::test]
    async fn an_interrupted_child_gets_one_signal_and_time_to_finish() {
        let scratch = tempfile::tempdir().unwrap();
        let (sh, console) = shell(scratch.path());
        // In a background job SIGINT is ignored, which a shell inherits and cannot undo. A handler is not inherited.
        let _handler = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt());
        let script = "trap 'echo signal >>seen' INT; echo ready; until [ -e go ]; do sleep 0.01; done; echo saved; exit 1";
        let person = async {
            while !scratch.path().join("seen").exists() {
                if console.tail() == "ready" {
                    console.interrupt();
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            console.interrupt();
            std::fs::write(scratch.path().join("go"), "").unwrap();
        };

        let (result, ()) = tokio::join!(sh.call(&["-c", script]).succeed(), person);

        assert_eq!(result.unwrap_err().fact.class, ErrorClass::Interrupted);
        assert_eq!(console.tail(), "ready\nsaved");
        assert_eq!(
            std::fs::read(scratch.path().join("seen")).unwrap(),
            b"signal\n"
        );
        assert!(sh.call(&["-c", "true"]).succeed().await.is_err());
        assert!(
            sh.call(&["-c", "true"])
                .despite_interrupt()
                .succeed()
                .await
                .is_ok()
        );
    }

    #[tokio::test]
    async fn the_log_is_bounded_and_holds_no_secret() {
        let scratch = tempfile::tempdir().unwrap();
        let (sh, console) = shell(scratch.path());
        console.hide(["canary"]);
        let script =
            "seq 20000; head -c 1048573 /dev/zero | tr '\\0' x; echo canary; echo a canary";

        sh.call(&["-c", script]).succeed().await.unwrap();

        let tail = console.tail();
        assert!(tail.len() <= 32 << 10);
        assert!(tail.ends_with("20000\n[a line of more than 1 MiB]\na [redacted]"));
    }
}
