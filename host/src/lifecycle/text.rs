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
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut plain = String::with_capacity(text.len());
    let mut rest = text.chars();
    while let Some(character) = rest.next() {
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
            '\n' | '\t' => plain.push(character),
            _ if character.is_control() || reorders(character) => {}
            _ => plain.push(character),
        }
    }
    plain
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
