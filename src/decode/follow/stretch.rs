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

use super::locate::PeContext;
use super::retry::{MOST_RETRIED_ATOMS, is_in_a64_kernel};
use super::return_stack::ReturnStack;
use super::{FollowerState, Position, Timing, Walker};
use crate::base::Address;
use crate::decode::element::{Atoms, Element};
use crate::isa::Target;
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
    /// What is known of it while it waits for a second try.
    refuted: Option<Box<RefutedStretch>>,
    /// Whether it is a loss at once if it is refuted.
    pub is_last_try: bool,
    /// The context that it started in, if that has changed.
    pub earlier_context: Option<PeContext>,
    /// The return stack that it started with, if it is in the kernel.
    pub return_stack: ReturnStack,
}

/// A stretch that was taken back.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct RefutedStretch {
    /// Its address is the start of the stretch.
    pub loss: Loss,
    pub items: Vec<StretchItem>,
    atoms: usize,
    /// How many events have come since it was refuted.
    events: usize,
}

impl OpenStretch {
    /// Starts another, whose packets will come from this place in the output on.
    #[inline(always)]
    pub fn restart(&mut self, begin: usize) {
        self.begin = begin;
        self.is_overlong = false;
        self.is_last_try = false;
        self.earlier_context = None;
    }
}

/// One atom or event of a stretch. Unlike packets, these do not depend on how the blocks were linked at the time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StretchItem {
    Atom { is_executed: bool },
    ContextChange,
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

impl FollowerState {
    /// Notes the return stack of a stretch that is about to begin at `start`, if that is in the kernel.
    #[inline(always)]
    pub(super) fn keep_return_stack_for_retry(&mut self, start: Option<Target>) {
        if start.is_some_and(|start| is_in_a64_kernel(start.address)) {
            self.stretch.return_stack.clone_from(&self.return_stack);
        } else {
            self.stretch.return_stack.clear();
        }
    }
}

impl Walker<'_, '_> {
    /// Makes all packets so far final.
    #[inline(always)]
    pub(super) fn confirm_stretch(&mut self) {
        self.state.stretch.restart(self.output.packets.len());
    }

    /// Ends the stretch with an element that states a place, and that has just been applied.
    pub(super) fn end_stretch(&mut self, last: Element) {
        if self.state.stretch.refuted.is_some() {
            self.retry_stretch(last);
        }
        self.confirm_stretch();
        if self.config.has_return_stack {
            let start = if let Position::At(target) = self.state.position { Some(target) } else { None };
            self.state.keep_return_stack_for_retry(start);
        }
    }

    /// Takes the packets that are not final out of the output, since that is about to be handed on.
    pub fn hold_stretch(&mut self) {
        self.gather_refuted(None);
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

    /// Takes the stretch back, because the code of `mapping` does not fit the trace at `address`. It is a loss, unless
    /// other patches of the kernel turn out to explain it once it has ended.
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
        let loss = Loss { cause: LossCause::Mismatch, address: start.or(address), mapping };
        let items = items(&packets).map(|item| match item {
            StretchItem::Other(Packet::Context(_)) => StretchItem::ContextChange,
            other => other,
        });
        let refuted = RefutedStretch { loss, items: items.collect(), atoms: counts(&packets).1 as usize, events: 0 };
        let stretch = &self.state.stretch;
        let may_retry = !(stretch.is_overlong || stretch.is_last_try)
            && loss.address.is_some_and(is_in_a64_kernel)
            && mapping.is_some_and(|mapping| self.kernel_code(mapping).is_some());
        self.forget_position(Position::Lost((loss.cause, mapping)));
        self.state.stretch.begin = self.output.packets.len();
        self.state.stretch.refuted = Some(Box::new(refuted));
        if may_retry {
            self.gather_refuted(None);
        } else {
            self.give_up_refuted();
        }
    }

    /// Keeps atoms that cannot be followed for the second try, or else counts them as lost.
    #[cold]
    pub(super) fn skip_atoms(&mut self, Atoms { bits, count }: Atoms) {
        if self.state.stretch.refuted.is_none() {
            return self.drop_atoms(count);
        }
        self.gather_refuted((0..count).map(|index| StretchItem::Atom { is_executed: bits >> index & 1 == 1 }));
    }

    /// Notes that the context is about to change. What has run of the stretch belongs to the old one.
    pub(super) fn note_context_change(&mut self) {
        let Some(open) = self.output.packets.get(self.state.stretch.begin..) else { return };
        if self.config.kernel.is_some() && (self.state.stretch.refuted.is_some() || open.iter().any(has_instructions)) {
            self.state.stretch.earlier_context.get_or_insert(self.state.pe_context);
            self.gather_refuted(Some(StretchItem::ContextChange));
        }
    }

    /// Adds the events since the last call, and then `more`, to the refuted stretch if there is one.
    fn gather_refuted(&mut self, more: impl IntoIterator<Item = StretchItem>) {
        let Some(mut refuted) = self.state.stretch.refuted.take() else { return };
        let events = self.output.packets.split_off(self.state.stretch.begin);
        for item in events.into_iter().map(StretchItem::Other).chain(more) {
            match &item {
                StretchItem::Atom { .. } => refuted.atoms += 1,
                StretchItem::ContextChange => refuted.events += 1,
                StretchItem::Other(event) => refuted.events += self.weight(event),
            }
            refuted.items.push(item);
        }
        if refuted.atoms > MOST_RETRIED_ATOMS || refuted.events > LONGEST_STRETCH {
            self.report_refuted(*refuted);
        } else {
            self.state.stretch.refuted = Some(refuted);
        }
    }

    /// All of the refuted stretch, if there is one.
    pub(super) fn take_refuted(&mut self) -> Option<Box<RefutedStretch>> {
        self.gather_refuted(None);
        self.state.stretch.refuted.take()
    }

    /// Makes a loss of the refuted stretch, if there is one.
    pub(super) fn give_up_refuted(&mut self) {
        if let Some(refuted) = self.take_refuted() {
            self.report_refuted(*refuted);
        }
    }

    pub(super) fn report_refuted(&mut self, RefutedStretch { loss, items, atoms, .. }: RefutedStretch) {
        self.push_loss(loss);
        self.output.totals.losses.entry((loss.cause, loss.mapping)).or_default().atoms += atoms as u64;
        let events = items.into_iter().filter_map(|item| match item {
            StretchItem::Other(packet) if !has_instructions(&packet) => Some(packet),
            _ => None,
        });
        self.output.packets.extend(events);
        self.confirm_stretch();
    }
}
