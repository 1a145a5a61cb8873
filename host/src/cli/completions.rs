//! `runwarden completions`: prints a shell's completion script.

use anyhow::Result;
use clap_complete::Shell;

use super::terminal::print;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

impl Args {
    pub fn run(self, mut command: clap::Command) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "runwarden", &mut script);
        print(String::from_utf8_lossy(&script))
    }
}
