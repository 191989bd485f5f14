//! What reports and exports share: code named by place, and its counts under each chain of callers.

mod places;
mod replay;
mod tree;

pub use places::{Detail, Place, PlaceId, RangeSymbols, Symbolizer};
pub use replay::{CallSink, Replay};
pub use tree::{CallTree, Counts, Visit};
