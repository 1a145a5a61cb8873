//! What the commands do on a terminal, which util-linux's `script` provides.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use runwarden_tests::prelude::*;

use super::{awaiting, cli};
use crate::common::*;

struct Terminal {
    script: Child,
    screen: PathBuf,
}

impl Terminal {
    /// Runs a shell's `line`, in which `$RUNWARDEN` is the program, in a window of 100 columns.
    fn open(world: &World, line: &str) -> Self {
        let file = tempfile::NamedTempFile::new_in(world.dir()).unwrap();
        let (file, screen) = file.keep().unwrap();
        let mut script = terminal_command(world, &format!("stty cols 100 rows 30; {line}"));
        script.env("TERM", "xterm");
        let script = world.scope().enrol(&mut script).stdin(Stdio::piped());
        let script = script.stdout(file).spawn().unwrap();
        Self { script, screen }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.screen).unwrap()).into_owned()
    }

    fn answer(&mut self, line: &str) {
        eventually("the question is asked", || self.text().contains("[y/N]"));
        writeln!(self.script.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    fn end(mut self) -> (Option<i32>, String) {
        let status = eventually("the command ends", || self.script.try_wait().unwrap());
        (status.code(), self.text())
    }
}

#[test]
fn a_terminal_gets_colour_unless_no_color_is_set_and_rows_that_fit() {
    let world = World::start();
    awaiting(&world);
    let (_, coloured) = Terminal::open(&world, "$RUNWARDEN status").end();
    assert_says(&coloured, "\u{1b}[33mReconciling");

    let (_, plain) = Terminal::open(&world, "NO_COLOR=1 $RUNWARDEN status").end();
    assert!(!plain.contains('\u{1b}'), "{plain:?}");
    assert_says(&plain, "1 object: 1 reconciling");
    assert!(
        plain.lines().all(|line| line.chars().count() <= 100),
        "{plain}"
    );
}

#[test]
fn only_a_yes_approves_and_only_the_plan_that_was_shown() {
    let world = World::start();
    let (demo, first) = awaiting(&world);
    let mut unsure = Terminal::open(&world, "$RUNWARDEN approve demo");
    unsure.answer("");
    assert_eq!(unsure.end().0, Some(1));

    let mut slow = Terminal::open(&world, "$RUNWARDEN approve demo");
    eventually("the plan is shown", || slow.text().contains("[y/N]"));
    cli(&world, "discard demo -y -w").success();
    cli(&world, "run demo").success();
    demo.wait_for("has another plan", |it| {
        it.text("/status/run/id") != first && it.reason("Ready") == "AwaitingApproval"
    });
    slow.answer("y");
    assert_says(&slow.end().1, "too late");
    assert_eq!(demo.get().annotation("runwarden.io/approve"), "");

    let mut prompt = Terminal::open(&world, "$RUNWARDEN approve demo");
    prompt.answer("y");
    assert_eq!(prompt.end().0, Some(0));
    nth_run(&world, &demo, 2, RunStatus::Applied);
}
