//! Follows a refuted stretch of kernel code again, with some patch sites in their other form.
//!
//! A static key can flip at any time, and the kernel keeps no record of it. Nothing is remembered from one stretch to
//! the next, so the result does not depend on where a decoder started.

use super::return_stack::ReturnStack;
use super::stretch::{RefutedStretch, StretchItem};
use super::{Position, Walker};
use crate::base::{Address, MappingKind, RecordTime};
use crate::decode::element::{Atoms, Element, ExceptionPlace};
use crate::image::Code;
use crate::isa::{Isa, Target, Waypoints};
use crate::process::MappingId;
use crate::queue::{BlockPath, Packet};

/// A longer stretch is not tried again.
pub const MOST_RETRIED_ATOMS: usize = 4096;

/// Whether an address is in the upper half, where a 64-bit kernel is.
pub fn is_in_a64_kernel(address: Address) -> bool {
    address.0 >> 63 == 1
}

/// Knows how the kernel patched itself.
pub trait PatchedKernel: Sync {
    /// The code around an address of the kernel or a module, as it was for most of the recording.
    fn code_at(&self, mapping: MappingId, address: Address) -> Option<Code>;

    /// Whether the code lacks a site, because only [`Self::explain`] can tell its forms apart.
    fn is_left_out(&self, address: Address) -> bool;

    /// The instructions that must have been otherwise for the code to fit a stretch, if only one such choice is likely.
    fn explain(&self, stretch: &TracedStretch, time: RecordTime) -> Option<Vec<OtherForm>>;
}

/// All that the trace says about one stretch of A64 code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TracedStretch {
    pub start: Address,
    /// Whether each atom is an E atom.
    pub atoms: Vec<bool>,
    pub end: StretchEnd,
    /// What is known of the trace unit's return stack at the start, oldest first, if it has one.
    pub return_stack: Option<Vec<Address>>,
    pub waypoints: Waypoints,
}

/// How a stretch ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StretchEnd {
    /// With an address that should be the target of an indirect branch.
    Target(Address),
    /// With an address that the code may give too, as at a sync point.
    Restated(Address),
    /// With an exception just before this address.
    Exception(Address),
    /// With nothing that tells where.
    Unknown,
}

impl StretchEnd {
    pub fn at_exception(place: ExceptionPlace) -> Self {
        match place {
            ExceptionPlace::Before(address) => Self::Exception(address),
            ExceptionPlace::AtTarget(target) => Self::Restated(target.address),
            _ => Self::Unknown,
        }
    }
}

/// One instruction that ran otherwise than [`PatchedKernel::code_at`] has it.
pub struct OtherForm {
    /// How many atoms of the stretch came before it.
    pub atoms_before: usize,
    pub code: Code,
}

impl<'p> Walker<'_, 'p> {
    /// The source of a mapping's code, if that is the kernel's or a module's.
    pub(super) fn kernel_code(&self, mapping: MappingId) -> Option<&'p dyn PatchedKernel> {
        let kind = &self.config.program.history.mapping(mapping).kind;
        self.config.kernel.filter(|_| matches!(kind, MappingKind::Kernel | MappingKind::Module))
    }

    /// Follows a refuted stretch again, now that `last` has ended it. If nothing explains it, it is a loss.
    #[cold]
    pub(super) fn retry_stretch(&mut self, last: Element) {
        let Some(mut refuted) = self.take_refuted() else { return };
        let explained = refuted.loss.address.and_then(|start| Some((start, self.explain(start, &refuted, last)?)));
        let Some((start, forms)) = explained else { return self.report_refuted(*refuted) };
        if let Element::Exception(_) = last {
            // It is taken again, after the path that leads to it.
            refuted.items.retain(|item| !matches!(item, StretchItem::Other(Packet::Exception(_))));
        }
        self.output.totals.retried_stretches += 1;
        self.state.stretch.is_last_try = true;
        self.follow_again(start, &refuted, &forms);
        self.apply(last);
    }

    fn explain(&self, start: Address, refuted: &RefutedStretch, last: Element) -> Option<Vec<OtherForm>> {
        let end = match last {
            Element::Address(target) => StretchEnd::Target(target.address),
            Element::Exception(exception) => StretchEnd::at_exception(exception.place),
            _ => return None,
        };
        let atoms = refuted.items.iter().filter_map(|item| match *item {
            StretchItem::Atom { is_executed } => Some(is_executed),
            StretchItem::ContextChange | StretchItem::Other(_) => None,
        });
        let stretch = TracedStretch {
            start,
            atoms: atoms.collect(),
            end,
            return_stack: self.config.has_return_stack.then(|| addresses(self.state.stretch.return_stack.clone())),
            waypoints: self.config.table_options(Isa::A64).waypoints,
        };
        self.config.kernel?.explain(&stretch, self.state.pe_context.time)
    }

    fn follow_again(&mut self, start: Address, refuted: &RefutedStretch, mut forms: &[OtherForm]) {
        let latest = self.state.pe_context;
        if let Some(mut earlier) = self.state.stretch.earlier_context {
            earlier.time = latest.time;
            self.set_pe_context(earlier);
        }
        self.state.position = Position::At(Target { address: start, isa: Isa::A64 });
        self.state.return_stack.clone_from(&self.state.stretch.return_stack);
        let mut atoms_before = 0;
        for item in &refuted.items {
            match *item {
                StretchItem::Atom { is_executed } => {
                    if !self.run_other_forms(&mut forms, atoms_before, is_executed) {
                        self.walk(Atoms { bits: is_executed.into(), count: 1 });
                    }
                    atoms_before += 1;
                }
                StretchItem::ContextChange => self.set_pe_context(latest),
                StretchItem::Other(Packet::Partial(_)) => {}
                StretchItem::Other(event) => self.output.packets.push(event),
            }
        }
        self.run_other_forms(&mut forms, atoms_before, false);
        self.set_pe_context(latest);
    }

    /// Runs through those of `forms` that come after so many atoms. Tells whether one of them took the next atom.
    fn run_other_forms(&mut self, forms: &mut &[OtherForm], atoms_before: usize, is_executed: bool) -> bool {
        while forms.first().is_some_and(|form| form.atoms_before == atoms_before)
            && let Some(OtherForm { code, .. }) = forms.split_off_first()
        {
            let has_arrived = self.run_on_to(code.start) && matches!(self.state.position, Position::At(_));
            let Some(region) = self.region_at(code.start).ok().filter(|_| has_arrived) else { continue };
            let view = self.config.program.view_of(code, &region, code.start, self.config.table_options(Isa::A64));
            let Some((view, id)) = view.and_then(|view| Some((view, view.table.block_at(0)?))) else { continue };
            self.announce(Some(view.mapping));
            let block = view.table.block(id);
            if !block.takes_an_atom() {
                self.run_partial_block(view, id, 1);
                continue;
            }
            self.push_path(BlockPath::of_block(view.id, id, 1, is_executed));
            if is_executed && block.ending().kind.is_indirect() {
                self.state.position = Position::AfterIndirect { view: view.id, block: id };
            } else {
                self.leave_block_directly(view, id, is_executed);
            }
            return true;
        }
        false
    }
}

/// The stack's addresses, oldest first.
fn addresses(mut stack: ReturnStack) -> Vec<Address> {
    let mut addresses: Vec<_> = std::iter::from_fn(|| stack.pop()).map(|target| target.address).collect();
    addresses.reverse();
    addresses
}
