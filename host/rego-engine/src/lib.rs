//! Regorus as a module for Runwarden's sandbox.
//!
//! The host calls `load` once for each policy, and keeps a snapshot of the memory that it leaves.
//! Each question is then a call of `_start` in a new instance that starts from that snapshot.
//! Both read JSON on standard input and write JSON on standard output, or exit with a message.

mod builtins;
mod check;
mod input;
mod policy;
mod rewrite;
mod syntax;
mod wasi;

use std::cell::Cell;

use self::policy::Policy;

thread_local! {
    static POLICY: Cell<Option<&'static mut Policy>> = const { Cell::new(None) };
}

#[unsafe(no_mangle)]
extern "C" fn load() {
    std::panic::set_hook(Box::new(|panic| wasi::log(&panic.to_string())));
    let policy = Policy::load(&wasi::read_input()).unwrap_or_else(|error| fail(&error));
    POLICY.set(Some(Box::leak(Box::new(policy))));
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    let policy = POLICY.take().expect("a policy is loaded");
    let answer = policy.ask(wasi::read_input());
    policy.take_prints().iter().for_each(|line| wasi::log(line));
    wasi::write_output(&answer.unwrap_or_else(|error| fail(&error)));
}

/// Exits with the error as one line: `FILE:LINE:COLUMN: MESSAGE`.
fn fail(error: &anyhow::Error) -> ! {
    // Regorus draws each position over several lines. The first is the one to mend.
    let text = error.to_string();
    let place = text.lines().find_map(|line| line.strip_prefix("--> "));
    let is_prose = |line: &&str| {
        let is_excerpt = line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit());
        !line.is_empty() && !line.starts_with("--> ") && !is_excerpt.starts_with('|')
    };
    let prose = text.lines().filter(is_prose);
    let prose = prose.map(|line| line.trim_start_matches("error:").trim_matches([' ', ':']));
    let message = Vec::from_iter(prose.filter(|it| !it.is_empty())).join(": ");
    wasi::log(&place.map_or(message.clone(), |place| format!("{place}: {message}")));
    wasi::exit(1)
}
