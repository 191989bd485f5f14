//! Where a branch lands.

use crate::base::Address;
use crate::code::InstructionRef;
use crate::process::MappingId;

/// The target of a branch.
#[derive(Clone, Copy)]
pub enum BranchTarget<'p> {
    /// The first instruction of a range.
    Ran(InstructionRef<'p>),
    /// An exception came before the instruction there could run.
    Interrupted { address: Address, mapping: Option<MappingId> },
}

impl BranchTarget<'_> {
    #[inline]
    pub fn address(&self) -> Address {
        match *self {
            Self::Ran(site) => site.address(),
            Self::Interrupted { address, .. } => address,
        }
    }

    pub fn mapping(&self) -> Option<MappingId> {
        match *self {
            Self::Ran(site) => Some(site.view.mapping),
            Self::Interrupted { mapping, .. } => mapping,
        }
    }
}
