//! What the child processes of one runner share: an environment, a redacted log and an interrupt.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsString;
use std::io::Write;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use super::Error;
use crate::lifecycle::{Redactor, errors};

/// How many bytes of log are kept.
const TAIL: usize = 32 << 10;
/// How many bytes are held back at most. Earlier ones are dropped.
const HELD: usize = 4 << 20;

/// The environment, log and interrupt of every child process. Clones share them.
#[derive(Clone)]
pub struct Console(Arc<Shared>);

struct Shared {
    env: BTreeMap<OsString, OsString>,
    interrupt: CancellationToken,
    log: Mutex<Log>,
    sink: Mutex<Box<dyn Write + Send>>,
}

#[derive(Default)]
struct Log {
    secrets: Redactor,
    /// The secrets that came from Secrets. An engine marks many more values, such as every member
    /// of a sensitive object, and an output or an address may legitimately repeat those.
    guarded: Redactor,
    /// What [`Console::hide`] was given.
    hidden: BTreeSet<String>,
    tail: Lines,
    /// Lines that are held back because they may show a secret that is not known yet.
    held: Lines,
}

/// The last lines of a text. Only whole lines are dropped, so that no secret is cut in two.
#[derive(Default)]
struct Lines {
    lines: VecDeque<String>,
    bytes: usize,
}

impl Lines {
    fn push(&mut self, line: &str, room: usize) {
        self.bytes += line.len() + 1;
        self.lines.push_back(line.to_owned());
        while self.bytes > room {
            self.bytes -= self.lines.pop_front().map_or(0, |line| line.len() + 1);
        }
    }

    fn text(&mut self) -> String {
        self.lines.make_contiguous().join("\n")
    }
}

impl Console {
    /// A console whose children get exactly `env`, and whose log goes to `sink` once redacted.
    pub fn new(
        env: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
        sink: impl Write + Send + 'static,
    ) -> Self {
        let to_os = |(name, value)| (Into::into(name), Into::into(value));
        Self(Arc::new(Shared {
            env: env.into_iter().map(to_os).collect(),
            interrupt: CancellationToken::new(),
            log: Mutex::default(),
            sink: Mutex::new(Box::new(sink)),
        }))
    }

    /// The value of a variable in the children's environment.
    pub fn var(&self, name: &str) -> Option<&str> {
        self.0.env.get(&OsString::from(name))?.to_str()
    }

    /// The variables of the children's environment that are valid UTF-8.
    pub fn vars(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.env.iter()).filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)))
    }

    /// Keeps these values out of the log, plan texts and errors from now on.
    pub fn hide(&self, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        let (secrets, mut log) = (Vec::from_iter(secrets), self.lock());
        log.secrets.extend(&secrets);
        (log.hidden).extend(secrets.iter().map(|it| it.as_ref().to_owned()));
    }

    /// Like [`Console::hide`], and also keeps them out of addresses and of outputs that are not sensitive.
    pub fn guard(&self, secrets: impl IntoIterator<Item = impl AsRef<str>>) {
        let (secrets, mut log) = (Vec::from_iter(secrets), self.lock());
        log.secrets.extend(&secrets);
        log.guarded.extend(&secrets);
    }

    /// Calls `work` with a redactor for the values that [`Console::guard`] was given.
    pub fn guarded<T>(&self, work: impl FnOnce(&Redactor) -> T) -> T {
        work(&self.lock().guarded)
    }

    /// A redactor for the values of a plan. It has every secret known so far, but leaves out the
    /// harmless fields of a document, which the log's redactor hides too.
    pub fn secrets_of_plan(&self) -> Redactor {
        let log = self.lock();
        let mut secrets = log.guarded.clone();
        secrets.extend_marked(&log.hidden);
        secrets
    }

    /// Asks the running child to stop, and starts no further work. The child gets one signal
    /// however often this is called. Keep awaiting the call in progress, because the engine is
    /// saving its state.
    pub fn interrupt(&self) {
        self.0.interrupt.cancel();
    }

    /// Whether [`Console::interrupt`] was called.
    pub fn is_interrupted(&self) -> bool {
        self.0.interrupt.is_cancelled()
    }

    /// Redacts a text and adds its lines to the log.
    pub fn log(&self, text: &str) {
        let text = self.redact(text);
        let mut log = self.lock();
        for line in text.lines() {
            // A closed log must not stop an apply.
            let _ = writeln!(self.0.sink.lock(), "{line}");
            log.tail.push(last(line, TAIL - 1), TAIL);
        }
    }

    /// Holds text back until [`Console::release`]. An apply can print a secret that it has just
    /// created, and only the new state shows that the value is secret.
    pub fn hold(&self, text: &str) {
        let mut log = self.lock();
        text.lines().for_each(|line| log.held.push(line, HELD));
    }

    /// Adds what was held back to the log.
    pub fn release(&self) {
        let text = std::mem::take(&mut self.lock().held).text();
        self.log(&text);
    }

    /// The last 32 KiB of the log and of the held lines, with every secret known so far redacted.
    pub fn tail(&self) -> String {
        let text = {
            let mut log = self.lock();
            log.tail.text() + "\n" + &log.held.text()
        };
        last(self.redact(&text).trim_matches('\n'), TAIL).to_owned()
    }

    /// The text without known secrets or terminal escapes.
    pub fn redact(&self, text: &str) -> String {
        self.lock().secrets.redact(text)
    }

    /// An error with this text, redacted and classified.
    pub fn error(&self, text: &str) -> Error {
        errors::describe(text, &self.lock().secrets).into()
    }

    pub(super) fn env(&self) -> &BTreeMap<OsString, OsString> {
        &self.0.env
    }

    pub(in crate::runner) async fn interrupted(&self) {
        self.0.interrupt.cancelled().await;
    }

    fn lock(&self) -> MutexGuard<'_, Log> {
        self.0.log.lock()
    }
}

/// The last `bytes` bytes of a text, or a little less.
fn last(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}
