//! Text for people: colour where it is welcome, tables, and lines that fit the window.

use std::fmt::{self, Display};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use anyhow::Result;

use super::print;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();

/// The space between two columns.
const GAP: usize = 3;
/// A last column is not cut shorter than this to make it fit.
const NARROWEST: usize = 24;

/// Text in one style.
#[derive(Clone, Debug, Default)]
pub struct Styled(pub Style, pub String);

/// Rows in columns, as `kubectl get` prints them.
#[derive(Debug, Default)]
pub struct Table(Vec<Vec<Styled>>);

/// Text in a style, which [`show`] drops where colour is not welcome.
pub fn paint(style: Style, text: impl Display) -> Styled {
    Styled(style, text.to_string())
}

/// Prints text, without its styles under `NO_COLOR` or in a pipe.
pub fn show(text: impl Display) -> Result<()> {
    match AutoStream::choice(&std::io::stdout()) {
        ColorChoice::Never => print(anstream::adapter::strip_str(&text.to_string())),
        _ => print(text),
    }
}

/// The window's columns and rows, if standard output is one.
pub fn window() -> Option<(usize, usize)> {
    let (width, height) = terminal_size::terminal_size_of(std::io::stdout())?;
    Some((width.0.into(), height.0.into()))
}

impl Table {
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let headings = headings.into_iter().map(|heading| paint(BOLD, heading));
        Self(vec![headings.collect()])
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = Styled>) {
        self.0.push(cells.into_iter().collect());
    }

    /// Its lines. Given a width, the last column is cut to fit.
    pub fn lines(&self, width: Option<usize>) -> Vec<String> {
        let widest = |column: usize| {
            let cells = self.0.iter().filter_map(|row| row.get(column));
            cells.map(|cell| cell.1.chars().count()).max().unwrap_or(0) + GAP
        };
        let columns = self.0.iter().map(Vec::len).max().unwrap_or(0);
        let widths: Vec<_> = (0..columns.saturating_sub(1)).map(widest).collect();
        let room = width.map(|width| width.saturating_sub(widths.iter().sum()).max(NARROWEST));
        let line = |row: &Vec<Styled>| {
            let mut line = String::new();
            for (column, Styled(style, text)) in row.iter().enumerate() {
                let pad = widths.get(column).map(|width| width - text.chars().count());
                let text = match (pad, room) {
                    (None, Some(room)) => shorten(text, room),
                    _ => text.clone(),
                };
                line += &format!("{}{}", Styled(*style, text), " ".repeat(pad.unwrap_or(0)));
            }
            line.trim_end().to_owned()
        };
        self.0.iter().map(line).collect()
    }
}

impl Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.lines(window().map(|(width, _)| width));
        lines.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

impl Display for Styled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self(_, text) if text.is_empty() => Ok(()),
            Self(style, text) => write!(f, "{style}{text}{style:#}"),
        }
    }
}

fn shorten(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        return text.to_owned();
    }
    text.chars().take(most - 1).chain(['…']).collect()
}
