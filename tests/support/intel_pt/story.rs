//! A made-up x86 core on which things happen one after another, and the recording that perf would make of them.

use std::collections::BTreeMap;
use std::path::Path;

use super::encoder::{CORE_RATIO, MTC_PERIOD, PtEncoder, PtOptions, TSC_RATIO};
use super::program::X86Program;
use crate::support::choices::Choices;
use crate::support::elf::CODE_OFFSET;
use crate::support::perf_data::{Layout, Origin, PerfData, Recorder, Ring};
use crate::support::story::{Story, write_folder};

/// Ticks that the kernel spends on either side of a side-band record.
const KERNEL_TICKS: u64 = 100;

/// The bits of the event's `config`.
const CYC: u64 = 1 << 1;
const MTC: u64 = 1 << 9;
const TSC: u64 = 1 << 10;
const NORETCOMP: u64 = 1 << 11;
const PT_AND_BRANCH: u64 = 1 | 1 << 13;
const MTC_PERIOD_SHIFT: u64 = 14;

/// How the recording is made. The default is `perf record -e intel_pt//u -C 0`.
#[derive(Clone, Debug)]
pub struct PtSetup {
    pub options: PtOptions,
    /// The thread that `--per-thread` follows. Records then have no time.
    pub per_thread: Option<i32>,
    pub traces_kernel: bool,
    /// Whether switches are recorded only for the traced tasks, and not for whole CPUs.
    pub has_task_switches: bool,
    pub is_snapshot: bool,
    pub choices: Choices,
}

impl Default for PtSetup {
    fn default() -> Self {
        Self {
            options: PtOptions::default(),
            per_thread: None,
            traces_kernel: false,
            has_task_switches: false,
            is_snapshot: false,
            choices: Choices::plain(),
        }
    }
}

pub struct PtStory {
    pub data: PerfData,
    /// The sysroot's files, by their path on the traced machine.
    pub files: BTreeMap<String, Vec<u8>>,
    pub core: PtEncoder,
    pub ring: Ring,
    /// How many of the core's bytes are in the file, or were passed over.
    pub saved: usize,
    running: i32,
}

impl PtStory {
    pub fn new(
        PtSetup { options, per_thread, traces_kernel, has_task_switches, is_snapshot, choices }: PtSetup,
    ) -> Self {
        let layout = Layout { recorder: Recorder::Perf, is_64_bit: true, timed: per_thread.is_none(), traces_kernel };
        let mut data = PerfData::new(layout);
        let bit = |is_on: bool, mask: u64| if is_on { mask } else { 0 };
        let config = PT_AND_BRANCH
            | TSC
            | bit(options.has_mtc, MTC | MTC_PERIOD << MTC_PERIOD_SHIFT)
            | bit(options.has_cyc, CYC)
            | bit(!options.compresses_returns, NORETCOMP);
        let per_cpu = u64::from(per_thread.is_none());
        let time = [21, 1 << 21, Story::EPOCH, 1];
        let switches = if has_task_switches { 2 } else { 3 };
        let rings = [TSC, NORETCOMP, switches * per_cpu, is_snapshot.into(), per_cpu];
        let clocks = [MTC, 0xf << MTC_PERIOD_SHIFT, TSC_RATIO, 1, CYC, CORE_RATIO.into(), 0];
        data.time_conv(1, Story::EPOCH);
        data.intel_pt_info(config, &[&time[..], &rings, &clocks].concat());
        let ring = per_thread.map_or(Ring::Cpu(0), Ring::Thread);
        Self { data, files: BTreeMap::new(), core: PtEncoder::new(options, choices), ring, saved: 0, running: 0 }
    }

    /// Stamps a side-band record.
    pub fn origin(&mut self, pid: i32) -> Origin {
        let time = Story::EPOCH + self.core.wait(KERNEL_TICKS).now;
        self.core.wait(KERNEL_TICKS);
        Origin { pid, tid: pid, cpu: 0, time }
    }

    /// A process named `name` gets the core, and starts to run `program`, which is installed as `/bin/NAME`.
    pub fn launch(&mut self, pid: i32, name: &str, program: &X86Program) -> &mut Self {
        let (origin, path) = (self.switch_to(pid).origin(pid), format!("/bin/{name}"));
        self.data.comm(origin, name, true);
        self.data.mmap(origin, program.at(0), program.code().len() as u64, CODE_OFFSET, &path);
        self.files.insert(path, program.elf());
        self
    }

    /// `kernel` is installed as `/vmlinux`.
    pub fn boot(&mut self, kernel: &X86Program) -> &mut Self {
        self.data.kernel_mmap(kernel.at(0), kernel.code().len() as u64);
        self.files.insert("/vmlinux".to_owned(), kernel.elf());
        self
    }

    /// The kernel changes its code. Either `old` or `new` is empty if the code is made or freed.
    pub fn poke(&mut self, address: u64, old: &[u8], new: &[u8]) -> &mut Self {
        let origin = self.origin(self.running);
        self.data.text_poke(origin, address, [old.len() as u16, new.len() as u16], &[old, new].concat());
        self
    }

    pub fn switch_to(&mut self, pid: i32) -> &mut Self {
        let previous = std::mem::replace(&mut self.running, pid);
        if self.ring == Ring::Cpu(0) && previous != pid {
            let from = self.origin(previous);
            self.data.switch(from, Origin { pid, tid: pid, ..from });
        }
        self
    }

    /// Saves the new trace, with an AUX record that has `flags`.
    pub fn save(&mut self, flags: u64) -> &mut Self {
        let time = Story::EPOCH + self.core.flush().now;
        let (offset, bytes) = (self.saved as u64, &self.core.bytes[self.saved..]);
        self.data.aux(Origin { pid: self.running, tid: self.running, cpu: 0, time }, offset, bytes.len() as u64, flags);
        self.data.auxtrace(self.ring, 0, offset, bytes);
        self.data.finish_round();
        self.saved = self.core.bytes.len();
        self
    }

    /// Saves the last `size` bytes, as `perf record -S` does when it gets its signal.
    pub fn take_snapshot(&mut self, size: usize) -> &mut Self {
        self.saved = self.core.flush().bytes.len();
        let start = self.saved.saturating_sub(size);
        self.data.auxtrace(self.ring, 0, (start % size) as u64, &self.core.bytes[start..]);
        self
    }

    /// Saves what trace is left, and writes `perf.data` and `sysroot/` into `folder`.
    pub fn write(&mut self, folder: &Path) -> std::io::Result<()> {
        if self.saved < self.core.flush().bytes.len() {
            self.save(0);
        }
        write_folder(folder, &self.files, &self.data)
    }
}
