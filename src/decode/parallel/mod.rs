//! Decodes on several threads, with the same result as one decoder that reads the trace from start to end.
//!
//! ```text
//! group       | fragment                      | fragment | fragment |    what one sink recorded
//! split       | slice         | slice         | slice    | slice    |    bytes of one fragment
//! job         | job           | job           | job                 |    decoded by any worker
//! stitch      | chunk set     | chunk set     | chunk set| chunk set|    a chunk for each trace unit
//! ```
//!
//! The scheduler keeps a few jobs of each group under way, stitches them in order, and gives the chunks to the merger.

mod group;
mod job;
mod scheduler;
mod split;
mod stitch;

pub use scheduler::Scheduler;
