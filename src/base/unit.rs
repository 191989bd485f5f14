//! The registers that say how a trace unit encodes its trace.

use super::Architecture;

/// The bytes in a frame of the formatter, which interleaves several units' trace.
pub const FRAME_LEN: usize = 16;

/// The bytes of Intel PT's sync point.
pub const PSB: [u8; 16] = [2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82];

/// A trace unit's protocol, with its configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// ETMv3.0 to 3.5.
    Etm3(Etm3Registers),
    /// PTM 1.0 and 1.1.
    Ptm(Etm3Registers),
    /// ETMv4.0 to 4.6.
    Etm4(Etm4Registers),
    /// The Embedded Trace Extension of Armv9.
    Ete(Etm4Registers),
    /// Intel Processor Trace. Without the feature `x86`, all of it is a loss.
    IntelPt(IntelPtConfig),
}

/// How Intel PT was set up. The default is enough to follow the flow, but gives no times.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IntelPtConfig {
    /// Whether there are TSC packets: TSCEn in IA32_RTIT_CTL.
    pub has_tsc: bool,
    /// MTCFreq, if MTCEn is set.
    pub mtc_period: Option<u8>,
    /// CYCEn.
    pub has_cyc: bool,
    /// DisRETC, which perf calls `noretcomp`.
    pub has_uncompressed_returns: bool,
    /// PSBFreq.
    pub psb_period: u8,
    /// The TSC ticks so many times in `tsc_ratio_denominator` ticks of the crystal clock: EBX of CPUID leaf 0x15.
    pub tsc_ratio_numerator: u32,
    /// EAX of CPUID leaf 0x15.
    pub tsc_ratio_denominator: u32,
    /// The TSC's frequency as a multiple of the bus clock, from MSR_PLATFORM_INFO.
    pub max_nonturbo_ratio: u8,
    /// Any reading of the TSC from about the time of the trace. It gives the top byte, which packets lack.
    pub recent_tsc: u64,
    /// Whether tracing stays on while the kernel switches from one thread to another.
    pub(crate) traces_thread_switches: bool,
}

/// The architecture profile of the traced core, which changes what exceptions mean.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum CoreProfile {
    /// A- and R-profile cores.
    #[default]
    Application,
    /// M-profile cores.
    Microcontroller,
}

/// The registers of an ETMv3 or PTM unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Etm3Registers {
    /// ETMCR.
    pub cr: u32,
    /// ETMCCER.
    pub ccer: u32,
    /// ETMIDR.
    pub idr: u32,
    /// The profile of the core.
    pub profile: CoreProfile,
}

/// The registers of an ETMv4 or ETE unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Etm4Registers {
    /// TRCCONFIGR.
    pub configr: u32,
    /// TRCIDR0.
    pub idr0: u32,
    /// TRCIDR1.
    pub idr1: u32,
    /// TRCIDR2.
    pub idr2: u32,
    /// TRCIDR8.
    pub idr8: u32,
    /// TRCDEVARCH, for ETE.
    pub devarch: u32,
    /// The profile of the core.
    pub profile: CoreProfile,
}

const fn bit(register: u32, number: u32) -> bool {
    register >> number & 1 == 1
}

impl Protocol {
    /// ETMv3 or PTM, as the ID register says.
    pub fn from_etm3(registers: Etm3Registers) -> Self {
        if registers.idr >> 8 & 0xf == 3 { Self::Ptm(registers) } else { Self::Etm3(registers) }
    }

    /// ETMv4 or ETE, as the ID registers say. Recorders mislabel both, so a label counts only where they are silent.
    #[cfg(feature = "files")]
    pub(crate) fn from_etm4(registers: Etm4Registers, is_labelled_ete: bool) -> Self {
        // TRCDEVARCH is present, and names a trace unit. TRCIDR1 has the version 15 where it leaves that to TRCDEVARCH.
        let has_architecture = registers.devarch & 0x10_0fff == 0x10_0a13;
        let is_ete = match (has_architecture, registers.idr1 >> 8 & 0xf) {
            (true, _) => registers.devarch >> 12 & 0xf >= 5,
            (false, 4) => false,
            (false, 15) => true,
            (false, _) => is_labelled_ete,
        };
        if is_ete { Self::Ete(registers) } else { Self::Etm4(registers) }
    }

    pub(crate) fn architecture(&self) -> Architecture {
        if matches!(self, Self::IntelPt(_)) { Architecture::X86 } else { Architecture::Arm }
    }

    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Etm3(_) => "ETMv3",
            Self::Ptm(_) => "PTM",
            Self::Etm4(_) => "ETMv4",
            Self::Ete(_) => "ETE",
            Self::IntelPt(_) => "Intel PT",
        }
    }

    fn option(&self, etmcr_bits: u32, configr_bits: u32) -> bool {
        match self {
            Self::Etm3(unit) | Self::Ptm(unit) => unit.cr & etmcr_bits != 0,
            Self::Etm4(unit) | Self::Ete(unit) => unit.configr & configr_bits != 0,
            Self::IntelPt(_) => false,
        }
    }

    pub(crate) fn has_timestamps(&self) -> bool {
        self.option(1 << 28, 1 << 11) || matches!(self, Self::IntelPt(unit) if unit.has_tsc)
    }

    pub(crate) fn has_cycle_counts(&self) -> bool {
        self.option(1 << 12, 1 << 4) || matches!(self, Self::IntelPt(unit) if unit.has_cyc)
    }

    /// Whether a return may take a TNT bit in place of an address.
    #[inline]
    pub(crate) fn compresses_returns(&self) -> bool {
        matches!(self, Self::IntelPt(unit) if !unit.has_uncompressed_returns)
    }

    pub(crate) fn traces_thread_switches(&self) -> bool {
        matches!(self, Self::IntelPt(unit) if unit.traces_thread_switches)
    }

    /// Whether the time comes before the first address of each stretch of trace, and not some way in.
    pub(crate) fn states_time_first(&self) -> bool {
        matches!(self, Self::IntelPt(_))
    }

    /// How many bytes there usually are from one sync point to the next, at most.
    pub(crate) fn sync_distance(&self) -> u64 {
        match self {
            // A core may take its time over a PSB that is due.
            Self::IntelPt(unit) => 2 * (2048 << (unit.psb_period & 0xf)),
            // This is what Linux's drivers ask for.
            _ => 4096,
        }
    }

    pub(crate) fn has_return_stack(&self) -> bool {
        !matches!(self, Self::Etm3(_)) && self.option(1 << 29, 1 << 12)
    }

    pub(crate) fn has_branch_broadcast(&self) -> bool {
        self.option(1 << 8, 1 << 3)
    }

    pub(crate) fn has_context_id(&self) -> bool {
        self.option(3 << 14, 1 << 6)
    }

    /// A kernel that runs at EL2 has the thread ID traced as the VMID.
    pub(crate) fn has_thread_in_vmid(&self) -> bool {
        self.option(0, 1 << 7 | 1 << 15)
    }

    /// Whether WFI, WFE and their timed forms are waypoints.
    pub(crate) fn traces_waits(&self) -> bool {
        match self {
            Self::Etm3(_) | Self::Ptm(_) | Self::IntelPt(_) => false,
            Self::Etm4(unit) => bit(unit.idr2, 31) && unit.idr1 >> 4 & 0xf >= 3,
            Self::Ete(unit) => bit(unit.idr2, 31),
        }
    }

    /// Whether DMB and DSB are waypoints.
    pub(crate) fn traces_data_barriers(&self) -> bool {
        matches!(self, Self::Ptm(unit) if bit(unit.ccer, 24))
    }
}
