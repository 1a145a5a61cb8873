//! Prints the demo's output: headings, commands, and an object's status as it changes.

use std::cell::Cell;
use std::io::IsTerminal;
use std::time::Duration;

use runwarden_tests::tools::run;
use runwarden_tests::{Json, Object, World, eventually};

/// Starts a part of the story, after time to read the last one if someone is watching.
pub fn heading(text: &str) {
    if std::io::stdout().is_terminal() {
        std::thread::sleep(Duration::from_millis(1500));
    }
    println!("\n{}", styled("1", &format!("== {text}")));
}

/// Prints indented text.
pub fn say(text: &str) {
    for line in text.lines() {
        println!("{}", format!("   {line}").trim_end());
    }
}

/// Shows a command as if it had been typed.
pub fn typed(command: &str) {
    say(&styled("36", &format!("$ {command}")));
}

/// Shows a `kubectl` command, runs it, and shows what it prints.
pub fn kubectl(world: &World, arguments: &str) {
    typed(&format!("kubectl {arguments}"));
    let mut kubectl = world.cluster.kubectl();
    say(&run(kubectl.args(arguments.split(' '))).success());
}

/// The same for a `runwarden` command.
pub fn runwarden(world: &World, arguments: &str) {
    typed(&format!("runwarden {arguments}"));
    say(&run(world.runwarden_command().args(arguments.split(' '))).success());
}

/// Prints each change of an object's `Ready` condition until `done`, which gets `None` once the
/// object is gone.
pub fn follow(object: &Object, what: &str, done: impl Fn(Option<&Json>) -> bool) {
    // Kept between calls, so that a section does not begin by repeating the last line of the one
    // before.
    thread_local!(static LAST: Cell<String> = const { Cell::new(String::new()) });
    eventually(what, || {
        let seen = object.find()?;
        let line = seen
            .as_ref()
            .map_or_else(|| format!("{object} is gone."), condition);
        if !line.is_empty() && LAST.replace(line.clone()) != line {
            say(&line);
        }
        anyhow::ensure!(done(seen.as_ref()), "{line}");
        Ok(())
    });
}

fn condition(object: &Json) -> String {
    let reason = object.reason("Ready");
    // Skip "Sent a request": that status is gone before anyone could read it.
    if reason.is_empty() || object.message("Ready").starts_with("Sent a request") {
        return String::new();
    }
    let colour = match (object.is("Ready"), object.is("Stalled")) {
        (true, _) => "32",
        (_, true) => "31",
        _ => "33",
    };
    format!(
        "{} {}",
        styled(colour, &format!("{reason:<16}")),
        wrapped(&object.message("Ready")).join(&format!("\n{:17}", ""))
    )
}

/// Lines that fit a terminal of 100 columns, beside the reason.
fn wrapped(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 80 => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

fn styled(code: &str, text: &str) -> String {
    let plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    if plain || !std::io::stdout().is_terminal() {
        return text.to_owned();
    }
    format!("\x1b[{code}m{text}\x1b[0m")
}
