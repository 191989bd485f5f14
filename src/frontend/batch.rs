//! Cuts the drained packets into batches that can be turned into samples independently.
//!
//! This is the serial step. It only skims each packet, to know every queue's cursor at the points
//! where a batch takes the queue up.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::sampler::ParkedCounts;
use super::{BulkSampler, DenseSink, SampleConsumer, Sampler, Sampling};
use crate::code::Program;
use crate::input::RingId;
use crate::queue::{Chunk, ChunkSource, MergeSlice, Merger, Packet};

/// About how many lines of text a batch makes: few enough to stay in a core's own cache.
const BATCH_WEIGHT: u64 = 4000;
/// How many chunks, and packets in them, a batch keeps alive before it goes out with fewer lines.
const MOST_CHUNKS: usize = 32;
const MOST_PACKETS: usize = 1 << 14;
/// With a period this long most packets make no sample, and are left out of the batches.
const SPARSE_PERIOD: u64 = 1024;

#[derive(Default)]
pub struct Batch<'p> {
    samplers: Vec<Sampler<'p>>,
    chunks: Vec<Arc<Chunk>>,
    steps: Vec<Step>,
    /// The cursors of queues that end here.
    ending: Vec<Sampler<'p>>,
}

struct Step {
    sampler: u32,
    chunk: u32,
    packets: Range<u32>,
}

impl<'p> Batch<'p> {
    pub fn play<S: SampleConsumer<'p>>(self, sink: &mut S) {
        self.play_with(sink, |sampler, packets, sink| packets.iter().for_each(|packet| sampler.play(packet, sink)));
    }

    pub fn play_densely(self, dense: &mut BulkSampler, sink: &mut impl DenseSink<'p>) {
        self.play_with(sink, |sampler, packets, sink| dense.play(sampler, packets, sink));
    }

    fn play_with<S: SampleConsumer<'p>>(
        mut self,
        sink: &mut S,
        mut play: impl FnMut(&mut Sampler<'p>, &[Packet], &mut S),
    ) {
        for Step { sampler, chunk, packets } in self.steps {
            let packets = &self.chunks[chunk as usize].packets[packets.start as usize..packets.end as usize];
            play(&mut self.samplers[sampler as usize], packets, sink);
        }
        self.ending.iter().for_each(|sampler| sampler.finish(sink));
    }
}

pub struct Batcher<'p> {
    program: &'p Program,
    sampling: Sampling,
    queues: Vec<Queue<'p>>,
    counts: ParkedCounts,
    has_ended: bool,
}

struct Queue<'p> {
    sampler: Sampler<'p>,
    ring: RingId,
    /// How far into the current chunk the cursor's branch history has got.
    history_at: usize,
    /// Where the batch being made has this queue's cursor, if that is up to date, and its chunk.
    batch_sampler: Option<u32>,
    batch_chunk: Option<u32>,
}

impl<'p> Batcher<'p> {
    pub fn new(program: &'p Program, sampling: Sampling) -> Self {
        Self { program, sampling, queues: Vec::new(), counts: ParkedCounts::default(), has_ended: false }
    }

    /// The next batch, which may be empty.
    pub fn next(&mut self, drain: &mut Merger<impl ChunkSource>) -> Option<Batch<'p>> {
        if self.has_ended {
            return None;
        }
        self.queues.iter_mut().for_each(|queue| (queue.batch_sampler, queue.batch_chunk) = (None, None));
        let mut draft = Draft { batch: Batch::default(), weight: 0, chunks_seen: 0, packets_seen: 0 };
        while !self.has_ended && draft.has_room() {
            self.has_ended = drain.turn(|turn| self.take_turn(turn, &mut draft)).is_none();
        }
        if self.has_ended {
            draft.batch.ending = self.queues.drain(..).map(|queue| queue.sampler).collect();
        }
        Some(draft.batch)
    }

    #[inline]
    fn take_turn(&mut self, turn: &mut MergeSlice<'_>, draft: &mut Draft<'p>) {
        let (chunk, sampling) = (turn.chunk, self.sampling);
        if turn.index() == 0 {
            self.open(chunk);
            draft.chunks_seen += 1;
            draft.packets_seen += chunk.packets.len();
        }
        let queue = &mut self.queues[chunk.queue.index()];
        let sparse_period = sampling.period.map_or(u64::MAX, u64::from);
        if sparse_period >= SPARSE_PERIOD && sampling.branches.is_none() {
            // Samples are few, so each packet that makes any is a step of its own.
            while draft.weight < BATCH_WEIGHT {
                queue.pass_quiet_packets(turn, sparse_period, sampling.losses);
                let at = turn.index();
                let Some(packet) = turn.next() else { break };
                queue.batch_sampler = None;
                queue.add_step(self.program, chunk, at, &mut draft.batch).packets.end += 1;
                draft.weight += weight(&sampling, 1 + instructions(packet) / sparse_period, 0);
                queue.skim(packet, at);
            }
        } else {
            let (start, room) = (turn.index(), BATCH_WEIGHT - draft.weight);
            let step = queue.add_step(self.program, chunk, start, &mut draft.batch);
            let most_instructions = (room / weight(&sampling, 1, 0) + 1).saturating_mul(sparse_period);
            let (mut ran, mut atoms) = (0, 0);
            loop {
                let (instructions_left, atoms_left, deadline) =
                    (most_instructions - ran, 2 * room - atoms, turn.deadline());
                let skimmed = queue.sampler.skim_runs(turn.rest(), |so_far, _| {
                    so_far.instructions < instructions_left && so_far.atoms < atoms_left && so_far.time <= deadline
                });
                turn.pass(skimmed.packets, skimmed.time);
                (ran, atoms) = (ran + skimmed.instructions, atoms + skimmed.atoms);
                let has_room = |ran, atoms| ran < most_instructions && atoms < 2 * room;
                let Some(packet) = has_room(ran, atoms).then(|| turn.next()).flatten() else { break };
                queue.skim(packet, turn.index() - 1);
                (ran, atoms) = (ran + instructions(packet), atoms + 1);
                if !has_room(ran, atoms) {
                    break;
                }
            }
            step.packets.end = turn.index() as u32;
            draft.weight += weight(&sampling, ran / sparse_period, atoms);
        }
        if turn.index() == chunk.packets.len() {
            queue.catch_up_history(self.program, &chunk.packets);
        }
    }

    fn open(&mut self, chunk: &Chunk) {
        let index = chunk.queue.index();
        while self.queues.len() <= index {
            let sampler = Sampler::new(self.program, self.sampling);
            self.queues.push(Queue {
                sampler,
                ring: chunk.ring,
                history_at: 0,
                batch_sampler: None,
                batch_chunk: None,
            });
        }
        let queue = &mut self.queues[index];
        (queue.history_at, queue.batch_chunk) = (0, None);
        if queue.ring != chunk.ring {
            self.counts.change_ring(&mut queue.sampler, mem::replace(&mut queue.ring, chunk.ring), chunk);
            queue.batch_sampler = None;
        }
    }
}

struct Draft<'p> {
    batch: Batch<'p>,
    weight: u64,
    chunks_seen: usize,
    packets_seen: usize,
}

impl Draft<'_> {
    fn has_room(&self) -> bool {
        self.weight < BATCH_WEIGHT && self.chunks_seen < MOST_CHUNKS && self.packets_seen < MOST_PACKETS
    }
}

#[inline]
fn instructions(packet: &Packet) -> u64 {
    match packet {
        Packet::Path(run) => run.instructions.into(),
        Packet::Partial(part) => part.instructions.into(),
        _ => 0,
    }
}

/// About how many lines' worth of output or of work there is in some samples and atoms.
#[inline]
fn weight(sampling: &Sampling, instruction_samples: u64, atoms: u64) -> u64 {
    let per_sample = 1 + sampling.history.map_or(0, |depth| depth.get() as u64 / 2);
    instruction_samples * per_sample + atoms.div_ceil(2)
}

impl<'p> Queue<'p> {
    /// Starts an empty step at a packet.
    #[inline]
    fn add_step<'b>(
        &mut self,
        program: &'p Program,
        chunk: &Arc<Chunk>,
        at: usize,
        batch: &'b mut Batch<'p>,
    ) -> &'b mut Step {
        let sampler = self.batch_sampler.unwrap_or_else(|| {
            self.catch_up_history(program, &chunk.packets[..at]);
            batch.samplers.push(self.sampler.clone());
            batch.samplers.len() as u32 - 1
        });
        self.batch_sampler = Some(sampler);
        let chunk = *self.batch_chunk.get_or_insert_with(|| {
            batch.chunks.push(Arc::clone(chunk));
            batch.chunks.len() as u32 - 1
        });
        batch.steps.push_mut(Step { sampler, chunk, packets: at as u32..at as u32 })
    }

    #[inline]
    fn skim(&mut self, packet: &Packet, at: usize) {
        let empties_history = match packet {
            Packet::Pause | Packet::Loss(_) => true,
            Packet::Context(context) => context.thread.tid != self.sampler.context.thread.tid,
            _ => false,
        };
        if empties_history {
            self.history_at = at;
        }
        self.sampler.skim(packet);
    }

    #[inline]
    fn pass_quiet_packets(&mut self, turn: &mut MergeSlice<'_>, period: u64, shows_losses: bool) {
        loop {
            let quiet = period - self.sampler.counted;
            let skimmed = self.sampler.skim_runs(turn.rest(), |so_far, next| so_far.instructions + next < quiet);
            turn.pass(skimmed.packets, skimmed.time);
            let Some(packet) = turn.rest().first().filter(|packet| match packet {
                Packet::Pause => !self.sampler.history.is_kept(),
                Packet::Loss(_) => !self.sampler.history.is_kept() && !shows_losses,
                _ => self.sampler.counted + instructions(packet) < period,
            }) else {
                return;
            };
            self.skim(packet, turn.index());
            turn.pass(1, self.sampler.time);
        }
    }

    fn catch_up_history(&mut self, program: &'p Program, packets: &[Packet]) {
        if self.sampler.history.is_kept() {
            self.sampler.history.catch_up(program, &packets[self.history_at..]);
            self.history_at = packets.len();
        }
    }
}
