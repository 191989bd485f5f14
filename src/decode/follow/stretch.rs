//! Takes back a path that the trace goes on to refute.
//!
//! A *stretch* is the execution between two places that the trace itself states. Within one, only the code says where
//! the atoms lead. If the code turns out not to fit, there is no telling where the path went astray.
//!
//! ```text
//! trace     address  E  N  E  E  N   E  address
//! packets            [path]  [path]  x             x: an N atom for a branch that is always taken
//!                    |<----- loss ---->|
//! ```
//!
//! So a stretch's packets are not final until it ends. When the bytes of a slice run out before that, they wait in the
//! follower's state, and no output depends on where the trace was cut.

use std::mem;

use super::{Position, Timing, Walker};
use crate::base::Address;
use crate::process::MappingId;
use crate::queue::{Loss, LossCause, Packet};

/// A stretch with more atoms and events than this stands, whatever follows. Sync points come sooner, so this only
/// bounds the memory that unusual trace can take.
const LONGEST_STRETCH: usize = 1 << 17;

/// The stretch that is under way.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct OpenStretch {
    /// The place of its first packet in the output. It is 0 between slices.
    begin: usize,
    /// Whether it has outgrown [`LONGEST_STRETCH`].
    is_overlong: bool,
    /// Its packets, between slices.
    held: HeldPackets,
}

impl OpenStretch {
    /// Starts another, whose packets will come from this place in the output on.
    #[inline(always)]
    pub fn restart(&mut self, begin: usize) {
        self.begin = begin;
        self.is_overlong = false;
    }
}

/// One atom or event of a stretch. Unlike packets, these do not depend on how the blocks were linked at the time.
#[derive(Clone, Copy, Debug, PartialEq)]
enum StretchItem {
    Atom { is_executed: bool },
    Other(Packet),
}

fn items(packets: &[Packet]) -> impl Iterator<Item = StretchItem> {
    packets.iter().flat_map(|&packet| {
        let (bits, count, other) = match packet {
            Packet::Path(path) => (path.atoms.0, path.count, None),
            other => (0, 0, Some(StretchItem::Other(other))),
        };
        (0..count).map(move |index| StretchItem::Atom { is_executed: bits >> index & 1 == 1 }).chain(other)
    })
}

/// Packets that start with instructions. They are equal if they tell of the same execution.
#[derive(Clone, Debug, Default)]
struct HeldPackets(Vec<Packet>);

impl PartialEq for HeldPackets {
    fn eq(&self, other: &Self) -> bool {
        let start = |held: &Self| match held.0.first() {
            Some(Packet::Path(path)) => Some((path.view, path.first)),
            _ => None,
        };
        start(self) == start(other) && items(&self.0).eq(items(&other.0))
    }
}

fn has_instructions(packet: &Packet) -> bool {
    matches!(packet, Packet::Path(_) | Packet::Partial(_))
}

/// How many instructions and how many atoms the packets have.
fn counts(packets: &[Packet]) -> (u64, u64) {
    packets.iter().fold((0, 0), |(instructions, atoms), packet| match packet {
        Packet::Path(path) => (instructions + u64::from(path.instructions), atoms + u64::from(path.count)),
        Packet::Partial(part) => (instructions + u64::from(part.instructions), atoms),
        _ => (instructions, atoms),
    })
}

impl Walker<'_, '_> {
    /// Makes all packets so far final.
    #[inline(always)]
    pub(super) fn confirm_stretch(&mut self) {
        self.state.stretch.restart(self.output.packets.len());
    }

    /// Takes the packets that are not final out of the output, since that is about to be handed on.
    pub fn hold_stretch(&mut self) {
        let mut packets = self.withdraw();
        if self.config.timing == Timing::EventsOnly {
            packets.dedup_by(|later, earlier| {
                let are_timestamps = matches!((&*earlier, &*later), (Packet::Timestamp(_), Packet::Timestamp(_)));
                if are_timestamps {
                    *earlier = *later;
                }
                are_timestamps
            });
        }
        self.state.stretch.held = HeldPackets(packets);
        self.state.stretch.begin = 0;
    }

    /// Puts what was [held](Self::hold_stretch) into the output, which may be another one.
    pub fn resume_stretch(&mut self) {
        let HeldPackets(packets) = mem::take(&mut self.state.stretch.held);
        let (instructions, atoms) = counts(&packets);
        self.output.totals.instructions += instructions;
        self.output.totals.atoms += atoms;
        self.state.stretch.begin = self.output.packets.len();
        self.output.packets.extend(packets);
    }

    /// Removes the stretch from the output and its totals, from its first instruction on.
    fn withdraw(&mut self) -> Vec<Packet> {
        if !self.config.doubts_code() || self.state.stretch.is_overlong {
            return Vec::new();
        }
        let open = &self.output.packets[self.state.stretch.begin..];
        let open = &open[open.iter().position(has_instructions).unwrap_or(open.len())..];
        if open.iter().map(|packet| self.weight(packet)).sum::<usize>() > LONGEST_STRETCH {
            self.state.stretch.is_overlong = true;
            return Vec::new();
        }
        let (instructions, atoms) = counts(open);
        let first = self.output.packets.len() - open.len();
        self.output.totals.instructions -= instructions;
        self.output.totals.atoms -= atoms;
        self.output.packets.split_off(first)
    }

    /// What a packet adds to the length of its stretch.
    fn weight(&self, packet: &Packet) -> usize {
        match packet {
            Packet::Path(path) => path.count.into(),
            // Which of these are queued depends on where the trace was cut.
            Packet::Timestamp(_) if self.config.timing == Timing::EventsOnly => 0,
            _ => 1,
        }
    }

    /// Turns the stretch into a loss, because the code of `mapping` does not fit the trace at `address`.
    pub(super) fn refute_stretch(&mut self, mapping: Option<MappingId>, address: Option<Address>) {
        let packets = self.withdraw();
        let start = match packets.first() {
            Some(Packet::Path(path)) => Some((path.view, path.first)),
            Some(Packet::Partial(part)) => Some((part.view, part.block)),
            _ => None,
        };
        let start = start.map(|(view, block)| {
            let view = self.config.program.view(view);
            view.address(view.table.block(block).offset())
        });
        if start.is_none() {
            self.announce(mapping);
        }
        let cause = LossCause::Mismatch;
        self.push_loss(Loss { cause, address: start.or(address), mapping });
        self.output.totals.losses.entry((cause, mapping)).or_default().atoms += counts(&packets).1;
        self.output.packets.extend(packets.into_iter().filter(is_traced_event));
        self.forget_position(Position::Lost((cause, mapping)));
    }
}

/// Whether a packet holds whatever the code is.
fn is_traced_event(packet: &Packet) -> bool {
    !has_instructions(packet) && !matches!(packet, Packet::Context(_))
}
