//! Keeps each thread's last few samples, unrendered, until the trace has ended.

use std::num::NonZeroUsize;

use rustc_hash::FxHashMap;

use super::format::Notes;
use crate::base::Tid;
use crate::code::InstructionRef;
use crate::frontend::{BranchHistory, BranchSample, InstructionSample, Sample};
use crate::queue::{Context, Loss, Range};

/// Whose a sample is, and when it happened.
#[derive(Clone, Copy)]
pub struct Occasion {
    pub context: Context,
    pub time: u64,
    /// The recording's own events up to this time come first.
    pub follows: u64,
}

pub struct Kept<'p> {
    serial: u64,
    pub occasion: Occasion,
    pub notes: Notes<'p>,
    sample: Owned<'p>,
}

enum Owned<'p> {
    Instruction { site: InstructionRef<'p>, period: u64, range: Range<'p>, history: BranchHistory<'p> },
    Branch(BranchSample<'p>),
    Loss(Loss),
}

impl<'p> Kept<'p> {
    pub fn lend(&self, borrower: impl FnOnce(Sample<'_, 'p>)) {
        match self.sample {
            Owned::Instruction { site, period, ref range, ref history } => {
                borrower(Sample::Instruction(&InstructionSample { site, period, range, history }));
            }
            Owned::Branch(ref sample) => borrower(Sample::Branch(sample)),
            Owned::Loss(ref loss) => borrower(Sample::Loss(loss)),
        }
    }
}

pub struct Tails<'p> {
    len: NonZeroUsize,
    /// For each thread a ring of samples, and the place of the oldest once it is full.
    threads: FxHashMap<Tid, (Vec<Kept<'p>>, usize)>,
    serial: u64,
}

impl<'p> Tails<'p> {
    pub fn new(len: NonZeroUsize) -> Self {
        Self { len, threads: FxHashMap::default(), serial: 0 }
    }

    /// Gives the place for the sample's notes, which may hold an earlier sample's.
    #[inline]
    pub fn keep(&mut self, occasion: Occasion, sample: Sample<'_, 'p>) -> &mut Notes<'p> {
        let sample = match sample {
            Sample::Instruction(&InstructionSample { site, period, range, history }) => {
                Owned::Instruction { site, period, range: *range, history: history.clone() }
            }
            Sample::Branch(sample) => Owned::Branch(*sample),
            Sample::Loss(loss) => Owned::Loss(*loss),
        };
        self.serial += 1;
        let (ring, oldest) = self.threads.entry(occasion.context.thread.tid).or_default();
        if ring.len() < self.len.get() {
            return &mut ring.push_mut(Kept { serial: self.serial, occasion, notes: Notes::default(), sample }).notes;
        }
        let kept = &mut ring[*oldest];
        *oldest = if *oldest + 1 == self.len.get() { 0 } else { *oldest + 1 };
        (kept.serial, kept.occasion, kept.sample) = (self.serial, occasion, sample);
        &mut kept.notes
    }

    /// All that is kept, in the order in which it came.
    pub fn into_samples(self) -> Vec<Kept<'p>> {
        let mut all: Vec<_> = self.threads.into_values().flat_map(|(ring, _)| ring).collect();
        all.sort_by_key(|kept| kept.serial);
        all
    }
}
