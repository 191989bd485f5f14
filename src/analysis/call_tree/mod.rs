//! What reports and exports share: code named by place, and its counts under each chain of callers.

mod counts;
mod owners;
mod place;
mod stretches;
mod symbolizer;
mod tree;

pub use counts::{FlowCounts, RunCounts};
pub use owners::{OwnerId, Owners};
pub use place::{Place, PlaceDetail, PlaceId};
pub use stretches::{Piece, PlaceCounts, RunCutter, RunPiece, Stretch, Summarizer};
pub use symbolizer::{BlockSpan, RangeSymbols, Symbolizer};
pub use tree::{CallTree, Visit};
