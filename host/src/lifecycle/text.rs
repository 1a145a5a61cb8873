//! Makes untrusted text safe to show.

/// Untrusted text as one line of at most `max` characters, safe for a terminal.
pub fn printable(text: &str, max: usize) -> String {
    let mut line = String::with_capacity(text.len());
    for word in strip_escapes(text).split_whitespace() {
        if !line.is_empty() {
            line.push(' ');
        }
        line.push_str(word);
    }
    match line.char_indices().nth(max) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    }
}

/// The text without terminal escape sequences, or control characters other than newline and tab.
pub fn strip_escapes(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for_each_shown(text, |_, character| plain.push(character));
    plain
}

/// Calls `keep` with each character that [`strip_escapes`] keeps, and its offset in the text.
pub fn for_each_shown(text: &str, mut keep: impl FnMut(usize, char)) {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
        let at = text.len() - rest.as_str().len() - character.len_utf8();
        match character {
            '\x1b' => match rest.next() {
                Some('[') => {
                    rest.find(|c| ('@'..='~').contains(c));
                }
                Some(']') if rest.find(|c| matches!(c, '\x07' | '\x1b' | '\n')) == Some('\x1b') => {
                    rest.next();
                }
                _ => {}
            },
            '\n' | '\t' => keep(at, character),
            _ if character.is_control() || reorders(character) => {}
            _ => keep(at, character),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn printable_text_cannot_drive_a_terminal() {
        assert_eq!(
            printable("\x1b]0;title\x07a\x1b[2J\r\n\u{9b}b\u{202e} ünïcode", 7),
            "a b ünï…"
        );
    }
}
