//! Gathers the samples of taken branches.

use super::{GATHERED, ROOM};
use crate::base::{Architecture, boxed_array};
use crate::code::{Block, CodeView, Program, ViewId};
use crate::frontend::sampler::{LastPacket, PendingBranch};
use crate::frontend::{BranchFilter, BranchFlags, BranchKind, SampleConsumer, Sampler, TraceEdge};
use crate::isa::{Isa, Kind};
use crate::queue::{BlockPath, Packet, fetch_ahead};

/// An offset in a view. It is one word, so that it is stored in one piece.
#[derive(Clone, Copy)]
pub struct CodePlace(u64);

impl CodePlace {
    #[inline(always)]
    pub fn new(view: ViewId, offset: u32) -> Self {
        Self(u64::from(view.number()) << 32 | u64::from(offset))
    }

    #[inline(always)]
    pub fn view(self) -> ViewId {
        ViewId::at((self.0 >> 32) as u32)
    }

    #[inline(always)]
    pub fn offset(self) -> u32 {
        self.0 as u32
    }
}

/// A taken branch with no event between its two ends.
#[derive(Clone, Copy)]
pub struct BulkBranch {
    pub from: CodePlace,
    pub to: CodePlace,
    pub kind: BranchKind,
}

/// The end of a block, until the next is known.
#[derive(Clone, Copy)]
struct Departure {
    from: CodePlace,
    kind: BranchKind,
    /// 1 if it makes a sample.
    stands: u8,
}

impl Departure {
    const NONE: Self = Self { from: CodePlace(0), kind: BranchKind::Jump, stands: 0 };

    /// What a return from an exception is called depends on where it lands, so it is not sampled in bulk.
    #[inline(always)]
    fn needs_care(self) -> bool {
        self.kind == BranchKind::InterruptReturn
    }
}

/// Finds the branches into, within and between paths.
pub(super) struct BranchGatherer {
    /// By a block's kind and whether it is conditional: its samples' kind, and 1 if they are wanted.
    wanted: [(BranchKind, u8); 16],
    found: Box<[BulkBranch; ROOM]>,
}

impl BranchGatherer {
    pub fn new(filter: BranchFilter, architecture: Architecture) -> Self {
        let isa = if architecture == Architecture::X86 { Isa::X86_64 } else { Isa::A64 };
        let wanted = std::array::from_fn(|index| {
            let kind = BranchKind::of_instruction(Kind::ALL[index / 2], index % 2 == 1, isa);
            let wanted = kind.filter(|&kind| filter.passes(BranchFlags { kind, edge: TraceEdge::None }));
            wanted.map_or((BranchKind::Jump, 0), |kind| (kind, 1))
        });
        let Departure { from, kind, .. } = Departure::NONE;
        Self { wanted, found: boxed_array(BulkBranch { from, to: from, kind }) }
    }

    /// Samples some of the leading paths, of which `first` is the first. Tells how many they were.
    #[inline(always)]
    pub fn take<'p>(
        &mut self,
        sampler: &Sampler<'p>,
        first: &BlockPath,
        packets: &[Packet],
        consumer: &mut impl SampleConsumer<'p>,
    ) -> usize {
        let program = sampler.program;
        consumer.attribute(&sampler.context, sampler.time);
        let (view, pending) = self.last_departure(sampler).unwrap_or_else(|| {
            sample_arrival(sampler, first, consumer);
            (program.view(first.view), Departure::NONE)
        });
        let (taken, branches) = self.gather(program, view, &pending, packets);
        consumer.bulk_branches(branches);
        taken
    }

    #[inline(always)]
    fn departure(&self, view: ViewId, block: &Block, executed: bool) -> Departure {
        let (kind, is_wanted) = self.wanted[block.kind_and_condition()];
        Departure { from: CodePlace::new(view, block.last_offset()), kind, stands: is_wanted & u8::from(executed) }
    }

    /// The view and the end of the sampler's last path, if nothing has happened since.
    #[inline(always)]
    fn last_departure<'p>(&self, sampler: &Sampler<'p>) -> Option<(&'p CodeView, Departure)> {
        let PendingBranch::Range { packet: LastPacket::Path(path), owner: None, diversion: None } = &sampler.pending
        else {
            return None;
        };
        let view = sampler.program.view(path.view);
        let departure = self.departure(path.view, view.table.block(path.last), path.ends_executed());
        (!departure.needs_care()).then_some((view, departure))
    }

    /// Tells how many paths it took, and gives their branches. `view` spares a look-up if the first path is in it.
    ///
    /// It calls nothing, so that its state can stay in registers.
    #[inline(never)]
    fn gather<'p>(
        &mut self,
        program: &'p Program,
        mut view: &'p CodeView,
        pending: &Departure,
        packets: &[Packet],
    ) -> (usize, &[BulkBranch]) {
        let (mut pending, mut count, mut rest) = (*pending, 0, packets);
        while let [Packet::Path(path), later @ ..] = rest {
            fetch_ahead(rest, 0);
            let path = *path;
            if path.view != view.id {
                view = program.view(path.view);
            }
            for (block, executed) in path.blocks(view) {
                let to = CodePlace::new(path.view, block.offset());
                self.found[count % ROOM] = BulkBranch { from: pending.from, to, kind: pending.kind };
                count += usize::from(pending.stands);
                pending = self.departure(path.view, block, executed);
            }
            rest = later;
            if count >= GATHERED || pending.needs_care() {
                break;
            }
        }
        (packets.len() - rest.len(), &self.found[..count])
    }
}

#[inline(never)]
fn sample_arrival<'p>(sampler: &Sampler<'p>, path: &BlockPath, consumer: &mut impl SampleConsumer<'p>) {
    path.ranges(sampler.program).take(1).for_each(|first| sampler.sample_arrival(&first, consumer));
}
