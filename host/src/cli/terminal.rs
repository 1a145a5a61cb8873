//! Terminal input and output: printing, colour, tables, wrapping and confirmation.

use std::cell::RefCell;
use std::fmt::{self, Display};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result, ensure};

use super::exit::Failed;
use crate::lifecycle::errors::strip_escapes;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Longer lines of prose are hard to read, however wide the window.
const WIDEST: usize = 120;
/// The space between two columns.
const GAP: usize = 3;
/// The last column is left out if it would be cut to less than this.
const NARROWEST: usize = 32;
/// This many columns are always shown, however narrow the window is.
const ESSENTIAL: usize = 2;

static OUTPUT_CLOSED: AtomicBool = AtomicBool::new(false);

tokio::task_local! {
    static WARNINGS: RefCell<Vec<String>>;
}

/// Text in one style.
#[derive(Clone, Debug, Default)]
pub struct Styled(pub Style, pub String);

/// Rows in columns, as `kubectl get` prints them.
#[derive(Debug, Default)]
pub struct Table(Vec<Vec<Styled>>);

/// Writes to standard output. Unlike `print!`, it lets `| head` close the pipe.
pub fn print(text: impl Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            OUTPUT_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        other => other.context("cannot write to standard output"),
    }
}

/// Whether [`print`] has found the pipe closed. A watch should then end.
pub fn output_is_closed() -> bool {
    OUTPUT_CLOSED.load(Ordering::Relaxed)
}

/// What the user typed to run this program. kubectl runs it as a plugin through a `kubectl-runwarden` link.
pub fn program() -> &'static str {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match path.file_stem() {
        Some(name) if name == "kubectl-runwarden" => "kubectl runwarden",
        _ => "runwarden",
    }
}

/// Gives text a style.
pub fn paint(style: Style, text: impl Display) -> Styled {
    Styled(style, text.to_string())
}

/// Prints text, without its styles under `NO_COLOR` or in a pipe.
pub fn show(text: impl Display) -> Result<()> {
    print(for_stdout(text))
}

/// Like [`show`], but on standard error. Use it for anything that is not the command's result.
pub fn tell(text: impl Display) {
    // If standard error fails, there is nowhere to report the failure.
    let _ = write!(anstream::stderr(), "{text}");
}

/// Prints an error that does not end the command.
pub fn warn(error: impl Display) {
    let error = strip_escapes(&error.to_string());
    if WARNINGS
        .try_with(|all| all.borrow_mut().push(error.clone()))
        .is_err()
    {
        tell(format_args!("{}: {error}\n", paint(YELLOW, "warning")));
    }
}

/// Returns the warnings of some work, and prints none of them.
pub async fn with_warnings<T>(work: impl Future<Output = T>) -> (T, Vec<String>) {
    let both = async { (work.await, WARNINGS.with(RefCell::take)) };
    WARNINGS.scope(RefCell::default(), both).await
}

/// Succeeds only if a person says yes. `instead` is what a script should do.
pub fn confirm(question: &str, instead: &str) -> Result<()> {
    ensure!(
        io::stdin().is_terminal(),
        "nothing was done, because there is no terminal to ask; to go ahead, {instead}"
    );
    tell(format_args!("{} [y/N] ", paint(BOLD, question)));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let yes = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(yes, Failed("nothing was done".to_owned()));
    Ok(())
}

/// Wraps `text` to fit the window, indented to the end of `prefix`. In a pipe it stays one line.
pub fn wrap(prefix: &str, text: &str) -> String {
    let Some((width, _)) = window() else {
        return format!("{prefix}{text}");
    };
    let indent = " ".repeat(prefix.len());
    // Links and ids must stay whole, so that they can be copied.
    let options = textwrap::Options::new(width.min(WIDEST) - 1)
        .initial_indent(prefix)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    match textwrap::fill(text, options) {
        lines if lines.starts_with(prefix) => lines,
        _ => format!("{prefix}{text}"),
    }
}

/// Whether standard output is a terminal that can be redrawn.
pub fn is_screen() -> bool {
    window().is_some() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// The output that replaces the screen's content with these lines. Long lines are clipped.
pub fn frame(lines: &[String]) -> String {
    let lines = lines
        .iter()
        .map(|line| format!("\x1b[2K{}\n", for_stdout(line)));
    format!("\x1b[H\x1b[?7l{}\x1b[?7h\x1b[J", lines.collect::<String>())
}

/// The window's columns and rows, if standard output is a terminal.
pub fn window() -> Option<(usize, usize)> {
    let (width, height) = terminal_size::terminal_size_of(io::stdout())?;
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

    /// The table's lines. To fit `width`, the last column is cut or columns are dropped from the right.
    pub fn lines(&self, width: Option<usize>) -> Vec<String> {
        let widths = self.widths(width.unwrap_or(usize::MAX));
        let line = |row: &Vec<Styled>| {
            let cells = row
                .iter()
                .zip(&widths)
                .map(|(Styled(style, text), &width)| {
                    let text = shorten(text, width);
                    let padding = " ".repeat(width - text.chars().count() + GAP);
                    format!("{}{padding}", Styled(*style, text))
                });
            cells.collect::<String>().trim_end().to_owned()
        };
        self.0.iter().map(line).collect()
    }

    fn widths(&self, mut room: usize) -> Vec<usize> {
        let columns = self.0.first().map_or(0, Vec::len);
        let mut widths = Vec::new();
        for column in 0..columns {
            let cells = self.0.iter().filter_map(|row| row.get(column));
            let widest = cells.map(|cell| cell.1.chars().count()).max().unwrap_or(0);
            widths.push(match widest {
                _ if widest <= room => widest,
                _ if column + 1 == columns && room >= NARROWEST => room,
                _ if column < ESSENTIAL => widest,
                _ => break,
            });
            room = room.saturating_sub(widest + GAP);
        }
        widths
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

fn for_stdout(text: impl Display) -> String {
    let text = text.to_string();
    match AutoStream::choice(&io::stdout()) {
        ColorChoice::Never => anstream::adapter::strip_str(&text).to_string(),
        _ => text,
    }
}

fn shorten(text: &str, most: usize) -> String {
    if text.chars().count() <= most {
        return text.to_owned();
    }
    text.chars().take(most - 1).chain(['…']).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_window_cuts_the_last_column_and_then_leaves_columns_out() {
        let mut table = Table::new(["A", "B", "C", "D"]);
        table.row(["name", "ok", "why", &"é".repeat(50)].map(|text| paint(PLAIN, text)));
        let row = |width| table.lines(width).remove(1);
        assert_eq!(row(None).chars().count(), 68);
        assert_eq!(
            row(Some(50)),
            format!("name   ok   why   {}…", "é".repeat(31))
        );
        assert_eq!(row(Some(49)), "name   ok   why");
        assert_eq!(row(Some(1)), "name   ok");
    }
}
