//! Tells the pauses in which a thread stood still from the gaps in which it ran unseen.

use smallvec::SmallVec;

use super::BranchTarget;
use super::functions::{FunctionPosition, Functions, call_before};
use crate::base::{Address, ExceptionLevel};
use crate::isa::Kind;
use crate::queue::Range;

/// How a thread goes on after a pause that no exception explains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resumption {
    /// Where it stopped.
    InPlace,
    /// It left a function, and comes back at a call or a return, as under an address filter.
    FromUntracedCode,
    /// Anywhere else, as in strobed trace.
    AfterGap,
}

pub(super) fn address_after(range: &Range<'_>) -> Address {
    range.site_after(range.last(), 1).address()
}

/// Where execution goes after a range, if the code alone says so.
pub(super) fn successor(range: &Range<'_>) -> Option<Address> {
    match range.ending().kind {
        _ if !range.ends_in_taken_branch() => Some(address_after(range)),
        Kind::Jump | Kind::Call => Some(range.view.branch_target(range.block).address),
        _ => None,
    }
}

/// Whether there is a call just before a target that has run.
pub(super) fn follows_call(target: &BranchTarget<'_>) -> bool {
    matches!(target, BranchTarget::Ran(site) if call_before(site.view, site.address()).is_some())
}

impl Resumption {
    pub fn of<'p>(last: &Range<'p>, to: &BranchTarget<'p>, functions: &mut Functions<'p>) -> Self {
        let next = successor(last);
        let (from, position) = (last.last(), functions.position(to));
        let is_switch_statement = last.ending().kind == Kind::IndirectJump
            && last.executed
            && position == FunctionPosition::Inside
            && functions.is_within_function(from, to);
        if next == Some(to.address()) || is_switch_statement {
            return Self::InPlace;
        }
        let left_function = last.ends_in_taken_branch()
            && next.filter(|_| last.ending().kind == Kind::Jump).is_none_or(|address| {
                let target = BranchTarget::Interrupted { address, mapping: Some(last.view.mapping) };
                !functions.is_within_function(from, &target)
            });
        if left_function && (position != FunctionPosition::Inside || follows_call(to)) {
            Self::FromUntracedCode
        } else {
            Self::AfterGap
        }
    }
}

/// What the pauses so far show of how trace was switched on and off. No record says it.
#[derive(Default)]
pub(super) struct PauseEvidence {
    user: GapEvidence,
    kernel: GapEvidence,
    /// Whether user code has been seen to call code that is not traced, or to be called by it.
    pub is_filtered: bool,
}

#[derive(Default)]
struct GapEvidence {
    gaps: u64,
    in_place: u64,
    /// The first few addresses at which a gap ended.
    ends: SmallVec<[Address; ENDS_IN_KERNEL]>,
}

/// The driver makes gaps in the kernel too, but those all end where it switches trace on.
const ENDS_IN_KERNEL: usize = 3;

impl PauseEvidence {
    fn at(&mut self, level: ExceptionLevel) -> &mut GapEvidence {
        if level == ExceptionLevel::El0 { &mut self.user } else { &mut self.kernel }
    }

    pub fn note_in_place(&mut self, level: ExceptionLevel) {
        self.at(level).in_place += 1;
    }

    pub fn note_gap(&mut self, level: ExceptionLevel, end: Address) {
        let evidence = self.at(level);
        evidence.gaps += 1;
        if evidence.ends.len() < ENDS_IN_KERNEL && !evidence.ends.contains(&end) {
            evidence.ends.push(end);
        }
    }

    /// Whether gaps are so common that a thread which resumes in place may have come round to there unseen.
    pub fn is_strobed(&self) -> bool {
        let are_common = |evidence: &GapEvidence| 4 * evidence.gaps > evidence.in_place;
        are_common(&self.user) || are_common(&self.kernel) && self.kernel.ends.len() == ENDS_IN_KERNEL
    }
}
