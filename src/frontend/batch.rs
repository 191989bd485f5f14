//! Cuts the merged packets into batches that can be turned into samples independently.
//!
//! This is the serial step. It only skims each packet, to know every queue's sampler at the points
//! where a batch takes the queue up.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::sampler::ParkedCounts;
use super::{BulkSampler, SampleConsumer, Sampler, Sampling};
use crate::code::Program;
use crate::input::RingId;
use crate::queue::{Chunk, ChunkSource, MergeSlice, Merger, Packet};

/// About how many lines of text a batch makes: few enough to stay in a core's own cache.
const BATCH_LINES: u64 = 4000;
/// About how many atoms make a line of a branch, or as much work.
const ATOMS_PER_LINE: u64 = 2;
/// How many chunks, and packets in them, a batch keeps alive before it goes out with fewer lines.
const MOST_CHUNKS: usize = 32;
const MOST_PACKETS: usize = 1 << 14;
/// With a period this long most packets make no sample, and are left out of the batches.
const SPARSE_PERIOD: u64 = 1024;

/// Consecutive packets, and their queues' samplers as they were before them. Any thread can make its samples.
#[derive(Default)]
pub struct SampleBatch<'p> {
    samplers: Vec<Sampler<'p>>,
    chunks: Vec<Arc<Chunk>>,
    steps: Vec<BatchStep>,
    /// The samplers of queues that end here.
    ending: Vec<Sampler<'p>>,
}

/// Some packets of one chunk, and the sampler that takes them.
struct BatchStep {
    sampler: u32,
    chunk: u32,
    packets: Range<u32>,
}

impl<'p> SampleBatch<'p> {
    pub fn give_to<S: SampleConsumer<'p>>(self, consumer: &mut S) {
        self.give_with(consumer, |sampler, packets, consumer| {
            packets.iter().for_each(|packet| sampler.take_packet(packet, consumer))
        });
    }

    pub fn give_in_bulk(self, bulk: &mut BulkSampler, consumer: &mut impl SampleConsumer<'p>) {
        self.give_with(consumer, |sampler, packets, consumer| bulk.take_packets(sampler, packets, consumer));
    }

    fn give_with<S: SampleConsumer<'p>>(
        mut self,
        consumer: &mut S,
        mut give: impl FnMut(&mut Sampler<'p>, &[Packet], &mut S),
    ) {
        for BatchStep { sampler, chunk, packets } in self.steps {
            let packets = &self.chunks[chunk as usize].packets[packets.start as usize..packets.end as usize];
            give(&mut self.samplers[sampler as usize], packets, consumer);
        }
        self.ending.iter().for_each(|sampler| sampler.finish(consumer));
    }
}

/// Cuts merged packets into batches.
pub struct Batcher<'p> {
    program: &'p Program,
    sampling: Sampling,
    /// The period, if most packets make no sample.
    sparse_period: Option<u64>,
    queues: Vec<BatchedQueue<'p>>,
    counts: ParkedCounts,
    has_ended: bool,
}

struct BatchedQueue<'p> {
    sampler: Sampler<'p>,
    ring: RingId,
    /// How far into the current chunk the sampler's branch history has got.
    history_at: usize,
    /// Where the batch being made has this queue's sampler, if that is up to date, and its chunk.
    batch_sampler: Option<u32>,
    batch_chunk: Option<u32>,
}

impl<'p> Batcher<'p> {
    pub fn new(program: &'p Program, sampling: Sampling) -> Self {
        let period = sampling.period.map_or(u64::MAX, u64::from);
        let sparse_period = (period >= SPARSE_PERIOD && sampling.branches.is_none()).then_some(period);
        Self { program, sampling, sparse_period, queues: Vec::new(), counts: ParkedCounts::default(), has_ended: false }
    }

    /// The next batch, which may be empty.
    pub fn next(&mut self, merger: &mut Merger<impl ChunkSource>) -> Option<SampleBatch<'p>> {
        if self.has_ended {
            return None;
        }
        for queue in &mut self.queues {
            queue.batch_sampler = None;
            queue.batch_chunk = None;
        }
        let mut open = OpenBatch::new(&self.sampling);
        while !self.has_ended && open.has_room() {
            self.has_ended = merger.next_slice(|slice| self.take_slice(slice, &mut open)).is_none();
        }
        if self.has_ended {
            open.batch.ending = self.queues.drain(..).map(|queue| queue.sampler).collect();
        }
        Some(open.batch)
    }

    #[inline(always)]
    fn take_slice(&mut self, slice: &mut MergeSlice<'_>, open: &mut OpenBatch<'p>) {
        let chunk = slice.chunk;
        if slice.index() == 0 {
            self.open(chunk);
            open.chunk_count += 1;
            open.packet_count += chunk.packets.len();
        }
        let queue = &mut self.queues[chunk.queue.index()];
        match self.sparse_period {
            Some(period) => queue.add_sparse_steps(self.program, slice, period, &self.sampling, open),
            None => queue.add_dense_step(self.program, slice, open),
        }
        if slice.index() == chunk.packets.len() {
            queue.catch_up_history(self.program, &chunk.packets);
        }
    }

    fn open(&mut self, chunk: &Chunk) {
        let index = chunk.queue.index();
        while self.queues.len() <= index {
            let sampler = Sampler::new(self.program, self.sampling);
            self.queues.push(BatchedQueue {
                sampler,
                ring: chunk.ring,
                history_at: 0,
                batch_sampler: None,
                batch_chunk: None,
            });
        }
        let queue = &mut self.queues[index];
        queue.history_at = 0;
        queue.batch_chunk = None;
        if queue.ring != chunk.ring {
            self.counts.change_ring(&mut queue.sampler, mem::replace(&mut queue.ring, chunk.ring), chunk);
            queue.batch_sampler = None;
        }
    }
}

/// The batch that is being filled.
struct OpenBatch<'p> {
    batch: SampleBatch<'p>,
    /// How many more instructions and atoms it takes.
    instructions_left: u64,
    atoms_left: u64,
    chunk_count: usize,
    packet_count: usize,
}

impl OpenBatch<'_> {
    fn new(sampling: &Sampling) -> Self {
        let samples = BATCH_LINES.div_ceil(lines_per_sample(sampling));
        Self {
            batch: SampleBatch::default(),
            instructions_left: sampling.period.map_or(u64::MAX, |period| samples.saturating_mul(period.get())),
            atoms_left: BATCH_LINES * ATOMS_PER_LINE,
            chunk_count: 0,
            packet_count: 0,
        }
    }

    #[inline(always)]
    fn use_up(&mut self, instructions: u64, atoms: u64) {
        self.instructions_left = self.instructions_left.saturating_sub(instructions);
        self.atoms_left = self.atoms_left.saturating_sub(atoms);
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.instructions_left == 0 || self.atoms_left == 0
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        !self.is_full() && self.chunk_count < MOST_CHUNKS && self.packet_count < MOST_PACKETS
    }
}

#[inline]
fn instructions(packet: &Packet) -> u64 {
    match packet {
        Packet::Path(path) => path.instructions.into(),
        Packet::Partial(part) => part.instructions.into(),
        _ => 0,
    }
}

/// About how many lines' worth of output there is in an instruction sample.
fn lines_per_sample(sampling: &Sampling) -> u64 {
    1 + sampling.history.map_or(0, |depth| depth.get() as u64 / 2)
}

impl<'p> BatchedQueue<'p> {
    /// Makes one step of the slice, or of as much of it as the batch has room for.
    #[inline(always)]
    fn add_dense_step(&mut self, program: &'p Program, slice: &mut MergeSlice<'_>, open: &mut OpenBatch<'p>) {
        let mut step = self.empty_step(program, slice.chunk, slice.index(), &mut open.batch);
        loop {
            let (instructions_left, atoms_left, deadline) = (open.instructions_left, open.atoms_left, slice.deadline());
            let skimmed = self.sampler.skim_paths(slice.rest(), |so_far, _| {
                so_far.time <= deadline && so_far.instructions < instructions_left && so_far.atoms < atoms_left
            });
            slice.pass(skimmed.packets, skimmed.time);
            open.use_up(skimmed.instructions, skimmed.atoms);
            let Some(packet) = (!open.is_full()).then(|| slice.next()).flatten() else { break };
            self.skim(packet, slice.index() - 1);
            open.use_up(instructions(packet), 1);
        }
        step.packets.end = slice.index() as u32;
        open.batch.steps.push(step);
    }

    /// Samples are few, so each packet that makes any is a step of its own.
    #[inline(never)]
    fn add_sparse_steps(
        &mut self,
        program: &'p Program,
        slice: &mut MergeSlice<'_>,
        period: u64,
        sampling: &Sampling,
        open: &mut OpenBatch<'p>,
    ) {
        while !open.is_full() {
            self.pass_quiet_packets(slice, period, sampling.losses);
            let at = slice.index();
            let Some(packet) = slice.next() else { break };
            self.batch_sampler = None;
            let mut step = self.empty_step(program, slice.chunk, at, &mut open.batch);
            step.packets.end += 1;
            open.batch.steps.push(step);
            let samples = 1 + instructions(packet) / period;
            open.use_up(0, samples * lines_per_sample(sampling) * ATOMS_PER_LINE);
            self.skim(packet, at);
        }
    }

    /// A step that starts at a packet. The batch gets its sampler and its chunk, if it lacks them.
    #[inline(always)]
    fn empty_step(
        &mut self,
        program: &'p Program,
        chunk: &Arc<Chunk>,
        at: usize,
        batch: &mut SampleBatch<'p>,
    ) -> BatchStep {
        let sampler = self.batch_sampler.unwrap_or_else(|| self.add_sampler(program, &chunk.packets[..at], batch));
        let chunk = *self.batch_chunk.get_or_insert_with(|| {
            batch.chunks.push(Arc::clone(chunk));
            batch.chunks.len() as u32 - 1
        });
        BatchStep { sampler, chunk, packets: at as u32..at as u32 }
    }

    /// Gives the batch the sampler as it is after the chunk's `earlier` packets, and returns its place there.
    #[inline(never)]
    fn add_sampler(&mut self, program: &'p Program, earlier: &[Packet], batch: &mut SampleBatch<'p>) -> u32 {
        self.catch_up_history(program, earlier);
        batch.samplers.push(self.sampler.clone());
        *self.batch_sampler.insert(batch.samplers.len() as u32 - 1)
    }

    #[inline]
    fn skim(&mut self, packet: &Packet, at: usize) {
        let empties_history = match packet {
            Packet::Pause | Packet::Loss(_) => self.sampler.history.is_emptied_by(packet),
            Packet::Context(context) => context.thread.tid != self.sampler.context.thread.tid,
            _ => false,
        };
        if empties_history {
            self.history_at = at;
        }
        self.sampler.skim(packet);
    }

    #[inline]
    fn pass_quiet_packets(&mut self, slice: &mut MergeSlice<'_>, period: u64, shows_losses: bool) {
        loop {
            let quiet = period - self.sampler.counted;
            let skimmed = self.sampler.skim_paths(slice.rest(), |so_far, next| so_far.instructions + next < quiet);
            slice.pass(skimmed.packets, skimmed.time);
            let Some(packet) = slice.rest().first().filter(|packet| match packet {
                Packet::Pause => !self.sampler.history.is_handed_over(),
                Packet::Loss(_) => !self.sampler.history.is_handed_over() && !shows_losses,
                _ => self.sampler.counted + instructions(packet) < period,
            }) else {
                return;
            };
            self.skim(packet, slice.index());
            slice.pass(1, self.sampler.time);
        }
    }

    fn catch_up_history(&mut self, program: &'p Program, packets: &[Packet]) {
        if self.sampler.history.is_kept() {
            self.sampler.history.catch_up(program, &packets[self.history_at..]);
            self.history_at = packets.len();
        }
    }
}
