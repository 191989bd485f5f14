//! The types of records.

/// A record's type. Unknown ones stay printable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordKind(pub u32);

macro_rules! kinds {
    ($($name:ident = $number:literal),* $(,)?) => {
        impl RecordKind {
            $(pub const $name: Self = Self($number);)*

            /// The name without `PERF_RECORD_`, or `None` for an unknown type.
            pub fn name(self) -> Option<&'static str> {
                match self {
                    $(Self::$name => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8, SAMPLE = 9, MMAP2 = 10,
    AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14, SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17,
    BPF_EVENT = 18, CGROUP = 19, TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22,

    ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68, ID_INDEX = 69,
    AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73, CPU_MAP = 74, STAT_CONFIG = 75, STAT = 76,
    STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79, FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82,
    COMPRESSED2 = 83, BPF_METADATA = 84,

    SIMPLEPERF_KALLSYMS = 32769, SIMPLEPERF_DSO = 32770, SIMPLEPERF_SYMBOL = 32771, SIMPLEPERF_SPLIT = 32772,
    SIMPLEPERF_SPLIT_END = 32773, SIMPLEPERF_EVENT_ID = 32774, SIMPLEPERF_CALLCHAIN = 32775,
    SIMPLEPERF_UNWINDING = 32776, SIMPLEPERF_TRACING_DATA = 32777, SIMPLEPERF_DEBUG = 32778,
}

impl RecordKind {
    /// Whether the kernel defines it. Only such records name their event, thread and time.
    pub fn is_from_kernel(self) -> bool {
        self.0 < 64
    }

    pub fn is_compressed(self) -> bool {
        self == Self::COMPRESSED || self == Self::COMPRESSED2
    }

    pub fn is_from_simpleperf(self) -> bool {
        (32769..32896).contains(&self.0)
    }

    /// Whether a newer kernel or recorder could have written it.
    pub fn is_conceivable(self) -> bool {
        (1..256).contains(&self.0) || self.is_from_simpleperf()
    }

    /// The fewest bytes that such a record has, with its header.
    pub fn least_size(self) -> usize {
        match self {
            Self::MMAP2 => 80,
            Self::MMAP | Self::AUXTRACE => 48,
            Self::EXIT | Self::FORK | Self::AUX | Self::TIME_CONV => 32,
            Self::COMM | Self::LOST => 24,
            Self::ITRACE_START | Self::SWITCH_CPU_WIDE | Self::AUX_OUTPUT_HW_ID | Self::AUXTRACE_INFO => 16,
            _ => 8,
        }
    }
}
