//! Keeps each thread's last few samples until the trace has ended.

use std::num::NonZeroUsize;

use rustc_hash::FxHashMap;

use crate::analysis::stacks::Frame;
use crate::code::InstructionRef;
use crate::frontend::{BranchHistory, BranchSample, InstructionSample, SampleExtras, TraceSample};
use crate::queue::{Context, Loss, Range, ThreadKey};

/// A sample that is held back, with all that came with it.
pub struct KeptSample<'p> {
    /// Its place among the samples of all threads.
    serial: u64,
    pub context: Context,
    pub time: u64,
    sample: OwnedSample<'p>,
    callers: Vec<Frame<'p>>,
    /// Its extras, but for the callers.
    extras: SampleExtras<'p, 'p>,
}

enum OwnedSample<'p> {
    Instruction { site: InstructionRef<'p>, period: u64, range: Range<'p>, history: BranchHistory<'p> },
    Branch(BranchSample<'p>),
    Loss(Loss),
}

impl<'p> KeptSample<'p> {
    pub fn lend(&self, borrower: impl FnOnce(TraceSample<'_, 'p>, &SampleExtras<'_, 'p>)) {
        let extras = &SampleExtras { callers: &self.callers, ..self.extras };
        match self.sample {
            OwnedSample::Instruction { site, period, ref range, ref history } => {
                borrower(TraceSample::Instruction(&InstructionSample { site, period, range, history }), extras);
            }
            OwnedSample::Branch(ref sample) => borrower(TraceSample::Branch(sample), extras),
            OwnedSample::Loss(ref loss) => borrower(TraceSample::Loss(loss), extras),
        }
    }
}

/// The last samples of every thread.
pub struct LastSamples<'p> {
    count: NonZeroUsize,
    threads: FxHashMap<ThreadKey, SampleRing<'p>>,
    serial: u64,
}

#[derive(Default)]
struct SampleRing<'p> {
    samples: Vec<KeptSample<'p>>,
    /// The place of the oldest sample, once the ring is full.
    oldest: usize,
}

impl<'p> LastSamples<'p> {
    pub fn new(count: NonZeroUsize) -> Self {
        Self { count, threads: FxHashMap::default(), serial: 0 }
    }

    #[inline]
    pub fn keep(&mut self, context: &Context, time: u64, sample: TraceSample<'_, 'p>, extras: &SampleExtras<'_, 'p>) {
        let sample = match sample {
            TraceSample::Instruction(&InstructionSample { site, period, range, history }) => {
                OwnedSample::Instruction { site, period, range: *range, history: history.clone() }
            }
            TraceSample::Branch(sample) => OwnedSample::Branch(*sample),
            TraceSample::Loss(loss) => OwnedSample::Loss(*loss),
        };
        let SampleExtras { callers, depth, ipc, recorded } = *extras;
        let extras = SampleExtras { callers: &[], depth, ipc, recorded };
        self.serial += 1;
        let ring = self.threads.entry(context.thread_key()).or_default();
        if ring.samples.len() < self.count.get() {
            let callers = callers.to_vec();
            ring.samples.push(KeptSample { serial: self.serial, context: *context, time, sample, callers, extras });
            return;
        }
        let kept = &mut ring.samples[ring.oldest];
        ring.oldest = if ring.oldest + 1 == self.count.get() { 0 } else { ring.oldest + 1 };
        kept.serial = self.serial;
        kept.context = *context;
        kept.time = time;
        kept.sample = sample;
        kept.extras = extras;
        kept.callers.clear();
        if !callers.is_empty() {
            kept.callers.extend_from_slice(callers);
        }
    }

    /// All that is kept, in the order in which it came.
    pub fn into_samples(self) -> Vec<KeptSample<'p>> {
        let mut all: Vec<_> = self.threads.into_values().flat_map(|ring| ring.samples).collect();
        all.sort_by_key(|kept| kept.serial);
        all
    }
}
