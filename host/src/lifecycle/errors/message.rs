//! Reduces an error to its own words, without the names and commands that it quotes.

/// Keys, as in `Code="X"` or `"reason": "x"`, whose value is an error code.
const CODE_KEYS: [&str; 6] = ["code", "errorcode", "reason", "status", "error", "__type"];
/// Keys whose quoted value is a message rather than a name.
const MESSAGE_KEYS: [&str; 8] = [
    "message",
    "msg",
    "desc",
    "description",
    "error_description",
    "detail",
    "body",
    "err",
];
/// Words that come before a code in brackets: `An error occurred (X)`, `Error from server (X)`.
const BEFORE_BRACKETED_CODE: [&str; 2] = ["occurred", "server"];
/// Words that come before an HTTP status.
const BEFORE_STATUS: [&str; 8] = [
    "statuscode",
    "status",
    "code",
    "error",
    "http",
    "response",
    "returned",
    "http/1.1",
];

/// The parts of an error that identify its cause.
#[derive(Debug, Default)]
pub struct Message {
    /// Its words in lower case, each between spaces. A URL, an ARN, a path, an address or a name
    /// with a dash is one word, so that no phrase is found inside it.
    words: String,
    /// The words in the positions where APIs put error codes, in lower case and without
    /// underscores.
    pub codes: Vec<String>,
    /// Other words that are spelled like a code.
    pub stray_codes: Vec<String>,
    /// The HTTP statuses that it gives.
    pub statuses: Vec<String>,
}

impl Message {
    pub fn new(text: &str) -> Self {
        let text = without_names(&without_command(text).replace("\\\"", "\""));
        let tokens = tokens(&text);
        let mut message = Self {
            words: " ".to_owned(),
            ..Self::default()
        };
        let mut before = (String::new(), true);
        for (at, token) in tokens.iter().enumerate() {
            let word = token.word.to_lowercase();
            let (previous, after_pause) = (before.0.as_str(), before.1);
            let is_last = at + 1 == tokens.len();
            let is_code = CODE_KEYS.contains(&previous)
                || BEFORE_BRACKETED_CODE.contains(&previous) && has_humps(token.word)
                || after_pause && token.colon && token.word.contains(char::is_uppercase)
                // Google's libraries end a message with a comma and its reason.
                || is_last && (at == 0 || tokens[at - 1].comma);
            if word.len() == 3 && word.parse::<u16>().is_ok() {
                if BEFORE_STATUS.contains(&previous) {
                    message.statuses.push(word.clone());
                }
            } else if is_code {
                message.codes.push(word.replace('_', ""));
            } else if has_humps(token.word) {
                message.stray_codes.push(word.replace('_', ""));
            }
            message.words.extend([&word, " "]);
            before = (word, token.colon || token.comma || token.ends_line);
        }
        message
    }

    /// Whether it contains the phrase, in which `*` stands for any other words.
    pub fn says(&self, phrase: &str) -> bool {
        let mut rest = self.words.as_str();
        phrase.split(" * ").all(|part| {
            let found = rest.split_once(&format!(" {part} "));
            // Keep the space after this part, because the next part must match it as its leading
            // space.
            let end = found.map(|(before, _)| before.len() + part.len() + 1);
            end.inspect(|end| rest = &rest[*end..]).is_some()
        })
    }

    /// Whether it begins with the phrase.
    pub fn begins(&self, phrase: &str) -> bool {
        let first = phrase.split(" * ").next().unwrap_or_default();
        let rest = self.words[1..].strip_prefix(first);
        rest.is_some_and(|rest| rest.starts_with(' ')) && self.says(phrase)
    }
}

struct Token<'a> {
    word: &'a str,
    colon: bool,
    comma: bool,
    ends_line: bool,
}

fn tokens(text: &str) -> Vec<Token<'_>> {
    let is_separator = |c: char| c.is_whitespace() || ",;=(){}[]<>".contains(c);
    let mut tokens = Vec::<Token>::new();
    for piece in text.split_inclusive(is_separator) {
        let word = (piece.trim_end_matches(is_separator)).trim_matches(['.', ':', '!', '?', '*']);
        if !word.is_empty() {
            tokens.push(Token {
                word,
                colon: false,
                comma: false,
                ends_line: false,
            });
        }
        if let Some(last) = tokens.last_mut() {
            last.colon |= piece.trim_end().ends_with(':');
            last.comma |= piece.ends_with(',');
            last.ends_line |= piece.ends_with('\n');
        }
    }
    tokens
}

/// Whether a word is spelled like `SlowDown` or `RESOURCE_EXHAUSTED`, and not like `rate_limit` or
/// `alarms/SlowDown`.
fn has_humps(word: &str) -> bool {
    let shouts = !word.contains(char::is_lowercase);
    word.chars().skip(1).any(char::is_uppercase)
        && word
            .chars()
            .all(|c| c.is_alphanumeric() || shouts && c == '_')
}

/// Removes the command that a provisioner's error quotes. The command may contain quotes of its
/// own.
pub fn without_command(text: &str) -> String {
    let Some((before, rest)) = text.split_once("Error running command") else {
        return text.to_owned();
    };
    let mut outputs = rest
        .match_indices("Output:")
        .map(|(at, _)| rest.split_at(at));
    let output = outputs.find(|(command, _)| command.trim_end().ends_with('.'));
    format!("{before}{}", output.unwrap_or_default().1)
}

/// The text without what is in quotes or brackets, unless that is a code or a message.
fn without_names(text: &str) -> String {
    let (mut kept, mut rest) = (String::with_capacity(text.len()), text);
    let mut previous = ' ';
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let opens = previous.is_whitespace() || "([{=:,/".contains(previous);
        previous = character;
        let name = match character {
            '(' | '[' => bracketed_name(&kept, character, rest),
            '"' | '\'' | '`' | '“' | '‘' if opens => quoted_name(&kept, character, rest),
            _ => None,
        };
        if let Some(length) = name {
            // The brackets stay, so that what follows is not taken for the end of the word before.
            kept.push_str("()");
            rest = &rest[length..];
            previous = ')';
        } else if character == '\'' && rest.starts_with(char::is_alphabetic) && !opens {
            kept.push(character);
        } else if "\"'`“”‘’".contains(character) {
            kept.push(' ');
        } else {
            kept.push(character);
        }
    }
    kept
}

/// How many bytes a name in quotes takes, its closing quote included.
fn quoted_name(before: &str, open: char, rest: &str) -> Option<usize> {
    let is_key = |word: &str| {
        let mut keys = CODE_KEYS.iter().chain(&MESSAGE_KEYS);
        keys.any(|key| key.eq_ignore_ascii_case(word))
    };
    let key = before.trim_end().strip_suffix([':', '=']);
    if key.is_some_and(|key| is_key(last_word(key))) {
        return None;
    }
    let close = match open {
        '“' => '”',
        '‘' => '’',
        _ => open,
    };
    let (inside, after) = within_reach(rest)
        .match_indices(close)
        .map(|(at, quote)| (&rest[..at], &rest[at + quote.len()..]))
        .find(|(_, after)| !after.starts_with(char::is_alphanumeric))?;
    let is_json_key = is_key(inside) && after.trim_start().starts_with(':');
    (!is_json_key).then_some(rest.len() - after.len())
}

/// How many bytes a name in brackets takes. A name is one word, or whatever follows a resource's
/// type.
fn bracketed_name(before: &str, open: char, rest: &str) -> Option<usize> {
    let end = within_reach(rest).find(if open == '(' { ')' } else { ']' })?;
    let (inside, word) = (&rest[..end], last_word(before));
    let is_code = has_humps(inside) && before.trim_end().ends_with(':')
        || BEFORE_BRACKETED_CODE.contains(&word) && inside.starts_with(char::is_uppercase);
    let is_word = !inside.contains(|c: char| c.is_whitespace() || c == '{');
    let follows_type = open == '(' && word.starts_with(char::is_uppercase);
    (!is_code && (is_word || follows_type)).then_some(end + 1)
}

/// The part of a text in which a name must end, so that an unclosed quote does not cost a whole
/// scan.
fn within_reach(text: &str) -> &str {
    &text[..text.floor_char_boundary(4096)]
}

fn last_word(text: &str) -> &str {
    let mut words = (text.trim_end()).rsplit(|c: char| !c.is_alphanumeric() && c != '_');
    words.next().unwrap_or_default()
}
