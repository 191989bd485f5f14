//! Walks the code along the path that the elements describe, and pushes queue packets.

mod hold;
mod locate;
mod partial;
mod paths;
mod return_stack;
mod setting;
mod views;
mod walk;

pub use paths::PathCache;
pub use setting::{Clock, FollowerConfig, ThreadSource, Timing};

use self::hold::Hold;
use self::locate::Surroundings;
use self::return_stack::ReturnStack;
use self::views::ViewCache;
use super::element::{AtomGroup, Element, ElementSink, Gap};
use crate::base::Address;
use crate::code::{BlockId, ViewId};
use crate::isa::{Isa, Target};
use crate::process::MappingId;
use crate::queue::{Context, DecodeTotals, Loss, LossCause, LossKey, Packet};

/// Follows one trace source through one fragment.
#[derive(Clone)]
pub struct Follower<'p> {
    setting: FollowerConfig<'p>,
    state: State,
    views: ViewCache<'p>,
}

/// All that decides what a follower will do next. Its thread and exception level are the
/// decoder's: the frontend learns of them only through packets.
#[derive(Clone, Debug, PartialEq)]
struct State {
    position: Position,
    surroundings: Surroundings,
    /// The last context pushed since the last discontinuity.
    announced: Option<Context>,
    time: Option<u64>,
    return_stack: ReturnStack,
    hold: Hold,
}

/// Where the next instruction is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Position {
    /// Tracing has just started, or an exception was taken whose return address is unknown.
    Unknown,
    /// An exception interrupted the code here. Atoms that come before any address go on from it.
    Interrupted(Target),
    /// The code there has not been looked up: it may never be traced, like an exception's vector.
    At(Target),
    /// `done` of the block's instructions have run but are not pushed yet, which only ETMv3 causes.
    In { view: ViewId, block: BlockId, done: u32 },
    /// An indirect branch was taken. A call's return address goes on the return stack only once
    /// the target is known, since that may come off the stack first.
    AfterIndirect { view: ViewId, block: BlockId },
    /// Atoms are counted against this loss until the next address.
    Lost(LossKey),
}

/// Where a follower's results go.
#[derive(Default)]
pub struct Output {
    pub packets: Vec<Packet>,
    pub totals: DecodeTotals,
}

impl PartialEq for Follower<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}

impl<'p> Follower<'p> {
    pub fn new(setting: FollowerConfig<'p>) -> Self {
        let state = State {
            position: Position::Unknown,
            surroundings: Surroundings::new(&setting),
            announced: None,
            time: None,
            return_stack: ReturnStack::default(),
            hold: Hold::at_start(&setting),
        };
        Self { setting, state, views: ViewCache::default() }
    }

    /// Lends the follower and an output to a source of elements.
    pub fn follow(&mut self, paths: &mut PathCache, output: &mut Output, source: impl FnOnce(&mut Walker<'_, 'p>)) {
        source(&mut Walker { setting: &self.setting, state: &mut self.state, views: &mut self.views, paths, output });
    }
}

/// A follower at work.
pub struct Walker<'a, 'p> {
    setting: &'a FollowerConfig<'p>,
    state: &'a mut State,
    views: &'a mut ViewCache<'p>,
    paths: &'a mut PathCache,
    output: &'a mut Output,
}

impl ElementSink for Walker<'_, '_> {
    #[inline(always)]
    fn push(&mut self, element: Element) {
        match element {
            Element::Atoms(atoms) if self.state.hold.is_off() => self.walk(atoms),
            Element::InstructionAtoms(atoms) if self.state.hold.is_off() => self.step(atoms),
            Element::Address(target) if self.state.hold.is_off() => self.go_to(target),
            Element::Timestamp(counter) if self.state.hold.is_off() => self.set_time(counter),
            _ => self.hold_or_apply(element),
        }
    }

    fn push_atom_groups(&mut self, groups: &[AtomGroup], isa: Isa) {
        self.take_atom_groups(groups, isa);
    }

    fn needs_every_timestamp(&self) -> bool {
        self.setting.timing == Timing::Exact || !self.state.hold.is_off()
    }
}

impl Walker<'_, '_> {
    fn apply(&mut self, element: Element) {
        match element {
            Element::Atoms(atoms) => self.walk(atoms),
            Element::InstructionAtoms(atoms) => self.step(atoms),
            Element::Address(target) => self.go_to(target),
            Element::Context(context) => self.change_context(context),
            Element::Exception(exception) => self.take_exception(exception),
            Element::ExceptionReturn => self.output.packets.push(Packet::ExceptionReturn),
            Element::RanThrough(address) => self.run_through(address),
            Element::SourceAddress(address) => self.run_to_source(address),
            Element::Untraced { instructions, next } => self.skip_untraced(instructions, next),
            Element::ReturnStackFlush => self.state.return_stack.clear(),
            Element::TraceOn => self.pause(),
            Element::Gap(gap) => self.cross_gap(gap),
            Element::Timestamp(counter) => self.set_time(counter),
            Element::Cycles(cycles) => self.output.packets.push(Packet::Cycles(cycles)),
        }
    }

    /// Ends the fragment, or what came before a barrier.
    pub fn finish(&mut self) {
        self.release_all();
        self.push_done_instructions();
    }

    /// Reports a hole in the trace that its bytes do not show.
    pub fn report(&mut self, cause: LossCause) {
        self.lose(cause, None, None);
        self.state.position = Position::Unknown;
    }

    pub fn pause(&mut self) {
        self.push_done_instructions();
        self.output.packets.push(Packet::Pause);
        self.state.announced = None;
        self.state.position = Position::Unknown;
        self.state.return_stack.clear();
        self.views.leave();
    }

    fn cross_gap(&mut self, gap: Gap) {
        self.push_done_instructions();
        let cause = match gap {
            Gap::Overflow => LossCause::Overflow,
            Gap::Damage => LossCause::Damage,
            Gap::UnsupportedState => LossCause::UnsupportedState,
        };
        self.lose(cause, None, self.address());
        if gap == Gap::Damage {
            // A damaged timestamp must not hold back all that follow it.
            self.state.time = None;
        }
    }

    fn address(&self) -> Option<Address> {
        let block_of = |view, block| {
            let view = self.setting.program.view(view);
            (view, view.table.block(block))
        };
        match self.state.position {
            Position::At(target) => Some(target.address),
            Position::In { view, block, .. } => {
                let (view, block) = block_of(view, block);
                Some(view.address(block.offset()))
            }
            Position::AfterIndirect { view, block } => {
                let (view, block) = block_of(view, block);
                Some(view.address(block.last_offset()))
            }
            Position::Unknown | Position::Interrupted(_) | Position::Lost(_) => None,
        }
    }

    #[cold]
    fn lose(&mut self, cause: LossCause, mapping: Option<MappingId>, address: Option<Address>) {
        self.announce(mapping);
        self.output.packets.push(Packet::Loss(Loss { cause, address: address.unwrap_or_default(), mapping }));
        self.output.totals.losses.entry((cause, mapping)).or_default().times += 1;
        self.state.announced = None;
        self.state.position = Position::Lost((cause, mapping));
        self.state.return_stack.clear();
        self.views.leave();
    }

    #[cold]
    fn drop_atoms(&mut self, count: u8) {
        if let Position::Lost(key) = self.state.position {
            self.output.totals.losses.entry(key).or_default().atoms += u64::from(count);
        }
    }
}
