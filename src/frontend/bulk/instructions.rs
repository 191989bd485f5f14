//! Gathers the instruction samples of a short period.

use std::num::NonZeroU64;

use super::{GATHERED, ROOM};
use crate::code::CodeView;
use crate::frontend::{SampleConsumer, Sampler};
use crate::queue::{BlockPath, Packet, fetch_ahead};

/// Finds samples in code whose instructions all have four bytes.
pub(super) struct InstructionGatherer {
    /// The period in bytes.
    step: u32,
    offsets: Box<[u32; ROOM]>,
}

impl InstructionGatherer {
    pub fn new(period: NonZeroU64) -> Option<Self> {
        Some(Self { step: 4 * u32::from(u16::try_from(period.get()).ok()?), offsets: Box::new([0; ROOM]) })
    }

    /// Samples as many of the leading paths as it can, of which `first` is the first. Tells how many they were.
    #[inline(always)]
    pub fn take<'p>(
        &mut self,
        sampler: &mut Sampler<'p>,
        first: &BlockPath,
        packets: &[Packet],
        consumer: &mut impl SampleConsumer<'p>,
    ) -> usize {
        let view = sampler.program.view(first.view);
        if !view.isa.has_fixed_size() {
            return 0;
        }
        let (taken, offsets) = gather(&mut sampler.counted, view, packets, self.step, &mut self.offsets);
        consumer.attribute(&sampler.context, sampler.time);
        consumer.bulk_instructions(view, offsets);
        taken
    }
}

/// Whether there is room for all the instruction samples of a path.
#[inline(always)]
fn fits(path: &BlockPath, step: u32) -> bool {
    4 * path.instructions < step * (ROOM - GATHERED - 2) as u32
}

/// Finds the samples of the leading paths in a view that fit. Tells how many paths they were, and
/// gives the samples' offsets. `counted` has the instructions since the last sample.
///
/// It calls nothing, so that its state can stay in registers.
#[inline(never)]
fn gather<'o>(
    counted: &mut u64,
    view: &CodeView,
    packets: &[Packet],
    step: u32,
    offsets: &'o mut [u32; ROOM],
) -> (usize, &'o [u32]) {
    // How many bytes into the next range the next sample is.
    let mut ahead = step - 4 - 4 * *counted as u32;
    let (mut count, mut taken) = (0, 0);
    while let Some(Packet::Path(path)) = packets.get(taken)
        && path.view == view.id
        && fits(path, step)
    {
        fetch_ahead(packets, taken);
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
