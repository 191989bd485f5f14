//! One moment of a thread: where it was, how it got there, and what stopped it.

use super::recent::{LaggingStack, RecentCall, RecentExecution};
use crate::analysis::stacks::{Frame, FrameKind};
use crate::analysis::taken_exception::TakenException;
use crate::base::{Address, ExceptionLevel, RecordTime};
use crate::code::{InstructionRef, Location, Program};
use crate::image::SourceLine;
use crate::isa::{Isa, Kind};
use crate::queue::{Context, Loss, Range};

/// Of a deeper stack, so many inner frames and so many outer ones are kept.
const INNER_FRAMES: usize = 100;
const OUTER_FRAMES: usize = 20;

/// The instruction that a fault kept from running.
#[derive(Clone, Copy)]
pub struct FaultSite<'p> {
    pub location: Location<'p>,
    /// `None` if its code cannot be read.
    pub instruction: Option<InstructionRef<'p>>,
}

/// One entry of a stack.
#[derive(Clone, Copy)]
pub struct StackEntry<'p> {
    /// Its place from the innermost, which is 0. Some of a very deep stack are left out.
    pub number: usize,
    pub location: Location<'p>,
    /// How the code there was left. `None` if it was running.
    pub kind: Option<FrameKind>,
}

/// A thread at its last instruction, or at a fault.
pub struct Scene<'p> {
    /// The last instruction that ran.
    pub last: InstructionRef<'p>,
    /// The kind of that instruction, if it is a branch that was taken.
    pub branch: Option<Kind>,
    /// What came after it.
    pub exception: Option<TakenException<'p>>,
    pub fault_site: Option<FaultSite<'p>>,
    pub loss: Option<Loss>,
    /// Whether the thread went on, with what the filter leaves out.
    pub has_left_filter: bool,
    /// Innermost first.
    pub stack: Vec<StackEntry<'p>>,
    /// These three are oldest first. A line comes with its first instruction.
    pub calls: Vec<RecentCall<'p>>,
    pub lines: Vec<(SourceLine, Location<'p>)>,
    pub instructions: Vec<InstructionRef<'p>>,
}

/// What a scene is made from. It is cheap to keep, since most faults turn out to be harmless.
pub(super) struct SceneParts<'p> {
    recent: RecentExecution<'p>,
    /// The callers, innermost first, each with its place among them.
    callers: Vec<(usize, Frame<'p>)>,
    fault_site: Option<FaultSite<'p>>,
    pub level: ExceptionLevel,
}

impl<'p> FaultSite<'p> {
    pub(super) fn new(program: &'p Program, context: &Context, address: Address, last: Option<&Range<'p>>) -> Self {
        let nearby = last.filter(|last| last.view.offset_of(address).is_some());
        let (history, latest) = (&program.history, RecordTime::LAST);
        let region = || {
            (history.user_region(context.thread.process, address, latest))
                .or_else(|| history.kernel_region(address, latest).filter(|_| context.level > ExceptionLevel::El0))
                .or_else(|| history.dump_region(context.cpu, address, |_| true))
        };
        let view = nearby.map(|last| last.view);
        let mapping = view.map(|view| view.mapping).or_else(|| Some(region()?.mapping));
        // A branch may have changed between A32 and T32, and the trace does not say so here.
        let keeps_isa =
            |last: &&Range<'p>| !last.ends_in_taken_branch() || !matches!(last.view.isa, Isa::A32 | Isa::T32);
        let instruction = last.filter(keeps_isa).and_then(|last| {
            let view =
                view.or_else(|| program.view_at(context.thread.tid, &region()?, address, last.view.table.options()))?;
            Some(InstructionRef::first_of(view, view.table.block_at(view.offset_of(address)?)?))
        });
        let loaded_image = mapping.map(|mapping| &**program.loaded_image(mapping));
        Self { location: Location { address, loaded_image }, instruction }
    }

    /// Whether nothing is mapped there, so that the branch that led there is to blame.
    pub fn is_bad_target(&self) -> bool {
        self.location.loaded_image.is_none()
    }
}

/// Takes `depth` frames, outermost first.
fn kept_callers<'a, 'p: 'a>(
    frames: impl DoubleEndedIterator<Item = &'a Frame<'p>> + Clone,
    depth: usize,
) -> Vec<(usize, Frame<'p>)> {
    let mut callers: Vec<_> = frames.clone().rev().take(INNER_FRAMES).copied().enumerate().collect();
    let outer: Vec<_> = (INNER_FRAMES..depth).rev().zip(frames.copied()).take(OUTER_FRAMES).collect();
    callers.extend(outer.into_iter().rev());
    callers
}

impl<'p> SceneParts<'p> {
    pub fn at_end(recent: RecentExecution<'p>, callers: &[Frame<'p>]) -> Self {
        Self {
            recent,
            callers: kept_callers(callers.iter(), callers.len()),
            fault_site: None,
            level: ExceptionLevel::El0,
        }
    }

    pub fn at_fault(
        recent: RecentExecution<'p>,
        stack: &LaggingStack<'p>,
        fault_site: Option<FaultSite<'p>>,
        level: ExceptionLevel,
    ) -> Self {
        match fault_site {
            Some(site) if !site.is_bad_target() => {
                Self { recent, callers: kept_callers(stack.now(), stack.depth()), fault_site, level }
            }
            _ => Self { fault_site, level, ..Self::at_end(recent, stack.at_last_range()) },
        }
    }

    /// `count` is how many lines and instructions are wanted. `None` if nothing has run.
    pub fn into_scene(self, count: usize) -> Option<Scene<'p>> {
        let Self { recent, callers, fault_site, .. } = self;
        let range = recent.last_range()?;
        let last = range.last();
        let is_last_on_stack = fault_site.is_none_or(|site| site.is_bad_target());
        let running = fault_site.map(|site| site.location).into_iter().chain(is_last_on_stack.then(|| last.into()));
        let mut stack: Vec<_> =
            running.enumerate().map(|(number, location)| StackEntry { number, location, kind: None }).collect();
        let innermost = stack.len();
        stack.extend(callers.into_iter().map(|(place, frame)| StackEntry {
            number: innermost + place,
            location: waiting_place(&frame),
            kind: Some(frame.kind),
        }));

        let newest_first = || recent.ranges.iter().rev().flat_map(|range| instructions_of(range).into_iter().rev());
        let mut instructions: Vec<_> = newest_first().take(count).collect();
        instructions.reverse();
        let locations = fault_site.map(|site| site.location).into_iter().chain(newest_first().map(Location::from));
        Some(Scene {
            last,
            branch: range.ends_in_taken_branch().then(|| range.ending().kind),
            exception: recent.exception,
            fault_site,
            loss: recent.loss.filter(|_| !recent.has_left_filter),
            has_left_filter: recent.has_left_filter,
            stack,
            lines: last_lines(locations, count),
            instructions,
            calls: recent.calls.iter().copied().collect(),
        })
    }
}

/// A call waits at its instruction, and interrupted code where it will go on.
fn waiting_place<'p>(frame: &Frame<'p>) -> Location<'p> {
    match frame.site.view.offset_of(frame.return_address) {
        Some(_) if frame.kind != FrameKind::Call => Location { address: frame.return_address, ..frame.site.into() },
        _ => frame.site.into(),
    }
}

fn instructions_of<'p>(range: &Range<'p>) -> Vec<InstructionRef<'p>> {
    let next = |&site: &InstructionRef<'p>| (site.index + 1 < range.instructions).then(|| range.site_after(site, 1));
    std::iter::successors(Some(range.first()), next).collect()
}

fn last_lines<'p>(newest_first: impl Iterator<Item = Location<'p>>, count: usize) -> Vec<(SourceLine, Location<'p>)> {
    let mut lines: Vec<(SourceLine, Location<'p>)> = Vec::new();
    for location in newest_first {
        let Some(line) = location.source_line().filter(|line| line.line > 0) else { continue };
        lines.pop_if(|(later, _)| *later == line);
        if lines.len() == count {
            break;
        }
        lines.push((line, location));
    }
    lines.reverse();
    lines
}
