//! The `runwarden` command.

fn main() -> std::process::ExitCode {
    runwarden::cli::main()
}
