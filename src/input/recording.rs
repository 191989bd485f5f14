//! What every kind of input is read into.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{ArchiveFolder, Defect, PerfData};
use crate::base::{Address, Architecture, Cpu, Mapping, Pid, Protocol, RecordTime, SharedBytes, Tid, TraceId};
#[cfg(feature = "files")]
use crate::perf_data::{Feature, FileDefect};

/// Trace, and all that is needed to make sense of it.
#[derive(Debug, Default)]
pub struct Recording {
    pub recorder: Recorder,
    pub units: Vec<TraceUnit>,
    /// Indexed by [`SinkId`].
    pub sinks: Vec<Sink>,
    /// In the order of their AUX records, or of a snapshot's buffers.
    pub fragments: Vec<Fragment>,
    /// Sorted by moment, and otherwise in the order of the file.
    pub side_band: Vec<SideBand>,
    /// How the kernel changed its own code. Sorted like the side-band.
    pub text_pokes: Vec<Arc<TextPoke>>,
    /// The start of each piece of generated code that the kernel freed, and when it did.
    pub freed_code: BTreeSet<(Address, RecordTime)>,
    /// Whether a [`RecordTime`] is kernel time, rather than a place in the file.
    pub has_time: bool,
    pub time_conversion: Option<TimeConversion>,
    /// The letters after the colon in the trace event's name as perf derives them from its
    /// attribute, such as `u` or `uH`.
    pub trace_modifiers: String,
    /// For a snapshot or a raw capture, each core's memory dumps. Later ones cover earlier ones.
    pub dumps: Vec<Dump>,
    /// The folder that holds the recording, where a recorder may have saved the vDSO.
    pub folder: Option<PathBuf>,
    /// The folder that holds `kcore`, `kallsyms` and `modules`, from `perf record --kcore`.
    pub kcore_dir: Option<PathBuf>,
    /// The folder that holds it with its binaries, if it is in one.
    pub archive: Option<ArchiveFolder>,
    /// Kernel symbols that the recorder put into the file, as text.
    pub kallsyms: Option<SharedBytes>,
    /// How kernel modules lie in memory, by the path of their mapping. Only simpleperf says.
    pub modules: FxHashMap<Vec<u8>, ModuleLayout>,
    /// What was wrong with the input, though the rest could be read.
    pub defects: Vec<Defect>,
    /// What the input does not say, and was guessed or taken to be as usual. The text is escaped.
    pub assumptions: Vec<String>,
    /// Trace of another kind than CoreSight's or Intel PT, which is not decoded.
    pub foreign_trace: Option<ForeignTrace>,
    /// The events, header and records of a perf.data file. `None` for an Arm snapshot.
    pub perf: Option<PerfData>,
}

impl Recording {
    /// Whether it has trace, and a trace unit to decode it by.
    pub fn has_trace(&self) -> bool {
        !self.units.is_empty() && self.fragments.iter().any(|fragment| fragment.len() > 0)
    }

    pub fn architecture(&self) -> Architecture {
        self.units.first().map(|unit| unit.protocol.architecture()).unwrap_or_default()
    }

    /// Whether it says on which CPU its trace ran. A thread's ring of Intel PT does not.
    pub fn knows_cpus(&self) -> bool {
        self.architecture() == Architecture::Arm || !self.fragments.iter().any(|fragment| fragment.per_thread)
    }

    /// Whether the file ends before its recorder meant it to.
    #[cfg(feature = "files")]
    pub fn is_cut(&self) -> bool {
        self.defects.iter().any(|defect| matches!(defect, Defect::File(FileDefect::Cut { .. })))
    }

    /// Whether simpleperf decoded the trace on the device, and kept only the result.
    #[cfg(feature = "files")]
    fn has_branch_lists(&self) -> bool {
        self.perf.as_ref().is_some_and(|perf| perf.features.get(Feature::SIMPLEPERF_BRANCH_LISTS).is_some())
    }

    /// `None` if it has trace.
    #[cfg(feature = "files")]
    pub fn why_no_trace(&self) -> Option<String> {
        Some(match self.foreign_trace {
            _ if self.has_trace() => return None,
            Some(foreign) => format!("no CoreSight trace or Intel PT: {foreign}"),
            None if self.recorder == Recorder::Capture => "no trace: the capture is shorter than a frame".into(),
            None if self.perf.is_none() => "no trace: the snapshot has no buffer that a core's trace unit feeds".into(),
            None if self.has_branch_lists() => "no trace: `simpleperf record --decode-etm` kept only branch lists, \
                which `csdecode profile` reads; record without --decode-etm to keep the trace"
                .into(),
            None if self.units.is_empty() => {
                let is_simpleperf = self.recorder == Recorder::Simpleperf;
                let command = if is_simpleperf { "simpleperf record -e cs-etm" } else { "perf record -e cs_etm//" };
                format!("no trace: the recording describes no CoreSight trace unit; record with `{command}`")
            }
            None if self.defects.iter().any(|defect| matches!(defect, Defect::MissingTrace { .. })) => {
                "no trace: it was collected, but none of it is in the file".into()
            }
            None if self.defects.iter().any(|defect| matches!(defect, Defect::NotEnabled { .. })) => {
                "no trace: the kernel could not enable tracing".into()
            }
            None => "no trace: the recording has no AUX data; the program never ran, or no sink took its trace".into(),
        })
    }
}

/// Ties a module's addresses in memory to those in its `.text` section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ModuleLayout {
    /// An address in the file's `.text`: the lowest that has a symbol.
    pub lowest_address: u64,
    /// How far past the start of the mapping that address lies.
    pub memory_offset: u64,
}

/// Trace that is in the recording but is neither CoreSight's nor Intel PT. Its text says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the recording holds {bytes} bytes of {name} trace, which is not decoded")]
pub struct ForeignTrace {
    /// Such as `Intel BTS` or `Arm SPE`.
    pub name: &'static str,
    pub bytes: u64,
}

/// The program that made a recording.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Recorder {
    #[default]
    Perf,
    Simpleperf,
    Snapshot,
    /// A probe or a debugger, which saved nothing but the trace.
    Capture,
}

impl Recorder {
    /// Whether the code is in [`Recording::dumps`], since no record tells of mappings or threads.
    pub fn is_bare_metal(self) -> bool {
        matches!(self, Self::Snapshot | Self::Capture)
    }
}

/// The trace unit of one CPU.
#[derive(Clone, Copy, Debug)]
pub struct TraceUnit {
    pub cpu: Cpu,
    pub protocol: Protocol,
    /// `None` if the recording never says.
    pub trace_id: Option<TraceId>,
    /// Whether its timestamps count the same clock as the kernel's time.
    pub counts_kernel_time: bool,
}

/// A place in [`Recording::units`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(pub u32);

/// A place in [`Recording::sinks`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SinkId(pub u32);

/// The AUX buffer of one CPU or one thread, numbered densely from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RingId(pub u32);

/// Where some trace units send their trace. Among its `units`, trace IDs do not repeat.
///
/// Each CPU with a raw buffer has a sink to itself. A recording that does not tell its other
/// sinks apart has one for all of them.
#[derive(Clone, Debug, Default)]
pub struct Sink {
    pub units: Vec<UnitId>,
    /// Units that have the trace ID of one of `units`, to which their trace is charged.
    pub colliding_units: Vec<UnitId>,
    /// Sources that are known but not decoded, such as an STM, with their names.
    pub other_sources: Vec<(TraceId, String)>,
}

/// A stretch of trace with no gap in it. Decoders restart at each.
#[derive(Clone, Debug)]
pub struct Fragment {
    pub ring: RingId,
    pub sink: SinkId,
    pub framing: Framing,
    /// One stream of bytes, in several parts where it wraps or spans records. With frames, each
    /// part starts at a frame and holds whole frames.
    pub parts: SmallVec<[SharedBytes; 1]>,
    /// The offset of the first byte in its ring.
    pub offset: u64,
    /// The moment of its AUX record, which is written when the fragment ends.
    pub moment: RecordTime,
    /// The thread that the ring, or else the AUX record of a recording of tasks, belongs to.
    pub thread: Option<(Pid, Tid)>,
    /// Whether the ring is a thread's (`--per-thread`), rather than a CPU's.
    pub per_thread: bool,
    /// Whether trace was lost just before it: it was overwritten, or its record was not read.
    pub gap_before: bool,
    /// Whether trace was lost just after it: the buffer was full, or the file was cut.
    pub gap_after: bool,
}

impl Fragment {
    /// All that a sink's buffer holds, where no record says more about it.
    pub fn of_buffer(sink: SinkId, framing: Framing, trace: SharedBytes) -> Self {
        Self {
            ring: RingId(sink.0),
            sink,
            framing,
            parts: [trace].into(),
            offset: 0,
            moment: RecordTime(sink.0.into()),
            thread: None,
            per_thread: false,
            gap_before: false,
            gap_after: false,
        }
    }

    pub fn len(&self) -> usize {
        self.parts.iter().map(|part| part.len()).sum()
    }
}

/// How the bytes of a fragment are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Aligned 16-byte frames. The padding of a trace port or a probe is already taken out.
    Frames,
    /// The bytes of one unit, as it sent them.
    Raw(UnitId),
}

/// A change to the traced machine's threads or mappings.
#[derive(Clone, Debug)]
pub struct SideBand {
    pub moment: RecordTime,
    pub cpu: Option<Cpu>,
    pub pid: Pid,
    pub tid: Tid,
    pub change: Change,
}

/// What a record of side-band changes.
#[derive(Clone, Debug)]
pub enum Change {
    /// The kernel's and modules' mappings belong to every process, whatever the `pid`.
    Map(Arc<Mapping>),
    Name {
        name: Arc<[u8]>,
        is_exec: bool,
    },
    /// `is_synthesised` marks a thread that perf found running, which inherits no mappings.
    Fork {
        parent_pid: Pid,
        parent_tid: Tid,
        is_synthesised: bool,
    },
    Exit {
        parent_pid: Pid,
        parent_tid: Tid,
    },
    TraceStart,
    /// `other` is the thread on the other side of the switch, in a recording of whole CPUs.
    Switch {
        is_out: bool,
        is_preempted: bool,
        other: Option<(Pid, Tid)>,
    },
}

/// One change that the kernel made to its own code.
#[derive(Debug)]
pub struct TextPoke {
    pub moment: RecordTime,
    pub address: Address,
    /// Empty if the code is new.
    pub old: Box<[u8]>,
    /// Empty if the code is freed.
    pub new: Box<[u8]>,
}

impl TextPoke {
    /// The addresses that it changes, cut off at the top of memory.
    pub fn addresses(&self) -> Range<Address> {
        self.address..Address(self.address.0.saturating_add(self.old.len().max(self.new.len()) as u64))
    }

    pub fn old_byte(&self, address: Address) -> Option<u8> {
        self.old.get(address.offset_from(self.address) as usize).copied()
    }

    pub fn new_byte(&self, address: Address) -> Option<u8> {
        self.new.get(address.offset_from(self.address) as usize).copied()
    }
}

/// Memory that a snapshot, or the user, gives for one core.
#[derive(Clone, Debug)]
pub struct Dump {
    pub cpu: Cpu,
    pub space: MemorySpace,
    pub mapping: Arc<Mapping>,
    pub elf: Option<DumpedElf>,
}

/// The file of a dump, where it starts as an ELF file does.
#[derive(Clone, Debug)]
pub struct DumpedElf {
    pub path: PathBuf,
    pub file: SharedBytes,
    /// Where the dump starts in it, if the snapshot says.
    pub offset: Option<u64>,
}

/// The exception levels and security states that see a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemorySpace {
    /// Bit N stands for EL N.
    pub levels: u8,
    /// Bits 0 to 3 stand for Non-secure, Secure, Realm and Root.
    pub states: u8,
}

impl MemorySpace {
    pub const ALL: Self = Self { levels: 0b1111, states: 0b1111 };
}

/// Turns the counter in trace timestamps into kernel time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeConversion {
    pub shift: u32,
    pub multiplier: u32,
    pub zero: u64,
    /// For a counter of under 64 bits: a recent reading, and the mask of its bits.
    pub short_counter: Option<(u64, u64)>,
}

impl TimeConversion {
    #[inline]
    pub fn nanoseconds(&self, counter: u64) -> u64 {
        let counter = match self.short_counter {
            Some((recent, mask)) => recent.wrapping_add(counter.wrapping_sub(recent) & mask),
            None => counter,
        };
        let scaled = (u128::from(counter) * u128::from(self.multiplier)) >> (self.shift & 63);
        self.zero.wrapping_add(scaled as u64)
    }
}
