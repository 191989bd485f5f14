//! How a trace unit is set up, and the registers that say so.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    #[default]
    Etm4,
    Ete,
    Etm3,
    /// ETMv3 with the alternative encoding of branch addresses.
    Etm3Alternative,
    Ptm,
}

impl Protocol {
    pub fn is_32_bit_only(self) -> bool {
        !matches!(self, Self::Etm4 | Self::Ete)
    }
}

/// Where the trace holds the thread ID.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadIn {
    #[default]
    ContextId,
    /// As with a kernel at EL2.
    Vmid,
    Nowhere,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timestamps {
    #[default]
    Off,
    KernelTime,
    /// A counter that has nothing to do with the kernel's.
    OwnClock,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Unit {
    pub protocol: Protocol,
    pub thread_in: ThreadIn,
    pub timestamps: Timestamps,
    pub cycle_counts: bool,
    pub return_stack: bool,
    pub branch_broadcast: bool,
    /// Whether an exception packet stands in for the address of an indirect branch just before it.
    pub exceptions_give_targets: bool,
    /// Whether ETMv3 marks a return from an exception before it gives the target, as on an M-profile core.
    pub exits_before_target: bool,
}

impl Unit {
    pub fn has_timestamps(&self) -> bool {
        self.timestamps != Timestamps::Off
    }

    /// The magic number and the registers of this unit's block in an AUXTRACE_INFO record.
    pub fn registers(&self, trace_id: u8) -> (u64, Vec<u64>) {
        let id = u64::from(trace_id);
        let kernel_time = u64::from(self.timestamps == Timestamps::KernelTime);
        let (configr, etmcr) = (self.trcconfigr(), self.etmcr());
        let (magic, registers) = match self.protocol {
            Protocol::Etm4 => (0x40, vec![configr, id, 0x2800_0ea1, 0x4100_f440, 0x2000_1088, 0, 0x88, kernel_time]),
            Protocol::Ete => {
                (0x50, vec![configr, id, 0x2800_0ea1, 0x4100_fff0, 0xc000_1088, 0, 0x88, 0x4770_5a13, kernel_time])
            }
            Protocol::Etm3 => (0x30, vec![etmcr, id, 0x3440_08f2, 0x410c_f250]),
            Protocol::Etm3Alternative => (0x30, vec![etmcr, id, 0x3440_08f2, 0x411c_f250]),
            Protocol::Ptm => (0x30, vec![etmcr, id, 0x34c0_1ac2, 0x411c_f312]),
        };
        (u64::from_le_bytes([magic; 8]), registers)
    }

    fn trcconfigr(&self) -> u64 {
        bits(&[
            (self.branch_broadcast, 1 << 3),
            (self.cycle_counts, 1 << 4),
            (self.thread_in == ThreadIn::ContextId, 1 << 6),
            (self.thread_in == ThreadIn::Vmid, 1 << 7 | 1 << 15),
            (self.has_timestamps(), 1 << 11),
            (self.return_stack, 1 << 12),
        ])
    }

    fn etmcr(&self) -> u64 {
        bits(&[
            (self.branch_broadcast, 1 << 8),
            (self.cycle_counts, 1 << 12),
            (self.thread_in == ThreadIn::ContextId, 3 << 14),
            (self.has_timestamps(), 1 << 28),
            (self.return_stack && self.protocol == Protocol::Ptm, 1 << 29),
        ])
    }
}

fn bits(options: &[(bool, u64)]) -> u64 {
    options.iter().filter(|(is_on, _)| *is_on).map(|(_, bits)| bits).sum()
}
