//! Tells the sources in a capture apart by the sync sequences that their streams hold.

use std::collections::BTreeMap;

use memchr::memmem;

use super::frames::{Deformatter, UNNAMED, last_id};
use crate::base::TraceId;

/// The end of every protocol's A-sync. An ITM's sync packet is the same.
const SHORT_SYNC: &[u8] = &[0, 0, 0, 0, 0, 0x80];
/// An A-sync of ETMv3 or PTM, and the header of an I-sync.
const ETM3_START: &[u8] = &[0, 0, 0, 0, 0, 0x80, 0x08];
/// An A-sync of ETMv4 or ETE, and the header of a Trace Info.
const ETM4_START: &[u8] = &[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01];

/// How many bytes of frames are taken apart at once.
const BATCH_LEN: usize = 1 << 20;

/// How often each kind of sync sequence is in a stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct SyncCounts {
    /// Of any protocol, so including the other two.
    pub any: usize,
    pub etm3: usize,
    pub etm4: usize,
}

impl SyncCounts {
    pub fn of(stream: &[u8]) -> Self {
        let count = |sequence| memmem::find_iter(stream, sequence).count();
        Self { any: count(SHORT_SYNC), etm3: count(ETM3_START), etm4: count(ETM4_START) }
    }

    /// A longer sequence counts twice, since chance makes fewer of them.
    pub(super) fn weight(self) -> usize {
        self.any + self.etm3 + self.etm4
    }

    pub fn add(&mut self, other: Self) {
        self.any += other.any;
        self.etm3 += other.etm3;
        self.etm4 += other.etm4;
    }
}

/// Every source that has bytes in aligned frames.
pub fn sources_in(frames: &[u8]) -> BTreeMap<TraceId, SyncCounts> {
    let mut sources = BTreeMap::<_, SyncCounts>::new();
    let mut deformatter = Deformatter::default();
    let mut first_id = UNNAMED;
    for batch in frames.chunks(BATCH_LEN) {
        let mut rest = Some(batch);
        while let Some(unbroken) = rest {
            rest = deformatter.split(unbroken, first_id);
            for (id, stream) in deformatter.iter().filter(|(id, _)| id.can_be_a_source()) {
                sources.entry(id).or_default().add(SyncCounts::of(stream));
            }
            first_id = if rest.is_some() { UNNAMED } else { last_id(unbroken).unwrap_or(first_id) };
        }
    }
    sources
}
