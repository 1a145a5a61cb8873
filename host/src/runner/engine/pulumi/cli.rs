//! The `pulumi` program, set up for one stack.

use super::home;
use super::project::Project;
use crate::runner::engine::process::{Call, Program};
use crate::runner::engine::{Console, Error, Setup};

/// The flags that every command gets.
pub const GLOBAL_FLAGS: [&str; 2] = ["--non-interactive", "--color=never"];

pub struct Cli {
    program: Program,
    pub stack: String,
}

impl Cli {
    pub fn new(
        stack: String,
        project: &Project,
        setup: &Setup,
        console: &Console,
    ) -> Result<Self, Error> {
        let mut program = home::program("pulumi", setup, console)?;
        program.set("PULUMI_BACKEND_URL", &project.backend);
        // A fresh checkout lacks the stack's salt or key, and Pulumi would otherwise generate a new
        // one.
        program.set("PULUMI_FALLBACK_TO_STATE_SECRETS_MANAGER", "true");
        // This adds `--event-log`, on which Pulumi's own Automation API relies.
        program.set("PULUMI_DEBUG_COMMANDS", "true");
        program.set_default("PULUMI_SKIP_UPDATE_CHECK", "true");
        program.set("PULUMI_HOME", home::for_pulumi(&program, console)?);
        // A lock records the user's name, and a Pod's user may have none.
        program.set_default("USER", "runwarden");
        Ok(Self { program, stack })
    }

    /// A copy of the program, for a call that needs other variables.
    pub fn program(&self) -> Program {
        self.program.clone()
    }

    /// A call with `--stack` between the command's words and its flags.
    pub fn call(&self, command: &[&str]) -> Call<'_> {
        let words = command.iter().take_while(|word| !word.starts_with('-'));
        let (words, flags) = command.split_at(words.count());
        let stack = format!("--stack={}", self.stack);
        self.call_without_stack(words).args([stack]).args(flags)
    }

    pub fn call_without_stack(&self, command: &[&str]) -> Call<'_> {
        self.program.call(&GLOBAL_FLAGS).args(command)
    }
}
