//! What was lost, why, and how much.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::{Address, TraceId};
use crate::input::SinkId;
use crate::process::MappingId;

/// A hole in what is known to have run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    pub cause: LossCause,
    /// Where execution was last known to be.
    pub address: Option<Address>,
    /// The mapping whose code is to blame.
    pub mapping: Option<MappingId>,
}

/// Why part of the execution is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// The trace unit made trace faster than the bus took it.
    Overflow,
    /// The trace buffer was full or overwritten, or the file lacks part of it.
    Truncated,
    /// The trace has bytes that make no sense.
    Damage,
    /// The trace goes on for long before its first sync point.
    NoSync,
    /// The code is mapped, but its file cannot be read.
    MissingCode,
    /// No record says what was mapped at the address.
    Unmapped,
    /// No record speaks of the thread that ran.
    UnknownThread,
    /// A virtual machine ran, whose code the host's files do not hold.
    Guest,
    /// The code does not fit the trace.
    Mismatch,
    /// The code runs on too far without a branch to be believed.
    EndlessCode,
    /// A return's target was left to the return stack, which an earlier loss emptied.
    UnknownReturn,
    /// The trace unit counted instructions without tracing their path.
    Untraced,
    /// The core ran Jazelle, ThumbEE or 16-bit x86 code, or the unit was set up for data trace.
    UnsupportedState,
    /// The trace gives no target for an indirect branch, though its unit is said to have no return stack.
    MissingAddress,
    /// The trace's last time is from before the thread was switched in, so the thread is not known.
    StaleTime,
}

/// The losses of one cause, in one mapping if the code is to blame.
pub type LossKey = (LossCause, Option<MappingId>);

/// How much was lost for one reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "files", derive(serde::Serialize))]
pub struct LossAmount {
    #[cfg_attr(feature = "files", serde(rename = "places"))]
    pub times: u64,
    /// Atoms that could not be followed. Each stands for a branch, or in ETMv3 an instruction.
    #[cfg_attr(feature = "files", serde(rename = "branches"))]
    pub atoms: u64,
}

/// Some addresses that lie near one another, and how often trace came to one of them.
#[derive(Clone, Copy, Debug)]
pub struct AddressSpan {
    pub lowest: Address,
    pub highest: Address,
    pub times: u64,
}

/// Where trace ran outside all known code, as one span for each 16 MiB of addresses.
#[derive(Clone, Debug, Default)]
pub struct UnmappedAddresses(BTreeMap<u64, AddressSpan>);

impl UnmappedAddresses {
    /// Only the lowest spans are kept, so that damaged trace cannot fill memory with them.
    const MOST_SPANS: usize = 1024;

    pub fn add(&mut self, address: Address) {
        self.add_span(AddressSpan { lowest: address, highest: address, times: 1 });
    }

    fn add_span(&mut self, span: AddressSpan) {
        let sum = self.0.entry(span.lowest.0 >> 24).or_insert(AddressSpan { times: 0, ..span });
        sum.lowest = sum.lowest.min(span.lowest);
        sum.highest = sum.highest.max(span.highest);
        sum.times += span.times;
        if self.0.len() > Self::MOST_SPANS {
            self.0.pop_last();
        }
    }

    pub fn spans(&self) -> impl Iterator<Item = AddressSpan> {
        self.0.values().copied()
    }
}

/// The totals of a decode.
#[derive(Clone, Debug, Default)]
pub struct DecodeTotals {
    pub instructions: u64,
    /// Atoms that were followed.
    pub atoms: u64,
    pub losses: BTreeMap<LossKey, LossAmount>,
    /// Bytes of each source, whether or not it was declared.
    pub bytes: BTreeMap<(SinkId, TraceId), u64>,
    /// Bytes before a fragment's first sync point, which no decoder can read.
    pub unsynced_bytes: u64,
    /// How many times a source's first sync point in a fragment was found.
    pub synced_sources: u64,
    /// Stretches of kernel code that were followed by trying both forms of some patch site.
    pub retried_stretches: u64,
    /// Whether some trace came without the thread ID that its unit's registers promise.
    pub lacks_thread_ids: bool,
    pub unmapped: UnmappedAddresses,
    /// For a loss that emptied the return stack, the mappings that were running. Returns into them have no address.
    pub hidden_callers: BTreeSet<(LossKey, MappingId)>,
}

impl DecodeTotals {
    pub fn lost_atoms(&self) -> u64 {
        self.losses.values().map(|amount| amount.atoms).sum()
    }

    pub fn add(&mut self, other: &Self) {
        self.instructions += other.instructions;
        self.atoms += other.atoms;
        self.unsynced_bytes += other.unsynced_bytes;
        self.synced_sources += other.synced_sources;
        self.retried_stretches += other.retried_stretches;
        self.lacks_thread_ids |= other.lacks_thread_ids;
        self.hidden_callers.extend(&other.hidden_callers);
        other.unmapped.spans().for_each(|span| self.unmapped.add_span(span));
        for (key, amount) in &other.losses {
            let sum = self.losses.entry(*key).or_default();
            sum.times += amount.times;
            sum.atoms += amount.atoms;
        }
        for (source, bytes) in &other.bytes {
            *self.bytes.entry(*source).or_default() += bytes;
        }
    }
}
