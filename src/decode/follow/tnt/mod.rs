//! Follows trace that says nothing of direct jumps and calls, which is Intel PT.
//!
//! The queue's paths have an atom for every block, so one is made up for each such branch:
//!
//! ```text
//! code     jz    call   jmp    jnz    ret    call *%rax
//! trace    N                   T      T      TIP
//! atoms    N     E      E      E      E      E
//! ```
//!
//! Nothing is walked until a later packet proves that it ran.

mod events;
mod known_paths;
mod paths;
mod returns;
mod time;
mod walk;

pub(super) use self::paths::TntPathCache;
use self::returns::ReturnAddresses;
use super::{Position, Walker};
use crate::base::{Address, Tid};
use crate::code::{BlockId, CodeView};
use crate::decode::element::{ClockReading, TntBits};
use crate::isa::Target;
use crate::queue::{Arrival, ArrivalCode, LossCause, Packet, Route};

/// The most direct jumps and calls in a row that are believed. It ends the walk through a `jmp .`.
const MOST_UNPROVEN_BLOCKS: u32 = 1024;

/// What a follower keeps for this kind of trace alone.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TntState {
    returns: ReturnAddresses,
    /// The bits that come after an indirect branch whose TIP packet was deferred.
    waiting: TntBits,
    /// The time of the next branch that a packet stands for.
    clock: Option<ClockReading>,
    /// Whether the records have switched to another thread, and the traced kernel has not yet.
    awaits_switch: bool,
}

impl<'p> Walker<'_, 'p> {
    /// Where the next instruction is, if that is known.
    fn next_target(&mut self) -> Option<Target> {
        if matches!(self.state.position, Position::In { .. }) {
            self.step_out_of_block();
        }
        if let Position::At(target) = self.state.position { Some(target) } else { None }
    }

    /// Says where execution is, if that is known.
    fn arrive(&mut self, route: Route) {
        let Some(target) = self.next_target() else { return };
        let (mapping, block) = match self.view_at(target) {
            Ok(view) => {
                let block = view.offset_of(target.address).and_then(|offset| view.table.block_at(offset));
                (Some(view.mapping), block.map(|block| ArrivalCode::Block(view.id, block)))
            }
            Err((_, mapping)) => (mapping, None),
        };
        if route != Route::OutOfTrace {
            self.announce(mapping);
            self.views.leave();
        }
        let code = block.unwrap_or(ArrivalCode::Unreadable(mapping));
        self.output.packets.push(Packet::Arrival(Arrival { address: target.address, code, route }));
    }

    /// Like [`Self::enter_block`], but says where execution went if the code there cannot be read.
    fn enter_traced_block(&mut self) -> Option<(&'p CodeView, BlockId)> {
        let target = self.next_target()?;
        self.switch_if_due(target);
        if let Err((cause, _)) = self.view_at(target) {
            self.arrive(Route::Traced);
            if cause == LossCause::Unmapped && self.is_user_code_of_idle_thread(target.address) {
                self.lose(LossCause::StaleTime, None, Some(target.address));
            }
        }
        let entered = self.enter_block();
        if entered.is_none() {
            self.state.tnt.returns.clear();
        }
        entered
    }

    fn is_user_code_of_idle_thread(&self, address: Address) -> bool {
        address.0.cast_signed() >= 0 && self.state.pe_context.thread(self.config).0.tid == Tid(0)
    }

    /// Gives up the flow until the next address. The calls that run unseen meanwhile make the return addresses void.
    #[cold]
    fn lose_flow(&mut self, cause: LossCause, view: &CodeView, offset: u32) {
        let mapping = (cause != LossCause::UnknownReturn).then_some(view.mapping);
        self.lose(cause, mapping, Some(view.address(offset)));
        self.state.tnt.returns.clear();
    }
}
