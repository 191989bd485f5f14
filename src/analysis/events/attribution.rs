//! The thread and the mapping of an ordinary sample, as of its own time.

use crate::base::{Address, Pid, RecordTime, Tid};
use crate::perf_data::{CpuMode, SampleRecord};
use crate::process::{History, MappingId, Thread};

/// The thread with these IDs, which keeps them even if no record speaks of it.
pub fn thread_at(history: &History, ids: Option<(Pid, Tid)>, moment: RecordTime) -> Thread {
    let Some((pid, tid)) = ids else { return Thread::NONE };
    let (mut thread, _) = history.thread(tid, moment);
    if !thread.is_recorded() {
        thread.process = history.thread(Tid(pid.0), moment).0.process;
    }
    thread.pid = pid;
    thread
}

/// The mapping that holds an address, in the address space that `mode` names.
pub fn mapping_at(
    history: &History,
    thread: &Thread,
    moment: RecordTime,
    mode: CpuMode,
    at: Address,
) -> Option<MappingId> {
    let in_kernel = || history.kernel_region(at, moment);
    let in_process = || history.user_region(thread.process, at, moment);
    let region = match mode {
        CpuMode::Kernel => in_kernel(),
        CpuMode::User => in_process(),
        CpuMode::Unknown => in_process().or_else(in_kernel),
        CpuMode::Hypervisor | CpuMode::GuestKernel | CpuMode::GuestUser => None,
    };
    region.map(|region| region.mapping)
}

/// The mapping that holds a sample's `ip`.
pub fn sampled_mapping(history: &History, sample: &SampleRecord<'_>) -> Option<MappingId> {
    mapping_at(history, &thread_at(history, sample.thread, sample.moment), sample.moment, sample.cpu_mode(), sample.ip?)
}
