//! Keeps each thread's last few samples until the trace has ended.

use std::collections::VecDeque;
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
    /// The oldest first.
    threads: FxHashMap<ThreadKey, VecDeque<KeptSample<'p>>>,
    serial: u64,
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
        let samples = self.threads.entry(context.thread_key()).or_default();
        let SampleExtras { depth, ipc, recorded, packet, .. } = *extras;
        let mut kept_extras = SampleExtras { callers: &[], depth, ipc, recorded, packet };
        if let (OwnedSample::Loss(_), Some(newest)) = (&sample, samples.back()) {
            // The first of a run of losses stands for all, so that they do not push out what ran.
            if matches!(newest.sample, OwnedSample::Loss(_)) && extras.packet <= newest.extras.packet {
                return;
            }
            kept_extras.packet = extras.packet.max(newest.extras.packet);
        }
        // A queue ends a thread's last range only at its next pause, by when the thread may have run on in another.
        let later = samples.iter().rev().take_while(|kept| kept.extras.packet > kept_extras.packet).count();
        if later == self.count.get() {
            return;
        }
        let oldest = if samples.len() == self.count.get() { samples.pop_front() } else { None };
        let mut callers = oldest.map(|oldest| oldest.callers).unwrap_or_default();
        extras.callers.clone_into(&mut callers);
        self.serial += 1;
        let place = samples.len() - later;
        let serial = samples.get(place).map_or(self.serial, |next| next.serial);
        samples.insert(place, KeptSample { serial, context: *context, time, sample, callers, extras: kept_extras });
    }

    /// All that is kept, in the order in which it came.
    pub fn into_samples(self) -> Vec<KeptSample<'p>> {
        let mut all: Vec<_> = self.threads.into_values().flatten().collect();
        all.sort_by_key(|kept| kept.serial);
        all
    }
}
