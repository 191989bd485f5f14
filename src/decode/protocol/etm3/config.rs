//! What a unit's registers say about its packets.

use crate::base::{CoreProfile, Etm3Registers};

/// The settings of an ETMv3 or PTM unit that decide how its packets are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Etm3Config {
    pub registers: Etm3Registers,
    pub is_ptm: bool,
}

impl Etm3Config {
    fn minor_version(&self) -> u32 {
        self.registers.idr >> 4 & 0xf
    }

    /// A bit of ETMCCER that PTM 1.0 does not have.
    fn has_timestamp_option(&self, bit: u32) -> bool {
        self.registers.ccer >> bit & 1 == 1 && !(self.is_ptm && self.minor_version() == 0)
    }

    pub fn is_microcontroller(&self) -> bool {
        self.registers.profile == CoreProfile::Microcontroller
    }

    pub fn is_cycle_accurate(&self) -> bool {
        self.registers.cr >> 12 & 1 == 1
    }

    pub fn context_id_size(&self) -> u8 {
        [0, 1, 2, 4][(self.registers.cr >> 14 & 3) as usize]
    }

    /// Whether a branch of fewer than five bytes can say that exception bytes follow.
    pub fn has_alternative_branches(&self) -> bool {
        self.is_ptm || (self.registers.idr >> 20 & 1 == 1 && self.minor_version() >= 4)
    }

    pub fn has_thumb_ee(&self) -> bool {
        self.is_ptm || self.minor_version() >= 3
    }

    pub fn has_hypervisor(&self) -> bool {
        self.registers.ccer >> 26 & 1 == 1
    }

    pub fn is_etm3_0(&self) -> bool {
        !self.is_ptm && self.minor_version() == 0
    }

    pub fn traces_instructions(&self) -> bool {
        self.is_ptm || self.registers.cr >> 20 & 1 == 0
    }

    /// Data addresses, data values or coprocessor transfers.
    pub fn traces_data(&self) -> bool {
        !self.is_ptm && self.registers.cr & 0b1110 != 0
    }

    pub fn traces_data_addresses(&self) -> bool {
        self.registers.cr >> 3 & 1 == 1
    }

    pub fn timestamp_width(&self) -> u32 {
        if self.has_timestamp_option(29) { 64 } else { 48 }
    }

    pub fn has_gray_timestamps(&self) -> bool {
        !self.has_timestamp_option(28)
    }
}
