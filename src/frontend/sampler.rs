//! The frontend's place in one queue, and the samples that each packet makes there.

use rustc_hash::FxHashMap;

use super::{
    BranchFilter, BranchFlags, BranchHistory, BranchKind, BranchSample, InstructionSample, SampleConsumer, Sampling,
    TraceEdge,
};
use crate::base::Architecture;
use crate::code::{InstructionRef, Location, Program};
use crate::input::RingId;
use crate::queue::{Arrival, BlockPath, Chunk, Context, Packet, PartialBlock, QueueId, Range, Route, fetch_ahead};

/// Makes the samples of one queue, a packet at a time.
///
/// Its context changes only when it takes a context packet, however far the decoder has got.
#[derive(Clone)]
pub struct Sampler<'p> {
    pub(super) program: &'p Program,
    sampling: Sampling,
    pub(super) context: Context,
    pub(super) time: u64,
    /// Instructions since the last instruction sample. It is less than the period.
    pub(super) counted: u64,
    pub(super) pending: PendingBranch,
    pub(super) history: BranchHistory<'p>,
}

/// The sampling counts that are not in a sampler. There is one for each queue and ring.
#[derive(Default)]
pub(super) struct ParkedCounts(FxHashMap<(QueueId, RingId), u64>);

impl ParkedCounts {
    /// Readies a sampler, whose last chunk was from the ring `left`, for the next.
    pub fn change_ring(&mut self, sampler: &mut Sampler<'_>, left: RingId, next: &Chunk) {
        // With a branch history, the count restarts at every fragment anyway.
        if !sampler.history.is_handed_over() {
            self.0.insert((next.queue, left), sampler.counted);
            sampler.counted = self.0.remove(&(next.queue, next.ring)).unwrap_or(0);
        }
    }
}

/// The sums of some packets, and the time after them.
pub(super) struct Skimmed {
    pub packets: usize,
    pub instructions: u64,
    pub atoms: u64,
    pub time: u64,
}

/// What came before the next range.
#[derive(Clone, Copy)]
pub(super) enum PendingBranch {
    Nothing,
    Discontinuity,
    Range {
        packet: LastPacket,
        /// Who ran it, if another context has come since.
        owner: Option<Context>,
        /// The exception or the return from one that came after it.
        diversion: Option<BranchKind>,
    },
    /// The branch to this place has had its sample. The other fields are as above.
    Arrived {
        place: Arrival,
        owner: Option<Context>,
        diversion: Option<BranchKind>,
    },
}

#[derive(Clone, Copy)]
#[repr(u32)] // With a smaller tag it is copied in misaligned pieces.
pub(super) enum LastPacket {
    Path(BlockPath),
    Partial(PartialBlock),
}

impl LastPacket {
    #[inline]
    fn last_range(self, program: &Program) -> Range<'_> {
        match self {
            Self::Path(path) => path.last_range(program),
            Self::Partial(part) => part.range(program),
        }
    }
}

impl<'p> Sampler<'p> {
    pub fn new(program: &'p Program, sampling: Sampling) -> Self {
        let history = BranchHistory::new(sampling.history.filter(|_| sampling.period.is_some()), program.architecture);
        Self {
            program,
            sampling,
            context: Context::UNKNOWN,
            time: 0,
            counted: 0,
            pending: PendingBranch::Nothing,
            history,
        }
    }

    /// Takes a packet and makes its samples.
    #[inline]
    pub fn take_packet(&mut self, packet: &Packet, consumer: &mut impl SampleConsumer<'p>) {
        match *packet {
            Packet::Path(path) => self.take_ranges(path.ranges(self.program), LastPacket::Path(path), consumer),
            Packet::Timestamp(time) => self.time = time,
            _ => self.take_rare_packet(packet, consumer),
        }
    }

    #[inline(never)]
    fn take_rare_packet(&mut self, packet: &Packet, consumer: &mut impl SampleConsumer<'p>) {
        match packet {
            Packet::Partial(part) => {
                return self.take_ranges(
                    std::iter::once(part.range(self.program)),
                    LastPacket::Partial(*part),
                    consumer,
                );
            }
            Packet::Arrival(arrival) if self.sampling.branches.is_some() => match arrival.route {
                Route::Traced => {
                    consumer.attribute(&self.context, self.time);
                    self.sample_branch_to(arrival.instruction(self.program), arrival.unread(self.program), consumer);
                }
                Route::Stated => {}
                Route::OutOfTrace => self.end_trace(Some(arrival), consumer),
            },
            // In Intel PT, perf shows no end of trace at a loss.
            Packet::Loss(_) if self.program.architecture == Architecture::X86 => {}
            Packet::Pause | Packet::Loss(_) => {
                self.finish(consumer);
                self.end_trace(None, consumer);
            }
            _ => {}
        }
        self.history.take_event(self.program, packet);
        if let (Packet::Loss(loss), true) = (packet, self.sampling.losses) {
            consumer.attribute(&self.context, self.time);
            consumer.loss(loss);
        }
        self.skim(packet);
    }

    /// Takes a packet without making its samples, in constant time. The branch history is left
    /// behind, but for being emptied.
    #[inline]
    pub(super) fn skim(&mut self, packet: &Packet) {
        match *packet {
            Packet::Path(path) => self.skim_ranges(path.instructions.into(), LastPacket::Path(path)),
            Packet::Partial(part) => self.skim_ranges(part.instructions.into(), LastPacket::Partial(part)),
            Packet::Timestamp(time) => self.time = time,
            _ => self.skim_event(packet),
        }
    }

    /// Skims the leading paths and timestamps for as long as `goes_on` says, which is told what has
    /// been skimmed and the instructions of the next packet.
    #[inline(always)]
    pub(super) fn skim_paths(&mut self, packets: &[Packet], goes_on: impl Fn(&Skimmed, u64) -> bool) -> Skimmed {
        let (mut skimmed, mut last) = (Skimmed { packets: 0, instructions: 0, atoms: 0, time: self.time }, None);
        for packet in packets {
            fetch_ahead(packets, skimmed.packets);
            match packet {
                Packet::Path(path) if goes_on(&skimmed, path.instructions.into()) => {
                    skimmed.instructions += u64::from(path.instructions);
                    skimmed.atoms += u64::from(path.count);
                    last = Some(path);
                }
                Packet::Timestamp(time) if goes_on(&skimmed, 0) => skimmed.time = *time,
                _ => break,
            }
            skimmed.packets += 1;
        }
        if let Some(&path) = last {
            self.skim_ranges(skimmed.instructions, LastPacket::Path(path));
        }
        self.time = skimmed.time;
        skimmed
    }

    #[inline(always)]
    fn skim_ranges(&mut self, instructions: u64, packet: LastPacket) {
        if let Some(period) = self.sampling.period {
            self.counted += instructions;
            if self.counted >= period.get() {
                self.counted %= period;
            }
        }
        self.leave(packet);
    }

    /// Notes the packet whose ranges came last.
    #[inline(always)]
    pub(super) fn leave(&mut self, last: LastPacket) {
        // Writing the fields one by one spares a slow copy of those that are unused.
        match &mut self.pending {
            PendingBranch::Range { packet, owner, diversion } => {
                *packet = last;
                *owner = None;
                *diversion = None;
            }
            pending => *pending = PendingBranch::Range { packet: last, owner: None, diversion: None },
        }
    }

    fn skim_event(&mut self, packet: &Packet) {
        match (*packet, &mut self.pending) {
            (Packet::Exception(exception), PendingBranch::Range { packet, diversion, .. }) => {
                *diversion =
                    Some(BranchKind::of_exception(exception.class, Some(packet.last_range(self.program).last())));
            }
            (Packet::Exception(exception), PendingBranch::Arrived { diversion, .. }) => {
                *diversion = Some(BranchKind::of_exception(exception.class, None));
            }
            (Packet::Arrival(place), pending) => {
                *pending = PendingBranch::Arrived { place, owner: None, diversion: None }
            }
            (Packet::ExceptionReturn, PendingBranch::Range { diversion, .. }) => {
                *diversion = Some(BranchKind::InterruptReturn)
            }
            (Packet::Context(context), pending) => {
                if let PendingBranch::Range { owner, .. } | PendingBranch::Arrived { owner, .. } = pending {
                    owner.get_or_insert(self.context);
                }
                if context.thread.tid != self.context.thread.tid {
                    self.history.clear();
                }
                self.context = context;
            }
            (Packet::Pause | Packet::Loss(_), _) => {
                self.pending = PendingBranch::Discontinuity;
                if self.history.is_handed_over() {
                    self.counted = 0;
                }
                if self.history.is_emptied_by(packet) {
                    self.history.clear();
                }
            }
            _ => {}
        }
    }

    #[inline]
    fn take_ranges(
        &mut self,
        mut ranges: impl Iterator<Item = Range<'p>>,
        packet: LastPacket,
        consumer: &mut impl SampleConsumer<'p>,
    ) {
        let Some(mut previous) = ranges.next() else { return };
        consumer.attribute(&self.context, self.time);
        self.sample_instructions(&previous, consumer);
        if let Some(filter) = self.sampling.branches {
            self.sample_arrival(&previous, consumer);
            for range in ranges {
                self.sample_instructions(&range, consumer);
                if previous.executed
                    && let Some(kind) = BranchKind::of(previous.block.ending())
                    && let flags = (BranchFlags { kind, edge: TraceEdge::None })
                    && filter.passes(flags)
                {
                    consumer.branch(&BranchSample::new(Some(previous.last()), Some(range.first()), flags));
                }
                previous = range;
            }
        } else {
            ranges.for_each(|range| self.sample_instructions(&range, consumer));
        }
        self.leave(packet);
    }

    #[inline(always)]
    fn sample_instructions(&mut self, range: &Range<'p>, consumer: &mut impl SampleConsumer<'p>) {
        let Some(period) = self.sampling.period.map(u64::from) else { return };
        if self.history.is_kept() {
            self.history.enter(range);
        }
        let (mut site, mut skip) = (range.first(), period - 1 - self.counted);
        self.counted += u64::from(range.instructions);
        while self.counted >= period {
            site = range.site_after(site, skip as u32);
            consumer.instruction(&InstructionSample { site, period, range, history: &self.history });
            self.counted -= period;
            skip = period;
        }
    }

    /// Makes the sample of the branch that led to a range from an earlier packet.
    #[inline]
    pub(super) fn sample_arrival(&self, range: &Range<'p>, consumer: &mut impl SampleConsumer<'p>) {
        self.sample_branch_to(Some(range.first()), None, consumer);
    }

    #[inline(always)]
    fn sample_branch_to(
        &self,
        to: Option<InstructionRef<'p>>,
        unread_to: Option<Location<'p>>,
        consumer: &mut impl SampleConsumer<'p>,
    ) {
        let (sample, owner) = match self.pending {
            PendingBranch::Nothing => return,
            PendingBranch::Discontinuity => {
                (BranchSample::new(None, to, BranchFlags { kind: BranchKind::Jump, edge: TraceEdge::Start }), &None)
            }
            PendingBranch::Range { packet, ref owner, diversion } => {
                let last = packet.last_range(self.program);
                let Some(kind) = diversion.or(BranchKind::of(last.ending()).filter(|_| last.executed)) else { return };
                let flags = BranchFlags { kind: kind.between(last.last(), to), edge: TraceEdge::None };
                (BranchSample::new(Some(last.last()), to, flags), owner)
            }
            PendingBranch::Arrived { ref place, ref owner, diversion } => {
                let Some(kind) = diversion else { return };
                (BranchSample { to, ..self.leaving(place, BranchFlags { kind, edge: TraceEdge::None }) }, owner)
            }
        };
        if self.wants(sample.flags) {
            if let Some(owner) = owner {
                consumer.attribute(owner, self.time);
            }
            consumer.branch(&BranchSample { unread_to, ..sample });
            if owner.is_some() {
                consumer.attribute(&self.context, self.time);
            }
        }
    }

    /// A sample, as yet without a target, of an exception that came before the instruction at `place`.
    #[cold]
    fn leaving(&self, place: &Arrival, flags: BranchFlags) -> BranchSample<'p> {
        let unread_from = place.unread(self.program);
        BranchSample { unread_from, ..BranchSample::new(place.instruction(self.program), None, flags) }
    }

    #[inline]
    fn wants(&self, flags: BranchFlags) -> bool {
        let Some(filter) = self.sampling.branches else { return false };
        // In Intel PT, perf counts an end of trace among the calls, and a start among the returns.
        match (flags.edge, filter) {
            (TraceEdge::Start, BranchFilter::Calls) => self.program.architecture != Architecture::X86,
            (TraceEdge::End, BranchFilter::Returns) if self.program.architecture == Architecture::X86 => {
                filter.passes(BranchFlags { edge: TraceEdge::None, ..flags })
            }
            _ => filter.passes(flags),
        }
    }

    /// `target` is where execution went, if the trace says.
    fn end_trace(&self, target: Option<&Arrival>, consumer: &mut impl SampleConsumer<'p>) {
        let ending = |kind| BranchFlags { kind, edge: TraceEdge::End };
        let (mut sample, owner) = match self.pending {
            _ if self.sampling.branches.is_none() => return,
            PendingBranch::Range { packet, owner, diversion } => {
                let last = packet.last_range(self.program);
                let kind = diversion.or(BranchKind::of(last.ending())).unwrap_or(BranchKind::Jump);
                (BranchSample::new(Some(last.last()), None, ending(kind.between(last.last(), None))), owner)
            }
            PendingBranch::Arrived { ref place, owner, diversion: Some(kind) } => {
                let is_unexplained = kind == BranchKind::Interrupt && target.is_none();
                (self.leaving(place, ending(if is_unexplained { BranchKind::Asynchronous } else { kind })), owner)
            }
            _ => return,
        };
        if let Some(target) = target {
            sample.to = target.instruction(self.program);
            sample.unread_to = target.unread(self.program);
        }
        if self.wants(sample.flags) {
            consumer.attribute(&owner.unwrap_or(self.context), self.time);
            consumer.branch(&sample);
        }
    }

    /// Makes the sample that hands over a branch history before it is emptied, as at a queue's end.
    pub fn finish(&self, consumer: &mut impl SampleConsumer<'p>) {
        if let (PendingBranch::Range { packet, owner, .. }, true) = (self.pending, self.history.is_handed_over()) {
            let range = &packet.last_range(self.program);
            consumer.attribute(&owner.unwrap_or(self.context), self.time);
            consumer.instruction(&InstructionSample {
                site: range.last(),
                period: self.counted,
                range,
                history: &self.history,
            });
        }
    }
}
