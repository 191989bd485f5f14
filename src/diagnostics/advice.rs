//! What to do about each cause of loss, in the options of the program that made the recording.

use crate::base::Architecture;
use crate::input::{Defect, Recorder, Recording};
use crate::queue::LossCause;

/// The advice that holds whatever the code.
pub fn general_advice(cause: LossCause, recording: &Recording) -> Option<&'static str> {
    let lacks_trace = recording.defects.iter().any(|defect| matches!(defect, Defect::MissingTrace { .. }));
    let is_intel_pt = recording.architecture() == Architecture::X86;
    Some(match (cause, recording.recorder) {
        (LossCause::Overflow, _) if is_intel_pt => {
            "make fewer packets: no `cyc` or `noretcomp`, a longer `mtc_period`, an address filter"
        }
        (LossCause::UnknownReturn, _) if is_intel_pt => "supply the missing code, or record with `intel_pt/noretcomp/`",
        (LossCause::StaleTime, _) => {
            "the trace's last time is older than the switch to the thread, so record with `intel_pt/mtc/` or with --per-thread"
        }
        (LossCause::Overflow, _) => "trace less at once: fewer CPUs, an address filter, no cycle counts",
        (LossCause::Truncated, _) if recording.is_cut() => "copy the file again, if the original is whole",
        (LossCause::Truncated, Recorder::Perf) => "record with a larger buffer, as with `perf record -m,16M`",
        (LossCause::Truncated, Recorder::Simpleperf) if lacks_trace => {
            "record with a larger --user-buffer-size, and if that is not enough a larger --aux-buffer-size"
        }
        (LossCause::Truncated, Recorder::Simpleperf) => "record with a larger buffer, as with --aux-buffer-size 16M",
        (LossCause::Unmapped, Recorder::Snapshot) => "give that code with --elf FILE, or add a memory dump of it",
        (LossCause::Unmapped, Recorder::Capture) => {
            "give that code with --elf FILE, --elf FILE@OFFSET if it was moved, or --memory FILE@ADDRESS; \
             a kernel needs -k and --kallsyms"
        }
        (LossCause::Unmapped, _) => {
            "record as root to get the kernel's mapping; code that is generated at run time has none"
        }
        (LossCause::UnknownThread, _) => "record with -a to get the mappings of every thread",
        (LossCause::Guest, _) => "record with the H modifier to leave guests out",
        (LossCause::UnknownReturn, Recorder::Perf) => "supply the missing code, or record without `retstack`",
        (LossCause::UnknownReturn, _) => "supply the missing code, or turn the unit's return stack off",
        (LossCause::MissingAddress, _) => {
            "if the unit's return stack was on, set its bit in the registers (12 of TRCCONFIGR, 29 of ETMCR); \
             otherwise check that this is the code that ran"
        }
        (LossCause::Untraced, _) => "turn Q elements off in the trace unit",
        // These depend on the kind of code.
        (LossCause::MissingCode | LossCause::Mismatch | LossCause::EndlessCode, _) => return None,
        (LossCause::Truncated | LossCause::Damage | LossCause::NoSync | LossCause::UnsupportedState, _) => return None,
    })
}

/// What to do about something that is wrong with the input.
pub fn advice_on_defect(defect: &Defect, recording: &Recording) -> Option<&'static str> {
    let is_simpleperf = recording.recorder == Recorder::Simpleperf;
    Some(match defect {
        Defect::FullBuffer { .. } if is_simpleperf => "record with a larger --aux-buffer-size",
        Defect::FullBuffer { .. } => "record with a larger -m,SIZE",
        Defect::NotEnabled { .. } => {
            "it was probably in use by another recorder, a debugger or sysfs (see enable_source and enable_sink in \
             /sys/bus/coresight/devices); stop that, or choose another sink"
        }
        Defect::MissingTrace { .. } if is_simpleperf && !recording.is_cut() => {
            "simpleperf dropped them for lack of room, so record with a larger --user-buffer-size"
        }
        Defect::BrokenFrames { .. } => "the capture dropped bytes, or was cut",
        Defect::TraceIdsWithoutCpu { .. } => "record with --sample-cpu, or with perf 6.4 or later",
        _ => return None,
    })
}

/// How to record so that the trace says which thread ran. `are_ids_withheld` if they were asked for and did not come.
pub fn advice_on_unsure_threads(recording: &Recording, are_ids_withheld: bool) -> &'static str {
    match (recording.recorder, are_ids_withheld) {
        _ if recording.architecture() == Architecture::X86 => "record with `intel_pt/tsc/` or with --per-thread",
        (Recorder::Perf, true) => {
            "the kernel leaves context IDs off in a PID namespace, so record from outside the container, or with \
             --per-thread"
        }
        (Recorder::Perf, false) => "record with `cs_etm/contextid/` or with --per-thread",
        (_, true) => "the kernel leaves context IDs off in a PID namespace, so record from outside it",
        (_, false) => "record one thread with -t, or use a kernel that has CONFIG_PID_IN_CONTEXTIDR",
    }
}
