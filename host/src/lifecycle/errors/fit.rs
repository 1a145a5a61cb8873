//! Fits a run's errors into a bounded text, in which each keeps a fair share.

use super::parse::Entry;

/// Ends a truncated text. Any text that ends in `…` counts as truncated.
pub const CUT: &str = "\n\nPart of this is left out; the run's log has all of it…";

/// Replaces the middle of a long message.
const GAP: &str = " […] ";
/// The fewest bytes worth giving to an error. With less room, fewer errors are shown.
const MIN_SHARE: usize = 400;
/// The most that an entry's layout adds to its parts.
const LAYOUT: usize = 8;

/// The entries in at most `room` bytes. The entry at `foremost` is always kept.
pub fn fit(mut entries: Vec<Entry>, foremost: usize, room: usize) -> String {
    let (whole, most) = (join(&entries), (room / MIN_SHARE).max(1));
    if whole.len() <= room && entries.len() <= most {
        return whole;
    }
    if (most..entries.len()).contains(&foremost) {
        entries.swap(most - 1, foremost);
    }
    entries.truncate(most);
    entries.iter_mut().for_each(|entry| entry.code.clear());

    let for_parts = room.saturating_sub(CUT.len() + entries.len() * LAYOUT);
    let mut parts = Vec::from_iter(entries.iter_mut().flat_map(|entry| {
        [&mut entry.label, &mut entry.summary, &mut entry.detail]
            .into_iter()
            .chain(&mut entry.place)
    }));
    // The shortest go first, so that the longer parts get the room that they leave unused.
    parts.sort_by_key(|part| part.len());
    let (mut left, count) = (for_parts, parts.len());
    for (done, part) in parts.into_iter().enumerate() {
        shorten(part, left / (count - done));
        left = left.saturating_sub(part.len());
    }
    end_at(&join(&entries), room)
}

/// The beginning of a text followed by [`CUT`], in at most `room` bytes.
pub fn end_at(text: &str, room: usize) -> String {
    let end = text.floor_char_boundary(room.saturating_sub(CUT.len()));
    format!("{}{CUT}", &text[..end])
}

fn join(entries: &[Entry]) -> String {
    Vec::from_iter(entries.iter().map(Entry::to_string)).join("\n\n")
}

/// Removes the middle, because a message begins with what was attempted and ends with why it
/// failed.
pub fn shorten(part: &mut String, room: usize) {
    if part.len() > room {
        let half = room.saturating_sub(GAP.len()) / 2;
        let middle = part.floor_char_boundary(half)..part.ceil_char_boundary(part.len() - half);
        part.replace_range(middle, GAP);
    }
}
