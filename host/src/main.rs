//! The `runwarden` command.

fn main() {}
