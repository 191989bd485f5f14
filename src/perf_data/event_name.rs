//! Names for events that the file leaves unnamed, spelled as perf spells them.

use super::event::PerfEvent;
use super::tracepoint::TracepointFormats;
use crate::base::Escaped;

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_OPERATIONS: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];

impl PerfEvent {
    pub const HARDWARE: u32 = 0;
    pub const SOFTWARE: u32 = 1;
    pub const TRACEPOINT: u32 = 2;
    pub const CACHE: u32 = 3;
    pub const RAW: u32 = 4;
    pub const BREAKPOINT: u32 = 5;

    /// The name to show, escaped.
    pub fn shown_name(&self, formats: &TracepointFormats) -> String {
        if let Some(name) = self.name.as_ref().filter(|name| !name.is_empty()) {
            return Escaped(name).to_string();
        }
        let (config, modifiers) = (self.config, self.modifiers());
        let byte = |index: usize| usize::from(config.to_le_bytes()[index]);
        let name = match self.pmu_type {
            Self::HARDWARE => HARDWARE.get(config as u32 as usize).unwrap_or(&"unknown-hardware").to_string(),
            Self::SOFTWARE => self.software_name().unwrap_or("unknown-software").into(),
            Self::TRACEPOINT => {
                let name = formats.get(config).map(|format| Escaped(format.name.as_bytes()).to_string());
                return name.unwrap_or_else(|| format!("unknown tracepoint id={config:#x}"));
            }
            Self::CACHE => match (CACHES.get(byte(0)), CACHE_OPERATIONS.get(byte(1)).and_then(|it| it.get(byte(2)))) {
                (Some(cache), Some(operation)) => format!("{cache}-{operation}"),
                _ => "unknown-cache".into(),
            },
            Self::RAW => format!("raw {config:#x}"),
            Self::BREAKPOINT => {
                let (address, accesses) = self.breakpoint();
                let letters = "rwx".chars().enumerate().filter(|(bit, _)| accesses >> bit & 1 == 1);
                format!("mem:{address:#x}:{}", letters.map(|(_, letter)| letter).collect::<String>())
            }
            other => return format!("unknown event PMU={other} config={config:#x}"),
        };
        if modifiers.is_empty() { name } else { format!("{name}:{modifiers}") }
    }

    /// Which of the kernel's software events it is, if it is one.
    pub fn software_name(&self) -> Option<&'static str> {
        SOFTWARE.get(usize::try_from(self.config).ok()?).copied().filter(|_| self.pmu_type == Self::SOFTWARE)
    }
}
