//! What a process costs, as Linux reports it.

use std::time::Duration;

use crate::process::Process;

/// The unit of the times in `/proc`, which is fixed whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);
/// Where `utime` and `stime` are in `stat`, among the fields after the name.
const OWN_TIMES: usize = 11;
/// Where `cutime` and `cstime` are.
const CHILDRENS_TIMES: usize = 13;

impl Process {
    /// Its resident memory, in bytes.
    pub fn memory(&self) -> u64 {
        status_bytes(self.id(), "VmRSS:").expect("the process runs")
    }

    /// [`Self::memory`] without the pages of its binary, which come and go with the machine's load.
    pub fn anonymous_memory(&self) -> u64 {
        status_bytes(self.id(), "RssAnon:").expect("the process runs")
    }

    /// The most that [`Self::memory`] has ever been.
    pub fn peak_memory(&self) -> u64 {
        peak_memory(self.id()).expect("the process runs")
    }

    /// The size of its files in memory, which [`Self::memory`] leaves out until they are mapped.
    pub fn memory_files(&self) -> u64 {
        let open = std::fs::read_dir(format!("/proc/{}/fd", self.id())).expect("read /proc");
        let sizes = open.flatten().filter_map(|file| {
            let target = std::fs::read_link(file.path()).ok()?;
            let size = std::fs::metadata(file.path()).ok()?.len();
            target.to_str()?.starts_with("/memfd:").then_some(size)
        });
        sizes.sum()
    }

    /// The CPU time of all its threads, in user and kernel mode.
    pub fn cpu_time(&self) -> Duration {
        cpu_time(self.id(), OWN_TIMES)
    }
}

/// The most resident memory that a process has had, in bytes. `None` if it has ended.
pub fn peak_memory(process: u32) -> Option<u64> {
    status_bytes(process, "VmHWM:")
}

/// The CPU time of this process's children that have ended and been waited for.
pub fn cpu_of_children() -> Duration {
    cpu_time(std::process::id(), CHILDRENS_TIMES)
}

fn status_bytes(process: u32, field: &str) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix(field))?;
    Some(1024 * value.trim_end_matches("kB").trim().parse::<u64>().ok()?)
}

fn cpu_time(process: u32, first_field: usize) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).expect("read /proc");
    // The name, in brackets, may hold spaces.
    let (_, fields) = stat.rsplit_once(')').expect("a name in brackets");
    let times = fields.split_whitespace().skip(first_field).take(2);
    let ticks = times.map(|ticks| ticks.parse::<u32>().expect("a count of ticks"));
    TICK * ticks.sum()
}
