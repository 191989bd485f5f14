//! What reports and exports share: code named by place, and its counts under each chain of callers.

mod symbolizer;
mod tree;

pub use symbolizer::{Place, PlaceDetail, PlaceId, RangeSymbols, Symbolizer};
pub use tree::{CallTree, FlowCounts, Visit};
