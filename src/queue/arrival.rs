//! An address that execution reached, whether or not the instruction there ran.

use crate::base::Address;
use crate::code::{BlockId, InstructionRef, Location, Program, ViewId};
use crate::process::MappingId;

/// Where the next instruction is, when no range can say so: before an interrupt, a pause or a loss.
///
/// Only Intel PT makes these, because perf's samples of it show such addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub address: Address,
    pub code: ArrivalCode,
    pub route: Route,
}

/// What is known of the code at an arrival's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArrivalCode {
    /// This block starts there.
    Block(ViewId, BlockId),
    /// It cannot be read. It lies in this mapping, if in any.
    Unreadable(Option<MappingId>),
}

/// How execution came to an arrival's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The earlier packets led there.
    Traced,
    /// Tracing was already on, and a sync point says that execution is there.
    Stated,
    /// The last branch or exception went there, and out of the code that is traced.
    OutOfTrace,
}

impl Arrival {
    pub fn instruction<'p>(&self, program: &'p Program) -> Option<InstructionRef<'p>> {
        let ArrivalCode::Block(view, block) = self.code else { return None };
        Some(InstructionRef::first_of(program.view(view), block))
    }

    /// Its place, if it has no [instruction](Self::instruction).
    pub fn unread<'p>(&self, program: &'p Program) -> Option<Location<'p>> {
        let ArrivalCode::Unreadable(mapping) = self.code else { return None };
        Some(Location { address: self.address, loaded_image: mapping.map(|mapping| &**program.loaded_image(mapping)) })
    }
}
