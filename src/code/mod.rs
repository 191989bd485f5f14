//! The traced program as blocks: where history, images and instruction sets meet.

#[cfg(feature = "files")]
mod archived;
mod block;
mod block_map;
#[cfg(test)]
mod for_tests;
#[cfg(feature = "files")]
mod hints;
mod links;
mod listing;
mod location;
mod memory;
mod poked;
mod program;
mod starts;
mod table;
#[cfg(feature = "files")]
mod unrecorded;
mod view;

pub use block::{Block, BlockId, Ending, LONGEST_BLOCK};
pub use block_map::BlockMap;
pub use location::Location;
pub use memory::{Memory, MemoryRegion, RegionCache};
pub use program::Program;
pub use table::{BlockTable, TableOptions};
pub use view::{CodeId, CodeView, InstructionRef, ViewId};
