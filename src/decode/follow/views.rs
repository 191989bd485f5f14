//! Answers from the history that still hold. Forgetting them changes nothing but speed.

use smallvec::SmallVec;

use crate::base::ExceptionLevel;
use crate::code::{CodeView, Program, ViewId};
use crate::isa::{Isa, Target};
use crate::process::{Interval, Thread};

/// How many views are found by address, beyond which a change of mapping asks the history again.
const RECENT: usize = 12;
/// How many are found by ID.
const SLOTS: usize = 64;

/// The views and the thread that a follower has looked up, and the interval in which they hold.
#[derive(Clone)]
pub(super) struct ViewCache<'p> {
    /// The view of the last block entered, as long as its context stays announced.
    current: Option<&'p CodeView>,
    recent: SmallVec<[&'p CodeView; RECENT]>,
    /// The stamps of views that were entered, or `u32::MAX`.
    entered: [u32; SLOTS],
    /// Where the trace has no exception level, the one that those views were announced with.
    level: Option<ExceptionLevel>,
    pub thread: Option<Thread>,
    pub interval: Interval,
}

impl Default for ViewCache<'_> {
    fn default() -> Self {
        Self {
            current: None,
            recent: SmallVec::new(),
            entered: [u32::MAX; SLOTS],
            level: None,
            thread: None,
            interval: Interval::ALWAYS,
        }
    }
}

#[inline(always)]
fn slot_and_stamp(view: ViewId, isa: Isa) -> (usize, u32) {
    (view.number() as usize % SLOTS, view.number() << 3 | isa as u32)
}

impl<'p> ViewCache<'p> {
    #[inline]
    pub fn current(&self) -> Option<&'p CodeView> {
        self.current
    }

    pub fn enter(&mut self, view: &'p CodeView) {
        let (slot, stamp) = slot_and_stamp(view.id, view.isa);
        self.entered[slot] = stamp;
        self.current = Some(view);
    }

    /// Notes the level that a mapping gives. A view of another level must be entered again, to announce its own.
    pub fn assume_level(&mut self, level: ExceptionLevel) {
        if self.level.replace(level) != Some(level) {
            self.entered.fill(u32::MAX);
        }
    }

    pub fn leave(&mut self) {
        self.current = None;
    }

    /// Whether a view is known to be the running thread's, to need no new context, and to be in this instruction set.
    #[inline(always)]
    pub fn has(&self, view: ViewId, isa: Isa) -> bool {
        let (slot, stamp) = slot_and_stamp(view, isa);
        self.entered[slot] == stamp
    }

    /// Changes the current view, if there is one, to another that it [has](Self::has).
    #[inline]
    pub fn move_to(&mut self, program: &'p Program, view: ViewId) {
        if self.current.is_some_and(|current| current.id != view) {
            self.current = Some(program.view(view));
        }
    }

    pub fn holding(&self, Target { address, isa }: Target) -> Option<&'p CodeView> {
        self.recent.iter().copied().find(|view| view.offset_of(address).is_some() && view.isa == isa)
    }

    pub fn remember(&mut self, view: &'p CodeView) {
        self.recent.truncate(RECENT - 1);
        self.recent.insert(0, view);
    }
}
