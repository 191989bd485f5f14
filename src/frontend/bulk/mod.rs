//! Samples in bulk, for when nearly every range makes one and all are of one kind.
//!
//! Whether a range makes a sample is as hard to predict as the traced program's branches. So each
//! range writes its candidates down, and only a count says which of them stand.

mod branches;
mod instructions;

use self::branches::BranchGatherer;
pub use self::branches::{BulkBranch, CodePlace};
use self::instructions::InstructionGatherer;
use super::sampler::LastPacket;
use super::{SampleConsumer, Sampler, Sampling};
use crate::base::Architecture;
use crate::queue::Packet;

/// How many samples are gathered before the consumer gets them.
const GATHERED: usize = 256;
/// Room for one more usual path's worth after that, and a size that an index can be masked to.
const ROOM: usize = 2048;

/// Takes packets as [`Sampler::take_packet`] does, but gives most samples in bulk.
pub struct BulkSampler(Gatherer);

enum Gatherer {
    Instructions(InstructionGatherer),
    Branches(BranchGatherer),
}

impl BulkSampler {
    pub fn new(sampling: &Sampling, architecture: Architecture) -> Option<Self> {
        Some(Self(match (sampling.period, sampling.branches, sampling.history) {
            (Some(period), None, None) => Gatherer::Instructions(InstructionGatherer::new(period)?),
            (None, Some(filter), _) => Gatherer::Branches(BranchGatherer::new(filter, architecture)),
            _ => return None,
        }))
    }

    #[inline(always)]
    pub(super) fn take_packets<'p>(
        &mut self,
        sampler: &mut Sampler<'p>,
        mut packets: &[Packet],
        consumer: &mut impl SampleConsumer<'p>,
    ) {
        while let [packet, ..] = packets {
            let taken = match (packet, &mut self.0) {
                (Packet::Path(first), Gatherer::Instructions(gatherer)) => {
                    gatherer.take(sampler, first, packets, consumer)
                }
                (Packet::Path(first), Gatherer::Branches(gatherer)) => gatherer.take(sampler, first, packets, consumer),
                _ => 0,
            };
            match (&packets[..taken], packet) {
                ([.., Packet::Path(last)], _) => sampler.leave(LastPacket::Path(*last)),
                (_, Packet::Timestamp(time)) => sampler.time = *time,
                _ => take_alone(sampler, packet, consumer),
            }
            packets = &packets[taken.max(1)..];
        }
    }
}

#[inline(never)]
fn take_alone<'p>(sampler: &mut Sampler<'p>, packet: &Packet, consumer: &mut impl SampleConsumer<'p>) {
    sampler.take_packet(packet, consumer);
}
