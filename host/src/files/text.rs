//! Decodes text that a person saved.

use std::borrow::Cow;

/// Decodes UTF-8, or UTF-16 that starts with a byte-order mark. Any byte-order mark is removed.
///
/// If the bytes are malformed, the error is the text with U+FFFD in place of the bad bytes.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, Cow<'_, str>> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed { Err(text) } else { Ok(text) }
}
