//! What the child processes of one runner share: an environment, a redacted log and an interrupt.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio_util::sync::CancellationToken;

use super::Error;
use crate::lifecycle::{Redactor, errors};
use crate::mutex::lock;

/// How many bytes of log are kept.
const TAIL: usize = 32 << 10;

/// The surroundings of every child process. Clones share them.
#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    env: BTreeMap<OsString, OsString>,
    interrupt: CancellationToken,
    log: Mutex<Log>,
}

struct Log {
    sink: Box<dyn Write + Send>,
    secrets: Redactor,
    tail: VecDeque<String>,
    tail_bytes: usize,
}

impl Console {
    /// A console whose children get exactly `env`, and whose log goes to `sink` once redacted.
    pub fn new(
        env: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        sink: impl Write + Send + 'static,
    ) -> Self {
        let env = env.into_iter();
        Self(Arc::new(Shared {
            env: env
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            interrupt: CancellationToken::new(),
            log: Mutex::new(Log {
                sink: Box::new(sink),
                secrets: Redactor::default(),
                tail: VecDeque::new(),
                tail_bytes: 0,
            }),
        }))
    }

    /// The value of a variable in the children's environment.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.0.env.get(&OsString::from(name))?.to_str()
    }

    /// Keeps these values out of the log, plan texts and errors from now on.
    pub fn hide(&self, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        self.log().secrets.extend(secrets);
    }

    /// Asks the running child to stop, with one signal however often this is called, and starts
    /// no further work. Keep awaiting the call in progress: the engine is saving its state.
    pub fn interrupt(&self) {
        self.0.interrupt.cancel();
    }

    /// Whether [`Console::interrupt`] was called.
    pub fn is_interrupted(&self) -> bool {
        self.0.interrupt.is_cancelled()
    }

    /// Adds a line to the log.
    pub fn say(&self, line: &str) {
        let line = self.redact(line);
        let mut log = self.log();
        // A closed log must not stop an apply.
        let _ = writeln!(log.sink, "{line}");
        let line = last(&line, TAIL - 1).to_owned();
        log.tail_bytes += line.len() + 1;
        log.tail.push_back(line);
        while log.tail_bytes > TAIL {
            log.tail_bytes -= log.tail.pop_front().map_or(0, |line| line.len() + 1);
        }
    }

    /// The last 32 KiB of the log, without the secrets that were learnt since, either.
    pub fn tail(&self) -> String {
        let tail = self.log().tail.make_contiguous().join("\n");
        self.redact(&tail)
    }

    /// The text without known secrets or terminal escapes.
    pub fn redact(&self, text: &str) -> String {
        self.log().secrets.redact(text)
    }

    /// The error with this text, redacted and classed.
    pub fn error(&self, text: &str) -> Error {
        errors::describe(text, &self.log().secrets).into()
    }

    pub(super) fn env(&self) -> &BTreeMap<OsString, OsString> {
        &self.0.env
    }

    pub(super) async fn interrupted(&self) {
        self.0.interrupt.cancelled().await;
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.0.log)
    }
}

/// The last `bytes` bytes of a text, or a little less.
pub(super) fn last(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
