//! Samples in bulk, for when nearly every range makes one and all are of one kind.
//!
//! Whether a range makes a sample is as hard to predict as the traced program's branches. So each
//! range writes its candidates down, and only a count says which of them stand.

use super::sampler::{LastPacket, PendingBranch};
use super::{BranchFilter, BranchFlags, BranchKind, SampleConsumer, Sampler, Sampling, TraceEdge};
use crate::code::{Block, CodeView};
use crate::isa::{Isa, Kind};
use crate::queue::{BlockPath, Packet};

/// How many samples are gathered before the consumer gets them.
const GATHERED: usize = 256;
/// Room for one more usual path's worth after that, and a size that an index can be masked to.
const ROOM: usize = 2048;

/// A taken branch between two offsets of one view.
#[derive(Clone, Copy)]
pub struct LocalBranch {
    pub from: u32,
    pub to: u32,
    pub kind: BranchKind,
}

/// Takes packets as [`Sampler::take_packet`] does, but gives most samples in bulk.
pub struct BulkSampler(Gatherer);

enum Gatherer {
    Instructions { step: u32, offsets: Box<[u32; ROOM]> },
    Branches { of_arm: WantedKinds, of_x86: WantedKinds, branches: Box<[LocalBranch; ROOM]> },
}

/// By a block's kind and whether it is conditional: its samples' kind, and 1 if they are wanted.
struct WantedKinds([(BranchKind, u8); 16]);

/// The end of a block, until the next is known.
#[derive(Clone, Copy)]
struct Departure {
    from: u32,
    kind: BranchKind,
    /// 1 if it makes a sample.
    stands: u8,
}

impl WantedKinds {
    fn new(filter: BranchFilter, isa: Isa) -> Self {
        Self(std::array::from_fn(|index| {
            let kind = BranchKind::of_instruction(Kind::ALL[index / 2], index % 2 == 1, isa);
            let wanted = kind.filter(|&kind| filter.passes(BranchFlags { kind, edge: TraceEdge::None }));
            wanted.map_or((BranchKind::Jump, 0), |kind| (kind, 1))
        }))
    }

    #[inline(always)]
    fn departure(&self, block: &Block, executed: bool) -> Departure {
        let (kind, is_wanted) = self.0[block.kind_and_condition()];
        Departure { from: block.last_offset(), kind, stands: is_wanted & u8::from(executed) }
    }
}

impl BulkSampler {
    pub fn new(sampling: &Sampling) -> Option<Self> {
        Some(Self(match (sampling.period, sampling.branches, sampling.history) {
            (Some(period), None, None) => {
                let step = 4 * u32::from(u16::try_from(period.get()).ok()?);
                Gatherer::Instructions { step, offsets: Box::new([0; ROOM]) }
            }
            (None, Some(filter), _) => {
                let unused = LocalBranch { from: 0, to: 0, kind: BranchKind::Jump };
                Gatherer::Branches {
                    of_arm: WantedKinds::new(filter, Isa::A64),
                    of_x86: WantedKinds::new(filter, Isa::X86_64),
                    branches: Box::new([unused; ROOM]),
                }
            }
            _ => return None,
        }))
    }

    #[inline]
    pub(super) fn take_packets<'p>(
        &mut self,
        sampler: &mut Sampler<'p>,
        mut packets: &[Packet],
        consumer: &mut impl SampleConsumer<'p>,
    ) {
        while let [packet, later @ ..] = packets {
            let Packet::Path(path) = packet else {
                sampler.take_packet(packet, consumer);
                packets = later;
                continue;
            };
            let view = sampler.program.view(path.view);
            consumer.attribute(&sampler.context, sampler.time);
            let taken = match &mut self.0 {
                Gatherer::Instructions { step, .. } if !view.isa.has_fixed_size() || !fits(path, *step) => {
                    sampler.take_packet(packet, consumer);
                    packets = later;
                    continue;
                }
                Gatherer::Instructions { step, offsets } => {
                    let (taken, offsets) = instructions(&mut sampler.counted, view, packets, *step, offsets);
                    consumer.bulk_instructions(view, offsets);
                    taken
                }
                Gatherer::Branches { of_arm, of_x86, branches: found } => {
                    let wanted = if view.isa.is_x86() { of_x86 } else { of_arm };
                    let pending = local_departure(sampler, view, wanted).unwrap_or_else(|| {
                        path.ranges(sampler.program).take(1).for_each(|first| sampler.sample_arrival(&first, consumer));
                        Departure { from: 0, kind: BranchKind::Jump, stands: 0 }
                    });
                    branches(view, pending, packets, wanted, found, consumer)
                }
            };
            if let Packet::Path(last) = packets[taken - 1] {
                sampler.leave(LastPacket::Path(last));
            }
            packets = &packets[taken..];
        }
    }
}

/// The paths in `view` that the packets start with.
#[inline(always)]
fn paths_in<'a>(view: &CodeView, packets: &'a [Packet]) -> impl Iterator<Item = &'a BlockPath> {
    let id = view.id;
    packets.iter().map_while(move |packet| {
        if let Packet::Path(path) = packet
            && path.view == id
        {
            Some(path)
        } else {
            None
        }
    })
}

/// Whether there is room for all the instruction samples of a path.
#[inline(always)]
fn fits(path: &BlockPath, step: u32) -> bool {
    4 * path.instructions < step * (ROOM - GATHERED - 2) as u32
}

/// Finds the samples of the leading paths that fit, in a view of 4-byte instructions. Tells how many paths they were, and
/// gives the samples' offsets. `counted` has the instructions since the last sample.
///
/// It calls nothing, so that its state can stay in registers.
#[inline(never)]
fn instructions<'o>(
    counted: &mut u64,
    view: &CodeView,
    packets: &[Packet],
    step: u32,
    offsets: &'o mut [u32; ROOM],
) -> (usize, &'o [u32]) {
    // How many bytes into the next range the next sample is.
    let mut ahead = step - 4 - 4 * *counted as u32;
    let (mut count, mut taken) = (0, 0);
    for path in paths_in(view, packets).take_while(|path| fits(path, step)) {
        for (block, _) in path.blocks(view) {
            let (start, len) = (block.offset(), 4 * block.instructions());
            for _ in 0..2 {
                offsets[count % ROOM] = start + ahead;
                count += usize::from(ahead < len);
                ahead += std::hint::select_unpredictable(ahead < len, step, 0);
            }
            while ahead < len {
                offsets[count % ROOM] = start + ahead;
                count += 1;
                ahead += step;
            }
            ahead -= len;
        }
        taken += 1;
        if count >= GATHERED {
            break;
        }
    }
    *counted = ((step - 4 - ahead) / 4).into();
    (taken, &offsets[..count])
}

/// The end of the sampler's last path, if that was in `view` and nothing has happened since.
#[inline(always)]
fn local_departure(sampler: &Sampler<'_>, view: &CodeView, wanted: &WantedKinds) -> Option<Departure> {
    let PendingBranch::Range { packet: LastPacket::Path(path), owner: None, diversion: None } = &sampler.pending else {
        return None;
    };
    let departure =
        (path.view == view.id).then(|| wanted.departure(view.table.block(path.last), path.ends_executed()))?;
    (departure.kind != BranchKind::InterruptReturn).then_some(departure)
}

/// Samples the branches into, within and between the leading paths in a view, and tells how many they were.
#[inline(always)]
fn branches<'p>(
    view: &'p CodeView,
    mut pending: Departure,
    packets: &[Packet],
    wanted: &WantedKinds,
    found: &mut [LocalBranch; ROOM],
    consumer: &mut impl SampleConsumer<'p>,
) -> usize {
    let (mut count, mut taken) = (0, 0);
    for path in paths_in(view, packets) {
        for (block, executed) in path.blocks(view) {
            found[count % ROOM] = LocalBranch { from: pending.from, to: block.offset(), kind: pending.kind };
            count += usize::from(pending.stands);
            pending = wanted.departure(block, executed);
        }
        taken += 1;
        // What a return from an exception is called depends on where it lands.
        if count >= GATHERED || pending.kind == BranchKind::InterruptReturn {
            break;
        }
    }
    consumer.bulk_branches(view, &found[..count]);
    taken
}
