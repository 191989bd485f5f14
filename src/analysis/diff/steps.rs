//! Each thread's path as a series of steps that load addresses, interrupts and scheduling do not change.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::analysis::stacks::{FlowObserver, Frame, FrameKind, StackId};
use crate::base::ExceptionLevel;
use crate::code::{BlockMap, InstructionRef};
use crate::queue::{Context, Range};

/// Which code makes up a path. The handlers of exceptions never do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ComparedCode {
    /// Only user code, since what a kernel does for it depends on the rest of the machine.
    User,
    /// For trace that has no user code.
    AnyLevel,
}

/// A thread's arrival at the instruction that follows a waypoint.
pub struct Step<'a, 'p> {
    pub stack: StackId,
    pub context: &'a Context,
    /// How many steps the thread has taken before.
    pub number: u64,
    /// How many instructions it has run before.
    pub instructions: u64,
    /// A hash of the function's name and the offset in it.
    pub place: u64,
    /// The waypoint. The first step has none.
    pub from: Option<InstructionRef<'p>>,
    pub to: InstructionRef<'p>,
    pub frames: &'a [Frame<'p>],
}

impl Step<'_, '_> {
    /// The arrival at the instruction `count` further on, if that is a later one of the same block.
    pub fn within_block(&self, count: u64) -> Option<Self> {
        let block = Range::whole(self.to.view, self.to.block, false);
        let later = u32::try_from(count).ok().filter(|count| (1..block.instructions).contains(count))?;
        let from = block.site_after(self.to, later - 1);
        Some(Self { instructions: self.instructions + count, from: Some(from), to: block.site_after(from, 1), ..*self })
    }
}

#[derive(Default)]
struct ThreadProgress<'p> {
    steps: u64,
    instructions: u64,
    /// How many of them came before its last step.
    before_step: u64,
    waypoint: Option<InstructionRef<'p>>,
    /// Whether something cut its last range short, so that the next is no new step.
    is_within_block: bool,
    /// The depth of the frame of the outermost exception that it is handling.
    exception: Option<usize>,
}

/// Turns ranges into steps, and gives them to a function.
pub struct StepObserver<'p, F> {
    compared: ComparedCode,
    take: F,
    stack: StackId,
    context: Context,
    threads: Vec<ThreadProgress<'p>>,
    places: BlockMap<Option<u64>>,
}

impl<'p, F: FnMut(&Step<'_, 'p>)> StepObserver<'p, F> {
    pub fn new(compared: ComparedCode, take: F) -> Self {
        let (stack, context) = (StackId::default(), Context::UNKNOWN);
        Self { compared, take, stack, context, threads: Vec::new(), places: BlockMap::default() }
    }

    /// By stack, how many instructions of its last block each thread has run, if that is not all of them.
    pub fn cut_blocks(&self) -> Vec<Option<u64>> {
        let cut =
            |thread: &ThreadProgress<'_>| thread.is_within_block.then_some(thread.instructions - thread.before_step);
        self.threads.iter().map(cut).collect()
    }
}

#[cold]
fn place_of(site: InstructionRef<'_>) -> u64 {
    let (image, address) = (&site.view.loaded_image, site.address());
    FxBuildHasher.hash_one(match image.symbol(address) {
        Some(symbol) => (symbol.name, address.offset_from(symbol.start)),
        None => (image.name().rsplit('/').next().unwrap_or_default(), image.dso_offset(address)),
    })
}

impl<'p, F: FnMut(&Step<'_, 'p>)> FlowObserver<'p> for StepObserver<'p, F> {
    fn attribute(&mut self, stack: StackId, context: &Context) {
        self.stack = stack;
        self.context = *context;
    }

    #[inline]
    fn range(&mut self, range: &Range<'p>, frames: &[Frame<'p>]) {
        if self.compared == ComparedCode::User && self.context.level != ExceptionLevel::El0 {
            return;
        }
        let thread = self.stack.entry(&mut self.threads);
        let is_exception = |&depth: &usize| frames.get(depth).is_some_and(|frame| frame.kind == FrameKind::Exception);
        thread.exception = thread.exception.filter(is_exception).or(frames.len().checked_sub(1).filter(is_exception));
        if thread.exception.is_some() {
            return;
        }
        if !thread.is_within_block {
            let to = range.first();
            (self.take)(&Step {
                stack: self.stack,
                context: &self.context,
                number: thread.steps,
                instructions: thread.instructions,
                place: *self.places.entry(range.view, range.id).get_or_insert_with(|| place_of(to)),
                from: thread.waypoint,
                to,
                frames,
            });
            thread.steps += 1;
            thread.before_step = thread.instructions;
        }
        thread.instructions += u64::from(range.instructions);
        thread.is_within_block = range.instructions < range.block.instructions();
        if !thread.is_within_block {
            thread.waypoint = Some(range.last());
        }
    }
}
