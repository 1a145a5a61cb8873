//! A state as it is stored: gzipped, within the limits, and cut into chunks.

use std::io::{BufReader, Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

use super::file::{self, Facts};
use crate::files::read_bounded;
use crate::size::Size;

/// Leaves room in a Secret's 1 MiB for the version's entry.
const CHUNK: Size = Size::kib(768);
/// How many chunks a version may have.
pub const MAX_CHUNKS: usize = 64;
/// The largest state, once gzipped.
pub const MAX_PACKED: Size = Size(MAX_CHUNKS * CHUNK.0);
/// The largest state. The JSON of its plan is about four times as large, and the runner reads that whole.
pub const MAX_PLAIN: Size = Size::mib(100);
/// The most that the operator unpacks of anything that a tenant's code could have written.
pub const MAX_UNPACKED: Size = Size::mib(128);
/// The most that a Job or a command unpacks. A rescued state may be far past the store's limit.
const MAX_RESCUED: Size = Size::mib(1024);

/// A gzipped state that is known to be one.
pub struct Packed {
    bytes: Vec<u8>,
    /// What it holds.
    pub facts: Facts,
}

impl Packed {
    /// Packs a state file. The error is a clause that says why it cannot be stored.
    pub fn new(json: &[u8], limit: Size) -> Result<Self, String> {
        if json.len() > MAX_PLAIN.bytes() {
            return Err(format!(
                "it takes {}, and the limit is {MAX_PLAIN}",
                Size(json.len())
            ));
        }
        let facts = file::facts(json)?;
        let bytes = gzip(json);
        fits(&bytes, limit)?;
        Ok(Self { bytes, facts })
    }

    /// Like [`Self::new`], for a state that is gzipped already. It is never unpacked whole.
    pub fn from_gzip(bytes: Vec<u8>, limit: Size) -> Result<Self, String> {
        fits(&bytes, limit)?;
        let facts = facts_within(&bytes, MAX_UNPACKED)?;
        Ok(Self { bytes, facts })
    }

    /// Its chunks, in order.
    pub fn chunks(&self) -> std::slice::Chunks<'_, u8> {
        self.bytes.chunks(CHUNK.bytes())
    }
}

/// How many chunks to have ready for a state that may grow a little beyond this gzipped size.
pub fn chunks_for(bytes: u64) -> usize {
    let room = bytes
        .saturating_add(bytes / 4)
        .min(MAX_PACKED.bytes() as u64);
    (room as usize).div_ceil(CHUNK.bytes()).max(1)
}

/// These bytes, gzipped.
pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    let written = encoder.write_all(bytes).and_then(|()| encoder.finish());
    written.expect("writing to memory does not fail")
}

/// Decompresses gzipped bytes, up to [`MAX_UNPACKED`].
pub fn gunzip(packed: &[u8]) -> impl Read {
    BufReader::new(GzDecoder::new(packed).take(MAX_UNPACKED.bytes() as u64))
}

/// Decompresses a whole state.
pub fn unpack(packed: &[u8]) -> std::io::Result<Vec<u8>> {
    let json = read_bounded(GzDecoder::new(packed), MAX_RESCUED)?;
    json.ok_or_else(|| std::io::Error::other(too_large(MAX_RESCUED)))
}

/// A state that is cut off at the limit must not be reported as malformed.
fn facts_within(packed: &[u8], limit: Size) -> Result<Facts, String> {
    let mut json = GzDecoder::new(packed).take(limit.bytes() as u64 + 1);
    let facts = file::facts(BufReader::new(&mut json));
    match json.limit() {
        0 => Err(too_large(limit)),
        _ => facts,
    }
}

fn too_large(limit: Size) -> String {
    format!("it unpacks to more than the limit of {limit}")
}

fn fits(packed: &[u8], limit: Size) -> Result<(), String> {
    match Size(packed.len()) {
        size if size > limit => Err(format!(
            "it takes {size} once gzipped, and the limit is {limit}"
        )),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_that_unpacks_to_too_much_is_refused_for_its_size() {
        let padding = "x".repeat(4096);
        let json = format!(r#"{{"lineage": "a", "serial": 7, "resources": [], "b": "{padding}"}}"#);
        let packed = gzip(json.as_bytes());

        assert_eq!(facts_within(&packed, Size(json.len())).unwrap().serial, 7);
        assert_eq!(
            facts_within(&packed, Size::kib(1)).unwrap_err(),
            "it unpacks to more than the limit of 1 KiB"
        );
    }
}
