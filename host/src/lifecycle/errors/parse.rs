//! Splits the output of an engine, git or the runner into separate errors, and undoes their layout.

use std::fmt;

use crate::lifecycle::redact::REDACTED;

/// Without a terminal, the engines wrap lines at about this many characters.
const FILLED: std::ops::RangeInclusive<usize> = 72..=80;

/// One error or warning, or the text around them. Parsing its displayed form gives the same entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub kind: Kind,
    /// What comes before the summary: `Error: `, or a URN and its colon.
    pub label: String,
    pub summary: String,
    /// The lines that give its resource and its place in the source.
    pub place: Vec<String>,
    /// The source that it quotes.
    pub code: Vec<String>,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    /// An error of OpenTofu or Terraform.
    Engine,
    /// An error of Pulumi or git.
    Tool,
    Warning,
    /// Text with no label.
    #[default]
    Other,
    /// Text with no label before an engine's errors, such as how its process ended.
    Preamble,
}

/// The errors in order. Warnings are included only if there is nothing else.
pub fn entries(text: &str) -> Vec<Entry> {
    let mut entries = Vec::from_iter(blocks(text).iter().filter_map(Block::entry));
    if let Some(first) = entries.iter().position(|it| it.kind == Kind::Engine) {
        let others = entries[..first].iter_mut();
        (others.filter(|it| it.kind == Kind::Other)).for_each(|it| it.kind = Kind::Preamble);
        entries.retain(|it| it.kind != Kind::Other);
    }
    if entries.iter().any(|it| it.kind != Kind::Warning) {
        entries.retain(|it| it.kind != Kind::Warning);
    }
    entries
}

impl Entry {
    pub fn is_error(&self) -> bool {
        !matches!(self.kind, Kind::Warning | Kind::Preamble)
    }

    /// The address or URN of the resource that it is about.
    pub fn address(&self) -> Option<&str> {
        let urn = self.label.strip_suffix(": ");
        (urn.filter(|label| label.starts_with("urn:")))
            .or_else(|| self.place.iter().find_map(|line| address(line)))
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.label, indent_labels(&self.summary))?;
        let source = [&self.place[..], &self.code].concat().join("\n");
        for part in [&source, &self.detail] {
            if !part.is_empty() {
                f.write_str(&indent_labels(&format!("\n\n{part}")))?;
            }
        }
        Ok(())
    }
}

/// Indents labels inside an error, so that a script's output is not parsed as the next error.
pub fn indent_labels(text: &str) -> String {
    (text.replace("\nError: ", "\n  Error: ")).replace("\nWarning: ", "\n  Warning: ")
}

/// An entry's lines, without the box that the engine draws around them.
#[derive(Default)]
struct Block<'a> {
    kind: Kind,
    label: &'a str,
    lines: Vec<&'a str>,
    has_blank: bool,
}

fn blocks(text: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut current, mut boxed) = (Vec::new(), Block::default(), false);
    for line in text.lines().map(str::trim_end) {
        if let edge @ ("╷" | "╵") = line.trim_start() {
            boxed = edge == "╷";
            blocks.push(std::mem::take(&mut current));
            continue;
        }
        let mut line = (line.strip_prefix("│ ").or(line.strip_prefix('│'))).unwrap_or(line);
        let (kind, label) = label(line);
        if !(boxed && current.kind != Kind::Other) && current.ends_before(kind, line) {
            let next = Block {
                kind,
                label,
                ..Block::default()
            };
            blocks.push(std::mem::replace(&mut current, next));
            line = &line[label.len()..];
        }
        current.has_blank |= line.is_empty();
        current.lines.push(line);
    }
    blocks.push(current);
    blocks
}

fn label(line: &str) -> (Kind, &str) {
    let Some((name, _)) = line.split_once(": ") else {
        return (Kind::Other, "");
    };
    let kind = match name {
        "Error" => Kind::Engine,
        "error" => Kind::Tool,
        "Warning" | "warning" | "hint" => Kind::Warning,
        _ if name.starts_with("urn:pulumi:") => Kind::Tool,
        _ => return (Kind::Other, ""),
    };
    (kind, &line[..name.len() + 2])
}

impl Block<'_> {
    fn ends_before(&self, next: Kind, line: &str) -> bool {
        let after_blank = self.lines.last().is_some_and(|line| line.is_empty());
        let unindented = line.starts_with(|c: char| !c.is_whitespace());
        match (self.kind, next) {
            // The engines print a blank line before each error. Require it, because a provisioner's
            // output may contain anything.
            (Kind::Engine, Kind::Engine) => after_blank || !self.has_blank,
            (Kind::Engine, Kind::Warning) => after_blank && line.starts_with('W'),
            (Kind::Engine, _) => line.starts_with("urn:pulumi:") && next == Kind::Tool,
            // Under a URN, `Error:` is a program's exception, and is part of the error of the
            // resource that ran the program.
            (Kind::Tool, Kind::Engine) => after_blank && !self.label.starts_with("urn:"),
            // The warnings of ssh, git and Pulumi take one line.
            (Kind::Warning, Kind::Other) => {
                unindented && (!self.has_blank || self.label != "Warning: ")
            }
            (_, next) => next != Kind::Other,
        }
    }

    fn entry(&self) -> Option<Entry> {
        let mut entry = Entry {
            kind: self.kind,
            label: self.label.to_owned(),
            ..Entry::default()
        };
        let (mut prose, mut source_at, mut in_source) = (Vec::new(), None, false);
        for &line in &self.lines {
            if !prose.is_empty() && (address(line).is_some() || is_position(line)) {
                entry.place.push(format!("  {}", line.trim_start()));
                source_at.get_or_insert(prose.len());
                in_source = true;
            } else if in_source && is_code(line) {
                entry.code.push(line.to_owned());
            } else if !(in_source && is_value(line)) {
                in_source = false;
                prose.push(line);
            }
        }
        let start = prose.iter().position(|line| !line.is_empty())?;
        let blank = || (start..prose.len()).find(|at| prose[*at].is_empty());
        let (summary, detail) = prose.split_at(source_at.or_else(blank).unwrap_or(prose.len()));
        let join = |lines: &[&str]| match self.kind {
            Kind::Engine => unwrap(lines),
            _ => lines.join("\n"),
        };
        entry.summary = join(summary).trim().to_owned();
        entry.detail = join(detail).trim().to_owned();
        Some(entry)
    }
}

/// The address in `with aws_vpc.main,`.
fn address(line: &str) -> Option<&str> {
    let address = line.trim_start().strip_prefix("with ")?.strip_suffix(',')?;
    let (before_key, _) = address.split_once('[').unwrap_or((address, ""));
    let indented = line.starts_with(' ');
    (!before_key.contains(' ') && (indented || address.contains('.'))).then_some(address)
}

/// Such as `on main.tf line 3, in resource "a" "b":`.
fn is_position(line: &str) -> bool {
    let place = line.trim_start().strip_prefix("on ");
    let number = place.and_then(|place| Some(place.split_once(" line ")?.1));
    number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
        && (line.ends_with(':') || line.starts_with(' '))
}

fn is_code(line: &str) -> bool {
    let (number, _) = line.trim_start().split_once(':').unwrap_or_default();
    number.parse::<u32>().is_ok() || line.trim_start() == "(source code not available)"
}

/// Whether the line shows an expression's value, which may be derived from a secret.
fn is_value(line: &str) -> bool {
    line.trim_start().starts_with(['├', '│'])
}

fn unwrap(lines: &[&str]) -> String {
    let mut text = String::new();
    for (at, line) in lines.iter().enumerate() {
        text += line;
        let wrapped = lines.get(at + 1).is_some_and(|next| continues(line, next));
        text.push(if wrapped { ' ' } else { '\n' });
    }
    text
}

/// Whether the engine wrapped the line here, as opposed to a line break in the message itself.
fn continues(line: &str, next: &str) -> bool {
    let is_prose = |line: &str| line.starts_with(|c: char| !c.is_whitespace());
    let word = next.split(' ').next().unwrap_or_default();
    let length = line.chars().count();
    let is_full = length + word.chars().count() >= *FILLED.start()
        && (length <= *FILLED.end() || !line.contains(' '));
    let in_mid_sentence = line.ends_with(|c: char| c.is_alphanumeric() || c == ',')
        && word.starts_with(char::is_lowercase);
    // Redaction changes a line's length, so the length no longer shows whether it was wrapped.
    let was_longer = line.contains(REDACTED) || word.contains(REDACTED);
    is_prose(line) && is_prose(next) && (is_full || in_mid_sentence || was_longer)
}
