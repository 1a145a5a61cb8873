//! Reads a child process's output, with a limit on size and time.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::size::Size;

pub const MAX_CAPTURED: Size = Size::mib(512);
const MAX_LINE: Size = Size::mib(1);
const MAX_TRANSCRIPT: Size = Size::kib(64);

/// How long to keep reading after the child ends. A process that it left behind may keep the pipes
/// open for ever.
const DRAIN: Duration = Duration::from_secs(5);

/// Drives `pipes` until `process` has ended, and then for at most [`DRAIN`].
pub async fn alongside<T>(process: impl Future<Output = T>, pipes: impl Future) -> T {
    tokio::pin!(process, pipes);
    let ended = tokio::select! {
        ended = &mut process => ended,
        _ = &mut pipes => return process.await,
    };
    let _ = tokio::time::timeout(DRAIN, pipes).await;
    ended
}

/// Reads at most one byte more than `limit`, and then closes the pipe.
pub async fn capture(
    pipe: impl AsyncRead + Unpin,
    limit: Size,
    captured: &mut Vec<u8>,
) -> Option<()> {
    let mut bounded = pipe.take(limit.bytes() as u64 + 1);
    bounded.read_to_end(captured).await.ok().map(drop)
}

pub async fn lines(pipe: impl AsyncRead + Unpin, mut read: impl FnMut(&str)) -> Option<()> {
    let mut pipe = BufReader::new(pipe);
    let mut overlong = false;
    loop {
        let mut line = Vec::new();
        let mut bounded = (&mut pipe).take(MAX_LINE.bytes() as u64);
        if bounded.read_until(b'\n', &mut line).await.ok()? == 0 {
            return Some(());
        }
        // Show no part of an overlong line, because a secret that spans two parts would not be
        // redacted.
        let cut = line.len() == MAX_LINE.bytes() && !line.ends_with(b"\n");
        match (std::mem::replace(&mut overlong, cut), cut) {
            (true, _) => {}
            (false, true) => read(&format!("[a line of more than {MAX_LINE}]")),
            (false, false) => read(String::from_utf8_lossy(&line).trim_end()),
        }
    }
}

/// Adds a line, and drops whole earlier ones to make room.
pub fn transcribe(line: &str, transcript: &mut String) {
    if transcript.len() > 2 * MAX_TRANSCRIPT.bytes() {
        let surplus = transcript.ceil_char_boundary(transcript.len() - MAX_TRANSCRIPT.bytes());
        let end = transcript[surplus..]
            .find('\n')
            .map_or(transcript.len(), |at| surplus + at + 1);
        transcript.drain(..end);
    }
    transcript.extend([line, "\n"]);
}
