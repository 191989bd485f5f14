//! Makes all samples on one thread, for what needs the whole trace before each of them.

use std::mem;

use super::ipc::IpcCounter;
use super::sampler::ParkedCounts;
use super::{BranchSample, InstructionSample, Ipc, Sample, SampleConsumer, Sampler, Sampling};
use crate::analysis::stacks::{CallStacks, Frame};
use crate::base::RecordTime;
use crate::code::Program;
use crate::input::RingId;
use crate::queue::{BlockPath, Chunk, Context, Loss, MergeSlice, Packet, QueueId};

/// What led up to a sample.
#[derive(Clone, Copy)]
pub struct Background<'a, 'p> {
    /// Outermost first. A branch has already had its effect on them.
    pub frames: &'a [Frame<'p>],
    /// The cycle counts since the queue's last sample of the same kind.
    pub ipc: Option<Ipc>,
    /// When the sample's fragment was recorded.
    pub recorded: RecordTime,
}

/// Takes samples, like a [`SampleConsumer`], but with their background.
pub trait Audience<'p> {
    fn attribute(&mut self, context: &Context, time: u64);
    fn take(&mut self, sample: Sample<'_, 'p>, background: Background<'_, 'p>);
}

pub struct SerialSampler<'p> {
    program: &'p Program,
    sampling: Sampling,
    stacks: Option<CallStacks<'p>>,
    queues: Vec<Queue<'p>>,
    counts: ParkedCounts,
    /// A run that this many instructions of its thread follow needs no samples.
    horizon: Option<u64>,
}

struct Queue<'p> {
    sampler: Sampler<'p>,
    ring: RingId,
    recorded: RecordTime,
    meter: IpcCounter,
    /// See [`Self::following`]. It is 0 until it has been counted.
    following: u64,
}

struct Relay<'a, 'p, A> {
    audience: &'a mut A,
    frames: &'a [Frame<'p>],
    meter: &'a mut IpcCounter,
    recorded: RecordTime,
}

impl<'p> SerialSampler<'p> {
    /// Without `keeps_stacks`, samples have no frames.
    pub fn new(program: &'p Program, sampling: Sampling, keeps_stacks: bool) -> Self {
        let stacks = keeps_stacks.then(|| CallStacks::new(program));
        Self { program, sampling, stacks, queues: Vec::new(), counts: ParkedCounts::default(), horizon: None }
    }

    /// For an audience that keeps only each thread's last `count` samples, and takes them whatever
    /// their address and time: leaves out most of the others. Their pace goes to the next sample.
    pub fn want_only_last(&mut self, count: u64) {
        let is_countable = self.sampling.branches.is_none() && self.sampling.history.is_none();
        self.horizon = self.sampling.period.filter(|_| is_countable).map(|period| period.get().saturating_mul(count));
    }

    /// Plays as much of a turn as makes a bounded amount of output.
    pub fn take_turn(&mut self, turn: &mut MergeSlice<'_>, audience: &mut impl Audience<'p>) {
        const MOST_PACKETS: usize = 256;
        let id = turn.chunk.queue;
        if turn.index() == 0 {
            self.open(turn.chunk);
        }
        for _ in 0..MOST_PACKETS {
            let Some(packet) = turn.next() else { break };
            let later = &turn.chunk.packets[turn.index()..];
            let is_wanted =
                self.horizon.is_none_or(|horizon| self.queues[id.index()].following(packet, later) < horizon);
            self.play(id, packet, is_wanted, audience);
        }
    }

    pub fn finish(mut self, audience: &mut impl Audience<'p>) {
        for (id, Queue { sampler, meter, recorded, .. }) in (0..).zip(&mut self.queues) {
            let frames = self.stacks.as_ref().map_or(&[][..], |stacks| stacks.frames(QueueId(id)));
            sampler.finish(&mut Relay { audience, frames, meter, recorded: *recorded });
        }
    }

    fn open(&mut self, chunk: &Chunk) {
        let (ring, recorded) = (chunk.ring, chunk.recorded);
        while self.queues.len() <= chunk.queue.index() {
            let sampler = Sampler::new(self.program, self.sampling);
            self.queues.push(Queue { sampler, ring, recorded, meter: IpcCounter::default(), following: 0 });
        }
        let queue = &mut self.queues[chunk.queue.index()];
        queue.recorded = recorded;
        self.counts.change_ring(&mut queue.sampler, mem::replace(&mut queue.ring, ring), chunk);
    }

    #[inline]
    fn play(&mut self, id: QueueId, packet: &Packet, is_wanted: bool, audience: &mut impl Audience<'p>) {
        let (program, sampling, queue) = (self.program, &self.sampling, &mut self.queues[id.index()]);
        queue.measure(packet);
        match (packet, &mut self.stacks) {
            (Packet::Path(run), stacks) if !is_wanted || !queue.has_samples_in(run, sampling) => {
                if let Some(stacks) = stacks {
                    run.ranges(program).for_each(|range| _ = stacks.range(id, &range, &mut ()));
                }
                queue.sampler.skim(packet);
            }
            (_, None) => queue.play(packet, &[], audience),
            (Packet::Path(run), Some(stacks)) => {
                // The stack changes between ranges, so each is played as a run of its own.
                for range in run.ranges(program) {
                    let one = BlockPath::of_block(run.view, range.id, range.instructions, range.executed);
                    queue.play(&Packet::Path(one), stacks.range(id, &range, &mut ()), audience);
                }
            }
            (Packet::Partial(part), Some(stacks)) => {
                queue.play(packet, stacks.range(id, &part.range(program), &mut ()), audience);
            }
            (_, Some(stacks)) => {
                queue.play(packet, stacks.frames(id), audience);
                stacks.event(id, packet, &mut ());
            }
        }
    }
}

impl<'p> Queue<'p> {
    /// The instructions of the runs in `later`, the chunk after `packet`, up to the next context.
    #[inline]
    fn following(&mut self, packet: &Packet, later: &[Packet]) -> u64 {
        let instructions = |packet: &Packet| if let Packet::Path(run) = packet { run.instructions.into() } else { 0 };
        if matches!(packet, Packet::Path(_)) {
            let stretch = later.iter().take_while(|packet| !matches!(packet, Packet::Context(_)));
            let counted = self.following.checked_sub(instructions(packet));
            self.following = counted.unwrap_or_else(|| stretch.map(instructions).sum());
        }
        self.following
    }

    #[inline]
    fn has_samples_in(&self, run: &BlockPath, sampling: &Sampling) -> bool {
        sampling.branches.is_some()
            || self.sampler.history.is_kept()
            || sampling.period.is_some_and(|period| self.sampler.counted + u64::from(run.instructions) >= period.get())
    }

    #[inline]
    fn measure(&mut self, packet: &Packet) {
        match packet {
            Packet::Path(run) => self.meter.run(run.instructions),
            Packet::Partial(part) => self.meter.run(part.instructions),
            Packet::Cycles(cycles) => self.meter.count(*cycles),
            Packet::Pause | Packet::Loss(_) => self.meter.interrupt(),
            Packet::Context(next) if next.thread.tid != self.sampler.context.thread.tid => {
                self.meter = IpcCounter::default()
            }
            _ => {}
        }
    }

    #[inline]
    fn play(&mut self, packet: &Packet, frames: &[Frame<'p>], audience: &mut impl Audience<'p>) {
        self.sampler.play(packet, &mut Relay { audience, frames, meter: &mut self.meter, recorded: self.recorded });
    }
}

impl<'p, A: Audience<'p>> Relay<'_, 'p, A> {
    #[inline]
    fn pass(&mut self, sample: Sample<'_, 'p>, ipc: Option<Ipc>) {
        self.audience.take(sample, Background { frames: self.frames, ipc, recorded: self.recorded });
    }
}

impl<'p, A: Audience<'p>> SampleConsumer<'p> for Relay<'_, 'p, A> {
    fn attribute(&mut self, context: &Context, time: u64) {
        self.audience.attribute(context, time);
    }

    fn instruction(&mut self, sample: &InstructionSample<'_, 'p>) {
        let ipc = self.meter.report_on_instruction();
        self.pass(Sample::Instruction(sample), ipc);
    }

    fn branch(&mut self, sample: &BranchSample<'p>) {
        let ipc = self.meter.report_on_branch();
        self.pass(Sample::Branch(sample), ipc);
    }

    fn loss(&mut self, loss: &Loss) {
        self.pass(Sample::Loss(loss), None);
    }
}
