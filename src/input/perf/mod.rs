//! The perf.data format, as perf and simpleperf write it.

mod event;
mod features;
mod fragments;
mod kind;
mod layout;
mod records;
mod ring;
mod scan;
mod side_band;
mod units;

use std::ops::Range;

pub use event::{Event, Events, Trailer};
pub use features::{Feature, Features};
pub use kind::RecordKind;
pub use records::{RawRecord, Records};
pub(super) use scan::read;
pub use side_band::CpuMode;

use crate::base::Bytes;

/// What a perf.data file holds besides trace and side-band.
#[derive(Clone, Debug)]
pub struct PerfData {
    pub events: Events,
    pub features: Features,
    /// `None` if there is no trace to tell by.
    pub mode: Option<Mode>,
    /// Whether it was recorded with `perf record -S`.
    pub is_snapshot: bool,
    /// How many ordinary samples it has.
    pub sample_count: u64,
    file: Bytes,
    records: Range<usize>,
}

/// What was traced, and whose the rings are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Chosen threads, each into its own ring.
    PerThread,
    /// Chosen tasks, into a ring for each CPU.
    PerCpu,
    /// Whole CPUs.
    SystemWide,
}

impl PerfData {
    pub fn records(&self) -> Records<'_> {
        Records::new(&self.file, self.records.clone())
    }
}
