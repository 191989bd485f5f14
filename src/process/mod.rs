//! History: which thread had which name and which mappings, and ran on which CPU, at which time.

mod history;
mod inherited;
mod interval;
mod living;
mod mappings;
mod space;
#[cfg(test)]
mod tests;
mod text_pokes;
mod thread;

pub use history::{CompiledFunction, History, Turn};
pub use interval::Interval;
pub use living::ExitedThreads;
pub use mappings::MappingId;
pub use space::Region;
pub use text_pokes::{PokeLookup, PokedByte, PokedSpan, SpanVersion, TextPokes};
pub use thread::{ProcessId, Thread};
