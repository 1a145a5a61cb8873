//! What a process costs, as Linux reports it.

use std::time::Duration;

use crate::process::Process;

/// The unit of the times in `/proc`, which is fixed whatever the kernel's own tick.
const TICK: Duration = Duration::from_millis(10);

impl Process {
    /// Its resident memory, in bytes.
    pub fn memory(&self) -> u64 {
        self.status_bytes("VmRSS:")
    }

    /// The most that [`Self::memory`] has ever been.
    pub fn peak_memory(&self) -> u64 {
        self.status_bytes("VmHWM:")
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
        let stat = self.proc_file("stat");
        // The name, in brackets, may hold spaces. `utime` and `stime` are the 12th and 13th after it.
        let (_, fields) = stat.rsplit_once(')').expect("a name in brackets");
        let times = fields.split_whitespace().skip(11).take(2);
        let ticks = times.map(|ticks| ticks.parse::<u32>().expect("a count of ticks"));
        TICK * ticks.sum()
    }

    fn status_bytes(&self, field: &str) -> u64 {
        let status = self.proc_file("status");
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let kibibytes = value.and_then(|value| value.trim_end_matches("kB").trim().parse().ok());
        1024 * kibibytes
            .unwrap_or_else(|| -> u64 { panic!("a process that has ended has no {field}") })
    }

    fn proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.id())).expect("read /proc")
    }
}
