//! The limits on one policy. The operator and the command line take the same flags.

use std::time::Duration;

use crate::size::Size;

/// The sandbox's limits.
#[derive(Clone, Debug, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Policy limits", about = None, long_about = None)]
pub struct Limits {
    /// Fuel for each call, whatever its input; one unit is about one instruction
    #[arg(id = "policy-fuel", long, value_name = "UNITS", default_value_t = DEFAULT.fuel)]
    pub fuel: u64,

    /// Extra fuel for each byte of input
    #[arg(id = "policy-fuel-per-byte", long, value_name = "UNITS")]
    #[arg(default_value_t = DEFAULT.fuel_per_byte)]
    pub fuel_per_byte: u64,

    /// Longest wall-clock time for each call
    #[arg(id = "policy-timeout", long, value_name = "DURATION")]
    #[arg(default_value = "10s", value_parser = timeout)]
    pub timeout: Duration,

    /// Most linear memory for each call, unless its input is large
    #[arg(id = "policy-max-memory", long, value_name = "SIZE", default_value_t = DEFAULT.memory)]
    pub memory: Size,

    /// Linear memory for each byte of input, if that gives a call more
    #[arg(id = "policy-memory-per-byte", long, value_name = "BYTES")]
    #[arg(default_value_t = DEFAULT.memory_per_byte)]
    pub memory_per_byte: usize,

    /// Most linear memory that a large input gives a call; such calls run one at a time
    #[arg(id = "policy-max-large-memory", long, value_name = "SIZE")]
    #[arg(default_value_t = DEFAULT.large_memory)]
    pub large_memory: Size,

    /// Largest call stack, at most 1Mi
    #[arg(id = "policy-max-stack", long, value_name = "SIZE")]
    #[arg(default_value_t = DEFAULT.stack, value_parser = stack)]
    pub stack: Size,

    /// Most entries in a module's function table
    #[arg(id = "policy-max-table", long, value_name = "ENTRIES", default_value_t = DEFAULT.table)]
    pub table: usize,

    /// Largest gzipped module, before gunzip
    #[arg(id = "policy-max-gzip", long, value_name = "SIZE", default_value_t = DEFAULT.gzip)]
    pub gzip: Size,

    /// Largest module, after gunzip
    #[arg(id = "policy-max-module", long, value_name = "SIZE", default_value_t = DEFAULT.module)]
    pub module: Size,

    /// Largest answer
    #[arg(id = "policy-max-answer", long, value_name = "SIZE", default_value_t = DEFAULT.answer)]
    pub answer: Size,

    /// How much of the end of a call's log is kept
    #[arg(id = "policy-max-log", long, value_name = "SIZE", default_value_t = DEFAULT.log)]
    pub log: Size,
}

const DEFAULT: Limits = Limits {
    fuel: 100_000_000,
    fuel_per_byte: 2_000,
    timeout: Duration::from_secs(10),
    memory: Size::mib(64),
    memory_per_byte: 16,
    large_memory: Size::mib(384),
    stack: Size::kib(512),
    table: 50_000,
    gzip: Size::mib(2),
    module: Size::mib(8),
    answer: Size::kib(16),
    log: Size::kib(16),
};

/// Guests run on the calling thread's stack, which is 2 MiB by default.
const MAX_STACK: Size = Size::mib(1);

impl Limits {
    /// The fuel for a call whose input has `bytes` bytes.
    pub fn fuel_for(&self, bytes: usize) -> u64 {
        let scaled = self.fuel_per_byte.saturating_mul(bytes as u64);
        self.fuel.saturating_add(scaled)
    }

    /// The linear memory for a call whose input has `bytes` bytes.
    pub fn memory_for(&self, bytes: usize) -> Size {
        let scaled = self.memory_per_byte.saturating_mul(bytes);
        Size(
            scaled
                .min(self.large_memory.bytes())
                .max(self.memory.bytes()),
        )
    }
}

impl Default for Limits {
    fn default() -> Self {
        DEFAULT
    }
}

fn timeout(text: &str) -> Result<Duration, &'static str> {
    let signed = text.parse::<jiff::SignedDuration>().ok();
    signed
        .filter(jiff::SignedDuration::is_positive)
        .map(|duration| duration.unsigned_abs())
        .ok_or("expected a duration above zero, such as 500ms or 10s")
}

fn stack(text: &str) -> Result<Size, String> {
    let size: Size = text.parse()?;
    if size.bytes() == 0 || size > MAX_STACK {
        return Err(format!("expected more than 0 and at most {MAX_STACK}"));
    }
    Ok(size)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        limits: Limits,
    }

    #[test]
    fn no_flags_give_the_default_limits() {
        assert_eq!(Flags::parse_from(["x"]).limits, Limits::default());
    }

    #[test]
    fn only_a_large_input_raises_the_memory_limit_and_only_so_far() {
        let limits = [0, 4, 10, 100].map(|mib| Limits::default().memory_for(mib << 20));
        assert_eq!(limits, [64, 64, 160, 384].map(Size::mib));
    }

    #[test]
    fn a_stack_that_would_overflow_the_hosts_is_refused() {
        assert!(Flags::try_parse_from(["x", "--policy-max-stack=1Mi"]).is_ok());
        assert!(Flags::try_parse_from(["x", "--policy-max-stack=2Mi"]).is_err());
    }
}
