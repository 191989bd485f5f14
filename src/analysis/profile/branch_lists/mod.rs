//! simpleperf's branch lists: trace that has been sorted by binary, but not walked through its code.
//!
//! A list is an address, and an atom for each branch or ISB from there on. It ends where the code
//! no longer says what comes next, which is mostly at an indirect branch.

mod collect;
mod count;
mod file_block;
mod model;

pub use collect::BranchListCollector;
pub use count::count_lists;
pub use model::{BranchList, BranchLists, ListedBinary, ListedKind};
