//! Joins samples with the user's part of their call chains, which `--call-graph fp,defer` sends in a later record.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::pipe::HeldRecord;
use crate::base::Tid;
use crate::input::limits::MAX_HELD_SIZE;
use crate::perf_data::{DeferredChain, RawRecord, TimedRecord};

/// Ties a CALLCHAIN_DEFERRED record to its samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ChainKey {
    tid: Option<Tid>,
    cookie: u64,
}

impl ChainKey {
    pub fn given_by(record: &TimedRecord<'_>) -> Option<Self> {
        let cookie = DeferredChain::parse(&record.raw)?.cookie;
        Some(Self { tid: record.sample_id.thread.map(|(_, tid)| tid), cookie })
    }

    pub fn awaited_by(record: &TimedRecord<'_>) -> Option<Self> {
        let sample = record.sample.as_ref()?;
        Some(Self { tid: sample.thread.map(|(_, tid)| tid), cookie: sample.deferred_cookie()? })
    }
}

pub(super) fn with_chain<'a>(mut record: TimedRecord<'a>, chain: Option<DeferredChain<'a>>) -> TimedRecord<'a> {
    if let (Some(sample), Some(chain)) = (&mut record.sample, chain) {
        sample.deferred_chain = chain.addresses;
    }
    record
}

/// What a record of a live pipe has to do with a deferred call chain.
#[derive(Clone, Debug)]
pub(super) enum Deferral {
    Gives(ChainKey),
    Awaits(ChainKey),
    /// It is a sample, and these are the bytes of the record that it waited for.
    Joined(Arc<[u8]>),
}

impl Deferral {
    pub fn of(record: &TimedRecord<'_>) -> Option<Self> {
        ChainKey::given_by(record).map(Self::Gives).or_else(|| ChainKey::awaited_by(record).map(Self::Awaits))
    }

    pub fn chain(&self) -> Option<DeferredChain<'_>> {
        let Self::Joined(bytes) = self else { return None };
        DeferredChain::parse(&RawRecord::parse(0, bytes)?)
    }
}

/// Holds back the samples of a live pipe until their thread leaves the kernel, and lets all else pass.
#[derive(Default)]
pub(super) struct ChainJoiner {
    waiting: BTreeMap<ChainKey, Vec<HeldRecord>>,
    waiting_size: usize,
    pub ready: VecDeque<HeldRecord>,
}

impl ChainJoiner {
    pub fn add(&mut self, record: HeldRecord) {
        match record.deferral {
            Some(Deferral::Awaits(key)) => {
                self.waiting_size += record.size();
                self.waiting.entry(key).or_default().push(record);
                if self.waiting_size > MAX_HELD_SIZE {
                    self.stop_waiting();
                }
            }
            Some(Deferral::Gives(key)) => {
                let chain = Deferral::Joined(record.bytes.into());
                for sample in self.waiting.remove(&key).unwrap_or_default() {
                    self.waiting_size -= sample.size();
                    self.ready.push_back(HeldRecord { deferral: Some(chain.clone()), ..sample });
                }
            }
            _ => self.ready.push_back(record),
        }
    }

    /// Lets the waiting samples go, with only the kernel's part of their chains.
    pub fn stop_waiting(&mut self) {
        let mut samples: Vec<_> = std::mem::take(&mut self.waiting).into_values().flatten().collect();
        samples.sort_by_key(|sample| sample.moment);
        self.ready.extend(samples);
        self.waiting_size = 0;
    }
}
