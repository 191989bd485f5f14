//! Makes all samples on one thread, for what needs the whole trace before each of them.

use std::{iter, mem};

use super::ipc::IpcCounter;
use super::sampler::ParkedCounts;
use super::{BranchSample, InstructionSample, Ipc, SampleConsumer, SampleExtras, Sampler, Sampling, TraceSample};
use crate::analysis::stacks::{FlowObserver, Frame, StackReplay};
use crate::base::RecordTime;
use crate::code::Program;
use crate::input::RingId;
use crate::queue::{BlockPath, Chunk, Context, Loss, MergeSlice, Packet, QueueId, Range};

/// Makes the samples of all queues in their merged order, each with its [extras](SampleExtras).
pub struct SerialSampler<'p> {
    program: &'p Program,
    sampling: Sampling,
    stacks: Option<StackReplay<'p>>,
    queues: Vec<SerialQueue<'p>>,
    counts: ParkedCounts,
    /// A path needs no samples if its thread is known to run this many more instructions after it.
    horizon: Option<u64>,
    /// How many packets of ranges it has taken.
    packets: u64,
}

struct SerialQueue<'p> {
    sampler: Sampler<'p>,
    ring: RingId,
    recorded: RecordTime,
    ipc_counter: IpcCounter,
    /// See [`Self::following`]. It is 0 until it has been counted.
    following: u64,
    /// See [`SampleExtras::packet`].
    packet: u64,
}

/// Makes the samples of one packet while the stacks take it, so that each gets the frames of its own range.
struct PacketObserver<'a, 'p, C> {
    packet: &'a Packet,
    queue: &'a mut SerialQueue<'p>,
    consumer: &'a mut C,
}

/// Passes a queue's samples on with their extras.
struct AddExtras<'a, 'p, C> {
    consumer: &'a mut C,
    frames: &'a [Frame<'p>],
    ipc_counter: &'a mut IpcCounter,
    recorded: RecordTime,
    packet: u64,
}

impl<'p> SerialSampler<'p> {
    /// Without `keeps_stacks`, samples have no frames.
    pub fn new(program: &'p Program, sampling: Sampling, keeps_stacks: bool) -> Self {
        let stacks = keeps_stacks.then(|| StackReplay::new(program));
        Self {
            program,
            sampling,
            stacks,
            queues: Vec::new(),
            counts: ParkedCounts::default(),
            horizon: None,
            packets: 0,
        }
    }

    /// For a consumer that keeps only each thread's last `count` samples, and takes them whatever
    /// their address and time: leaves out most of the others. Their cycle counts go to the next sample.
    pub fn want_only_last(&mut self, count: u64) {
        let is_countable = self.sampling.branches.is_none() && self.sampling.history.is_none();
        self.horizon = self.sampling.period.filter(|_| is_countable).map(|period| period.get().saturating_mul(count));
    }

    /// Takes as much of a slice as makes a bounded amount of output.
    pub fn take_slice(&mut self, slice: &mut MergeSlice<'_>, consumer: &mut impl SampleConsumer<'p>) {
        const MOST_PACKETS: usize = 256;
        let id = slice.chunk.queue;
        if slice.index() == 0 {
            self.open(slice.chunk);
        }
        for _ in 0..MOST_PACKETS {
            let Some(packet) = slice.next() else { break };
            let later = &slice.chunk.packets[slice.index()..];
            let is_wanted =
                self.horizon.is_none_or(|horizon| self.queues[id.index()].following(packet, later) < horizon);
            self.take_packet(slice.chunk, packet, is_wanted, consumer);
        }
    }

    pub fn finish(mut self, consumer: &mut impl SampleConsumer<'p>) {
        for (id, SerialQueue { sampler, ipc_counter, recorded, packet, .. }) in (0..).zip(&mut self.queues) {
            let frames = self.stacks.as_ref().map_or(&[][..], |stacks| stacks.frames(QueueId(id)));
            sampler.finish(&mut AddExtras { consumer, frames, ipc_counter, recorded: *recorded, packet: *packet });
        }
    }

    fn open(&mut self, chunk: &Chunk) {
        let (ring, recorded) = (chunk.ring, chunk.recorded);
        while self.queues.len() <= chunk.queue.index() {
            let sampler = Sampler::new(self.program, self.sampling);
            self.queues.push(SerialQueue {
                sampler,
                ring,
                recorded,
                ipc_counter: IpcCounter::default(),
                following: 0,
                packet: 0,
            });
        }
        let queue = &mut self.queues[chunk.queue.index()];
        queue.recorded = recorded;
        self.counts.change_ring(&mut queue.sampler, mem::replace(&mut queue.ring, ring), chunk);
    }

    #[inline]
    fn take_packet(&mut self, chunk: &Chunk, packet: &Packet, is_wanted: bool, consumer: &mut impl SampleConsumer<'p>) {
        let queue = &mut self.queues[chunk.queue.index()];
        queue.measure(packet);
        if matches!(packet, Packet::Path(_) | Packet::Partial(_)) {
            self.packets += 1;
            queue.packet = self.packets;
        }
        match (packet, &mut self.stacks) {
            (Packet::Path(path), stacks) if !is_wanted || !queue.has_samples_in(path, &self.sampling) => {
                if let Some(stacks) = stacks {
                    stacks.take_packets(chunk, iter::once(packet), &mut ());
                }
                queue.sampler.skim(packet);
            }
            (_, None) => queue.take_packet(packet, &[], consumer),
            (_, Some(stacks)) => {
                stacks.take_packets(chunk, iter::once(packet), &mut PacketObserver { packet, queue, consumer });
            }
        }
    }
}

impl<'p, C: SampleConsumer<'p>> FlowObserver<'p> for PacketObserver<'_, 'p, C> {
    #[inline]
    fn range(&mut self, range: &Range<'p>, frames: &[Frame<'p>]) {
        // The stack changes between ranges, so each is sampled as a path of its own.
        let packet = match self.packet {
            Packet::Path(path) => {
                &Packet::Path(BlockPath::of_block(path.view, range.id, range.instructions, range.executed))
            }
            partial => partial,
        };
        self.queue.take_packet(packet, frames, self.consumer);
    }

    fn before_event(&mut self, packet: &Packet, frames: &[Frame<'p>]) {
        self.queue.take_packet(packet, frames, self.consumer);
    }
}

impl<'p> SerialQueue<'p> {
    /// The instructions of the paths in `later`, the chunk after `packet`, up to the next context.
    #[inline]
    fn following(&mut self, packet: &Packet, later: &[Packet]) -> u64 {
        let instructions = |packet: &Packet| if let Packet::Path(path) = packet { path.instructions.into() } else { 0 };
        if matches!(packet, Packet::Path(_)) {
            let stretch = later.iter().take_while(|packet| !matches!(packet, Packet::Context(_)));
            let counted = self.following.checked_sub(instructions(packet));
            self.following = counted.unwrap_or_else(|| stretch.map(instructions).sum());
        }
        self.following
    }

    #[inline]
    fn has_samples_in(&self, path: &BlockPath, sampling: &Sampling) -> bool {
        sampling.branches.is_some()
            || self.sampler.history.is_kept()
            || sampling.period.is_some_and(|period| self.sampler.counted + u64::from(path.instructions) >= period.get())
    }

    #[inline]
    fn measure(&mut self, packet: &Packet) {
        match packet {
            Packet::Path(path) => self.ipc_counter.run(path.instructions),
            Packet::Partial(part) => self.ipc_counter.run(part.instructions),
            Packet::Cycles(cycles) => self.ipc_counter.count(*cycles),
            Packet::Pause | Packet::Loss(_) => self.ipc_counter.interrupt(),
            Packet::Context(next) if next.thread.tid != self.sampler.context.thread.tid => {
                self.ipc_counter = IpcCounter::default()
            }
            _ => {}
        }
    }

    #[inline]
    fn take_packet(&mut self, packet: &Packet, frames: &[Frame<'p>], consumer: &mut impl SampleConsumer<'p>) {
        self.sampler.take_packet(
            packet,
            &mut AddExtras {
                consumer,
                frames,
                ipc_counter: &mut self.ipc_counter,
                recorded: self.recorded,
                packet: self.packet,
            },
        );
    }
}

impl<'p, C: SampleConsumer<'p>> AddExtras<'_, 'p, C> {
    #[inline]
    fn pass(&mut self, sample: TraceSample<'_, 'p>, ipc: Option<Ipc>) {
        let extras = SampleExtras {
            callers: self.frames,
            depth: self.frames.len(),
            ipc,
            recorded: self.recorded,
            packet: self.packet,
        };
        self.consumer.sample_with_extras(sample, &extras);
    }
}

impl<'p, C: SampleConsumer<'p>> SampleConsumer<'p> for AddExtras<'_, 'p, C> {
    fn attribute(&mut self, context: &Context, time: u64) {
        self.consumer.attribute(context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let ipc = self.ipc_counter.report_on_instruction();
        self.pass(TraceSample::Instruction(sample), ipc);
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        let ipc = self.ipc_counter.report_on_branch();
        self.pass(TraceSample::Branch(sample), ipc);
    }

    fn loss(&mut self, loss: &Loss) {
        self.pass(TraceSample::Loss(loss), None);
    }
}
