//! The numbers of the format that reading and writing share. Those of records and features are with their types.

/// The first bytes of a little-endian file or pipe.
pub const MAGIC: &[u8; 8] = b"PERFILE2";
/// The size of a file's header.
pub const FILE_HEADER_SIZE: usize = 104;
/// The size of a pipe's header: the magic and this number.
pub const PIPE_HEADER_SIZE: usize = 16;
/// The size of `perf_file_section`, which is the offset and the size of a part of the file.
pub const SECTION_SIZE: usize = 16;
/// The size of the bitmap that ends a file's header, and says which feature sections there are.
pub const FEATURE_BITMAP_SIZE: usize = 32;
/// The size of `perf_event_header`, which every record starts with.
pub const RECORD_HEADER_SIZE: usize = 8;
/// The size of the first version of `perf_event_attr`.
pub const LEAST_ATTR_SIZE: usize = 64;
/// A size of `perf_event_attr` that no kernel comes near.
pub const LARGEST_ATTR_SIZE: usize = 1024;

/// The two ways in which a recorder writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileForm {
    /// The header says where the events, records and features are. It is written last, which takes a seek.
    File,
    /// Events and features come as records.
    Pipe,
}

/// Where fields are in `perf_event_attr`.
pub mod attr_offset {
    pub const TYPE: usize = 0;
    pub const SIZE: usize = 4;
    pub const CONFIG: usize = 8;
    pub const PERIOD: usize = 16;
    pub const SAMPLE_TYPE: usize = 24;
    pub const READ_FORMAT: usize = 32;
    pub const FLAGS: usize = 40;
    pub const WAKEUP_WATERMARK: usize = 48;
    /// `config1`, `config2` and `config3`.
    pub const MORE_CONFIG: [usize; 3] = [56, 64, 128];
    pub const AUX_WATERMARK: usize = 104;
    pub const BREAKPOINT_TYPE: usize = 52;
    pub const BREAKPOINT_ADDRESS: usize = 56;
    pub const BRANCH_SAMPLE_TYPE: usize = 72;
    pub const USER_REGISTERS: usize = 80;
    pub const INTERRUPT_REGISTERS: usize = 96;
}

/// The bit fields of `perf_event_attr`.
pub mod attr_flag {
    pub const DISABLED: u64 = 1;
    pub const INHERIT: u64 = 1 << 1;
    pub const EXCLUDE_USER: u64 = 1 << 4;
    pub const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    pub const MMAP: u64 = 1 << 8;
    pub const COMM: u64 = 1 << 9;
    pub const FREQUENCY: u64 = 1 << 10;
    pub const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub const TASK: u64 = 1 << 13;
    pub const WATERMARK: u64 = 1 << 14;
    /// Where the two bits of `precise_ip` start.
    pub const PRECISION_SHIFT: u32 = 15;
    pub const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub const EXCLUDE_HOST: u64 = 1 << 19;
    pub const EXCLUDE_GUEST: u64 = 1 << 20;
    pub const MMAP2: u64 = 1 << 23;
    pub const COMM_EXEC: u64 = 1 << 24;
    pub const CONTEXT_SWITCH: u64 = 1 << 26;
    pub const KSYMBOL: u64 = 1 << 29;
    pub const BPF_EVENT: u64 = 1 << 30;
    pub const TEXT_POKE: u64 = 1 << 33;
    pub const BUILD_ID: u64 = 1 << 34;
}

/// The `config` of some of the kernel's generic hardware events.
pub mod hardware_event {
    pub const INSTRUCTIONS: u64 = 1;
    pub const BRANCH_INSTRUCTIONS: u64 = 4;
}

/// The bits of an event's `branch_sample_type`.
pub mod branch_option {
    pub const ANY: u64 = 1 << 3;
    pub const HARDWARE_INDEX: u64 = 1 << 17;
    pub const COUNTERS: u64 = 1 << 19;
}

/// The flags in a record's `misc` field. What a bit means depends on the type of the record.
pub mod misc_flag {
    pub const MMAP_IS_DATA: u16 = 1 << 13;
    pub const MMAP_HAS_BUILD_ID: u16 = 1 << 14;
    pub const COMM_IS_EXEC: u16 = 1 << 13;
    pub const FORK_IS_SYNTHESISED: u16 = 1 << 13;
    pub const SWITCH_IS_OUT: u16 = 1 << 13;
    pub const SWITCH_IS_PREEMPTED: u16 = 1 << 14;
    pub const BUILD_ID_HAS_SIZE: u16 = 1 << 15;
    pub const SAMPLES_WERE_FILTERED: u16 = 1 << 15;
}

/// The flags of an AUX record.
pub mod aux_flag {
    /// The buffer was full, so trace after this was lost.
    pub const TRUNCATED: u64 = 1;
    /// The buffer is overwritten in a circle, and the record's offset is that of its end.
    pub const OVERWRITE: u64 = 2;
    /// The trace has gaps.
    pub const PARTIAL: u64 = 4;
    /// From TRBE: tracing stood still while a full buffer was changed.
    pub const COLLISION: u64 = 8;
    /// CoreSight's own: the trace is not in frames.
    pub const RAW: u64 = 0x100;
}

/// The word before each trace unit's registers in CoreSight's AUXTRACE_INFO record.
pub mod coresight_magic {
    pub const ETM3: u64 = 0x3030_3030_3030_3030;
    pub const ETM4: u64 = 0x4040_4040_4040_4040;
    pub const ETE: u64 = 0x5050_5050_5050_5050;
}

/// Numbers in a call chain that are not addresses: they say whose the next addresses are.
pub mod chain_marker {
    pub const LOWEST: u64 = (-4095_i64).cast_unsigned();
    pub const KERNEL: u64 = (-128_i64).cast_unsigned();
    pub const USER: u64 = (-512_i64).cast_unsigned();
    /// A cookie follows it, in place of addresses.
    pub const DEFERRED: u64 = (-640_i64).cast_unsigned();
}

/// What the CPU was running when a record was written. It is in the low bits of the record's `misc` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CpuMode {
    Unknown = 0,
    Kernel = 1,
    User = 2,
    Hypervisor = 3,
    GuestKernel = 4,
    GuestUser = 5,
}

impl CpuMode {
    pub fn of(misc: u16) -> Self {
        match misc & 7 {
            1 => Self::Kernel,
            2 => Self::User,
            3 => Self::Hypervisor,
            4 => Self::GuestKernel,
            5 => Self::GuestUser,
            _ => Self::Unknown,
        }
    }

    /// Its bits of the `misc` field.
    pub fn misc(self) -> u16 {
        self as u16
    }

    pub fn is_guest(self) -> bool {
        matches!(self, Self::GuestKernel | Self::GuestUser)
    }
}
