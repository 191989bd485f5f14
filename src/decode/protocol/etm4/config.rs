//! What a unit's registers say about its packets.

use crate::base::{CoreProfile, Etm4Registers};

/// The settings of an ETMv4 or ETE unit that decide how its packets are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Etm4Config {
    pub registers: Etm4Registers,
    pub is_ete: bool,
}

impl Etm4Config {
    pub fn is_microcontroller(&self) -> bool {
        self.registers.profile == CoreProfile::Microcontroller
    }

    /// Whether this is ETE, or at least ETMv4.`minor`.
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.is_ete || self.registers.idr1 >> 4 & 0xf >= minor
    }

    pub fn context_id_size(&self) -> u8 {
        if self.registers.idr2 >> 5 & 0x1f == 4 { 4 } else { 0 }
    }

    pub fn vmid_size(&self) -> u8 {
        match self.registers.idr2 >> 10 & 0x1f {
            size @ (1 | 2 | 4) => size as u8,
            _ => 0,
        }
    }

    /// How many P0 elements can be unresolved at once.
    pub fn speculation_depth(&self) -> u32 {
        self.registers.idr8
    }

    pub fn cycle_counts_commit(&self) -> bool {
        self.registers.idr0 >> 29 & 1 == 0
    }

    pub fn transaction_start_is_p0(&self) -> bool {
        self.registers.idr0 >> 30 & 1 == 0
    }

    pub fn has_q_elements(&self) -> bool {
        self.registers.idr0 >> 15 & 3 != 0
    }

    pub fn has_conditionals(&self) -> bool {
        !self.is_ete && self.registers.configr >> 8 & 7 != 0
    }

    pub fn has_data_trace(&self) -> bool {
        !self.is_ete && self.registers.configr >> 16 & 3 != 0
    }
}
