//! Walks the code along the path that the elements describe, and pushes queue packets.

mod calling_paths;
mod config;
mod instruction_atoms;
mod locate;
mod lookahead;
mod open_path;
mod partial;
mod paths;
mod queued_paths;
mod reader;
mod retry;
mod return_stack;
mod return_walk;
mod stretch;
mod switch_order;
mod tnt;
mod views;
mod walk;

pub use config::{CodeSource, FollowerConfig, ThreadSource, Timing, TraceClock};
pub use paths::PathCache;
pub use reader::MemoryContext;
#[cfg(feature = "files")]
pub use retry::{MOST_RETRIED_ATOMS, OtherForm, PatchedKernel, StretchEnd, TracedStretch, is_in_a64_kernel};

use self::locate::PeContext;
use self::lookahead::Lookahead;
use self::reader::CodeReader;
use self::return_stack::ReturnStack;
use self::stretch::OpenStretch;
use self::switch_order::SwitchOrder;
use self::tnt::TntState;
use self::views::ViewCache;
use super::element::{AtomGroup, Element, ElementSink, Gap, TipGroup};
use super::group_reader::{GroupBatch, GroupReader};
use crate::base::Address;
use crate::code::{BlockId, ViewId};
use crate::isa::{Isa, Target};
use crate::process::MappingId;
use crate::queue::{Context, DecodeTotals, Loss, LossCause, LossKey, Packet};

/// Follows one trace source through one fragment.
#[derive(Clone)]
pub struct Follower<'p> {
    config: FollowerConfig<'p>,
    state: FollowerState,
    views: ViewCache<'p>,
}

/// All that decides what a follower will do next. Its thread and exception level are the
/// decoder's: the frontend learns of them only through packets.
#[derive(Clone, Debug, PartialEq)]
struct FollowerState {
    position: Position,
    pe_context: PeContext,
    /// The last context pushed since the last discontinuity.
    announced: Option<Context>,
    time: Option<u64>,
    return_stack: ReturnStack,
    lookahead: Lookahead,
    stretch: OpenStretch,
    switch_order: Option<SwitchOrder>,
    tnt: TntState,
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
pub struct FollowerOutput {
    pub packets: Vec<Packet>,
    pub totals: DecodeTotals,
}

impl PartialEq for Follower<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.state == other.state
    }
}

impl<'p> Follower<'p> {
    pub fn new(config: FollowerConfig<'p>) -> Self {
        let state = FollowerState {
            position: Position::Unknown,
            pe_context: PeContext::new(&config),
            announced: None,
            time: None,
            return_stack: ReturnStack::default(),
            lookahead: Lookahead::at_start(&config),
            stretch: OpenStretch::default(),
            switch_order: None,
            tnt: TntState::default(),
        };
        Self { config, state, views: ViewCache::default() }
    }

    /// Puts the follower to work in a workspace.
    #[inline]
    pub fn walker<'a>(&'a mut self, workspace: &'a mut Workspace<'_>) -> Walker<'a, 'p> {
        let Workspace { paths, output, reader } = workspace;
        let reader = reader.as_deref_mut().map(|reader| reader as &mut CodeReader<'_>);
        Walker { config: &self.config, state: &mut self.state, views: &mut self.views, paths, output, reader }
    }

    pub fn suspend(self) -> SuspendedFollower {
        SuspendedFollower { state: self.state, current_view: self.views.current().map(|view| view.id) }
    }
}

/// A [`Follower`] without what it borrows from its program.
pub struct SuspendedFollower {
    state: FollowerState,
    current_view: Option<ViewId>,
}

impl SuspendedFollower {
    pub fn resume(self, config: FollowerConfig<'_>) -> Follower<'_> {
        let mut views = ViewCache::default();
        if let Some(view) = self.current_view {
            views.enter(config.program.view(view));
        }
        Follower { config, state: self.state, views }
    }

    /// The view that its position is in, if it is in one.
    pub fn view_in_use(&mut self) -> Option<&mut ViewId> {
        match &mut self.state.position {
            Position::In { view, .. } | Position::AfterIndirect { view, .. } => Some(view),
            _ => None,
        }
    }
}

/// What a follower is lent while it works.
pub struct Workspace<'w> {
    pub paths: &'w mut PathCache,
    pub output: &'w mut FollowerOutput,
    /// If there is one, it has all the code.
    pub reader: Option<&'w mut CodeReader<'w>>,
}

/// A follower together with its workspace. It takes the elements.
pub struct Walker<'a, 'p> {
    config: &'a FollowerConfig<'p>,
    state: &'a mut FollowerState,
    views: &'a mut ViewCache<'p>,
    paths: &'a mut PathCache,
    output: &'a mut FollowerOutput,
    reader: Option<&'a mut CodeReader<'a>>,
}

impl ElementSink for Walker<'_, '_> {
    #[inline(always)]
    fn push(&mut self, element: Element) {
        match element {
            Element::Atoms(atoms) if self.state.lookahead.is_off() => self.walk(atoms),
            Element::InstructionAtoms(atoms) if self.state.lookahead.is_off() => self.step(atoms),
            Element::Address(target) if self.state.lookahead.is_off() => self.go_to(target),
            Element::Timestamp(counter) if self.state.lookahead.is_off() => self.set_time(counter),
            Element::Tnt(group) if self.state.lookahead.is_off() => self.follow_tnt(group),
            _ => self.look_ahead_or_apply(element),
        }
    }

    fn push_atom_groups(&mut self, groups: &[AtomGroup], isa: Isa) {
        if self.config.has_return_stack {
            self.take_groups_with_return_stack(groups, isa);
        } else {
            self.take_atom_groups(&mut GroupBatch { groups, isa });
        }
    }

    fn read_atom_groups(&mut self, reader: &mut impl GroupReader) {
        if self.config.has_return_stack {
            reader.push_in_batches(self);
        } else {
            self.take_atom_groups(reader);
        }
    }

    fn push_tip_groups(&mut self, groups: &mut [TipGroup], isa: Isa) {
        self.take_tip_groups(groups, isa);
    }

    fn needs_every_timestamp(&self) -> bool {
        self.config.timing == Timing::Exact || !self.state.lookahead.is_off() || self.may_change_with_time()
    }
}

/// Whether an element says where execution got to, and leaves it to the code how many waypoints that took.
fn stands_for_unknown_atoms(element: Element) -> bool {
    matches!(element, Element::RanThrough(_) | Element::SourceAddress(_) | Element::Untraced { .. })
}

impl Walker<'_, '_> {
    fn apply(&mut self, element: Element) {
        if stands_for_unknown_atoms(element) {
            self.give_up_refuted();
            self.state.stretch.is_last_try = true;
        }
        match element {
            Element::Atoms(atoms) => self.walk(atoms),
            Element::InstructionAtoms(atoms) => self.step(atoms),
            Element::Address(target) => self.go_to(target),
            Element::Tnt(group) => self.follow_tnt(group),
            Element::Flow(event) => self.take_flow_event(event),
            Element::Context(context) => self.change_context(context),
            Element::Exception(exception) => self.take_exception(exception),
            Element::ExceptionReturn => self.output.packets.push(Packet::ExceptionReturn),
            Element::RanThrough(address) => self.run_through(address),
            Element::SourceAddress(address) => self.run_to_source(address),
            Element::Untraced { instructions, next } => self.skip_untraced(instructions, next),
            Element::ReturnStackFlush => self.state.return_stack.start_flush(),
            Element::TraceOn => self.pause(),
            Element::Gap(gap) => self.cross_gap(gap),
            Element::Timestamp(counter) => self.set_time(counter),
            Element::Cycles(cycles) => self.output.packets.push(Packet::Cycles(cycles)),
        }
        if stands_for_unknown_atoms(element) || matches!(element, Element::Exception(_)) {
            self.end_stretch(element);
        }
    }

    /// Ends the fragment, or what came before a barrier.
    pub fn finish(&mut self) {
        self.release_all();
        self.give_up_refuted();
        self.push_done_instructions();
    }

    /// Says that the trace from here on is all that the CPU ran in its fragment.
    pub fn start_of_fragment(&mut self) {
        self.state.switch_order = SwitchOrder::at_start(self.config);
    }

    /// Reports a hole in the trace that its bytes do not show.
    pub fn report(&mut self, cause: LossCause) {
        self.state.switch_order = None;
        self.lose(cause, None, None);
        self.state.position = Position::Unknown;
    }

    pub fn pause(&mut self) {
        self.give_up_refuted();
        self.push_done_instructions();
        self.output.packets.push(Packet::Pause);
        self.forget_position(Position::Unknown);
        self.confirm_stretch();
    }

    fn cross_gap(&mut self, gap: Gap) {
        self.state.switch_order = None;
        self.push_done_instructions();
        let cause = match gap {
            Gap::Overflow => LossCause::Overflow,
            Gap::Damage => LossCause::Damage,
            Gap::UnsupportedState => LossCause::UnsupportedState,
            Gap::Guest => LossCause::Guest,
        };
        self.lose(cause, None, self.address());
        if gap == Gap::Damage {
            // A damaged timestamp must not hold back all that follow it.
            self.state.time = None;
        }
    }

    fn address(&self) -> Option<Address> {
        let block_of = |view, block| {
            let view = self.config.program.view(view);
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
        self.give_up_refuted();
        if cause == LossCause::Mismatch {
            return self.refute_stretch(mapping, address);
        }
        self.announce(mapping);
        self.push_loss(Loss { cause, address, mapping });
        if let (LossCause::Unmapped, Some(address)) = (cause, address) {
            self.output.totals.unmapped.add(address);
        }
        if let (LossCause::MissingCode | LossCause::Unmapped | LossCause::UnknownReturn, Some(caller)) =
            (cause, self.views.current().filter(|_| self.config.has_return_stack))
        {
            self.output.totals.hidden_callers.insert(((cause, mapping), caller.mapping));
        }
        self.forget_position(Position::Lost((cause, mapping)));
        self.confirm_stretch();
    }

    fn push_loss(&mut self, loss: Loss) {
        self.output.packets.push(Packet::Loss(loss));
        self.output.totals.losses.entry((loss.cause, loss.mapping)).or_default().times += 1;
    }

    /// Drops all that a discontinuity makes void.
    fn forget_position(&mut self, position: Position) {
        self.state.announced = None;
        self.state.position = position;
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
