//! A program made of a few opcodes, for the tests of later stages.

use super::{CodeView, MemoryRegion, Program, TableOptions};
use crate::base::{Address, Cpu, Etm4Registers, Protocol, SharedBytes, Tid};
use crate::input::{Framing, Recording, UnitId};
use crate::isa::{Isa, Waypoints};

impl Program {
    /// The opcodes lie at address 0.
    pub fn of_a64(opcodes: &[u32]) -> Self {
        let unit = (None, Protocol::Etm4(Etm4Registers::default()));
        let recording = Recording::bare(&[unit], Framing::Raw(UnitId(0)), SharedBytes::new([]));
        let code = MemoryRegion::new(Address(0), Vec::from_iter(opcodes.iter().flat_map(|word| word.to_le_bytes())));
        Self::in_memory(&recording, move |_, _| Some(code.clone()))
    }

    pub fn a64_view(&self) -> &CodeView {
        let region = self.history.dump_region(Cpu(0), Address(0), |_| true).unwrap();
        let options = TableOptions { isa: Isa::A64, waypoints: Waypoints::default() };
        self.view_at(Tid::NONE, &region, Address(0), options).unwrap()
    }
}
