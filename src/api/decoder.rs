//! A decoder that is used again and again, on trace and memory that it only borrows.

use std::fmt;
use std::ops::RangeBounds;

use super::Packet;
use super::packet::unpack;
use crate::base::{Address, Protocol, SharedBytes};
use crate::code::{MemoryRegion, Program, RegionCache};
use crate::decode::{
    FollowerConfig, FollowerOutput, MemoryContext, PathCache, SourceDecoder, SuspendedSource, Workspace,
};
use crate::input::{Framing, Recording, UnitId};
use crate::queue::DecodeTotals;

/// How many bytes are decoded before their packets are handed over. This bounds the packets' memory.
const STEP_BYTES: usize = 4096;

/// Gives a [`Decoder`] the code that was traced.
///
/// A closure with the arguments of [`MemoryReader::read`] is a reader, and so is a lone
/// [`MemoryRegion`], which every context then sees.
pub trait MemoryReader {
    /// The region that holds `address` in this context, or `None` if that cannot be read, which
    /// is reported as a loss.
    ///
    /// The decoder keeps each region until [`Decoder::invalidate`] drops it. It asks again in each
    /// new context, unless the region is [global](MemoryRegion::global). A range of instructions
    /// ends where its region does, and no instruction may lie across two.
    fn read(&mut self, address: Address, context: MemoryContext) -> Option<MemoryRegion>;
}

impl<F: FnMut(Address, MemoryContext) -> Option<MemoryRegion>> MemoryReader for F {
    fn read(&mut self, address: Address, context: MemoryContext) -> Option<MemoryRegion> {
        self(address, context)
    }
}

impl MemoryReader for MemoryRegion {
    fn read(&mut self, address: Address, _context: MemoryContext) -> Option<MemoryRegion> {
        self.contains(address).then(|| self.clone().global())
    }
}

/// How much of a trace was decoded, and how much was not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeSummary {
    /// How many instructions are known to have run.
    pub instructions: u64,
    /// At how many places execution was lost.
    pub losses: u64,
    /// How many bytes came before a first sync point, where no decoder can read them.
    pub unsynced_bytes: u64,
}

impl DecodeSummary {
    pub(super) fn of(totals: &DecodeTotals) -> Self {
        let losses = totals.losses.values().map(|amount| amount.times).sum();
        Self { instructions: totals.instructions, losses, unsynced_bytes: totals.unsynced_bytes }
    }
}

/// Decodes one trace after another from one trace unit, as a fuzzer or a debugger does.
///
/// It keeps what it has learnt of the code, so later traces of the same code cost far less than
/// the first. The trace is the unit's own bytes, without frames, as TRBE writes them.
///
/// ```
/// use csdecode::{Address, Decoder, Etm4Registers, MemoryContext, MemoryRegion, Packet, Protocol};
///
/// // again: subs x0, x0, #1; b.ne again; ret
/// let code = [0xf100_0400_u32, 0x54ff_ffe1, 0xd65f_03c0].map(u32::to_le_bytes).concat();
/// let mut reads = 0;
/// let mut memory = |_: Address, _: MemoryContext| {
///     reads += 1;
///     Some(MemoryRegion::new(Address(0x1000), code.clone()).global())
/// };
/// // A sync point, Trace Info, Trace On, and the address 0x1000 in AArch64 at EL0.
/// let start = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x00, 0x04, 0x82, 0x00, 0x08, 0x00, 0x00, 0x30];
///
/// let mut decoder = Decoder::new(Protocol::Etm4(Etm4Registers::default()));
/// for (atoms, expected) in [(0xfb, 2), (0xf6, 0)] {
///     let mut taken = 0;
///     let summary = decoder.decode(&[&start[..], &[atoms]].concat(), &mut memory, |packet| {
///         if let Packet::Range(range) = packet {
///             taken += u32::from(range.ends_in_taken_branch());
///         }
///     });
///     assert_eq!((taken, summary.losses), (expected, 0));
/// }
/// assert_eq!(reads, 1);
/// ```
pub struct Decoder {
    protocol: Protocol,
    program: Program,
    regions: RegionCache<MemoryContext>,
    /// Whether the program still has tables of regions that were dropped.
    has_stale_tables: bool,
    paths: PathCache,
    output: FollowerOutput,
    /// The place in the current trace, or `None` between traces.
    source: Option<SuspendedSource>,
}

impl Decoder {
    /// A decoder for a trace unit with these registers. Its CPU is 0.
    pub fn new(protocol: Protocol) -> Self {
        let recording = Recording::bare(&[(None, protocol)], Framing::Raw(UnitId(0)), SharedBytes::new([]));
        Self {
            protocol,
            program: Program::without_files(&recording),
            regions: RegionCache::default(),
            has_stale_tables: false,
            paths: PathCache::default(),
            output: FollowerOutput::default(),
            source: None,
        }
    }

    /// Decodes a whole trace. It is [`Self::feed`] followed by [`Self::finish`].
    pub fn decode(
        &mut self,
        trace: &[u8],
        memory: &mut impl MemoryReader,
        mut consumer: impl FnMut(Packet<'_>),
    ) -> DecodeSummary {
        self.feed(trace, memory, &mut consumer);
        self.finish(memory, consumer)
    }

    /// Decodes the next bytes of a trace, and gives `consumer` their packets in order.
    ///
    /// The trace may be cut anywhere. Only what later bytes could still change is held back: an
    /// incomplete packet, speculative trace, and in ETMv3 the instructions since the last branch.
    pub fn feed(&mut self, bytes: &[u8], memory: &mut impl MemoryReader, mut consumer: impl FnMut(Packet<'_>)) {
        self.drop_stale_tables(memory, &mut consumer);
        for step in bytes.chunks(STEP_BYTES) {
            self.resume(memory, &mut consumer, |mut source, workspace| {
                source.feed_in(step, workspace);
                source.flush(workspace);
                Some(source.suspend())
            });
        }
    }

    /// Ends the trace. The next bytes start another, which is read from its first sync point.
    pub fn finish(&mut self, memory: &mut impl MemoryReader, mut consumer: impl FnMut(Packet<'_>)) -> DecodeSummary {
        self.drop_stale_tables(memory, &mut consumer);
        self.resume(memory, &mut consumer, |source, workspace| {
            source.finish_in(false, workspace);
            None
        });
        DecodeSummary::of(&std::mem::take(&mut self.output.totals))
    }

    /// Forgets every region that overlaps `addresses`, in every context, so that it is read again.
    ///
    /// Call it when code has changed: after feeding the trace of the old code, and before that of
    /// the new. What is known of other regions stays. The memory is freed when decoding goes on.
    ///
    /// ```
    /// # use csdecode::{Address, Decoder, Etm4Registers, MemoryRegion, Protocol};
    /// # let trace = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80, 0x01, 0x00, 0x04, 0x82, 0x00, 0x08, 0x00, 0x00, 0x30, 0xf7];
    /// # let mut decoder = Decoder::new(Protocol::Etm4(Etm4Registers::default()));
    /// let (nop, ret) = (0xd503_201f_u32.to_le_bytes(), 0xd65f_03c0_u32.to_le_bytes());
    /// let mut before = MemoryRegion::new(Address(0x1000), [nop, ret].concat());
    /// assert_eq!(decoder.decode(&trace, &mut before, |_| ()).instructions, 2);
    ///
    /// let mut after = MemoryRegion::new(Address(0x1000), [ret, ret].concat());
    /// decoder.invalidate(Address(0x1000)..Address(0x1004));
    /// assert_eq!(decoder.decode(&trace, &mut after, |_| ()).instructions, 1);
    /// ```
    pub fn invalidate(&mut self, addresses: impl RangeBounds<Address>) {
        self.has_stale_tables |= self.regions.forget(&addresses);
    }

    fn drop_stale_tables(&mut self, memory: &mut impl MemoryReader, consumer: &mut impl FnMut(Packet<'_>)) {
        if !std::mem::take(&mut self.has_stale_tables) {
            return;
        }
        self.resume(memory, consumer, |mut source, workspace| {
            source.leave_block(workspace);
            Some(source.suspend())
        });
        let view_in_use = self.source.as_mut().and_then(SuspendedSource::view_in_use);
        self.program.keep_only(self.regions.code(), view_in_use);
        self.paths.clear();
    }

    /// Lets `work` go on with the current trace, or start one, and hands over the packets that it made.
    fn resume(
        &mut self,
        memory: &mut impl MemoryReader,
        consumer: &mut impl FnMut(Packet<'_>),
        work: impl FnOnce(SourceDecoder<'_>, &mut Workspace<'_>) -> Option<SuspendedSource>,
    ) {
        let Self { protocol, program, regions, paths, output, .. } = self;
        let config = FollowerConfig::with_reader(program, protocol);
        let source = match self.source.take() {
            Some(suspended) => suspended.resume(config),
            None => SourceDecoder::start(config, false, paths, output),
        };
        let mut reader = |address, context| regions.code_at(address, context, || memory.read(address, context));
        self.source = work(source, &mut Workspace { paths, output, reader: Some(&mut reader) });
        for packet in output.packets.drain(..) {
            unpack(program, &packet, &mut *consumer);
        }
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder").field("protocol", &self.protocol).finish_non_exhaustive()
    }
}
